//! Keys that are a slice of their record and compare as they are.

use std::ops::Range;

use plimsoll_common::keys::{Fields, KeySpec, Ordering, Span};
use wide::u8x16;

/// Whole fields between one-byte separators, or the whole record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlainKey {
    separator: u8,
    skipped_fields: usize,
    /// `None` runs to the end of the record.
    fields: Option<usize>,
}

impl PlainKey {
    pub(super) fn of(spec: &KeySpec) -> Option<Self> {
        let [key] = &spec.keys[..] else { return None };
        let Span { start, end } = key.span;
        let whole_fields =
            start.offset == 0 && !start.skip_blanks && end.is_none_or(|end| end.offset == 0);
        if key.ordering != Ordering::default() || !whole_fields {
            return None;
        }
        let separator = match &spec.fields {
            Fields::Separator(bytes) if bytes.len() == 1 => bytes[0],
            Fields::Blanks | Fields::Separator(_) if key.span == Span::default() => 0,
            _ => return None,
        };
        let fields = match end {
            Some(end) => Some(end.field.checked_sub(start.field)? + 1),
            None => None,
        };
        Some(Self { separator, skipped_fields: start.field, fields })
    }

    #[inline]
    pub fn slice(&self, record: &[u8]) -> Range<usize> {
        let mut start = 0;
        for _ in 0..self.skipped_fields {
            start = field_end(record, start, self.separator) + 1;
            if start > record.len() {
                return record.len()..record.len();
            }
        }
        let Some(fields) = self.fields else { return start..record.len() };
        let mut end = field_end(record, start, self.separator);
        for _ in 1..fields {
            if end == record.len() {
                break;
            }
            end = field_end(record, end + 1, self.separator);
        }
        start..end
    }

    #[inline]
    pub fn starts_record(&self) -> bool {
        self.skipped_fields == 0
    }

    #[inline]
    pub fn is_whole_record(&self) -> bool {
        self.starts_record() && self.fields.is_none()
    }
}

/// The first `separator` at or after `from`, or the record's length.
///
/// Fields are short, so this inlined search beats a call of `memchr`.
#[inline(always)]
pub(crate) fn field_end(record: &[u8], mut from: usize, separator: u8) -> usize {
    let matches =
        |chunk: &[u8; 16]| u8x16::from_array(*chunk).simd_eq(u8x16::splat(separator)).to_bitmask();
    while let Some(chunk) = record[from..].first_chunk() {
        match matches(chunk) {
            0 => from += 16,
            found => return from + found.trailing_zeros() as usize,
        }
    }
    let left = record.len() - from;
    from + match record.last_chunk() {
        Some(chunk) => ((matches(chunk) | 1 << 16) >> (16 - left)).trailing_zeros() as usize,
        None => record[from..].iter().position(|&byte| byte == separator).unwrap_or(left),
    }
}
