//! The rows of one key, to be read many times. What one buffer cannot hold goes to a run.

use plimsoll_common::{Result, task::RunRef};
use plimsoll_memory::Buffer;

use crate::{
    bytes::u32_at,
    context::TaskContext,
    record::{Keyed, RecordSink},
    run::RunWriter,
};

const LENGTH_BYTES: usize = 4;

pub(in crate::native) struct Group<'a> {
    task: &'a TaskContext<'a>,
    /// The first rows, each after its length.
    buffer: Buffer,
    end: usize,
    /// The later rows, while they are added and once they have been read.
    overflow: Option<RunWriter<'a>>,
    run: Option<RunRef>,
}

impl<'a> Group<'a> {
    pub fn new(task: &'a TaskContext<'a>) -> Result<Self> {
        let buffer = task.budget.buffer(task.sizes.io_bytes)?;
        Ok(Self { task, buffer, end: 0, overflow: None, run: None })
    }

    /// All rows are added before any is read.
    #[inline]
    pub fn push(&mut self, row: &[u8]) -> Result<()> {
        let (start, end) = (self.end + LENGTH_BYTES, self.end + LENGTH_BYTES + row.len());
        if end > self.buffer.len() || self.overflow.is_some() {
            return self.spill(row);
        }
        self.buffer[self.end..start].copy_from_slice(&(row.len() as u32).to_le_bytes());
        self.buffer[start..end].copy_from_slice(row);
        self.end = end;
        Ok(())
    }

    #[inline(never)]
    fn spill(&mut self, row: &[u8]) -> Result<()> {
        let writer = match &mut self.overflow {
            Some(writer) => writer,
            None => self.overflow.insert(RunWriter::new(self.task.scratch, &self.task.budget)?),
        };
        writer.push(Keyed { head: &[], text: row.into(), key_len: 0 })
    }

    #[inline]
    pub fn for_each(&mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut position = 0;
        while position < self.end {
            let start = position + LENGTH_BYTES;
            position = start + u32_at(&self.buffer, position) as usize;
            take(&self.buffer[start..position])?;
        }
        self.close_overflow()?;
        match &self.run {
            Some(run) => self.task.read_run(run, (0, 1), |record| take(&record.text())),
            None => Ok(()),
        }
    }

    #[inline]
    pub fn clear(&mut self) -> Result<()> {
        self.end = 0;
        self.close_overflow()?;
        if let Some(run) = self.run.take() {
            self.task.scratch.remove(run.info.id);
        }
        Ok(())
    }

    #[inline(always)]
    fn close_overflow(&mut self) -> Result<()> {
        // Looking first spares the usual case a move of the large writer.
        if self.overflow.is_some()
            && let Some(writer) = self.overflow.take()
        {
            self.run = writer.finish()?.map(|info| self.task.scratch.locate(info));
        }
        Ok(())
    }
}
