//! Writing records out: to a program, or to a part of the output.

use std::{hint::select_unpredictable, io::Write};

use plimsoll_common::Result;
use plimsoll_format::{input::OutputFraming, text::Text};
use plimsoll_memory::Buffer;

use crate::context::TaskContext;

const SHORT_BYTES: usize = 128;

/// Frames records, and gathers them into large writes.
pub struct RecordWriter<'a> {
    task: &'a TaskContext<'a>,
    sink: &'a mut dyn Write,
    framing: OutputFraming,
    /// Set where the whole framing is one closing byte.
    terminator: Option<u8>,
    buffer: Buffer,
    end: usize,
}

impl<'a> RecordWriter<'a> {
    /// Records keep the form in which they left the mapper.
    pub fn new(task: &'a TaskContext<'a>, sink: &'a mut dyn Write) -> Result<Self> {
        Self::framed(task, sink, task.framing())
    }

    pub fn framed(
        task: &'a TaskContext<'a>,
        sink: &'a mut dyn Write,
        framing: OutputFraming,
    ) -> Result<Self> {
        let terminator = match (framing.open(), framing.close()) {
            ([], &[terminator]) => Some(terminator),
            _ => None,
        };
        let buffer = task.budget.buffer(task.sizes.io_bytes)?;
        Ok(Self { task, sink, framing, terminator, buffer, end: 0 })
    }

    #[inline(always)]
    pub fn write(&mut self, text: Text<'_>) -> Result<()> {
        self.write_if(true, text)
    }

    /// A short record is copied either way, which is cheaper than a branch that is hard to predict.
    #[inline(always)]
    pub fn write_if(&mut self, is_wanted: bool, text: Text<'_>) -> Result<()> {
        if text.len() > SHORT_BYTES && !is_wanted {
            return Ok(());
        }
        let end = self.end + text.len() + 1;
        if let Some(terminator) = self.terminator
            && end <= self.buffer.len()
        {
            let place = &mut self.buffer[self.end..];
            text.copy_to(place);
            place[text.len()] = terminator;
            self.end = select_unpredictable(is_wanted, end, self.end);
            return Ok(());
        }
        if is_wanted { self.write_slowly(&[&text]) } else { Ok(()) }
    }

    /// Writes one record that is given in pieces.
    #[inline(always)]
    pub fn write_joined<const N: usize>(&mut self, pieces: [&[u8]; N]) -> Result<()> {
        let length: usize = pieces.iter().map(|piece| piece.len()).sum();
        if let Some(terminator) = self.terminator
            && self.end + length < self.buffer.len()
        {
            for piece in pieces {
                self.buffer[self.end..][..piece.len()].copy_from_slice(piece);
                self.end += piece.len();
            }
            self.buffer[self.end] = terminator;
            self.end += 1;
            return Ok(());
        }
        self.write_slowly(&pieces)
    }

    #[inline(never)]
    fn write_slowly(&mut self, pieces: &[&[u8]]) -> Result<()> {
        let (open, close) = ([self.framing.open()], [self.framing.close()]);
        for mut bytes in open.iter().chain(pieces).chain(&close).copied() {
            // Only full buffers are written, so that writes to a file stay aligned to its pages.
            while self.end + bytes.len() > self.buffer.len() {
                let (now, later) = bytes.split_at(self.buffer.len() - self.end);
                self.buffer[self.end..].copy_from_slice(now);
                self.sink.write_all(&self.buffer)?;
                self.task.advance(0)?;
                (self.end, bytes) = (0, later);
            }
            self.buffer[self.end..][..bytes.len()].copy_from_slice(bytes);
            self.end += bytes.len();
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.sink.write_all(&self.buffer[..self.end])?)
    }
}
