//! Turns a record's keys into bytes that order with `memcmp`.
//!
//! No encoding is a prefix of another, so keys can be joined, and inverting one reverses it.

mod cells;
mod column;
mod fields;
mod float;
mod json;
mod label;
mod leading;
mod month;
mod number;
mod plain;
mod random;
mod rounding;
#[cfg(test)]
mod tests;
mod text;
mod version;

use plimsoll_common::{
    Result,
    keys::{Fields, Ignored, Key, KeySpec, OrderKind, Span},
};
use plimsoll_format::{input::Block, text::Text};

use self::cells::{CellReader, not_a_number};
use crate::batch::Batch;

pub(crate) use self::{
    cells::NumberField,
    column::Column,
    json::{JsonKeys, KeyFault, number_text, write_canonical},
    leading::LeadingKey,
    text::encode_padded,
};
pub use self::{
    fields::Cutter, number::encode_scientific, plain::PlainKey, text::encode as encode_text,
};

#[derive(Clone, Debug)]
pub struct KeyEncoder {
    keys: Vec<Key>,
    cutter: Cutter,
    plain: Option<PlainKey>,
    /// A key without its ignored bytes, and with its case folded.
    prepared: Vec<u8>,
    cells: CellReader,
    is_table: bool,
    /// Whether each key is encoded just as it stands in its record.
    is_verbatim: bool,
    /// In a table without quotes, what stands between its cells.
    cell_separator: Option<Vec<u8>>,
    /// Several cells, without the words that mean an empty one.
    joined: Vec<u8>,
    /// The first cell that should have been a number, since [`Self::check_numbers`].
    bad_number: Option<Vec<u8>>,
    json: Option<Box<JsonKeys>>,
    /// As `bad_number`, for a record of JSON.
    json_fault: Option<KeyFault>,
}

impl KeyEncoder {
    /// # Panics
    /// If the spec still names a column.
    pub fn new(spec: &KeySpec) -> Self {
        assert!(spec.unresolved_name().is_none(), "column names are resolved while planning");
        Self {
            keys: spec.keys.clone(),
            cutter: Cutter::new(&spec.fields),
            plain: PlainKey::of(spec),
            prepared: Vec::new(),
            cells: CellReader::new(&spec.cells.clone().unwrap_or_default()),
            is_table: spec.cells.is_some(),
            is_verbatim: spec.cells.is_none()
                && !matches!(spec.fields, Fields::Json | Fields::Csv(_))
                && !spec.keys.iter().any(needs_preparing),
            cell_separator: cell_separator(spec).map(<[u8]>::to_vec),
            joined: Vec::new(),
            bad_number: None,
            json: (spec.fields == Fields::Json).then(|| Box::new(JsonKeys::new(spec, &[]))),
            json_fault: None,
        }
    }

    /// Present when the key is one slice of the record in byte order, and needs no encoding.
    pub fn plain(&self) -> Option<PlainKey> {
        self.plain
    }

    /// Appends bytes that are equal exactly when the keys compare equal.
    #[inline(always)]
    pub fn encode(&mut self, record: Text<'_>, out: &mut Vec<u8>) {
        self.encode_leading(self.keys.len(), record, out);
    }

    /// Appends what [`LeadingKey`] leaves to be encoded, and returns that key's length.
    #[inline(always)]
    pub(crate) fn encode_all_but_last(&mut self, record: Text<'_>, out: &mut Vec<u8>) -> usize {
        let last = self.keys.len() - 1;
        self.encode_leading(last, record, out);
        self.cutter.cut(record, &self.keys[last].span).len()
    }

    /// Appends the part of the encoding that the first `keys` keys make.
    #[inline(always)]
    pub fn encode_leading(&mut self, keys: usize, record: Text<'_>, out: &mut Vec<u8>) {
        if !self.is_verbatim {
            return self.encode_rewritten(keys, record, out);
        }
        self.cutter.start();
        for key in &self.keys[..keys] {
            encode_directed(self.cutter.cut(record, &key.span), key, out);
        }
    }

    /// Whether the one key is all of the record, as it stands.
    pub(crate) fn is_whole_record(&self) -> bool {
        self.is_verbatim && matches!(&self.keys[..], [key] if key.span == Span::default())
    }

    /// As [`Self::encode`], where [`Self::is_whole_record`] holds.
    #[inline(always)]
    pub(crate) fn encode_whole_record(&self, record: Text<'_>, out: &mut Vec<u8>) {
        encode_directed(record, &self.keys[0], out);
    }

