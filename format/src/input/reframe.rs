//! Finds the records again in bytes that are written in pieces of any size.

use plimsoll_common::{
    Result,
    input::{Cleaning, RecordForm},
};
use plimsoll_memory::{Budget, Buffer};

use super::{Block, framing::Framing, origin::Origin};

pub struct Reframer {
    framing: Framing,
    buffer: Buffer,
    end: usize,
}

impl Reframer {
    /// The buffer takes `buffer_bytes`, until a record is longer.
    pub fn new(form: &RecordForm, budget: &Budget, buffer_bytes: usize) -> Result<Self> {
        let framing = Framing::new(form, Cleaning::None);
        Ok(Self { framing, buffer: budget.buffer(buffer_bytes)?, end: 0 })
    }

    /// Adds `bytes`, and hands on the whole records whenever the buffer is full.
    pub fn push(
        &mut self,
        mut bytes: &[u8],
        mut take: impl FnMut(Block<'_>) -> Result<()>,
    ) -> Result<()> {
        while self.end + bytes.len() > self.buffer.len() {
            let size = self.buffer.len();
            let (now, later) = bytes.split_at(size - self.end);
            self.buffer[self.end..].copy_from_slice(now);
            bytes = later;
            let boundary = self.framing.last_boundary(&self.buffer);
            if boundary == 0 {
                self.buffer.resize(2 * size, size)?;
            } else {
                take(Block::made(&self.buffer[..boundary], &self.framing, 0, Origin::Unplaced))?;
                self.buffer.copy_within(boundary.., 0);
            }
            self.end = size - boundary;
        }
        self.buffer[self.end..][..bytes.len()].copy_from_slice(bytes);
        self.end += bytes.len();
        Ok(())
    }

    /// Hands on what is left.
    pub fn finish(self, take: impl FnOnce(Block<'_>) -> Result<()>) -> Result<()> {
        if self.end == 0 {
            return Ok(());
        }
        take(Block::made(&self.buffer[..self.end], &self.framing, 0, Origin::Unplaced))
    }
}
