//! Fills a sort buffer, and writes a run whenever it is full or memory turns scarce.

use std::io::Write;

use plimsoll_common::{
    Context, Result,
    input::RecordForm,
    step::{Command, Mapper, Reducer, ShuffleSpec},
    task::{RunInfo, Sample},
};
use plimsoll_memory::Pool;

use super::{Batch, sampler::Sampler};
use crate::{
    hadoop,
    keyer::Keyer,
    output::RecordWriter,
    record::{Keyed, RecordSink},
    run::{RunReader, RunWriter},
    sort::SortBuffer,
    task::TaskContext,
};

/// How many records go by between looks at the pool.
const WATCH_INTERVAL: u32 = 1024;

pub(crate) struct Sorter<'a> {
    task: &'a TaskContext<'a>,
    shuffle: &'a ShuffleSpec,
    combiner: Option<&'a Command>,
    buffer: SortBuffer,
    pool: Pool,
    until_watch: u32,
    sampler: Sampler,
    runs: Vec<RunInfo>,
}

impl<'a> Sorter<'a> {
    pub fn new(task: &'a TaskContext<'a>, shuffle: &'a ShuffleSpec) -> Result<Self> {
        // A combiner may run zero times. It does so where a hash table has done its work, and
        // where records are not the lines that it would write back.
        let spec = &task.step.spec;
        let may_span_lines = spec.mapper == Mapper::Identity
            && spec.input.index.is_none()
            && matches!(
                spec.input.form,
                RecordForm::Grouped { .. } | RecordForm::Started(_) | RecordForm::Csv(_)
            );
        let combines = !matches!(shuffle.reducer, Reducer::Aggregate(_))
            && task.framing().is_lines()
            && !may_span_lines;
        Ok(Self {
            task,
            shuffle,
            combiner: shuffle.combiner.as_ref().filter(|_| combines),
            buffer: SortBuffer::new(&task.budget, task.sizes.sort_bytes)?,
            pool: task.budget.pool(),
            until_watch: WATCH_INTERVAL,
            sampler: Sampler::new(shuffle, task.id.0.into()),
            runs: Vec::new(),
        })
    }

    pub fn finish(mut self) -> Result<(Vec<RunInfo>, Vec<Sample>)> {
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

    #[cold]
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
        self.buffer.drain_sorted(|record| {
            self.sampler.see(&record);
            writer.write(record)
        })?;
        self.runs.extend(writer.finish()?);
        Ok(())
    }

    /// The combiner's output is keyed and sorted afresh, so it may be in any order.
    fn combine(&mut self, combiner: &'a Command) -> Result<()> {
        let Self { task, shuffle, .. } = *self;
        let mut keyer = Keyer::new(shuffle, task.step.hash_partitions);
        let mut combined = RunWriter::new(task.scratch, &task.budget)?;
        let feed = |input: &mut dyn Write| {
            let mut lines = RecordWriter::new(task, input)?;
            self.buffer.drain_sorted(|record| lines.write(record.text()))?;
            lines.finish()
        };
        match &task.step.spec.hadoop {
            Some(spec) => hadoop::combine(task, spec, combiner, &mut self.buffer, &mut combined)?,
            None => task.run_program(combiner, "combiner", &[], feed, |output| {
                task.read_lines(output, |block| {
                    block.for_each_record(|text| combined.push(keyer.key(text)))?;
                    keyer.check_numbers(&Batch::Records(block)).context(|| "the combiner's output")
                })
            })?,
        }
        // A combiner that never read its input has left it in the buffer.
        self.buffer.clear();
        let Some(info) = combined.finish()? else { return Ok(()) };
        self.combiner = None;
        RunReader::for_each(task, &task.scratch.locate(info), (0, 1), |record| {
            self.push(record.keyed())
        })?;
        task.scratch.remove(info.id);
        self.spill()?;
        self.combiner = Some(combiner);
        Ok(())
    }
}

impl RecordSink for Sorter<'_> {
    #[inline(always)]
    fn push(&mut self, record: Keyed<'_>) -> Result<()> {
        while !self.buffer.push(record)? {
            self.spill()?;
        }
        self.until_watch -= 1;
        if self.until_watch == 0 {
            self.yield_if_scarce()?;
        }
        Ok(())
    }
}
