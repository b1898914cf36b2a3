//! What the planner asks of a task server, and what it gets back.

mod dataset;

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

pub use self::dataset::DatasetRuns;
use crate::{
    files::PartId,
    ids::{AttemptId, JobId, NodeId, RunId, StepId, TaskId},
    input::{Piece, Source, Split},
    location::InputFile,
    step::{Compression, StepSpec},
    summary::{Counters, PartSummary, TaskKind, TaskName},
};

/// The longest key that bounds a range. Keys that agree this far always share a task.
pub const BOUNDARY_BYTES: usize = 512;

/// The most runs that one merge can read.
pub const MAX_MERGE_LIMIT: u32 = 4000;

/// A step with the planner's choices filled in. All its tasks share it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedStep {
    pub job: JobId,
    pub id: StepId,
    pub spec: StepSpec,
    pub hash_partitions: HashPartitions,
    pub merge_limit: u32,
    /// A larger sort buffer would only cost cache misses.
    pub sort_bytes: u64,
    /// How many keys a map task samples from each run, for the choice of key ranges.
    pub samples_per_run: u32,
    /// How many parts the output will have, where that is known at the start.
    pub part_count: Option<u32>,
    /// What goes on top of the first part, or of every file of a shaped output.
    pub header: Vec<u8>,
    /// Whether each part is kept on its node too, for other steps to read.
    pub is_read: bool,
    /// Whether each part waits on its node, which adds it to the output file in its turn.
    pub is_placed: bool,
}

/// A record's partition is the start of its key, so a range of partitions is a range of keys.
/// Where there is one partition, or the job is cut by range, it takes no bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HashPartitions(pub u32);

impl HashPartitions {
    /// The bytes that a partition number takes.
    #[inline]
    pub fn width(self) -> usize {
        (32 - (self.0 - 1).leading_zeros() as usize).div_ceil(8)
    }

    #[inline(always)]
    pub fn write(self, partition: u32, key: &mut Vec<u8>) {
        for byte in (0..self.width()).rev() {
            key.push((partition >> (8 * byte)) as u8);
        }
    }

    pub fn keys(self, partitions: Range<u32>) -> KeyRange {
        let first_key = |partition| {
            let mut key = Vec::new();
            self.write(partition, &mut key);
            key
        };
        let end = (partitions.end < self.0).then(|| first_key(partitions.end));
        KeyRange { start: first_key(partitions.start), end }
    }
}

/// The keys from `start` up to, and without, `end`. The default holds every key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    /// Whether this ends where `other` starts, or earlier.
    pub fn precedes(&self, other: &Self) -> bool {
        self.end.as_ref().is_some_and(|end| *end <= other.start)
    }
}

/// All that a reader must know of a run before it reads a byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunInfo {
    pub id: RunId,
    /// The stored size of the blocks. The index follows them.
    pub block_bytes: u64,
    pub index_bytes: u32,
    pub records: u64,
    /// The size of the records as a reducer reads them.
    pub text_bytes: u64,
    pub longest_record: u32,
    pub largest_block: u32,
    pub compressed: bool,
    /// Set where the run is a part that is kept for other steps. It then has no blocks or index,
    /// only `block_bytes` of plain bytes, and this is their hash.
    pub plain_hash: Option<u64>,
}

impl PlannedStep {
    /// The one file of a part or slice, or its data and its index.
    pub fn part_names(&self, part: &PartId) -> Vec<String> {
        let output = &self.spec.output;
        let stem = part.stem(self.part_count);
        if output.indexed {
            return vec![format!("{stem}.data"), format!("{stem}.index")];
        }
        let extension = output.compression.map_or("", Compression::extension);
        vec![format!("{stem}{}", output.shape.suffix.as_deref().unwrap_or(extension))]
    }
}

