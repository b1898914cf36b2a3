//! How much memory a task asks for, and how it shares out what it gets.

use plimsoll_common::task::{MapOutput, PlannedStep, ShuffleOutput, Work};
use plimsoll_format::{codec::encoder_bytes, input::reader_bytes};

use crate::{
    context::Sizes,
    merge::Merger,
    operator::Operators,
    run::{RunReader, RunWriter},
    sort::SortBuffer,
};

/// Larger reads and writes are no faster, as they no longer stay in the processor's cache.
const IO_BYTES: usize = 256 << 10;
const MIN_SORT_BYTES: usize = 512 << 10;
/// The most that a task takes to group its output by a field.
const GROUPING_BYTES: usize = 16 << 20;
const MIN_MERGE_BYTES: usize = 512 << 10;
/// What a merge reads from one run at a time, given the choice.
const READ_AHEAD_BYTES: usize = 64 << 10;
/// The same from another node. As much again is on its way meanwhile.
const REMOTE_READ_AHEAD_BYTES: usize = 256 << 10;
/// Stacks, and the many small allocations that no buffer covers.
const SMALL_CHANGE_BYTES: usize = 384 << 10;

/// The node's configuration, in its present state.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub buffer_bytes: usize,
    pub sort_bytes: usize,
    /// The sort buffer's size while memory is scarce.
    pub tight_sort_bytes: usize,
}

/// A task's fixed needs, and the most that it can put to use.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    fixed_bytes: usize,
    min_flexible_bytes: usize,
    /// Whether a merge needs its memory once more, for what it has asked of other nodes.
    prefetches: bool,
    most: Sizes,
}

