//! The bytes of a source that have been read and not yet used.

use std::{
    io::{ErrorKind, Read},
    ops::Range,
};

use memchr::memmem;
use plimsoll_common::{Error, Result};
use plimsoll_memory::{Budget, Buffer};

use super::scan::count_lines;

pub(super) struct Window<R> {
    source: R,
    buffer: Buffer,
    pending: Range<usize>,
    /// Room kept free after the pending bytes, for a missing terminator.
    slack: usize,
    /// The offset of the first pending byte in the source.
    pub position: u64,
    /// The lines before it, where they are counted.
    pub lines: Option<u64>,
    pub exhausted: bool,
    /// Each CR becomes LF as it is read, which moves no byte.
    replaces_crs: bool,
    was_cr: bool,
}

impl<R: Read> Window<R> {
    pub fn new(source: R, budget: &Budget, bytes: usize, slack: usize) -> Result<Self> {
        let buffer = budget.buffer(bytes.max(slack + 1))?;
        Ok(Self {
            source,
            buffer,
            pending: 0..0,
            slack,
            position: 0,
            lines: None,
            exhausted: false,
            replaces_crs: false,
            was_cr: false,
        })
    }

    pub fn source_mut(&mut self) -> &mut R {
        &mut self.source
    }

    /// Forgets what was read. The source's next byte is at `position`.
    pub fn rewind(&mut self, position: u64) {
        (self.pending, self.position, self.lines, self.exhausted) = (0..0, position, None, false);
        (self.replaces_crs, self.was_cr) = (false, false);
    }

    /// Turns each CR into LF, from the first pending byte to the end of this source.
    pub fn start_replacing_crs(&mut self) -> Result<()> {
        self.replaces_crs = true;
        self.replace_crs(self.pending.start)
    }

    fn replace_crs(&mut self, from: usize) -> Result<()> {
        let bytes = &mut self.buffer[from..self.pending.end];
        if (self.was_cr && bytes.starts_with(b"\n")) || memmem::find(bytes, b"\r\n").is_some() {
            return Err(Error::input(
                "it has CRLF line ends, but the table's first line ends in CR alone; \
                 convert all of it to one kind",
            ));
        }
        self.was_cr = bytes.ends_with(b"\r");
        for byte in bytes {
            *byte = if *byte == b'\r' { b'\n' } else { *byte };
        }
        Ok(())
    }

    pub fn pending(&self) -> &[u8] {
        &self.buffer[self.pending.clone()]
    }

    /// How many bytes can be pending without the buffer growing.
    pub fn capacity(&self) -> usize {
        self.buffer.len() - self.slack
    }

    /// Reads until `least` bytes are pending or the source ends, and never past `most`.
    pub fn fill(&mut self, least: usize, most: usize) -> Result<()> {
        if self.exhausted || self.pending.len() >= least {
            return Ok(());
        }
        let most = most.max(least);
        self.make_room(most, false)?;
        while self.pending.end < least && !self.exhausted {
            match self.source.read(&mut self.buffer[self.pending.end..most]) {
                Ok(0) => self.exhausted = true,
                Ok(count) => {
                    self.pending.end += count;
                    if self.replaces_crs {
                        self.replace_crs(self.pending.end - count)?;
                    }
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Moves the pending bytes to the front of a buffer that holds `bytes`.
    pub fn make_room(&mut self, bytes: usize, shrink: bool) -> Result<()> {
        if self.pending.start > 0 {
            self.buffer.copy_within(self.pending.clone(), 0);
            self.pending = 0..self.pending.len();
        }
        let bytes = bytes.max(self.pending.end);
        if bytes > self.capacity() || (shrink && bytes < self.capacity()) {
            self.buffer.resize(bytes + self.slack, self.pending.end)?;
        }
        Ok(())
    }

    /// Uses up `count` bytes. They stay in the returned part of the buffer until the next fill.
    pub fn consume(&mut self, count: usize) -> Range<usize> {
        let used = self.pending.start..self.pending.start + count;
        if let Some(lines) = &mut self.lines {
            *lines += count_lines(&self.buffer[used.clone()]);
        }
        self.pending.start = used.end;
        self.position += count as u64;
        used
    }

    pub fn buffer(&self) -> &[u8] {
        &self.buffer
    }

    pub fn buffer_mut(&mut self) -> &mut [u8] {
        &mut self.buffer
    }

    /// Gives away a buffer with `count` pending bytes at its front. The smaller part is copied.
    pub fn detach(&mut self, count: usize, budget: &Budget) -> Result<Buffer> {
        let rest = self.pending.len() - count;
        if count < rest {
            let mut copy = budget.buffer(count)?;
            let taken = self.consume(count);
            copy[..count].copy_from_slice(&self.buffer[taken]);
            return Ok(copy);
        }
        let mut fresh = budget.buffer(rest + self.slack)?;
        self.make_room(0, false)?;
        self.consume(count);
        fresh[..rest].copy_from_slice(self.pending());
        self.pending = 0..rest;
        Ok(std::mem::replace(&mut self.buffer, fresh))
    }
}
