//! The last operator: from the sorted records of one partition to one part.

use plimsoll_common::{Result, summary::PartSummary};

use super::{Operator, Part};
use crate::{context::TaskContext, merge::Merger, record::Record};

/// How much of a partition's first record its summary shows.
const SHOWN_BYTES: usize = 60;
const PROGRESS_STEP_BYTES: u64 = 1 << 20;

pub trait Reduce: Operator {
    /// Called once for each part that the task writes. It may leave records unread.
    fn reduce(
        &self,
        task: &TaskContext<'_>,
        records: &mut Partition<'_, '_>,
        part: &mut Part<'_>,
    ) -> Result<()>;

    /// How many copies of a record it may hold besides that of one run's writer. A task that writes
    /// to a stream cannot start again with more memory, so it asks for them beforehand.
    fn record_copies(&self) -> usize {
        0
    }

    /// The memory that it needs besides those and one buffer for its output.
    fn extra_bytes(&self) -> usize {
        0
    }
}

/// The stretch of a merge that belongs to one part of the output.
pub struct Partition<'a, 'm> {
    task: &'a TaskContext<'a>,
    merger: &'a mut Merger<'m>,
    /// The hash partition. In a job cut by range, every record has the number zero.
    number: u32,
    summary: PartSummary,
}

impl<'a, 'm> Partition<'a, 'm> {
    pub(crate) fn new(task: &'a TaskContext<'a>, merger: &'a mut Merger<'m>, part: u32) -> Self {
        let number = if task.step.hash_partitions.0 > 1 { part } else { 0 };
        let summary = PartSummary { number: part, ..PartSummary::default() };
        let mut partition = Self { task, merger, number, summary };
        if let Some(record) = partition.current() {
            let text = record.text();
            partition.summary.first_record = text[..text.len().min(SHOWN_BYTES)].to_vec();
        }
        partition
    }

    pub fn number(&self) -> u32 {
        self.summary.number
    }

    pub fn is_empty(&self) -> bool {
        self.summary.records == 0 && self.current().is_none()
    }

    #[inline(always)]
    fn current(&self) -> Option<Record<'_>> {
        let partitions = self.task.step.hash_partitions;
        self.merger.current().filter(|record| partitions.read(record.padded) == self.number)
    }

    /// Calls `take` with each record, and whether its key is that of the one before.
    #[inline(always)]
    pub fn for_each(&mut self, mut take: impl FnMut(Record<'_>, bool) -> Result<()>) -> Result<()> {
        let mut reported = self.summary.input_bytes;
        while let Some(record) = self.current() {
            let bytes = (record.len - record.text_start) as u64 + 1;
            take(record, self.merger.repeats_key())?;
            self.summary.records += 1;
            self.summary.input_bytes += bytes;
            self.merger.advance()?;
            if self.summary.input_bytes - reported >= PROGRESS_STEP_BYTES {
                self.task.advance(self.summary.input_bytes - reported)?;
                reported = self.summary.input_bytes;
            }
        }
        self.task.advance(self.summary.input_bytes - reported)
    }

    /// Skips what the reducer left unread.
    pub(crate) fn finish(mut self) -> Result<PartSummary> {
        self.for_each(|_, _| Ok(()))?;
        Ok(self.summary)
    }
}
