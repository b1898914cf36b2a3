//! Writing records out: to a program, or to a part of the output.

use std::io::{self, Write};

use plimsoll_common::{Result, job::Parts, summary::Checksum};

use crate::{codec::Encoder, input::OutputFraming, memory::Buffer, task::TaskContext, text::Text};

/// Where the finished parts of a task go.
pub trait Outputs: Sync {
    fn create(&self, part: u32) -> Result<Box<dyn PartSink>>;
}

pub trait PartSink: Write + Send {
    /// Returns the checksum of each file that the part became.
    fn finish(self: Box<Self>) -> Result<Vec<Checksum>>;
}

/// Lets `fill` write one part, compressed as the job asks. Returns the bytes that it wrote,
/// and the checksums of the part's files.
pub(crate) fn write_part(
    task: &TaskContext<'_>,
    part: u32,
    fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<(u64, Vec<Checksum>)> {
    if task.job.spec.output.parts == Parts::None {
        return fill(&mut io::sink()).map(|()| (0, Vec::new()));
    }
    let encoder = Encoder::new(task.job.spec.output.compression, task.outputs.create(part)?);
    let mut counted = Counted { inner: encoder, bytes: 0 };
    fill(&mut counted)?;
    Ok((counted.bytes, counted.inner.finish()?.finish()?))
}

struct Counted<W> {
    inner: W,
    bytes: u64,
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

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
        let end = self.end + text.len() + 1;
        if let Some(terminator) = self.terminator
            && end <= self.buffer.len()
        {
            let place = &mut self.buffer[self.end..];
            text.copy_to(place);
            place[text.len()] = terminator;
            self.end = end;
            return Ok(());
        }
        self.write_slowly(&text)
    }

    #[inline(never)]
    fn write_slowly(&mut self, text: &[u8]) -> Result<()> {
        for mut bytes in [self.framing.open(), text, self.framing.close()] {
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