impl RunInfo {
    pub fn stored_bytes(&self) -> u64 {
        self.block_bytes + u64::from(self.index_bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunRef {
    pub info: RunInfo,
    pub node: NodeId,
}

/// Runs with disjoint keys, in key order, which read as one.
pub type Chain = Vec<RunRef>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub step: Arc<PlannedStep>,
    pub id: TaskId,
    pub attempt: AttemptId,
    pub work: Work,
    /// The task ports of the other nodes that hold this task's runs.
    pub peers: Vec<(NodeId, String)>,
}

impl TaskSpec {
    pub fn name(&self) -> TaskName {
        let number = if let Work::Map { number, .. } = self.work { number } else { self.id.0 };
        TaskName { step: self.step.id, kind: self.work.kind(), number }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// `number` counts splits in input order.
    /// `datasets` says where the results of other steps are that the split names.
    Map { number: u32, split: Split, datasets: Vec<DatasetRuns>, output: MapOutput },
    /// Sorts one of `slices` equal stretches of a Map's output.
    Sort { run: Option<RunRef>, slice: u32, slices: u32 },
    /// Equal keys leave in the order of `sources`, which many tasks may share.
    Shuffle { sources: Arc<[Chain]>, range: KeyRange, output: ShuffleOutput },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MapOutput {
    /// The job is map-only.
    Part,
    /// One run in the mapper's order, for Sort tasks.
    Unsorted,
    /// Sorted runs: the task is an Emap.
    Sorted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ShuffleOutput {
    /// One run, for a later round.
    Run,
    /// These parts of the output: hash partitions, or the one that is the task's key range.
    Parts(Range<u32>),
}

impl MapOutput {
    pub fn kind(self) -> TaskKind {
        if self == Self::Sorted { TaskKind::Emap } else { TaskKind::Map }
    }
}

impl Work {
    pub fn runs(&self) -> impl Iterator<Item = &RunRef> {
        let (datasets, run, sources) = match self {
            Self::Map { datasets, .. } => (&datasets[..], None, &[][..]),
            Self::Sort { run, .. } => (&[][..], run.as_ref(), &[][..]),
            Self::Shuffle { sources, .. } => (&[][..], None, &sources[..]),
        };
        datasets.iter().flat_map(|dataset| &dataset.runs).chain(run).chain(sources.iter().flatten())
    }

    /// The parts that the task writes.
    pub fn parts(&self) -> Range<u32> {
        match self {
            Self::Map { number, output: MapOutput::Part, .. } => *number..number + 1,
            Self::Shuffle { output: ShuffleOutput::Parts(parts), .. } => parts.clone(),
            _ => 0..0,
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &InputFile> {
        let pieces = if let Self::Map { split, .. } = self { &split.pieces[..] } else { &[] };
        pieces.iter().flat_map(Piece::sources).filter_map(|source| match source {
            Source::File(file) => Some(file),
            Source::Chunk { .. } => None,
        })
    }

    pub fn kind(&self) -> TaskKind {
        match self {
            Self::Map { output, .. } => output.kind(),
            Self::Sort { .. } => TaskKind::Sort,
            Self::Shuffle { .. } => TaskKind::Shuffle,
        }
    }
}

/// A key that stands for `weight` bytes of records near it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    pub key: Vec<u8>,
    pub weight: u64,
}

impl Sample {
    /// Sorts `samples`, and joins neighbours until about `count` are left, of like weights.
    pub fn thin(samples: &mut Vec<Self>, count: usize) {
        samples.sort_by(|a, b| a.key.cmp(&b.key));
        let enough = samples.iter().map(|sample| sample.weight).sum::<u64>() / count as u64;
        samples.dedup_by(|next, kept| {
            let joins = kept.weight < enough || kept.key == next.key;
            if joins {
                // The heavier key stands for both, so that thinning moves no key far.
                if next.weight > kept.weight {
                    kept.key = std::mem::take(&mut next.key);
                }
                kept.weight += next.weight;
            }
            joins
        });
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// In input order.
    pub runs: Vec<RunInfo>,
    pub samples: Vec<Sample>,
    /// A hash of what a user's mapper wrote, or of the parts that are kept for other steps. If a
    /// second attempt's differs, so do its runs.
    pub digest: u64,
    pub parts: Vec<PartSummary>,
    pub counters: Counters,
    /// The most that the task's programs were measured to hold.
    pub program_bytes: u64,
    /// For the user, who sees each distinct one once in a job.
    pub warnings: Vec<String>,
}
