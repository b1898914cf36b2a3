//! Keys that are a slice of their record and compare as they are.

use std::ops::Range;

use plimsoll_common::keys::{Fields, KeySpec, Ordering, Span};
use plimsoll_format::text::Text;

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
        if key.ordering != Ordering::default() || !whole_fields || super::is_rewritten(spec, key) {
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

    #[inline(always)]
    pub fn slice(&self, record: Text<'_>) -> Range<usize> {
        let start = record.field_start(self.skipped_fields, self.separator).unwrap_or(record.len());
        let Some(fields) = self.fields else { return start..record.len() };
        let mut end = record.field_end(start, [self.separator]);
        for _ in 1..fields {
            if end == record.len() {
                break;
            }
            end = record.field_end(end + 1, [self.separator]);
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
