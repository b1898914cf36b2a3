//! Cutting a stream into buffers of whole records.
//!
//! A call that fails for lack of memory loses nothing, and can be made again.

use std::io::Read;

use plimsoll_common::Result;
use plimsoll_memory::Buffer;

use super::{Cursor, cursor::OVERRUN_BYTES};

/// Whole records of a stream, as they stood in it.
pub struct Chunk {
    pub bytes: Buffer,
    pub len: usize,
    pub bytes_before: u64,
    pub lines_before: u64,
}

impl<R: Read> Cursor<R> {
    /// Reads the next `bytes` without using them, and returns how many there are. The first read is
    /// when a codec takes its memory.
    pub fn read_ahead(&mut self, bytes: usize) -> Result<usize> {
        self.window.fill(bytes, self.step)?;
        Ok(self.window.pending().len().min(bytes))
    }

    /// Takes the whole records among the next `bytes`, or one longer record.
    pub fn next_chunk(&mut self, bytes: usize) -> Result<Option<Chunk>> {
        self.window.fill(bytes, bytes)?;
        let pending = self.window.pending();
        let length = if pending.len() < bytes {
            pending.len()
        } else {
            self.framing.last_boundary(&pending[..bytes])
        };
        let length = if length > 0 { length } else { self.measure_one()? };
        self.cut_chunk(if length > 0 { length } else { self.window.pending().len() })
    }

    /// Takes the next `count` records.
    pub fn next_chunk_of_records(&mut self, count: u64) -> Result<Option<Chunk>> {
        loop {
            let (mut found, mut length) = (0, 0);
            self.framing.scan(self.window.pending(), |_, next| {
                (found, length) = (found + 1, next);
                found < count
            });
            let pending = self.window.pending().len();
            if found == count || self.window.exhausted {
                return self.cut_chunk(if found == count { length } else { pending });
            }
            if pending - length > self.max_record_bytes.saturating_add(2) {
                self.window.consume(length);
                return Err(self.too_long());
            }
            self.window.fill(2 * pending + OVERRUN_BYTES as usize, 0)?;
        }
    }

    fn cut_chunk(&mut self, len: usize) -> Result<Option<Chunk>> {
        if !self.owes_record && len == 0 {
            return Ok(None);
        }
        let (bytes_before, lines_before) = (self.position(), self.lines());
        let bytes = self.window.detach(len, &self.budget)?;
        self.owes_record = false;
        Ok(Some(Chunk { bytes, len, bytes_before, lines_before }))
    }
}
