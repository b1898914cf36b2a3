//! Which parts of a record are its key, and how they order.

use std::str::FromStr;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, csv::Dialect, json::JsonPath};

/// Keys in order of precedence, and the way records are cut into fields for them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeySpec {
    pub fields: Fields,
    /// Never empty.
    pub keys: Vec<Key>,
    /// Where set, fields are the cells of a table: a number is read whole, or is an error.
    pub cells: Option<Cells>,
}

/// How the cells of a table are written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cells {
    pub decimal_comma: bool,
    /// Words that mean an empty cell.
    pub missing: Vec<Vec<u8>>,
}

impl Cells {
    #[inline]
    pub fn is_missing(&self, cell: &[u8]) -> bool {
        self.missing.iter().any(|word| word == cell.trim_ascii())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fields {
    /// A field is a run of blanks and the non-blanks after it, as in `sort` without `-t`.
    Blanks,
    /// One or more bytes, taken literally.
    Separator(Vec<u8>),
    /// Keys see the values of the columns, without their quoting.
    Csv(Dialect),
    /// A record is a JSON value, and each key has a path into it.
    Json,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    pub span: Span,
    pub ordering: Ordering,
    /// The column's name, until [`KeySpec::resolve_names`] has turned it into a span.
    pub name: Option<Vec<u8>>,
    /// Takes the place of the span under [`Fields::Json`].
    pub path: Option<JsonPath>,
    /// Decides the order under [`OrderKind::Random`]. Without one, the planner draws it.
    pub salt: Option<Salt>,
}

/// As many bytes as `sort -R` reads from its `--random-source`.
pub type Salt = [u8; 16];

/// The bytes of a key. The default is the whole record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub start: Position,
    /// `None` is the end of the record, and an offset of 0 the end of that field.
    pub end: Option<Position>,
}

/// A place `offset` bytes into a field; fields count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub field: usize,
    pub offset: usize,
    /// The offset counts from the field's first non-blank.
    pub skip_blanks: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ordering {
    pub kind: OrderKind,
    pub ignored: Option<Ignored>,
    pub fold_case: bool,
    pub reverse: bool,
}

/// The bytes of a key that take no part in its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ignored {
    /// `-d`: all but ASCII letters, digits and blanks.
    NonDictionary,
    /// `-i`: all but printable ASCII.
    NonPrinting,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OrderKind {
    #[default]
    Bytes,
    /// `-n`
    Numeric,
    /// `-g`
    General,
    /// `-h`
    Human,
    /// `-V`
    Version,
    /// `-M`
    Month,
    /// `-R`
    Random,
}

impl OrderKind {
    #[inline]
    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Numeric | Self::General | Self::Human)
    }
}

/// The letters `bdfghiMnRrV`, of one key or of a whole command line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyFlags {
    pub skip_blanks: bool,
    pub ordering: Ordering,
}

impl FromStr for KeyFlags {
    type Err = Error;

    fn from_str(letters: &str) -> Result<Self> {
        let mut flags = Self::default();
        letters.bytes().try_for_each(|letter| flags.set(letter))?;
        Ok(flags)
    }
}

impl KeyFlags {
    fn set(&mut self, letter: u8) -> Result<()> {
        match letter {
            b'n' => self.order_by(OrderKind::Numeric)?,
            b'g' => self.order_by(OrderKind::General)?,
            b'h' => self.order_by(OrderKind::Human)?,
            b'M' => self.order_by(OrderKind::Month)?,
            b'R' => self.order_by(OrderKind::Random)?,
            b'V' => self.order_by(OrderKind::Version)?,
            b'd' => self.ordering.ignored = Some(Ignored::NonDictionary),
            // As in `sort`, `d` wins over `i` whichever comes first.
            b'i' => self.ordering.ignored = self.ordering.ignored.or(Some(Ignored::NonPrinting)),
            b'b' => self.skip_blanks = true,
            b'f' => self.ordering.fold_case = true,
            b'r' => self.ordering.reverse = true,
            _ => {
                let letter = letter.escape_ascii();
                return Err(Error::usage(format!(
                    "'{letter}' is not supported; the flags are b, d, f, g, h, i, M, n, R, r and V"
                )));
            }
        }
        let is_text =
            matches!(self.ordering.kind, OrderKind::Bytes | OrderKind::Version | OrderKind::Random);
        if self.ordering.ignored.is_some() && !is_text {
            return Err(Error::usage("d and i are incompatible with the orderings n, g, h and M"));
        }
        Ok(())
    }

