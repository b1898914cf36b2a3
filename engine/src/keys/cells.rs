//! The cells of a table, in which a number is either read whole or refused.

use bstr::ByteSlice;
use plimsoll_common::{
    Error,
    keys::{Cells, Fields, KeySpec, OrderKind, Span},
};
use plimsoll_format::{
    input::Block,
    text::{Text, excerpt},
};

use super::{Column, Cutter, JsonKeys, KeyFault, number, number_text};
use crate::{
    decimal::{Literal, MAX_DIGITS, MAX_EXPONENT, Small},
    digits::{Digits, split_sign},
};

/// Less than the first byte of any number's encoding.
const EMPTY: u8 = 0;
/// What may stand between thousands, beside a decimal comma. The last two are no-break spaces.
const GROUP_MARKS: [&str; 4] = [".", " ", "\u{a0}", "\u{202f}"];

#[derive(Clone, Debug)]
pub(super) struct CellReader {
    rules: Cells,
    /// A number rewritten with a decimal point.
    plain: Vec<u8>,
    shifted: Vec<u8>,
}

impl CellReader {
    pub fn new(rules: &Cells) -> Self {
        Self { rules: rules.clone(), plain: Vec::new(), shifted: Vec::new() }
    }

    /// Appends the encoding of a cell in a numeric order. Returns false if it is no number.
    #[inline]
    pub fn encode(&mut self, cell: Text<'_>, kind: OrderKind, out: &mut Vec<u8>) -> bool {
        if kind != OrderKind::Human
            && let Some(value) = cell.digits()
            && !self.rules.is_missing(&cell)
        {
            number::encode_integer(false, value, out);
            return true;
        }
        let Some(text) = plain_number(&self.rules, &cell, &mut self.plain) else {
            out.push(EMPTY);
            return true;
        };
        if kind == OrderKind::Human {
            let text = text.strip_prefix(b"+").unwrap_or(text);
            number::encode_human(text, out);
            return is_size(text);
        }
        let Some(literal) = Literal::read(text) else { return false };
        number::encode_literal(literal, &mut self.shifted, out);
        true
    }

    #[inline(always)]
    pub fn value<'a>(&self, cell: &'a [u8]) -> &'a [u8] {
        if self.rules.is_missing(cell) { b"" } else { cell }
    }

    /// Several unquoted cells with their separators, in `buffer` if some may be missing.
    #[inline]
    pub fn values<'a>(
        &self,
        cells: &'a [u8],
        separator: &[u8],
        buffer: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        if self.rules.missing.is_empty() {
            return cells;
        }
        buffer.clear();
        for (position, cell) in cells.split_str(separator).enumerate() {
            if position > 0 {
                buffer.extend_from_slice(separator);
            }
            buffer.extend_from_slice(self.value(cell));
        }
        buffer
    }

    pub fn has_decimal_comma(&self) -> bool {
        self.rules.decimal_comma
    }
}

/// The text of a cell's number, with a decimal point. `None` if the cell is empty.
#[inline(always)]
fn plain_number<'a>(rules: &Cells, cell: &'a [u8], plain: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let text = cell.trim_ascii();
    if text.is_empty() || rules.is_missing(text) {
        return None;
    }
    if !rules.decimal_comma {
        return Some(text);
    }
    plain.clear();
    if rewrite_decimal_comma(text, plain).is_none() {
        plain.clear();
    }
    Some(plain)
}

/// Turns `1.200,50` into `1200.50`. Fails at a point that does not stand between thousands.
fn rewrite_decimal_comma(text: &[u8], plain: &mut Vec<u8>) -> Option<()> {
    let count_digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let unsigned = split_sign(text).1;
    let first_digits = count_digits(unsigned);
    let mut rest = &unsigned[first_digits..];
    plain.extend_from_slice(&text[..text.len() - rest.len()]);
    while let Some(group) = GROUP_MARKS.iter().find_map(|mark| rest.strip_prefix(mark.as_bytes())) {
        if !(1..=3).contains(&first_digits) || unsigned[0] == b'0' || count_digits(group) != 3 {
            return None;
        }
        plain.extend_from_slice(&group[..3]);
        rest = &group[3..];
    }
    plain.extend(rest.iter().map(|&byte| if byte == b',' { b'.' } else { byte }));
    Some(())
}

