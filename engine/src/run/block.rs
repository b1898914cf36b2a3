//! The framing of blocks, and of the records in them.

use crate::bytes::{PADDING, array_at, u32_at};

/// Readers seek to whole blocks, and hold one per run, so blocks are small.
pub(super) const TARGET_BYTES: usize = 16 << 10;
/// A writer looks no further into long records, as it may have to keep a copy of what it compares.
pub(super) const MAX_SHARED_BYTES: usize = TARGET_BYTES - PADDING;
pub(super) const HEADER_BYTES: usize = 12;
pub(crate) const MAX_LENGTHS_BYTES: usize = 17;
pub(super) const CORRUPT: &str = "its checksum is wrong";
const WIDE_MARKER: u8 = 0xff;

pub(super) struct Header {
    pub stored_len: usize,
    pub raw_len: usize,
}

impl Header {
    pub fn read(block: &[u8]) -> Self {
        Self { stored_len: u32_at(block, 0) as usize, raw_len: u32_at(block, 4) as usize }
    }
}

/// Fills in the header of `block`, whose stored bytes are in place.
pub(super) fn seal(block: &mut [u8], raw_len: usize) {
    let stored_len = block.len() - HEADER_BYTES;
    block[..4].copy_from_slice(&(stored_len as u32).to_le_bytes());
    block[4..8].copy_from_slice(&(raw_len as u32).to_le_bytes());
    let sum = checksum(block);
    block[8..HEADER_BYTES].copy_from_slice(&sum.to_le_bytes());
}

pub(super) fn is_intact(block: &[u8]) -> bool {
    block.len() > HEADER_BYTES && u32_at(block, 8) == checksum(block)
}

fn checksum(block: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&block[..8]);
    hasher.update(&block[HEADER_BYTES..]);
    hasher.finalize()
}

/// Writes a record's four lengths, and returns the bytes they took.
#[inline(always)]
pub(crate) fn write_lengths(to: &mut [u8], lengths: [usize; 4]) -> usize {
    let [a, b, c, d] = lengths;
    if a < usize::from(WIDE_MARKER) && (b | c | d) <= 0xff {
        to[..4].copy_from_slice(&((a | b << 8 | c << 16 | d << 24) as u32).to_le_bytes());
        return 4;
    }
    to[0] = WIDE_MARKER;
    let wide = lengths.map(|length| (length as u32).to_le_bytes());
    to[1..MAX_LENGTHS_BYTES].copy_from_slice(wide.as_flattened());
    MAX_LENGTHS_BYTES
}

#[inline(always)]
pub(crate) fn read_lengths(from: &[u8]) -> ([usize; 4], usize) {
    let narrow: [u8; 4] = array_at(from, 0);
    if narrow[0] == WIDE_MARKER {
        ([1, 5, 9, 13].map(|at| u32_at(from, at) as usize), MAX_LENGTHS_BYTES)
    } else {
        (narrow.map(usize::from), 4)
    }
}
