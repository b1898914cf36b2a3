//! The values of a CSV row.

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dialect {
    pub separator: u8,
    /// Spaces at the start of a column are no part of it, as in `a, "b, c"`.
    pub skips_spaces: bool,
}

impl Dialect {
    pub const fn new(separator: u8) -> Self {
        Self { separator, skips_spaces: false }
    }

    pub fn values(self, row: &[u8]) -> Vec<Vec<u8>> {
        let (mut values, mut rest) = (Vec::new(), Some(row));
        while let Some(text) = rest {
            let mut value = Vec::new();
            rest = self.take_value(text, &mut value);
            values.push(value);
        }
        values
    }

    /// Appends the first column's value to `out`, and returns what follows its separator.
    #[inline]
    pub fn take_value<'a>(self, text: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
        let text = self.take_quoted(text, out);
        let length = text.find_byte(self.separator).unwrap_or(text.len());
        out.extend_from_slice(&text[..length]);
        text.get(length + 1..)
    }

    /// Appends what stands in quotes at the start of a column, and returns what follows.
    /// Elsewhere a quote is plain text.
    #[inline]
    pub fn take_quoted<'a>(self, mut text: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
        while self.skips_spaces && text.first() == Some(&b' ') {
            text = &text[1..];
        }
        let mut opening = true;
        while let [b'"', quoted @ ..] = text {
            if !opening {
                out.push(b'"');
            }
            opening = false;
            let length = quoted.find_byte(b'"').unwrap_or(quoted.len());
            out.extend_from_slice(&quoted[..length]);
            text = quoted.get(length + 1..).unwrap_or_default();
        }
        text
    }
}

/// Appends one value of a row with commas. An empty one is quoted too, to tell it from a null.
pub fn write_value(value: &[u8], out: &mut Vec<u8>) {
    let is_plain = value.find_byteset(b",\"\r\n").is_none() && value.trim_ascii() == value;
    if is_plain && !value.is_empty() {
        return out.extend_from_slice(value);
    }
    out.push(b'"');
    for &byte in value {
        if byte == b'"' {
            out.push(b'"');
        }
        out.push(byte);
    }
    out.push(b'"');
}
