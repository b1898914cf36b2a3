//! The numbers that shape a job, each with its reason. A resumed job keeps those it began with.

use plimsoll_common::{
    Error, Result,
    keyed::KeySets,
    size::{KIB, MIB, Size},
    status::NodeStatus,
    step::{Layout, Reducer, StepSpec},
    task::{HashPartitions, MAX_MERGE_LIMIT},
    text::count,
};
use serde::{Deserialize, Serialize};

pub const MAX_PARTITIONS: u32 = 1_000_000;
const MAX_CAPACITY: f64 = 10_000_000.0;
const MIN_SPLIT_LIMIT: u32 = 64;
/// The least on a cluster, and what holds where the planner has not asked the nodes.
const CLUSTER_MERGE_LIMIT: u32 = 256;
/// What a merge would like for each run: a block, and room to read ahead.
const BYTES_PER_MERGED_RUN: u64 = 48 * KIB;
/// The same for a run on another node, where each read is a round trip.
const BYTES_PER_REMOTE_RUN: u64 = 512 * KIB;
/// A sort buffer of this size mostly stays in the processor's cache.
const CACHED_SORT_BYTES: u64 = 16 * MIB;
/// Larger jobs get larger sort buffers, so as to make about this many runs.
const COMFORTABLE_RUNS: u64 = 64;
/// With this many samples for each part, parts are even to within about a quarter.
const SAMPLES_PER_PART: usize = 32;
const MIN_SAMPLES: usize = 4096;
const MAX_SAMPLES: usize = 2 * MAX_PARTITIONS as usize;
const MIN_SAMPLES_PER_RUN: usize = 128;
/// The task of each set reads the whole input. With more cores, a sort would end sooner.
const MAX_KEY_SETS: u32 = 2;
const MAX_CHUNK_BYTES: u64 = 32 * MIB;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub capacity: u32,
    /// `None` for a map-only job, and for one stream, whose ranges follow from the data. But a
    /// map-only step has 1 if its parts make up one file.
    pub partitions: Option<u32>,
    pub cut: Cut,
    pub emap: bool,
    pub merge_limit: u32,
    pub split_limit: u32,
    /// What one Sort task takes of a Map's output.
    pub slice_bytes: u64,
    pub chunk_bytes: u64,
    /// Whether any input is known to be read in chunks.
    pub has_chunks: bool,
    /// Whether runs stay after they are merged, as they must where nodes can be lost.
    pub keeps_runs: bool,
    /// Whether CSV may be cut where rows are guessed to start. The first task that could have failed
    /// for a wrong guess ends this, and the step starts again.
    pub guesses_cuts: bool,
    /// Whether even the largest compressed file goes to one task, and not through the planner.
    pub decodes_in_tasks: bool,
    /// The most that a `dedup` may use, if it may use any.
    pub key_sets: Option<KeySets>,
}

/// How the output is cut into parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cut {
    BySplit,
    ByHash,
    ByRange,
    /// Ranges too, but as many as keep the cores busy, written one after another.
    Stream,
}

/// What the planner knows of the machines.
pub struct Fleet<'a> {
    /// The planner's own machine.
    pub local: &'a NodeStatus,
    /// How many task nodes are named. Zero means this process.
    pub remote_count: usize,
    /// Those that were asked and answered.
    pub remote: &'a [NodeStatus],
    pub load_limit: Option<f64>,
    pub sort_bytes: u64,
}

/// What was chosen, and why.
pub type Reasons = Vec<(String, String)>;

