//! What a job tells the person who started it, while it runs and when it ends.

use std::{cmp::Reverse, collections::BTreeMap, fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Error,
    checksum::Checksum,
    history::Sample,
    hot_keys::HotKeys,
    ids::{ShortId, StepId, outer_name},
    json::PathsSeen,
    location::Location,
    progress::JobStatus,
    status::Memory,
    step::Tuning,
};

/// How many of a step's parts a brief summary keeps.
const HEAVIEST_PARTS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    Map,
    Emap,
    Sort,
    Shuffle,
}

impl TaskKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Map => "map",
            Self::Emap => "emap",
            Self::Sort => "sort",
            Self::Shuffle => "shuffle",
        }
    }
}

/// What messages call a task. A map task goes by its split's number, and any other by its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskName {
    pub step: StepId,
    pub kind: TaskKind,
    pub number: u32,
}

impl TaskName {
    pub fn is_map(self) -> bool {
        matches!(self.kind, TaskKind::Map | TaskKind::Emap)
    }

    /// `map:3`, or `words:map:3` in a step of that name.
    pub fn in_step(self, step: &str) -> String {
        if step.is_empty() { self.to_string() } else { format!("{step}:{self}") }
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_map() { TaskKind::Map } else { self.kind };
        write!(f, "{}:{}", kind.name(), self.number)
    }
}

/// Counters of users' programs: group, then name.
pub type UserCounters = BTreeMap<String, BTreeMap<String, i64>>;

/// Only the one published attempt of each task counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub input_bytes: u64,
    /// Records that mappers wrote, to the shuffle or, without one, to the output.
    pub mapped_records: u64,
    pub runs: u64,
    pub run_bytes: u64,
    /// The share of `run_bytes` that went straight to disk.
    pub spilled_bytes: u64,
    pub output_bytes: u64,
    pub user: UserCounters,
    pub paths: Box<PathsSeen>,
    pub rejects: Vec<Reject>,
    /// The planner takes these out as they arrive, and keeps only their sum.
    pub hot_keys: Option<Box<HotKeys>>,
}

/// A record that was set aside under `--max-bad-records`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reject {
    pub file: String,
    pub position: Position,
    pub cause: String,
    /// The start of the record.
    pub record: Vec<u8>,
}

/// Where a record starts in its decoded file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Position {
    Line(u64),
    Byte(u64),
    /// It is the whole file, or was made from an index.
    Unknown,
}

/// What follows the name of the file.
impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Line(line) => write!(f, ", line {line}"),
            Self::Byte(byte) => write!(f, ", byte {byte}"),
            Self::Unknown => Ok(()),
        }
    }
}

impl Reject {
    /// The error of a step that has more than `limit` bad records, of which this is one.
    pub fn over_limit(&self, limit: u64) -> Error {
        Error::input(format_args!(
            "more records are bad than --max-bad-records {limit} allows, such as {}{}: {}",
            self.file, self.position, self.cause
        ))
    }
}

