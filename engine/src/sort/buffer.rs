//! One buffer that holds records and the entries that sort them, whatever their proportions.
//!
//! ```text
//! [record][record]... -> [padding]   free   [scratch] <- [entry][entry]
//! ```

use plimsoll_common::Result;
use plimsoll_format::simd::with_avx2;
use plimsoll_memory::{Budget, Buffer};

use super::kernel::{self, Entry, PREFETCH_DISTANCE};
use crate::{
    bytes::{PADDING, STEP_BYTES, copy_short, prefetch, u32_at},
    record::{Keyed, Record, check_length},
};

/// A record's length, and where its text starts.
const HEADER_BYTES: usize = 8;
const ENTRY_BYTES: usize = size_of::<Entry>();
/// Small tasks never leave this much, and so never pay for a large buffer's pages.
const FIRST_BYTES: usize = 256 << 10;
/// Entries hold 32-bit offsets.
const MAX_BYTES: usize = u32::MAX as usize;
const LINE_BYTES: usize = 64;
/// Entries get their words this many at a time. The records are still in the processor's cache then,
/// while a load straight after the stores would have to wait for them.
const LOADED_TOGETHER: usize = 32;

pub struct SortBuffer {
    buffer: Buffer,
    limit_bytes: usize,
    data_end: usize,
    records: usize,
    text_bytes: u64,
}

impl SortBuffer {
    /// What the buffer needs besides its limit, for a moment, while it grows.
    pub const GROWTH_BYTES: usize = FIRST_BYTES;

    pub fn new(budget: &Budget, limit_bytes: usize) -> Result<Self> {
        let limit_bytes = whole_entries(limit_bytes.clamp(1 << 10, MAX_BYTES));
        let buffer = budget.buffer(limit_bytes.min(FIRST_BYTES))?;
        Ok(Self { buffer, limit_bytes, data_end: 0, records: 0, text_bytes: 0 })
    }

    pub fn is_empty(&self) -> bool {
        self.records == 0
    }

    pub fn text_bytes(&self) -> u64 {
        self.text_bytes
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.data_end + PADDING + 2 * ENTRY_BYTES * self.records
    }

    pub fn limit_bytes(&self) -> usize {
        self.limit_bytes
    }

    /// Adds `record`, with `tail` after its text. Returns false when the buffer is full. An empty
    /// buffer takes a record of any size.
    #[inline(always)]
    pub fn push(&mut self, record: Keyed<'_>, tail: &[u8]) -> Result<bool> {
        let len = record.len() + tail.len();
        let needed = self.used_bytes() + HEADER_BYTES + len + 2 * ENTRY_BYTES;
        if needed > self.buffer.len() && !self.grow(needed)? {
            return Ok(false);
        }
        let start = self.data_end + HEADER_BYTES;
        let text_start = start + record.head.len();
        self.data_end = start + len;
        self.records += 1;
        self.text_bytes += (record.text.len() + tail.len()) as u64 + 1;
        let records = self.records;
        let bytes = &mut *self.buffer;
        let header = len as u64 | (record.head.len() as u64) << 32;
        bytes[start - HEADER_BYTES..start].copy_from_slice(&header.to_le_bytes());
        copy_short(&mut bytes[start..], record.head);
        record.text.copy_to(&mut bytes[text_start..]);
        if !tail.is_empty() {
            copy_short(&mut bytes[start + record.len()..], tail);
        }
        let entry_start = bytes.len() - ENTRY_BYTES * records;
        let entry = Entry::new(start, record.key_len);
        bytes[entry_start..][..ENTRY_BYTES].copy_from_slice(bytemuck::bytes_of(&entry));
        if records.is_multiple_of(LOADED_TOGETHER) {
            self.load_newest(LOADED_TOGETHER);
        }
        Ok(true)
    }

    #[inline(always)]
    fn load_newest(&mut self, count: usize) {
        let entries_start = self.buffer.len() - ENTRY_BYTES * self.records;
        let (data, entries) = self.buffer.split_at_mut(entries_start);
        for entry in &mut bytemuck::cast_slice_mut::<u8, Entry>(entries)[..count] {
            entry.load(data, 0);
        }
    }

    #[cold]
    fn grow(&mut self, needed: usize) -> Result<bool> {
        if needed > self.limit_bytes && !self.is_empty() {
            return Ok(false);
        }
        check_length(needed)?;
        if self.is_empty() {
            self.buffer.resize(0, 0)?;
        }
        let size = self.limit_bytes.max(needed.next_multiple_of(ENTRY_BYTES));
        let mut larger = self.buffer.budget().buffer(size)?;
        let entry_bytes = ENTRY_BYTES * self.records;
        larger[..self.data_end].copy_from_slice(&self.buffer[..self.data_end]);
        larger[size - entry_bytes..]
            .copy_from_slice(&self.buffer[self.buffer.len() - entry_bytes..]);
        self.buffer = larger;
        Ok(true)
    }

    /// Hands over the records in key order, equal keys in the order they came, and empties itself.
    #[inline(always)]
    pub fn drain_sorted<'a>(
        &'a mut self,
        mut take: impl FnMut(Record<'a>) -> Result<()>,
    ) -> Result<()> {
        // Entries do not know their records' lengths, and copies read a little past the end.
        let reach = (self.data_end / self.records.max(1)).min(4 * LINE_BYTES) + STEP_BYTES / 2;
        let (data, entries) = self.take_sorted();
        with_avx2(
            #[inline(always)]
            move || {
                for (position, entry) in entries.iter().enumerate() {
                    if let Some(ahead) = entries.get(position + PREFETCH_DISTANCE) {
                        let header =
                            data.as_ptr().wrapping_add(ahead.offset as usize - HEADER_BYTES);
                        prefetch(header);
                        let mut distance = reach;
                        while distance > 0 {
                            prefetch(header.wrapping_add(distance));
                            distance = distance.saturating_sub(LINE_BYTES);
                        }
                    }
                    let (header, padded) =
                        data[entry.offset as usize - HEADER_BYTES..].split_at(HEADER_BYTES);
                    take(Record {
                        padded,
                        len: u32_at(header, 0) as usize,
                        key_len: entry.key_len as usize,
                        text_start: u32_at(header, HEADER_BYTES / 2) as usize,
                    })?;
                }
                Ok(())
            },
        )
    }

    fn take_sorted(&mut self) -> (&[u8], &[Entry]) {
        let records = self.records;
        self.load_newest(records % LOADED_TOGETHER);
        self.clear();
        let scratch_start = self.buffer.len() - 2 * ENTRY_BYTES * records;
        let (data, entries) = self.buffer.split_at_mut(scratch_start);
        let (scratch, entries) = bytemuck::cast_slice_mut(entries).split_at_mut(records);
        entries.reverse();
        kernel::sort(data, entries, scratch);
        (data, entries)
    }

    pub fn clear(&mut self) {
        (self.records, self.data_end, self.text_bytes) = (0, 0, 0);
    }

    /// Lowers the limit of an empty buffer, and frees what lies above it.
    pub fn shrink(&mut self, limit_bytes: usize) -> Result<()> {
        assert!(self.is_empty(), "entries would be lost");
        self.limit_bytes = self.limit_bytes.min(whole_entries(limit_bytes));
        if self.buffer.len() > self.limit_bytes {
            self.buffer.resize(0, 0)?;
        }
        Ok(())
    }
}

fn whole_entries(bytes: usize) -> usize {
    bytes - bytes % ENTRY_BYTES
}