impl Shape {
    pub fn choose(
        spec: &StepSpec,
        fleet: &Fleet<'_>,
        capacity: Option<u32>,
    ) -> Result<(Self, Reasons)> {
        let mut reasons = Reasons::new();
        let mut because = |what: &str, why: String| reasons.push((what.into(), why));
        let nodes =
            if fleet.remote_count == 0 { std::slice::from_ref(fleet.local) } else { fleet.remote };

        let node_count = fleet.remote_count.max(1);
        let (product, why) = match fleet.load_limit {
            // 3 x 1.1 must not become 4 by way of 3.3000000000000003, nor 10 x 1.1 become 12.
            Some(limit) => (
                ((node_count as f64 * limit * 1e9).round() / 1e9).ceil().max(1.0),
                format!("{node_count} x {limit} tasks a node (mr_task_load_limit)"),
            ),
            None => {
                // A node that has not answered yet is taken to be like the others.
                let known: usize = nodes.iter().map(|node| node.cores.total as usize).sum();
                let cores = (known * node_count).div_ceil(nodes.len().max(1)).max(1);
                let per_core = tasks_per_core(spec, fleet) as usize;
                (
                    (cores * per_core) as f64,
                    format!("{per_core} for each of {}", count(cores as u64, "core")),
                )
            }
        };
        if product > MAX_CAPACITY {
            return Err(Error::usage(format_args!(
                "a capacity of {product} is above {MAX_CAPACITY}"
            )));
        }
        let capacity = capacity.unwrap_or(product as u32);
        because("capacity", format!("{capacity}: {why}"));

        let shuffle = spec.shuffle.as_ref().filter(|_| !spec.writes_keyed_parts());
        let cut = match shuffle {
            None => Cut::BySplit,
            Some(_) if spec.output.target.layout() == Layout::OneFile => Cut::Stream,
            Some(shuffle) if shuffle.partitioning.total_order => Cut::ByRange,
            Some(_) => Cut::ByHash,
        };
        let asked = shuffle.and_then(|shuffle| shuffle.partitioning.partitions);
        let partitions = matches!(cut, Cut::ByHash | Cut::ByRange)
            .then(|| asked.unwrap_or(capacity.min(MAX_PARTITIONS)));
        if cut == Cut::Stream {
            check(spec, 1, Cut::ByRange)?;
        }
        if let Some(count) = partitions {
            check(spec, count, cut)?;
            let why = if asked.is_some() { "as asked" } else { "the capacity" };
            because("partitions", format!("{count}: {why}"));
        }

        let joins_parts = cut == Cut::BySplit && spec.output.target.layout() == Layout::OneFile;
        let partitions = if joins_parts { Some(1) } else { partitions };

        let sort_bytes = fleet.sort_bytes.min(spec.tuning.sort_bytes.unwrap_or(u64::MAX));
        let room = nodes.iter().map(|node| node.pools.buf.max_bytes).max().unwrap_or(u64::MAX);
        let crowded =
            spec.programs.memory_bytes.filter(|bytes| bytes + sort_bytes.min(room / 4) > room);
        let emap = !spec.tuning.no_emap && crowded.is_none();
        let share = core_share(fleet.local);
        let (merge_limit, source) = match spec.tuning.merge_limit {
            Some(limit) => (limit.clamp(2, MAX_MERGE_LIMIT), "as asked".into()),
            None if fleet.remote_count > 0 => match fleet.remote.iter().map(core_share).min() {
                Some(share) => {
                    let limit =
                        (share / BYTES_PER_REMOTE_RUN).clamp(CLUSTER_MERGE_LIMIT.into(), 1000);
                    (limit as u32, format!("for the smallest node's {} a core", Size(share)))
                }
                None => (CLUSTER_MERGE_LIMIT, "the default for a cluster".into()),
            },
            None => {
                let limit = (share / BYTES_PER_MERGED_RUN).clamp(16, 1000) as u32;
                (limit, format!("what a core's {} of buffers can read, up to 1000", Size(share)))
            }
        };
        let split_limit = spec.tuning.split_limit.unwrap_or(default_split_limit(capacity)).max(1);
        if shuffle.is_some() {
            because(
                "map kind",
                match crowded {
                    _ if emap => "Emap: each task maps and sorts in one pass".into(),
                    None => "Map + Sort: as asked".into(),
                    Some(bytes) => format!(
                        "Map + Sort: a mapper of {} and a sort buffer do not fit in {}",
                        Size(bytes),
                        Size(room)
                    ),
                },
            );
            because("merge limit", format!("{merge_limit} runs in one merge: {source}"));
            let source = if spec.tuning.split_limit.is_some() { "as asked" } else { "the default" };
            because(
                "split limit",
                format!("{split_limit} partitions or ranges from one merge: {source}"),
            );
        }
        let chunks = u64::from(chunks_in_flight(fleet.local.cores.total));
        let chunk_bytes =
            (fleet.local.pools.buf.low_bytes / 2 / chunks).clamp(64 * KIB, MAX_CHUNK_BYTES);
        let slice_bytes = sort_bytes / 2 + 1;
        let shape = Self {
            capacity,
            partitions,
            cut,
            emap,
            merge_limit,
            split_limit,
            slice_bytes,
            chunk_bytes,
            has_chunks: false,
            keeps_runs: fleet.remote_count > 0,
            guesses_cuts: can_take_back_maps(spec) && spec.input.is_table(),
            decodes_in_tasks: fleet.remote_count > 0 && !spec.mapper.runs_outside(),
            key_sets: key_sets(spec, fleet),
        };
        Ok((shape, reasons))
    }

