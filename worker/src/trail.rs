//! Where the bytes that a mapper was last fed came from, to say how far it read before it failed.

use std::collections::VecDeque;

use parking_lot::Mutex;
use plimsoll_common::input::Piece;
use plimsoll_format::input::Block;

/// More than the pipe and the buffers before it can hold.
const REMEMBERED_BYTES: u64 = 2 << 20;

pub struct Trail<'a> {
    pieces: &'a [Piece],
    blocks: Mutex<VecDeque<FedBlock>>,
}

struct FedBlock {
    /// Where it starts and ends in all that the mapper is fed.
    start: u64,
    end: u64,
    piece: usize,
    /// Where it starts in its decoded file.
    offset: u64,
    length: u64,
}

impl<'a> Trail<'a> {
    pub fn new(pieces: &'a [Piece]) -> Self {
        Self { pieces, blocks: Mutex::default() }
    }

    /// Notes a block that is about to be fed.
    pub fn note(&self, block: &Block<'_>) {
        self.note_as(block, block.bytes().len() as u64);
    }

    /// The same for a block that is fed as `fed_bytes`, with something added to each record.
    pub fn note_as(&self, block: &Block<'_>, fed_bytes: u64) {
        let mut blocks = self.blocks.lock();
        let start = blocks.back().map_or(0, |last| last.end);
        while blocks.front().is_some_and(|first| first.end + REMEMBERED_BYTES < start) {
            blocks.pop_front();
        }
        let (end, offset) = (start + fed_bytes, block.offset_of(block.bytes()));
        let length = block.bytes().len() as u64;
        blocks.push_back(FedBlock { start, end, piece: block.piece(), offset, length });
    }

    /// The place of the last byte, once the mapper has read `read_bytes`.
    pub(super) fn place(&self, read_bytes: u64) -> Option<String> {
        let blocks = self.blocks.lock();
        let block = blocks.iter().rfind(|block| block.start < read_bytes)?;
        let piece = self.pieces.get(block.piece)?;
        let file = piece.source.location();
        if piece.entries.is_some() {
            // The lines made from an index's entries stand nowhere in the file.
            return Some(file.to_string());
        }
        let read = u128::from(read_bytes.min(block.end) - block.start);
        let fed = u128::from(block.end - block.start).max(1);
        let offset = block.offset + (read * u128::from(block.length) / fed) as u64;
        Some(format!("about byte {offset} of {file}"))
    }
}