/// Whether the ordering `h` reads all of this: `512`, `1.5G` or `3KiB`.
fn is_size(text: &[u8]) -> bool {
    let digits = Digits::read(text.strip_prefix(b"-").unwrap_or(text));
    let after_unit = match digits.rest {
        [unit, rest @ ..] if b"kKMGTPEZYRQ".contains(unit) => rest,
        rest => rest,
    };
    digits.len() > 0 && matches!(after_unit, b"" | b"B" | b"i" | b"iB")
}

/// The one field that a total reads.
pub(crate) struct NumberField {
    cutter: Cutter,
    span: Span,
    /// Set where a cell that looks like a usual number is one.
    column: Option<Column>,
    rules: Option<Cells>,
    json: Option<Box<JsonKeys>>,
    plain: Vec<u8>,
}

impl NumberField {
    pub fn new(spec: &KeySpec) -> Self {
        let (cutter, rules) = (Cutter::new(&spec.fields), spec.cells.clone());
        let json = (spec.fields == Fields::Json).then(|| Box::new(JsonKeys::new(spec, &[])));
        let is_unusual = rules.as_ref().is_some_and(|rules| {
            rules.decimal_comma || rules.missing.iter().any(|word| Small::parse(word).is_some())
        });
        let span = spec.keys[0].span;
        let column = Column::of(&spec.fields, &span).filter(|_| !is_unusual);
        Self { cutter, span, column, rules, json, plain: Vec::new() }
    }

    /// The number, if it is written in the usual way. If not, [`Self::read`] knows more.
    #[inline(always)]
    pub fn read_usual(&self, record: Text<'_>) -> Option<Small> {
        Small::parse_usual(self.column.as_ref()?.spelt(record))
    }

    /// The text to parse, or `None` for an empty cell of a table.
    #[inline]
    pub fn read<'a>(&'a mut self, record: Text<'a>) -> Option<&'a [u8]> {
        if let Some(json) = &mut self.json {
            // The record's keys report a line that is not JSON.
            json.scan(record).ok()?;
            return number_text(json.scanner.get(record, 0), &mut self.plain);
        }
        self.cutter.start();
        let cell = self.cutter.cut(record, &self.span).bytes();
        match &self.rules {
            Some(rules) => plain_number(rules, cell, &mut self.plain),
            None => Some(cell),
        }
    }

    /// Says that this field of `record` is no number.
    #[cold]
    pub fn error(&mut self, block: &Block<'_>, record: Text<'_>) -> Error {
        if let Some(json) = &self.json {
            let value = json.scanner.get(record, 0).text();
            return KeyFault::NotANumber(value.to_vec()).error(block, &record);
        }
        self.cutter.start();
        let decimal_comma = self.rules.as_ref().is_some_and(|rules| rules.decimal_comma);
        not_a_number(block, &record, &self.cutter.cut(record, &self.span), decimal_comma)
    }
}

/// The error for a `cell` of `record`, with the flag that would read it.
#[cold]
pub(super) fn not_a_number(
    block: &Block<'_>,
    record: &[u8],
    cell: &[u8],
    decimal_comma: bool,
) -> Error {
    let (text, mut plain) = (cell.trim_ascii(), Vec::new());
    let has_digit = text.chars().any(char::is_numeric);
    let hint = if text.is_empty() {
        format!("if {:?} has that field, name its separator with -t", excerpt(record))
    } else if block.is_top_of_file(record) && text.iter().any(u8::is_ascii_alphabetic) {
        "if that is a header, add --header".into()
    } else if !has_digit || text.starts_with(b"#") {
        format!("if that means an empty cell, add --missing '{}'", excerpt(text))
    } else if decimal_comma {
        "with --decimal-comma, numbers are written as -1.200,5 or -1200,5".into()
    } else if rewrite_decimal_comma(text, &mut plain).is_some() && Literal::read(&plain).is_some() {
        "if its comma is a decimal comma, add --decimal-comma".into()
    } else {
        format!(
            "numbers are written as -1200.5 or 3e-12, with at most {MAX_DIGITS} digits and an \
             exponent up to {MAX_EXPONENT}"
        )
    };
    let place = block.locate(record);
    Error::input(format_args!("{place}: {:?} is not a number; {hint}", excerpt(cell)))
}