    /// Whether other steps see the parts, one after another, as one file.
    pub fn is_one_file(&self) -> bool {
        self.cut == Cut::Stream || (self.cut == Cut::BySplit && self.partitions == Some(1))
    }

    /// How many sampled keys the step's key ranges should be chosen from.
    pub fn wanted_samples(&self) -> usize {
        let (ranges, per_range) = match self.cut {
            Cut::ByRange => (self.partitions.unwrap_or(1), SAMPLES_PER_PART),
            _ => (self.partitions.unwrap_or(self.capacity).min(1 << 14), 2),
        };
        (ranges as usize * per_range).clamp(MIN_SAMPLES, MAX_SAMPLES)
    }

    /// How many keys each of `tasks` map tasks should sample from each of its runs.
    pub fn samples_per_run(&self, tasks: usize) -> u32 {
        let share = if self.cut == Cut::ByRange { self.wanted_samples() / tasks.max(1) } else { 0 };
        share.max(MIN_SAMPLES_PER_RUN) as u32
    }

    pub fn hash_partitions(&self) -> HashPartitions {
        HashPartitions(self.partitions.filter(|_| self.cut == Cut::ByHash).unwrap_or(1))
    }
}

/// A large cluster needs more merge tasks than a small one, to keep all its cores busy.
pub fn default_split_limit(capacity: u32) -> u32 {
    MIN_SPLIT_LIMIT.max(capacity.isqrt())
}

/// About how much of a node's buffers one task gets.
pub fn core_share(node: &NodeStatus) -> u64 {
    node.pools.buf.high_bytes / 4 * 3 / u64::from(node.cores.total)
}

/// One for each core, one that waits, and the one that is being read.
pub fn chunks_in_flight(cores: u32) -> u32 {
    cores + 2
}

/// The sort buffer that suits a job of `input_bytes`.
pub fn sort_bytes(spec: &StepSpec, input_bytes: Option<u64>) -> u64 {
    // Each run costs a combiner one process, and fewer runs let it combine more.
    match spec.shuffle.as_ref().is_some_and(|shuffle| shuffle.combiner.is_some()) {
        true => u64::MAX,
        false => {
            CACHED_SORT_BYTES.max((input_bytes.unwrap_or(0) / COMFORTABLE_RUNS).next_power_of_two())
        }
    }
}

/// Whether no program and no output sees a record before all map tasks have succeeded.
fn can_take_back_maps(spec: &StepSpec) -> bool {
    let is_built_in = !spec.mapper.runs_outside();
    is_built_in && spec.shuffle.as_ref().is_some_and(|shuffle| shuffle.combiner.is_none())
}

fn key_sets(spec: &StepSpec, fleet: &Fleet<'_>) -> Option<KeySets> {
    let finds_repeats = spec.shuffle.as_ref().is_some_and(|it| it.reducer == Reducer::Repeats);
    let count = fleet.local.cores.total;
    (finds_repeats && fleet.remote_count == 0 && count <= MAX_KEY_SETS)
        .then(|| KeySets { count, bytes: core_share(fleet.local) / 2 })
}

/// More tasks even out unequal nodes and slow programs; fewer let a hash table fold more.
fn tasks_per_core(spec: &StepSpec, fleet: &Fleet<'_>) -> u32 {
    let folds = spec.shuffle.as_ref().is_some_and(|s| s.reducer.is_total());
    match fleet.remote_count {
        0 if folds && !spec.runs_programs() => 1,
        0 => 2,
        _ => 4,
    }
}

fn check(spec: &StepSpec, partitions: u32, cut: Cut) -> Result<()> {
    if !(1..=MAX_PARTITIONS).contains(&partitions) {
        return Err(Error::usage(format_args!(
            "{partitions} partitions: the count must be from 1 to {MAX_PARTITIONS}"
        )));
    }
    let Some(shuffle) = spec.shuffle.as_ref().filter(|_| cut == Cut::ByRange) else {
        return Ok(());
    };
    if shuffle.partitioning.key.as_ref().is_some_and(|key| !key.is_prefix_of(&shuffle.keys)) {
        return Err(Error::usage(
            "with --total-order or -o -, --partition-key must name the same fields as the first -k keys",
        ));
    }
    Ok(())
}
