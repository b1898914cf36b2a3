//! The compressed bytes of one input, buffered so that a decoder can look ahead.

use std::{
    io::{self, BufRead, Read},
    ops::Range,
};

use crate::Bytes;

pub(super) const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Compressed {
    source: Bytes,
    buffer: Box<[u8]>,
    unread: Range<usize>,
    /// A terminal gives its end only once.
    has_ended: bool,
}

impl Compressed {
    pub fn new(source: Bytes) -> Self {
        Self { source, buffer: vec![0; BUFFER_BYTES].into(), unread: 0..0, has_ended: false }
    }

    /// The next `count` bytes, which stay unread. There are fewer only at the end.
    pub fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        while self.unread.len() < count && !self.has_ended {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            match self.source.read(&mut self.buffer[self.unread.end..]) {
                Ok(0) => self.has_ended = true,
                Ok(added) => self.unread.end += added,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        let unread = &self.buffer[self.unread.clone()];
        Ok(&unread[..count.min(unread.len())])
    }

    /// Like [`Self::peek`], where the format calls for these bytes.
    pub fn peek_array<const COUNT: usize>(&mut self) -> io::Result<[u8; COUNT]> {
        self.peek(COUNT)?.try_into().map_err(|_| ends_early())
    }

    pub fn is_at_end(&mut self) -> io::Result<bool> {
        Ok(self.peek(1)?.is_empty())
    }

    pub fn skip(&mut self, count: u64) -> io::Result<()> {
        let skipped = io::copy(&mut self.take(count), &mut io::sink())?;
        if skipped < count { Err(ends_early()) } else { Ok(()) }
    }

    /// Moves to the next byte that is not zero, and tells how far that was.
    pub fn skip_zeros(&mut self) -> io::Result<u64> {
        let mut skipped = 0;
        loop {
            let zeros = self.fill_buf()?.iter().take_while(|&&byte| byte == 0).count();
            if zeros == 0 {
                return Ok(skipped);
            }
            self.consume(zeros);
            skipped += zeros as u64;
        }
    }
}

impl BufRead for Compressed {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1)?;
        Ok(&self.buffer[self.unread.clone()])
    }

    fn consume(&mut self, count: usize) {
        self.unread.start += count;
    }
}

impl Read for Compressed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

pub(super) fn ends_early() -> io::Error {
    io::Error::other("it ends early")
}
