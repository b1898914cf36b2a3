//! Plans the Shuffle tasks, once the map side has reported all its runs.

use plimsoll_common::{
    ids::TaskId,
    size::{KIB, MIB},
    task::{KeyRange, ShuffleOutput},
};

use super::{Role, ShuffleRole, StepGraph, ranges::KeyDistribution};
use crate::shape::Cut;

/// A range of a stream that is ahead of its turn waits in memory, so ranges are small.
const STREAM_RANGE_BYTES: u64 = 8 * MIB;
const MIN_RANGE_BYTES: u64 = 256 * KIB;
/// A range should take this much from each run, or finding its start costs more than reading it.
const MIN_BYTES_PER_RUN: u64 = 256 * KIB;
/// Runs are read in blocks of this size, so a smaller read mostly fetches the keys of other tasks.
const SLIVER_BYTES: u64 = 16 * KIB;
const MAX_STREAM_RANGES: u64 = 512;
const MERGE_TASK_BYTES: u64 = 256 * MIB;
/// With fewer samples for each task, the average is the better guess at its size.
const SAMPLES_PER_ESTIMATE: usize = 32;

/// A stage as the next round sees it.
#[derive(Clone, Copy)]
struct Source {
    stage: u32,
    /// How many runs a merge must read at once for it.
    width: usize,
    pieces: u64,
    bytes: u64,
}

impl StepGraph {
    pub(super) fn plan_when_mapped(&mut self) {
        if !self.input_ended || self.wanted > 0 || self.is_planned() || !self.is_in_demand() {
            return;
        }
        let keys = KeyDistribution::of(std::mem::take(&mut self.samples));
        let mut sources: Vec<_> = self.maps.iter().map(|&map| self.source(map)).collect();
        let total_bytes = sources.iter().map(|source| source.bytes).sum();
        self.rounds = 1;
        while width(&sources) > self.shape.merge_limit as usize {
            sources = self.add_merge_round(&keys, &sources, total_bytes);
            self.rounds += 1;
        }
        let last = self.last_round(&keys, total_bytes, width(&sources) as u64);
        let last = last.into_iter().map(|(range, parts)| (range, ShuffleOutput::Parts(parts)));
        let stage = self.add_shuffle_stage(&keys, &sources, last.collect());
        self.reconsider_stage(stage);
    }

    /// The runs of a map task, or of its Sort tasks.
    fn source(&self, map: TaskId) -> Source {
        let stage = self.stage_of(map).consumer.unwrap_or(self.task(map).stage);
        let runs = self.tasks_of(stage).flat_map(|id| self.runs_of(id));
        let (width, bytes) =
            runs.fold((0, 0), |(count, bytes), run| (count + 1, bytes + run.info.text_bytes));
        Source { stage, width, pieces: 1, bytes }
    }

    /// Merges only neighbours, which keeps equal keys in input order, and no more than it must,
    /// unless the runs that were left would be read in slivers.
    fn add_merge_round(
        &mut self,
        keys: &KeyDistribution,
        mut sources: &[Source],
        total_bytes: u64,
    ) -> Vec<Source> {
        let limit = self.shape.merge_limit as usize;
        let merges_all = self.would_cut_slivers(total_bytes / width(sources) as u64);
        let mut excess = if merges_all { usize::MAX } else { width(sources) - limit };
        let task_bytes =
            (total_bytes / u64::from(self.shape.capacity)).clamp(MIN_RANGE_BYTES, MERGE_TASK_BYTES);
        let mut next = Vec::new();
        while let Some(first) = sources.first() {
            let mut runs = first.width;
            let joins = |source: &&Source| {
                let joins = runs <= excess && runs + source.width <= limit;
                runs += if joins { source.width } else { 0 };
                joins
            };
            let count = 1 + sources[1..].iter().take_while(joins).count();
            let group = sources.split_off(..count).expect("they were counted");
            if excess == 0 || runs < 2 {
                next.extend(group);
                continue;
            }
            excess = excess.saturating_sub(runs - 1);
            let bytes = group.iter().map(|source| source.bytes).sum::<u64>();
            let finest = group.iter().map(|source| source.pieces).max().unwrap_or(1);
            let most = finest * u64::from(self.shape.split_limit);
            let ranges = keys.distinct_ranges(bytes.div_ceil(task_bytes).min(most));
            let pieces = ranges.len() as u64;
            let tasks = ranges.into_iter().map(|range| (range, ShuffleOutput::Run));
            next.push(Source {
                stage: self.add_shuffle_stage(keys, group, tasks.collect()),
                width: 1,
                pieces,
                bytes,
            });
        }
        next
    }

    /// Whether so many tasks would read a run of this size that each got only a sliver of it.
    fn would_cut_slivers(&self, run_bytes: u64) -> bool {
        let readers = self.shape.partitions.unwrap_or(1).min(4 * self.shape.capacity);
        readers > self.shape.split_limit && run_bytes / u64::from(readers) < SLIVER_BYTES
    }

    fn last_round(
        &self,
        keys: &KeyDistribution,
        total_bytes: u64,
        runs: u64,
    ) -> Vec<(KeyRange, std::ops::Range<u32>)> {
        let capacity = u64::from(self.shape.capacity);
        let partitions = self.shape.partitions.unwrap_or(1);
        let ranges = match self.shape.cut {
            Cut::ByHash => {
                let least = partitions.div_ceil(self.shape.split_limit);
                let tasks = u64::from(partitions).min(4 * capacity).max(least.into());
                let bound = |task: u64| (task * u64::from(partitions) / tasks) as u32;
                let parts = (0..tasks).map(|task| bound(task)..bound(task + 1));
                return parts
                    .map(|parts| (self.shape.hash_partitions().keys(parts.clone()), parts))
                    .collect();
            }
            Cut::ByRange => keys.equal_ranges(partitions),
            Cut::Stream | Cut::BySplit => {
                let range_bytes = STREAM_RANGE_BYTES.max(runs * MIN_BYTES_PER_RUN);
                let for_memory = (total_bytes / range_bytes).min(MAX_STREAM_RANGES);
                // Several for each slot even out the end, unless they would mostly be seeking.
                let worthwhile = total_bytes / (runs.max(1) * 4 * SLIVER_BYTES);
                let for_cores =
                    (total_bytes / MIN_RANGE_BYTES).min(worthwhile.clamp(capacity, 4 * capacity));
                keys.distinct_ranges(for_memory.max(for_cores))
            }
        };
        ranges.into_iter().zip(0..).map(|(range, part)| (range, part..part + 1)).collect()
    }

    fn add_shuffle_stage(
        &mut self,
        keys: &KeyDistribution,
        sources: &[Source],
        tasks: Vec<(KeyRange, ShuffleOutput)>,
    ) -> u32 {
        let bytes =
            sources.iter().map(|source| source.bytes).sum::<u64>() / tasks.len().max(1) as u64;
        let round = self.rounds;
        let is_uneven = self.shape.cut == Cut::ByHash
            && keys.sample_count() >= SAMPLES_PER_ESTIMATE * tasks.len();
        let role = |(range, output)| {
            let writes_parts = output != ShuffleOutput::Run;
            let bytes = if is_uneven && writes_parts { keys.weight(&range) } else { bytes };
            (Role::Shuffle(Box::new(ShuffleRole { round, range, output })), bytes)
        };
        let inputs = sources.iter().map(|source| source.stage).collect();
        let roles = tasks.into_iter().map(role).collect();
        self.add_stage(inputs, roles)
    }
}

fn width(sources: &[Source]) -> usize {
    sources.iter().map(|source| source.width).sum()
}