    fn order_by(&mut self, kind: OrderKind) -> Result<()> {
        self.ordering.kind = match (self.ordering.kind, kind) {
            (OrderKind::Bytes, _) => kind,
            (earlier, _) if earlier == kind => kind,
            // `sort` allows this one pair.
            (OrderKind::Random, OrderKind::Version) | (OrderKind::Version, OrderKind::Random) => {
                OrderKind::Random
            }
            _ => {
                return Err(Error::usage(
                    "the orderings n, g, h, M, R and V are incompatible: choose one",
                ));
            }
        };
        Ok(())
    }
}

impl Default for KeySpec {
    fn default() -> Self {
        Self::whole_record()
    }
}

impl KeySpec {
    pub fn whole_record() -> Self {
        Self { fields: Fields::tabs(), keys: vec![Key::default()], cells: None }
    }

    /// One field in byte order; fields count from 0.
    pub fn field(fields: Fields, field: usize) -> Self {
        Self {
            fields,
            keys: vec![Key { span: Span::fields(field, field), ..Key::default() }],
            cells: None,
        }
    }

    /// Reads `-k` arguments: `F[.C][FLAGS][,F[.C][FLAGS]]`, or `NAME[:FLAGS]` for one column.
    ///
    /// A key without flags takes the `global` ones. No key at all means the whole record.
    pub fn parse(fields: Fields, keys: &[impl AsRef<[u8]>], global: KeyFlags) -> Result<Self> {
        if fields == Fields::Separator(Vec::new()) {
            return Err(Error::usage("the field separator is empty"));
        }
        let parse = |text: &[u8]| {
            Key::parse(text, global).map_err(|e| e.about(format!("key '{}'", text.as_bstr())))
        };
        let keys = match keys {
            [] => vec![parse(b"1")?],
            _ => keys.iter().map(|text| parse(text.as_ref())).collect::<Result<_>>()?,
        };
        Ok(Self { fields, keys, cells: None })
    }

    /// Reads the argument of an option such as `--sum`: one field's number or name.
    pub fn parse_field(fields: Fields, text: &[u8]) -> Result<Self> {
        let mut spec = Self::parse(fields, &[text], KeyFlags::default())?;
        let span = &mut spec.keys[0].span;
        span.end.get_or_insert(Position { field: span.start.field, ..Position::default() });
        Ok(spec)
    }

    #[expect(clippy::len_without_is_empty, reason = "there is always a key")]
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Whether `other` begins with keys over the same bytes, however they are ordered.
    pub fn is_prefix_of(&self, other: &Self) -> bool {
        let is_same = |a: &Key, b: &Key| a.span == b.span && a.name == b.name && a.path == b.path;
        self.fields == other.fields
            && self.len() <= other.len()
            && self.keys.iter().zip(&other.keys).all(|(a, b)| is_same(a, b))
    }

    pub fn has_random_order(&self) -> bool {
        self.keys.iter().any(|key| key.ordering.kind == OrderKind::Random)
    }

    /// Gives `salt` to each key in random order that has none.
    pub fn set_default_salt(&mut self, salt: Salt) {
        for key in &mut self.keys {
            if key.ordering.kind == OrderKind::Random {
                key.salt.get_or_insert(salt);
            }
        }
    }

    /// Takes the fields for the cells of a table. A number lies in one, so its key ends there.
    pub fn read_as(&mut self, cells: Cells) {
        self.cells = Some(cells);
        for key in &mut self.keys {
            let Span { start, end } = key.span;
            let runs_on = end.is_none_or(|end| end.field > start.field);
            if key.ordering.kind.is_numeric() && key.name.is_none() && runs_on {
                key.span.end = Some(Position { field: start.field, ..Position::default() });
            }
        }
    }