    /// For keys that are first decoded, unquoted, or stripped of what does not count.
    #[inline(never)]
    fn encode_rewritten(&mut self, keys: usize, record: Text<'_>, out: &mut Vec<u8>) {
        if let Some(json) = &mut self.json {
            if let Err(fault) = json.scan(record).and_then(|()| json.encode(keys, record, out)) {
                self.json_fault.get_or_insert(fault);
            }
            return;
        }
        self.cutter.start();
        for key in &self.keys[..keys] {
            let start = out.len();
            if self.cutter.spans_columns(&key.span)
                && matches!(key.ordering.kind, OrderKind::Bytes | OrderKind::Random)
            {
                // Column by column, as a value may hold the separator: `"a,b",c` is not `a,"b,c"`.
                let mut filled_end = start;
                self.cutter.for_each_column(record, &key.span, |value| {
                    let value = prepare(self.cells.value(value).into(), key, &mut self.prepared);
                    out.push(1);
                    text::encode(&value, out);
                    if !value.is_empty() || !self.is_table {
                        filled_end = out.len();
                    }
                });
                // Empty columns at the end are as good as missing ones.
                out.truncate(filled_end);
                out.push(0);
                if key.ordering.kind == OrderKind::Random {
                    let digest = random::digest(key.salt, &out[start..]);
                    out.splice(start..start, digest);
                }
            } else {
                let text = self.cutter.cut(record, &key.span);
                if !self.is_table {
                    encode_key(prepare(text, key, &mut self.prepared), key, out);
                } else if !key.ordering.kind.is_numeric() {
                    let value = match &self.cell_separator {
                        Some(separator) if spans_fields(&key.span) => trim_end(
                            self.cells.values(&text, separator, &mut self.joined),
                            separator,
                        ),
                        _ => self.cells.value(&text),
                    };
                    encode_key(prepare(value.into(), key, &mut self.prepared), key, out);
                } else if !self.cells.encode(text, key.ordering.kind, out) {
                    self.bad_number.get_or_insert_with(|| text.to_vec());
                }
            }
            if key.ordering.reverse {
                invert(&mut out[start..]);
            }
        }
    }

    /// Call after encoding the records of `batch`: fails if a cell that is ordered as a number
    /// was none, or if a line was not JSON. Asking once for each batch keeps the error out of the
    /// loop over records.
    pub fn check_numbers(&mut self, batch: &Batch<'_>) -> Result<()> {
        if self.bad_number.take().is_none() && self.json_fault.take().is_none() {
            return Ok(());
        }
        batch.for_each(|record| {
            self.encode(record, &mut Vec::new());
            if let Some(fault) = self.json_fault.take() {
                return Err(fault.error(batch.block(), &record));
            }
            let Some(cell) = self.bad_number.take() else { return Ok(()) };
            Err(not_a_number(batch.block(), &record, &cell, self.cells.has_decimal_comma()))
        })
    }

    /// Appends the text of the key of this number. Several CSV columns are joined as in a label.
    pub(crate) fn key_text(&mut self, key: usize, record: Text<'_>, out: &mut Vec<u8>) {
        let span = self.keys[key].span;
        self.cutter.start();
        if self.cutter.spans_columns(&span) {
            self.write_columns(&span, record, out);
        } else {
            self.write_value(&span, record, out);
        }
    }

    /// Appends the CSV columns in `span`, joined so that each can be told from the next.
    fn write_columns(&mut self, span: &Span, record: Text<'_>, out: &mut Vec<u8>) {
        let separator = self.cutter.separator()[0];
        self.cutter.for_each_column(record, span, |value| {
            label::write(self.cells.value(value), Some(separator), out);
            out.push(separator);
        });
        out.pop();
    }

    /// Appends the text in `span`, without the words that mean an empty cell.
    #[inline]
    fn write_value(&mut self, span: &Span, record: Text<'_>, out: &mut Vec<u8>) {
        let text = self.cutter.cut(record, span).bytes();
        out.extend_from_slice(match &self.cell_separator {
            Some(separator) if spans_fields(span) => {
                self.cells.values(text, separator, &mut self.joined)
            }
            _ => self.cells.value(text),
        });
    }

