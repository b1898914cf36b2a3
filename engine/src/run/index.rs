//! The index of a run: where some of its blocks start, and a key that separates each from the last.

use std::ops::Range;

use plimsoll_common::{
    Error, Result,
    io::ReadAt,
    task::{BOUNDARY_BYTES, KeyRange, RunInfo},
};

use super::block::{self, HEADER_BYTES};

/// Every task that reads from a run reads its index, so a long run lists fewer of its blocks.
pub(super) const MAX_BYTES: usize = 64 << 10;

pub(super) struct IndexBuilder {
    block: Vec<u8>,
    blocks_seen: u64,
    stride: u64,
}

impl IndexBuilder {
    pub fn new() -> Self {
        Self { block: vec![0; HEADER_BYTES], blocks_seen: 0, stride: 1 }
    }

    /// `separator` is at least every earlier key, and at most the block's first.
    pub fn add(&mut self, offset: u64, separator: &[u8]) {
        if self.blocks_seen.is_multiple_of(self.stride) {
            write_entry(&mut self.block, offset, separator);
        }
        self.blocks_seen += 1;
        if self.block.len() > MAX_BYTES {
            let mut thinned = vec![0; HEADER_BYTES];
            for (offset, key) in entries(&self.block).step_by(2) {
                write_entry(&mut thinned, offset, key);
            }
            self.block = thinned;
            self.stride *= 2;
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        let raw_len = self.block.len() - HEADER_BYTES;
        block::seal(&mut self.block, raw_len);
        self.block
    }
}

fn write_entry(block: &mut Vec<u8>, offset: u64, separator: &[u8]) {
    // No boundary is longer, so the cut key compares with every boundary as the whole one would.
    let key = &separator[..separator.len().min(BOUNDARY_BYTES)];
    block.extend(offset.to_le_bytes());
    block.extend((key.len() as u16).to_le_bytes());
    block.extend(key);
}

fn entries(block: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let mut rest = &block[HEADER_BYTES..];
    std::iter::from_fn(move || {
        let (offset, after) = rest.split_first_chunk()?;
        let (key_len, after) = after.split_first_chunk()?;
        let (key, after) = after.split_at_checked(usize::from(u16::from_le_bytes(*key_len)))?;
        rest = after;
        Some((u64::from_le_bytes(*offset), key))
    })
}

pub(super) fn read(run: &dyn ReadAt, info: &RunInfo) -> Result<Vec<u8>> {
    let mut index = vec![0; info.index_bytes as usize];
    run.read_exact_at(&mut index, info.block_bytes)?;
    if block::is_intact(&index) { Ok(index) } else { Err(Error::io(block::CORRUPT)) }
}

/// How many of a run's first bytes no reader of `key` or of a later key looks at.
pub fn bytes_before(run: &dyn ReadAt, info: &RunInfo, key: &[u8]) -> Result<u64> {
    let range = KeyRange { start: key.to_vec(), end: Some(key.to_vec()) };
    Ok(blocks_of_keys(&read(run, info)?, info.block_bytes, &range).start)
}

/// The blocks that can hold keys of `range`.
pub(super) fn blocks_of_keys(index: &[u8], block_bytes: u64, range: &KeyRange) -> Range<u64> {
    let mut start = 0;
    for (offset, key) in entries(index) {
        if key < &*range.start {
            start = offset;
        } else if range.end.as_deref().is_some_and(|end| key >= end) {
            return start..offset;
        }
    }
    start..block_bytes
}

/// The blocks of one of `slices` stretches of about equal size.
pub(super) fn blocks_of_slice(
    index: &[u8],
    block_bytes: u64,
    slice: u32,
    slices: u32,
) -> Range<u64> {
    let start_of = |slice: u32| {
        let wanted = (u128::from(block_bytes) * u128::from(slice) / u128::from(slices)) as u64;
        let mut offsets = entries(index).map(|(offset, _)| offset);
        offsets.find(|&offset| offset >= wanted).unwrap_or(block_bytes)
    };
    start_of(slice)..start_of(slice + 1)
}