    /// Takes the names of the keys for paths into JSON. Keys that the user did not choose stand
    /// for the whole value.
    pub fn read_as_json(&mut self, are_chosen: bool) -> Result<()> {
        for key in self.keys.iter_mut().filter(|key| key.path.is_none()) {
            key.path = Some(match key.name.take() {
                Some(name) => JsonPath::parse(&name)
                    .map_err(|error| error.about(format!("path '{}'", name.as_bstr())))?,
                None if are_chosen => {
                    return Err(Error::usage(
                        "with --jsonl a field is a path, such as user.id; if it starts with a \
                         digit, put a dot before it, as in .0",
                    ));
                }
                None => JsonPath::default(),
            });
            key.span = Span::default();
        }
        self.fields = Fields::Json;
        Ok(())
    }

    /// Whether a key's value may differ from its text.
    pub fn has_missing_words(&self) -> bool {
        self.cells.as_ref().is_some_and(|cells| !cells.missing.is_empty())
    }

    /// The first column name that still needs a header.
    pub fn unresolved_name(&self) -> Option<&[u8]> {
        self.keys.iter().find_map(|key| key.name.as_deref())
    }

    /// Turns names into field numbers, given the header record without its terminator.
    pub fn resolve_names(&mut self, header: &[u8]) -> Result<()> {
        let columns = self.fields.values(header);
        for key in &mut self.keys {
            if let Some(name) = key.name.take() {
                let field = find_column(&columns, &name)?;
                key.span.start.field = field;
                key.span.end.get_or_insert_default().field = field;
            }
        }
        Ok(())
    }
}

impl Span {
    /// Whole fields, from `first` to `last`.
    pub fn fields(first: usize, last: usize) -> Self {
        let at = |field| Position { field, ..Position::default() };
        Self { start: at(first), end: Some(at(last)) }
    }
}

impl Key {
    fn parse(text: &[u8], global: KeyFlags) -> Result<Self> {
        let mut flags = KeyFlags::default();
        let mut key = Self::default();
        let positional = |byte: &u8| byte.is_ascii_alphanumeric() || b".,".contains(byte);
        if text.first().is_none_or(u8::is_ascii_digit) && text.iter().all(positional) {
            let mut ends = text.splitn_str(2, ",");
            let (mut start, offset) = position(ends.next().unwrap_or_default(), &mut flags)?;
            let offset = offset.unwrap_or(1).checked_sub(1);
            start.offset = offset.ok_or_else(|| Error::usage("characters count from 1"))?;
            key.span.start = start;
            if let Some(text) = ends.next() {
                let (end, offset) = position(text, &mut flags)?;
                key.span.end = Some(Position { offset: offset.unwrap_or(0), ..end });
            }
        } else {
            let name;
            (name, flags) = split_name(text);
            key.name = Some(name.to_vec());
            key.span.start.skip_blanks = flags.skip_blanks;
        }
        key.ordering = flags.ordering;
        let end_skips = key.span.end.is_some_and(|end| end.skip_blanks);
        if key.ordering == Ordering::default() && !key.span.start.skip_blanks && !end_skips {
            key.ordering = global.ordering;
            key.span.start.skip_blanks = global.skip_blanks;
            if let Some(end) = &mut key.span.end {
                end.skip_blanks = global.skip_blanks;
            }
        }
        Ok(key)
    }
}

/// Reads `NAME[:FLAGS]`. What follows the colon belongs to the name unless it makes sense as flags,
/// so `user:id` and `height:in` are names.
fn split_name(text: &[u8]) -> (&[u8], KeyFlags) {
    if let Some((name, letters)) = text.rsplit_once_str(":")
        && !(letters.contains(&b'd') && letters.contains(&b'i'))
        && let Ok(flags) = letters.to_str_lossy().parse()
    {
        return (name, flags);
    }
    (text, KeyFlags::default())
}

/// Reads `F[.C][FLAGS]`. `b` belongs to the position, and the other letters go to `flags`.
fn position(mut text: &[u8], flags: &mut KeyFlags) -> Result<(Position, Option<usize>)> {
    let field = count(&mut text)?.checked_sub(1);
    let field = field.ok_or_else(|| Error::usage("fields count from 1"))?;
    let mut offset = None;
    if let [b'.', rest @ ..] = text {
        text = rest;
        offset = Some(count(&mut text)?);
    }
    text.iter().try_for_each(|&letter| flags.set(letter))?;
    Ok((Position { field, offset: 0, skip_blanks: text.contains(&b'b') }, offset))
}