impl Needs {
    /// `lent_bytes` is what the server holds for the task: connections, and an open part.
    pub fn of(
        step: &PlannedStep,
        operators: &Operators<'_>,
        work: &Work,
        limits: Limits,
        lent_bytes: usize,
        remote: bool,
    ) -> Self {
        let spec = &step.spec;
        let io_bytes = limits.buffer_bytes.clamp(4 << 10, IO_BYTES);
        let mut most = Sizes {
            io_bytes,
            sort_bytes: 0,
            tight_sort_bytes: limits.tight_sort_bytes.max(MIN_SORT_BYTES),
            table_bytes: 0,
            merge_bytes: 0,
            unseen_bytes: SMALL_CHANGE_BYTES + lent_bytes,
        };
        let sort_limit = limits.sort_bytes.min(spec.tuning.sort_bytes.unwrap_or(u64::MAX) as usize);
        let shuffle = operators.shuffle.as_ref();
        let combines = shuffle.is_some_and(|shuffle| shuffle.combine.is_some());
        let part_bytes = encoder_bytes(spec.output.compression);
        let sorter_bytes = RunWriter::MEMORY_BYTES
            + SortBuffer::GROWTH_BYTES
            + usize::from(combines) * 2 * io_bytes;
        let (mut fixed_bytes, mut min_flexible_bytes) = (io_bytes, MIN_SORT_BYTES);
        match work {
            Work::Map { split, output, .. } => {
                fixed_bytes += reader_bytes(&spec.input, &split.pieces);
                fixed_bytes += usize::from(operators.map.runs_outside()) * io_bytes;
                fixed_bytes += operators.map.extra_bytes(io_bytes);
                most.table_bytes = shuffle.map_or(0, |it| it.key.table_bytes(sort_limit));
                match output {
                    MapOutput::Part => most.unseen_bytes += part_bytes,
                    MapOutput::Unsorted => fixed_bytes += RunWriter::MEMORY_BYTES,
                    MapOutput::Sorted => {
                        fixed_bytes += sorter_bytes;
                        most.sort_bytes = sort_limit.min(step.sort_bytes as usize);
                    }
                }
            }
            Work::Sort { run, .. } => {
                fixed_bytes += sorter_bytes + RunReader::min_bytes(run.as_slice());
                most.sort_bytes = sort_limit;
                most.unseen_bytes +=
                    usize::from(remote) * RunReader::min_bytes(run.as_slice()).max(io_bytes);
                min_flexible_bytes += run.map_or(0, |run| run.info.longest_record as usize);
            }
            Work::Shuffle { sources, output, .. } => {
                fixed_bytes += io_bytes + RunWriter::MEMORY_BYTES;
                most.unseen_bytes += if *output == ShuffleOutput::Run { 0 } else { part_bytes };
                let widest = sources.iter().map(|chain| RunReader::min_bytes(chain)).max();
                // Two runs at a time always make progress, and their result is written once more.
                min_flexible_bytes = MIN_MERGE_BYTES + 2 * widest.unwrap_or(0);
                fixed_bytes += widest.unwrap_or(0) / 2;
                if let (Some(shuffle), ShuffleOutput::Parts(_)) = (shuffle, output) {
                    let longest = work.runs().map(|run| run.info.longest_record as usize).max();
                    fixed_bytes += shuffle.reduce.record_copies() * longest.unwrap_or(0);
                    fixed_bytes += shuffle.reduce.extra_bytes();
                }
                let read_ahead = if remote { REMOTE_READ_AHEAD_BYTES } else { READ_AHEAD_BYTES };
                let read_ahead = (sources.len() * read_ahead).min(limits.buffer_bytes);
                most.merge_bytes =
                    (Merger::min_bytes(sources) + read_ahead).max(min_flexible_bytes);
            }
        }
        if !work.parts().is_empty() && spec.output.shape.slices_parts() {
            fixed_bytes += 2 * io_bytes;
            if spec.output.shape.by.is_some() {
                fixed_bytes += sorter_bytes;
                most.sort_bytes = sort_limit.clamp(MIN_SORT_BYTES, GROUPING_BYTES);
                min_flexible_bytes *= 2;
            }
        }
        if matches!(work, Work::Map { .. }) && spec.tuning.max_bad_records > 0 {
            fixed_bytes += io_bytes;
        }
        let prefetches = remote && most.merge_bytes > 0;
        min_flexible_bytes *= 1 + usize::from(prefetches);
        let mut needs = Self { fixed_bytes, min_flexible_bytes, prefetches, most };
        needs.min_flexible_bytes = min_flexible_bytes.min(needs.most_flexible_bytes());
        needs
    }

    pub fn min_bytes(&self) -> u64 {
        (self.fixed_bytes + self.most.unseen_bytes + self.min_flexible_bytes) as u64
    }

    pub fn most_bytes(&self) -> u64 {
        (self.fixed_bytes + self.most.unseen_bytes + self.most_flexible_bytes()) as u64
    }

    fn most_flexible_bytes(&self) -> usize {
        self.most.sort_bytes
            + self.most.table_bytes
            + self.most.merge_bytes * (1 + usize::from(self.prefetches))
    }

    /// Shares out a grant of at least [`Self::min_bytes`].
    pub fn sizes(&self, granted_bytes: u64) -> Sizes {
        let flexible = granted_bytes as usize - self.fixed_bytes - self.most.unseen_bytes;
        // A table turns each byte into more saved work than a sort buffer does.
        let sort_share = flexible.saturating_sub(self.most.table_bytes).max(flexible / 4);
        let copies = 1 + usize::from(self.prefetches);
        // A merge has a sort buffer beside it only to group its output.
        let merge_share = flexible.saturating_sub(self.most.sort_bytes.min(MIN_SORT_BYTES));
        let merge_bytes = self.most.merge_bytes.min(merge_share / copies);
        let sort_bytes = self.most.sort_bytes.min(sort_share - copies * merge_bytes);
        Sizes {
            sort_bytes,
            table_bytes: self.most.table_bytes.min(flexible - sort_bytes),
            merge_bytes,
            unseen_bytes: self.most.unseen_bytes + (copies - 1) * merge_bytes,
            ..self.most
        }
    }
}