    /// Appends the value of the first key, without any quoting. Null is empty.
    pub fn value(&mut self, block: &Block<'_>, record: Text<'_>, out: &mut Vec<u8>) -> Result<()> {
        if let Some(json) = &mut self.json {
            json.scan(record).map_err(|fault| fault.error(block, &record))?;
            json.plain_value(record, out);
            return Ok(());
        }
        self.key_text(0, record, out);
        Ok(())
    }

    /// Appends the keys' own text, joined by the separator.
    pub fn label(&mut self, record: Text<'_>, out: &mut Vec<u8>) {
        if let Some(json) = &mut self.json {
            if json.scan(record).is_ok() {
                json.label(record, out);
            }
            return;
        }
        self.cutter.start();
        for index in 0..self.keys.len() {
            let span = self.keys[index].span;
            if index > 0 {
                out.extend_from_slice(self.cutter.separator());
            }
            if !self.cutter.is_csv() {
                self.write_value(&span, record, out);
                continue;
            }
            let separator = self.cutter.separator()[0];
            if self.cutter.spans_columns(&span) {
                self.write_columns(&span, record, out);
            } else {
                let value = self.cells.value(self.cutter.cut(record, &span).bytes());
                label::write(value, (self.keys.len() > 1).then_some(separator), out);
            }
        }
    }
}

fn cell_separator(spec: &KeySpec) -> Option<&[u8]> {
    match &spec.fields {
        Fields::Separator(bytes) if spec.cells.is_some() && !bytes.is_empty() => Some(bytes),
        _ => None,
    }
}

#[inline]
fn spans_fields(span: &Span) -> bool {
    span.end.is_none_or(|end| end.field > span.start.field)
}

/// Whether `key` may compare otherwise than the bytes that it covers.
fn is_rewritten(spec: &KeySpec, key: &Key) -> bool {
    spec.has_missing_words() || (cell_separator(spec).is_some() && spans_fields(&key.span))
}

#[inline]
fn trim_end<'a>(mut text: &'a [u8], separator: &[u8]) -> &'a [u8] {
    while let Some(rest) = text.strip_suffix(separator) {
        text = rest;
    }
    text
}

/// Appends an encoding of `bytes` that orders from the greatest to the least.
#[inline]
pub fn encode_reversed(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    text::encode(bytes, out);
    invert(&mut out[start..]);
}

/// Drops the bytes that `key` ignores and folds case, in `buffer` if there is anything to do.
#[inline(always)]
fn prepare<'a>(text: Text<'a>, key: &Key, buffer: &'a mut Vec<u8>) -> Text<'a> {
    if !needs_preparing(key) {
        return text;
    }
    buffer.clear();
    match key.ordering.ignored {
        None => buffer.extend_from_slice(&text),
        Some(Ignored::NonDictionary) => {
            buffer.extend(text.iter().filter(|&&b| b.is_ascii_alphanumeric() || is_blank(b)));
        }
        Some(Ignored::NonPrinting) => {
            buffer.extend(text.iter().filter(|byte| matches!(byte, b' '..=b'~')));
        }
    }
    if key.ordering.fold_case {
        buffer.make_ascii_uppercase();
    }
    Text::from(&*buffer)
}

#[inline(always)]
fn needs_preparing(key: &Key) -> bool {
    key.ordering.ignored.is_some() || key.ordering.fold_case
}

#[inline(always)]
fn encode_directed(text: Text<'_>, key: &Key, out: &mut Vec<u8>) {
    let start = out.len();
    encode_key(text, key, out);
    if key.ordering.reverse {
        invert(&mut out[start..]);
    }
}

#[inline(always)]
fn encode_key(text: Text<'_>, key: &Key, out: &mut Vec<u8>) {
    match key.ordering.kind {
        OrderKind::Bytes => text::encode_padded(text, out),
        OrderKind::Numeric => number::encode(text, out),
        OrderKind::Human => number::encode_human(&text, out),
        OrderKind::General => float::encode(text, out),
        OrderKind::Version => version::encode(&text, out),
        OrderKind::Month => month::encode(&text, out),
        OrderKind::Random => random::encode(key.salt, &text, out),
    }
}

#[inline]
pub fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

/// A record can hold a line feed under `-z`, and `sort` then takes it for a blank.
const BLANKS: [u8; 3] = *b" \t\n";

#[inline]
fn is_blank(byte: u8) -> bool {
    BLANKS.into_iter().any(|blank| blank == byte)
}