/// Takes a number off the front of `text`. One too large for any record is capped.
fn count(text: &mut &[u8]) -> Result<usize> {
    let (digits, rest) = text.split_at(text.iter().take_while(|b| b.is_ascii_digit()).count());
    if digits.is_empty() {
        return Err(Error::usage("expected FIELD[.CHAR][FLAGS][,FIELD[.CHAR][FLAGS]], like 2,2n"));
    }
    *text = rest;
    Ok(digits.to_str_lossy().parse::<i32>().unwrap_or(i32::MAX) as usize)
}

/// An exact name wins; failing that, letter case and surrounding blanks are ignored.
fn find_column(columns: &[Vec<u8>], name: &[u8]) -> Result<usize> {
    let loose = |text: &[u8]| text.to_str_lossy().trim().to_lowercase();
    let matching = |same: &dyn Fn(&[u8]) -> bool| -> Vec<usize> {
        (0..columns.len()).filter(|&field| same(&columns[field])).collect()
    };
    let mut found = matching(&|column| column == name);
    if found.is_empty() {
        found = matching(&|column| loose(column) == loose(name));
    }
    let name = name.as_bstr();
    match found[..] {
        [field] => Ok(field),
        [first, second, ..] => Err(Error::usage(format!(
            "columns {} and {} are both named {name:?}: give the number of one",
            first + 1,
            second + 1
        ))),
        [] => {
            let listed: Vec<_> = columns.iter().take(40).map(|column| column.as_bstr()).collect();
            let hint = match columns.len() {
                _ if columns.first().is_some_and(|first| first.starts_with(b"#")) => {
                    "; if that is a comment, add --header-prefix '#' or --skip-lines"
                }
                1 => {
                    "; if that is several columns, add --csv or give their separator with -t; \
                     if it is a title, add --skip-lines"
                }
                _ if name.contains(&b',') => "; give each column a -k of its own",
                _ if columns.iter().any(|column| column.find_byteset(b",;|").is_some()) => {
                    "; if it has another separator, add --csv or -t; if it is a title, add --skip-lines"
                }
                _ => "; if that is a title, add --skip-lines",
            };
            Err(Error::usage(format!(
                "no column is named {name:?}; the header has {listed:?}{hint}"
            )))
        }
    }
}

impl Fields {
    pub fn tabs() -> Self {
        Self::Separator(vec![b'\t'])
    }

    pub fn values(&self, record: &[u8]) -> Vec<Vec<u8>> {
        match self {
            Self::Blanks => {
                let words = record.split(|byte| b" \t\n".contains(byte));
                words.filter(|word| !word.is_empty()).map(<[u8]>::to_vec).collect()
            }
            Self::Separator(separator) => record.split_str(separator).map(<[u8]>::to_vec).collect(),
            Self::Csv(dialect) => dialect.values(record),
            Self::Json => vec![record.to_vec()],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(key: &str) -> Result<KeySpec> {
        KeySpec::parse(Fields::Csv(Dialect::new(b',')), &[key], KeyFlags::default())
    }

    #[test]
    fn malformed_keys_name_their_fault() {
        for (key, fault) in [
            ("0", "fields count from 1"),
            ("1.0", "characters count from 1"),
            ("1,", "expected FIELD"),
            ("", "expected FIELD"),
            ("2x", "'x' is not supported"),
            ("2dn", "incompatible"),
            ("2M,2i", "incompatible"),
            ("2Rg", "incompatible"),
            ("2n,2g", "incompatible"),
        ] {
            assert!(parse(key).unwrap_err().to_string().contains(fault), "{key}");
        }
    }

    #[test]
    fn names_become_columns() {
        let header = br#"id,"Unit ""net"", price",a,A, City,dc:title,2024,x,x,a:id"#;
        let resolve = |key| {
            let mut spec = parse(key)?;
            spec.resolve_names(header).map(|()| spec)
        };
        for (named, numbered) in [
            (r#"unit "net", price:nr"#, "2,2nr"),
            ("A", "4,4"),
            ("city", "5,5"),
            ("dc:title", "6,6"),
            ("2024:", "7,7"),
            ("id:Mr", "1,1Mr"),
            ("a:id", "10,10"),
        ] {
            assert_eq!(resolve(named), parse(numbered));
        }
        assert!(resolve("x").unwrap_err().to_string().contains("columns 8 and 9"));
        assert!(resolve("town").unwrap_err().to_string().contains("\" City\""));
    }
}
