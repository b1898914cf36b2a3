//! Hadoop's `FieldSelectionMapReduce`, with the separator taken as literal text.

use std::ops::Range;

use memchr::memmem::Finder;
use plimsoll_common::hadoop::{FieldList, Selection};

pub(super) struct Selector<'a> {
    spec: &'a Selection,
    finder: Finder<'a>,
    /// The fields past these are only ever copied in one stretch.
    named_fields: usize,
    joined: Vec<u8>,
    fields: Vec<Range<usize>>,
    selected: Vec<u8>,
}

impl<'a> Selector<'a> {
    pub fn new(spec: &'a Selection) -> Self {
        let ranges = spec.key.ranges.iter().chain(&spec.value.ranges);
        let named = ranges.map(|range| *range.end()).chain(spec.key.rest).chain(spec.value.rest);
        Self {
            spec,
            finder: Finder::new(&spec.separator),
            named_fields: named.max().map_or(0, |last| usize::from(last) + 1),
            joined: Vec::new(),
            fields: Vec::new(),
            selected: Vec::new(),
        }
    }

    /// The new key and value. A key's fields, if it has one, come before the value's.
    pub fn select(&mut self, key: Option<&[u8]>, value: &[u8]) -> (&[u8], &[u8]) {
        let separator = &self.spec.separator[..];
        let mut record = value;
        if let Some(key) = key {
            self.joined.clear();
            for part in [key, separator, value] {
                self.joined.extend_from_slice(part);
            }
            record = &self.joined;
        }
        // Empty fields at the end do not count.
        let (mut start, mut end) = (0, 0);
        self.fields.clear();
        for at in self.finder.find_iter(record).chain([record.len()]) {
            if self.fields.len() < self.named_fields {
                self.fields.push(start..at);
            }
            end = if at > start { at } else { end };
            start = at + separator.len();
        }
        let append = |list: &FieldList, out: &mut Vec<u8>| {
            let field = |number: u16| self.fields.get(usize::from(number)).cloned();
            let named = list.ranges.iter().cloned().flatten().map(|n| field(n).unwrap_or(0..0));
            let rest = list.rest.and_then(field).map(|first| first.start..end);
            for (index, range) in named.chain(rest.filter(|rest| !rest.is_empty())).enumerate() {
                out.extend_from_slice(if index > 0 { separator } else { b"" });
                out.extend_from_slice(&record[range]);
            }
        };
        self.selected.clear();
        append(&self.spec.key, &mut self.selected);
        let key_bytes = self.selected.len();
        append(&self.spec.value, &mut self.selected);
        self.selected.split_at(key_bytes)
    }
}
