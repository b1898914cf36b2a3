//! Writes records as a run.

use plimsoll_common::{Result, task::RunInfo};
use plimsoll_memory::{Budget, Buffer};

use super::{
    RunSink, Scratch,
    block::{self, HEADER_BYTES, MAX_LENGTHS_BYTES, MAX_SHARED_BYTES, TARGET_BYTES},
    index::{self, IndexBuilder},
};
use crate::{
    bytes::{PADDING, common_prefix, copy_padded},
    record::{Keyed, Record, RecordSink, check_length},
};

/// Blocks are gathered up to this, so that a file gets few and large writes.
const BATCH_BYTES: usize = 256 << 10;
/// After a block that hardly shrank, this many are stored without trying.
const INCOMPRESSIBLE_PAUSE: u32 = 64;

pub struct RunWriter<'a> {
    sink: Box<dyn RunSink + 'a>,
    batch: Buffer,
    /// Where the open block's header goes, and where its next record does.
    block_start: usize,
    end: usize,
    flushed_bytes: u64,
    previous: Buffer,
    previous_len: usize,
    /// Holds a compressed block, or a record being joined.
    spare: Vec<u8>,
    index: IndexBuilder,
    compression_pause: u32,
    records: u64,
    text_bytes: u64,
    longest_record: usize,
    largest_block: usize,
    compressed: bool,
}

impl<'a> RunWriter<'a> {
    /// What a writer holds, as long as records are shorter than a block.
    pub const MEMORY_BYTES: usize = BATCH_BYTES + 2 * index::MAX_BYTES + 4 * TARGET_BYTES;

    pub fn new(scratch: &'a dyn Scratch, budget: &Budget) -> Result<Self> {
        Ok(Self {
            sink: scratch.create()?,
            batch: budget.buffer(BATCH_BYTES)?,
            block_start: 0,
            end: 0,
            flushed_bytes: 0,
            previous: budget.buffer(TARGET_BYTES)?,
            previous_len: 0,
            spare: Vec::new(),
            index: IndexBuilder::new(),
            compression_pause: 0,
            records: 0,
            text_bytes: 0,
            longest_record: 0,
            largest_block: 0,
            compressed: false,
        })
    }

    #[inline(always)]
    pub fn write(&mut self, record: Record<'_>) -> Result<()> {
        let shared =
            common_prefix(record.padded, &self.previous, record.len.min(self.previous_len));
        self.previous_len = record.len.min(MAX_SHARED_BYTES);
        copy_padded(&mut self.previous, record.padded, self.previous_len);
        self.append(record, shared)
    }

    /// For a caller that still has the record before, and writes all records in this way.
    #[inline(always)]
    pub fn write_after(&mut self, previous: Record<'_>, record: Record<'_>) -> Result<()> {
        let most = record.len.min(previous.len).min(MAX_SHARED_BYTES);
        self.append(record, common_prefix(record.padded, previous.padded, most))
    }

    #[inline(always)]
    fn append(&mut self, record: Record<'_>, mut shared: usize) -> Result<()> {
        let Record { padded, len, key_len, text_start } = record;
        let block_len = self.end - self.block_start;
        if block_len == 0 || block_len + len - shared > TARGET_BYTES {
            self.start_block(&padded[..key_len.min(shared + 1)], len)?;
            shared = 0;
        }
        let rest = len - shared;
        let to = &mut self.batch[self.end..];
        let lengths_len = block::write_lengths(to, [shared, rest, len - key_len, text_start]);
        copy_padded(&mut to[lengths_len..], &padded[shared..], rest);
        self.end += lengths_len + rest;
        self.records += 1;
        self.text_bytes += (len - text_start) as u64 + 1;
        self.longest_record = self.longest_record.max(len);
        Ok(())
    }

    #[inline(never)]
    fn start_block(&mut self, separator: &[u8], first_record_len: usize) -> Result<()> {
        self.end_block();
        let room = HEADER_BYTES + first_record_len.max(TARGET_BYTES) + MAX_LENGTHS_BYTES + PADDING;
        if self.end + room > self.batch.len() {
            self.flush()?;
            if room > self.batch.len() {
                self.batch.resize(0, 0)?;
                self.batch.resize(room, 0)?;
            }
        }
        self.index.add(self.flushed_bytes + self.end as u64, separator);
        self.end += HEADER_BYTES;
        Ok(())
    }

    fn end_block(&mut self) {
        if self.end == self.block_start {
            return;
        }
        let raw_start = self.block_start + HEADER_BYTES;
        let raw_len = self.end - raw_start;
        self.largest_block = self.largest_block.max(HEADER_BYTES + raw_len);
        self.compression_pause = self.compression_pause.saturating_sub(1);
        if self.compression_pause == 0
            && raw_len < 2 * TARGET_BYTES
            && self.sink.wants_compression()
        {
            self.spare.resize(lz4_flex::block::get_maximum_output_size(raw_len), 0);
            let raw = &mut self.batch[raw_start..self.end];
            match lz4_flex::compress_into(raw, &mut self.spare) {
                Ok(packed_len) if packed_len < raw_len - raw_len / 8 => {
                    raw[..packed_len].copy_from_slice(&self.spare[..packed_len]);
                    self.end = raw_start + packed_len;
                    self.compressed = true;
                }
                _ => self.compression_pause = INCOMPRESSIBLE_PAUSE,
            }
        }
        block::seal(&mut self.batch[self.block_start..self.end], raw_len);
        self.block_start = self.end;
    }

    fn flush(&mut self) -> Result<()> {
        self.sink.append(&self.batch[..self.end])?;
        self.flushed_bytes += self.end as u64;
        (self.block_start, self.end) = (0, 0);
        Ok(())
    }

    /// A run without records is not stored.
    pub fn finish(mut self) -> Result<Option<RunInfo>> {
        if self.records == 0 {
            return Ok(None);
        }
        self.end_block();
        self.flush()?;
        let index = self.index.finish();
        self.sink.append(&index)?;
        Ok(Some(RunInfo {
            id: self.sink.finish()?,
            block_bytes: self.flushed_bytes,
            index_bytes: index.len() as u32,
            records: self.records,
            text_bytes: self.text_bytes,
            longest_record: self.longest_record as u32,
            largest_block: self.largest_block as u32,
            compressed: self.compressed,
            plain_hash: None,
        }))
    }
}

/// A run in the order that records come. Its index serves only to cut it into slices.
impl RecordSink for RunWriter<'_> {
    fn push_with_tail(&mut self, record: Keyed<'_>, tail: &[u8]) -> Result<()> {
        let (len, text_start) = (record.len() + tail.len(), record.head.len());
        let long = len > TARGET_BYTES;
        if long {
            check_length(len)?;
        }
        let _lease = long.then(|| self.batch.budget().lease(len)).transpose()?;
        let mut joined = if long { Vec::new() } else { std::mem::take(&mut self.spare) };
        joined.clear();
        joined.reserve(len + PADDING);
        for bytes in [record.head, &record.text, tail, &[0; PADDING]] {
            joined.extend_from_slice(bytes);
        }
        self.write(Record { padded: &joined, len, key_len: record.key_len, text_start })?;
        if !long {
            self.spare = joined;
        }
        Ok(())
    }
}
