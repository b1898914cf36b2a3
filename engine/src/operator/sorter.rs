//! Fills a sort buffer, and writes a run whenever it is full or memory turns scarce.

use plimsoll_common::{
    Result,
    step::ShuffleSpec,
    task::{RunInfo, Sample},
};
use plimsoll_memory::Pool;

use super::{Combine, sampler::Sampler};
use crate::{
    context::TaskContext,
    record::{Keyed, Record, RecordSink},
    run::RunWriter,
    sort::SortBuffer,
};

/// How many records go by between looks at the pool.
const WATCH_INTERVAL: u32 = 1024;

pub struct Sorter<'a> {
    task: &'a TaskContext<'a>,
    combiner: Option<&'a dyn Combine>,
    buffer: SortBuffer,
    pool: Pool,
    until_watch: u32,
    sampler: Sampler,
    runs: Vec<RunInfo>,
}

impl<'a> Sorter<'a> {
    pub(crate) fn new(
        task: &'a TaskContext<'a>,
        shuffle: &ShuffleSpec,
        combiner: Option<&'a dyn Combine>,
    ) -> Result<Self> {
        Ok(Self {
            task,
            combiner,
            buffer: SortBuffer::new(&task.budget, task.sizes.sort_bytes)?,
            pool: task.budget.pool(),
            until_watch: WATCH_INTERVAL,
            sampler: Sampler::new(shuffle, task.step.samples_per_run, task.id.0.into()),
            runs: Vec::new(),
        })
    }

    pub(crate) fn finish(mut self) -> Result<(Vec<RunInfo>, Vec<Sample>)> {
        self.spill()?;
        Ok((self.runs, self.sampler.finish()))
    }

    #[cold]
    fn yield_if_scarce(&mut self) -> Result<()> {
        self.until_watch = WATCH_INTERVAL;
        let (limit, tight) = (self.buffer.limit_bytes(), self.task.sizes.tight_sort_bytes);
        if limit > tight && self.pool.is_scarce() {
            self.spill()?;
            self.buffer.shrink(tight)?;
            self.task.budget.give_back(limit - self.buffer.limit_bytes());
        }
        Ok(())
    }

    #[inline(never)]
    fn spill(&mut self) -> Result<()> {
        self.task.advance(0)?;
        match self.combiner {
            _ if self.buffer.is_empty() => Ok(()),
            Some(combiner) => self.combine(combiner),
            None => self.write_run(),
        }
    }

    fn write_run(&mut self) -> Result<()> {
        let text_bytes = self.buffer.text_bytes();
        let mut writer = RunWriter::new(self.task.scratch, &self.task.budget)?;
        self.sampler.start_run(text_bytes);
        let (sampler, run) = (&mut self.sampler, &mut writer);
        let mut previous = Record::EMPTY;
        self.buffer.drain_sorted(
            #[inline(always)]
            move |record| {
                sampler.see(record);
                run.write_after(std::mem::replace(&mut previous, record), record)
            },
        )?;
        self.runs.extend(writer.finish()?);
        Ok(())
    }

    /// The combiner's output is keyed and sorted afresh, so it may be in any order.
    fn combine(&mut self, combiner: &'a dyn Combine) -> Result<()> {
        let task = self.task;
        let mut combined = RunWriter::new(task.scratch, &task.budget)?;
        combiner.combine(task, &mut self.buffer, &mut combined)?;
        // A combiner that never read its input has left it in the buffer.
        self.buffer.clear();
        let Some(info) = combined.finish()? else { return Ok(()) };
        self.combiner = None;
        task.read_run(&task.scratch.locate(info), (0, 1), |record| self.push(record.keyed()))?;
        task.scratch.remove(info.id);
        self.spill()?;
        self.combiner = Some(combiner);
        Ok(())
    }
}

impl RecordSink for Sorter<'_> {
    #[inline(always)]
    fn push_with_tail(&mut self, record: Keyed<'_>, tail: &[u8]) -> Result<()> {
        while !self.buffer.push(record, tail)? {
            self.spill()?;
        }
        self.until_watch -= 1;
        if self.until_watch == 0 {
            self.yield_if_scarce()?;
        }
        Ok(())
    }
}