impl Counters {
    pub fn add(&mut self, other: &Self) {
        self.input_bytes += other.input_bytes;
        self.mapped_records += other.mapped_records;
        self.runs += other.runs;
        self.run_bytes += other.run_bytes;
        self.spilled_bytes += other.spilled_bytes;
        self.output_bytes += other.output_bytes;
        self.paths.add(&other.paths);
        self.rejects.extend_from_slice(&other.rejects);
        for (group, counters) in &other.user {
            let totals = self.user.entry(group.clone()).or_default();
            for (name, value) in counters {
                let total = totals.entry(name.clone()).or_default();
                *total = total.saturating_add(*value);
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub job: JobStatus,
    /// The latest `reporter:status:` line of a program.
    pub status: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobSummary {
    pub id: ShortId,
    pub elapsed: Duration,
    /// Every output was complete and current, so nothing ran and there are no steps here.
    pub was_current: bool,
    pub steps: Vec<StepSummary>,
    pub nodes: Vec<NodeSummary>,
    /// The attempts that ran, for a timeline. Of a very large job, neighbours are joined.
    pub attempts: Vec<AttemptSummary>,
    pub attempt_count: u64,
    /// The first of the failed attempts, and the last.
    pub failures: Vec<Failure>,
    pub failed_attempts: u64,
    pub lost_nodes: Vec<LostNode>,
    /// Tasks that an earlier, interrupted run had finished.
    pub resumed_tasks: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepSummary {
    pub name: String,
    /// `None` if this run wrote nothing for the step, or wrote to standard output.
    pub output: Option<Location>,
    pub counters: Counters,
    pub parts: Vec<PartSummary>,
    /// How many parts the output has.
    pub part_count: u64,
    pub bad_records: u64,
    pub map_tasks: u64,
    pub shuffle_rounds: u32,
    pub outline: StepOutline,
    pub usage: StepUsage,
}

/// What a step was asked to do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepOutline {
    /// Its inputs and operators in words, each with what it is.
    pub description: Vec<(String, String)>,
    pub from: Vec<String>,
    pub reads_files: bool,
    pub is_written: bool,
    pub has_shuffle: bool,
    pub maps_by_program: bool,
    pub reduces_by_program: bool,
    pub has_combiner: bool,
    /// Whether its input can be cut into any number of splits.
    pub is_divisible: bool,
    /// The count of partitions, where it is the user's to choose.
    pub partitions: Option<u32>,
    pub task_memory: Option<u64>,
    pub tuning: Tuning,
}

/// What a step's attempts were seen to take, in this run of the job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepUsage {
    pub hot_keys: HotKeys,
    /// The most that the programs of one task were measured to hold.
    pub program_bytes: u64,
    /// How long a core was idle because the step's next task did not fit, summed over the nodes.
    pub memory_wait: Duration,
    pub longest_map: Duration,
    pub longest_shuffle: Duration,
    pub sort_time: Duration,
    pub evictions: u64,
    pub evicted_time: Duration,
}

/// The figures of a whole job. What one step hands to another is neither input nor output.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct JobTotals {
    pub input_bytes: u64,
    pub map_tasks: u64,
    pub mapped_records: u64,
    pub shuffled_records: u64,
    pub shuffled_bytes: u64,
    pub spilled_bytes: u64,
    pub output_bytes: u64,
    pub parts: u64,
    pub bad_records: u64,
}

impl JobSummary {
    /// The node whose peak came closest to its RAM.
    pub fn fullest_node(&self) -> Option<&NodeSummary> {
        let load =
            |node: &NodeSummary| node.peak_bytes as f64 / node.memory.total_bytes.max(1) as f64;
        self.nodes.iter().max_by(|a, b| load(a).total_cmp(&load(b)))
    }

    pub fn cores(&self) -> u64 {
        self.nodes.iter().map(|node| u64::from(node.cores)).sum()
    }

    /// A copy without the lists that grow with the data: all rejects, and all but a few parts.
    pub fn brief(&self) -> Self {
        Self {
            id: self.id.clone(),
            steps: self.steps.iter().map(StepSummary::brief).collect(),
            nodes: self.nodes.clone(),
            attempts: self.attempts.clone(),
            failures: self.failures.clone(),
            lost_nodes: self.lost_nodes.clone(),
            ..*self
        }
    }

    /// The steps that the user wrote, in brief, each with the figures of its inner steps.
    pub fn outer_steps(&self) -> Vec<StepSummary> {
        let outer = self.steps.iter().filter(|step| outer_name(&step.name) == step.name);
        outer.map(|step| step.with_inner_steps(&self.steps)).collect()
    }

    pub fn totals(&self) -> JobTotals {
        let (steps, mut totals) = (self.outer_steps(), JobTotals::default());
        for step in &steps {
            let StepSummary { counters, outline, .. } = step;
            if outline.reads_files {
                let sources = steps.iter().filter(|source| outline.from.contains(&source.name));
                let handed_on = sources.map(|source| source.counters.output_bytes).sum();
                totals.input_bytes += counters.input_bytes.saturating_sub(handed_on);
                totals.map_tasks += step.map_tasks;
            }
            if outline.is_written {
                totals.output_bytes += counters.output_bytes;
                totals.parts += step.part_count;
            }
            if outline.has_shuffle {
                totals.shuffled_records += counters.mapped_records;
            }
            totals.mapped_records += counters.mapped_records;
            totals.shuffled_bytes += counters.run_bytes;
            totals.spilled_bytes += counters.spilled_bytes;
            totals.bad_records += step.bad_records;
        }
        totals
    }
}

impl StepSummary {
    fn brief(&self) -> Self {
        let mut parts: Vec<_> = self.parts.iter().collect();
        parts.sort_by_key(|part| Reverse(part.input_bytes));
        let without_files = |part: &PartSummary| PartSummary {
            first_record: part.first_record.clone(),
            files: Vec::new(),
            ..*part
        };
        let counters = Counters {
            user: self.counters.user.clone(),
            paths: Box::default(),
            rejects: Vec::new(),
            hot_keys: None,
            ..self.counters
        };
        Self {
            name: self.name.clone(),
            output: self.output.clone(),
            counters,
            parts: parts.into_iter().take(HEAVIEST_PARTS).map(without_files).collect(),
            outline: self.outline.clone(),
            usage: self.usage.clone(),
            ..*self
        }
    }

    /// The figures of a whole verb: it reads, and counts its records, in the inner steps that have
    /// no shuffle.
    fn with_inner_steps(&self, all: &[Self]) -> Self {
        let is_inner =
            |other: &&Self| other.name != self.name && outer_name(&other.name) == self.name;
        let mut whole = self.brief();
        if !all.iter().any(|other| is_inner(&other)) {
            return whole;
        }
        (whole.counters.input_bytes, whole.counters.mapped_records, whole.map_tasks) = (0, 0, 0);
        (whole.outline.has_shuffle, whole.outline.from) = (true, Vec::new());
        for inner in all.iter().filter(is_inner) {
            whole.counters.run_bytes += inner.counters.run_bytes;
            whole.counters.spilled_bytes += inner.counters.spilled_bytes;
            whole.bad_records += inner.bad_records;
            whole.shuffle_rounds = whole.shuffle_rounds.max(inner.shuffle_rounds);
            if !inner.outline.has_shuffle {
                whole.counters.input_bytes += inner.counters.input_bytes;
                whole.counters.mapped_records += inner.counters.mapped_records;
                whole.map_tasks += inner.map_tasks;
                whole.usage.hot_keys.add(&inner.usage.hot_keys);
                whole.outline.reads_files |= inner.outline.reads_files;
                whole.outline.from.extend_from_slice(&inner.outline.from);
                whole.outline.description.extend_from_slice(&inner.outline.description);
            }
        }
        whole
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeSummary {
    pub name: String,
    pub cores: u32,
    pub memory: Memory,
    /// The RAM that it would have without `--memory` or the `memory` key.
    pub machine_bytes: u64,
    /// The most that the server and its programs were measured to hold.
    pub peak_bytes: u64,
    /// Their times count from the start of the job.
    pub samples: Vec<Sample>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptSummary {
    pub task: TaskName,
    /// How many attempts this stands for. `task` names the first.
    pub count: u32,
    /// An index into [`JobSummary::nodes`].
    pub node: usize,
    pub start: Duration,
    pub end: Duration,
    pub result: AttemptResult,
    pub spilled_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AttemptResult {
    Done,
    Failed,
    /// Stopped to free memory, and queued again.
    Evicted,
    Cancelled,
    /// With its node.
    Lost,
    /// It had not ended when the summary was made.
    Unfinished,
}

/// An attempt that failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    /// As `plimsoll logs` takes it.
    pub task: String,
    pub node: String,
    pub at: Duration,
    pub inputs: Vec<String>,
    pub cause: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LostNode {
    pub name: String,
    pub at: Duration,
    pub cause: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartSummary {
    pub number: u32,
    /// What the reducer read.
    pub records: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
    /// The start of the partition's first record.
    pub first_record: Vec<u8>,
    /// What the part became in an output folder.
    pub files: Vec<PartFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartFile {
    pub name: String,
    pub checksum: Checksum,
}
