//! The last operator: from the sorted records of one partition to one part.

use plimsoll_common::{Result, summary::PartSummary};
use plimsoll_format::simd::with_avx2;

use super::{Operator, Part};
use crate::{bytes::leading_word, context::TaskContext, merge::Merger, record::Record};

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

    /// Whether its records are text, which a report may show.
    fn reads_text(&self) -> bool {
        true
    }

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
    prefix: Prefix,
    summary: PartSummary,
}

/// The bytes that start each record of a hash partition. In a job cut by range, there are none.
#[derive(Clone, Copy)]
struct Prefix {
    len: usize,
    word: u64,
}

impl Prefix {
    #[inline(always)]
    fn starts(self, record: &Record<'_>) -> bool {
        self.len == 0 || leading_word(record.padded, 0, self.len) == self.word
    }
}

impl<'a, 'm> Partition<'a, 'm> {
    pub(crate) fn new(task: &'a TaskContext<'a>, merger: &'a mut Merger<'m>, part: u32) -> Self {
        let len = task.step.hash_partitions.width();
        let prefix =
            Prefix { len, word: u64::from(part).unbounded_shl(u64::BITS - 8 * len as u32) };
        let summary = PartSummary { number: part, ..PartSummary::default() };
        Self { task, merger, prefix, summary }
    }

    pub(crate) fn note_first_record(&mut self) {
        if let Some(record) = self.current() {
            let text = record.text();
            self.summary.first_record = text[..text.len().min(SHOWN_BYTES)].to_vec();
        }
    }

    pub fn number(&self) -> u32 {
        self.summary.number
    }

    pub fn is_empty(&self) -> bool {
        self.summary.records == 0 && self.current().is_none()
    }

    fn current(&self) -> Option<Record<'_>> {
        self.merger.current().filter(|record| self.prefix.starts(record))
    }

    /// Calls `take` with each record, and whether its key is that of the one before.
    ///
    /// Where speed matters, mark `take` `#[inline(always)]`. See [`with_avx2`].
    #[inline(always)]
    pub fn for_each(&mut self, mut take: impl FnMut(Record<'_>, bool) -> Result<()>) -> Result<()> {
        loop {
            let (merger, prefix, take) = (&mut *self.merger, self.prefix, &mut take);
            let (records, bytes) = with_avx2(
                #[inline(always)]
                move || -> Result<_> {
                    let (mut records, mut bytes) = (0, 0);
                    while bytes < PROGRESS_STEP_BYTES
                        && let Some(record) = merger.current()
                        && prefix.starts(&record)
                    {
                        records += 1;
                        bytes += (record.len - record.text_start) as u64 + 1;
                        take(record, merger.repeats_key())?;
                        merger.advance()?;
                    }
                    Ok((records, bytes))
                },
            )?;
            self.summary.records += records;
            self.summary.input_bytes += bytes;
            self.task.advance(bytes)?;
            if bytes < PROGRESS_STEP_BYTES {
                return Ok(());
            }
        }
    }

    /// Skips what the reducer left unread.
    pub(crate) fn finish(mut self) -> Result<PartSummary> {
        self.for_each(|_, _| Ok(()))?;
        Ok(self.summary)
    }
}
