//! Takes a row apart for a join: its key's fields, and all the others.

use std::ops::Range;

use bstr::ByteSlice;
use plimsoll_common::keys::{Fields, KeySpec};

use crate::text::Text;

/// Fields keep their quotes, so they can be put together again as they are.
pub struct RowCutter {
    fields: Fields,
    separator: Vec<u8>,
    key_fields: Vec<usize>,
    /// The header's width, to which every row is brought.
    width: Option<usize>,
    places: Vec<Range<usize>>,
    unquoted: Vec<u8>,
}

impl RowCutter {
    /// Each of `keys` is one whole field.
    pub fn new(keys: &KeySpec, width: Option<usize>) -> Self {
        let separator = match &keys.fields {
            Fields::Separator(bytes) => bytes.clone(),
            Fields::Csv(dialect) => vec![dialect.separator],
            _ => vec![b' '],
        };
        Self {
            fields: keys.fields.clone(),
            separator,
            key_fields: keys.keys.iter().map(|key| key.span.start.field).collect(),
            width,
            places: Vec::new(),
            unquoted: Vec::new(),
        }
    }

    pub fn separator(&self) -> &[u8] {
        &self.separator
    }

    /// Finds the fields of `row`, for the two methods below.
    #[inline]
    pub fn cut(&mut self, row: Text<'_>) {
        self.places.clear();
        let mut start = 0;
        while start <= row.len() {
            let mut search_from = start;
            if let Fields::Csv(dialect) = self.fields {
                while dialect.skips_spaces && row.get(start) == Some(&b' ') {
                    start += 1;
                }
                self.unquoted.clear();
                search_from =
                    row.len() - dialect.take_quoted(&row[start..], &mut self.unquoted).len();
            }
            let end = match self.separator[..] {
                [separator] => row.field_end(search_from, [separator]),
                _ => row[start..].find(&self.separator).map_or(row.len(), |at| start + at),
            };
            self.places.push(start..end);
            start = end + self.separator.len();
        }
        if let Some(width) = self.width {
            self.places.resize(width, 0..0);
        }
    }

    /// Appends the key's fields, with separators between them.
    #[inline]
    pub fn write_key(&self, row: &[u8], out: &mut Vec<u8>) {
        for (position, &field) in self.key_fields.iter().enumerate() {
            if position > 0 {
                out.extend_from_slice(&self.separator);
            }
            if let Some(place) = self.places.get(field) {
                out.extend_from_slice(&row[place.clone()]);
            }
        }
    }

    /// Appends the other fields, each after a separator, and returns how many they are.
    #[inline]
    pub fn write_others(&self, row: &[u8], out: &mut Vec<u8>) -> usize {
        let mut count = 0;
        // Neighbouring fields are copied in one go, with the separators between them.
        let mut pending = 0..0;
        for (field, place) in self.places.iter().enumerate() {
            if self.key_fields.contains(&field) {
                continue;
            }
            if count > 0 && place.start == pending.end + self.separator.len() {
                pending.end = place.end;
            } else {
                out.extend_from_slice(&row[pending]);
                out.extend_from_slice(&self.separator);
                pending = place.clone();
            }
            count += 1;
        }
        out.extend_from_slice(&row[pending]);
        count
    }
}
