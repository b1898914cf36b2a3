//! What a job tells the person who started it, while it runs and when it ends.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Error, checksum::Checksum, ids::TaskRef, json::PathsSeen, location::Location, status::Pools,
};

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

/// Counters of users' programs: group, then name.
pub type UserCounters = BTreeMap<String, BTreeMap<String, i64>>;

/// Only the one published attempt of each task counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub input_bytes: u64,
    /// Records that went from mappers into the shuffle.
    pub mapped_records: u64,
    pub runs: u64,
    pub run_bytes: u64,
    /// The share of `run_bytes` that went straight to disk.
    pub spilled_bytes: u64,
    pub output_bytes: u64,
    pub user: UserCounters,
    pub paths: Box<PathsSeen>,
    pub rejects: Vec<Reject>,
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

impl Reject {
    /// The error of a step that has more than `limit` bad records, of which this is one.
    pub fn over_limit(&self, limit: u64) -> Error {
        let position = match self.position {
            Position::Line(line) => format!(", line {line}"),
            Position::Byte(byte) => format!(", byte {byte}"),
            Position::Unknown => String::new(),
        };
        Error::input(format_args!(
            "more records are bad than --max-bad-records {limit} allows, such as {}{position}: {}",
            self.file, self.cause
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
    pub steps: Vec<StepProgress>,
    /// The latest `reporter:status:` line of a program.
    pub status: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepProgress {
    /// Empty for the only step of a job that has no others.
    pub name: String,
    pub state: StepState,
    pub map: PhaseProgress,
    /// Sort and Shuffle tasks.
    pub shuffle: PhaseProgress,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StepState {
    /// For the steps that it reads.
    #[default]
    Waiting,
    Running,
    Done,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PhaseProgress {
    pub done_tasks: u64,
    pub total_tasks: u64,
    pub done_bytes: u64,
    /// Unknown while a stream is still being read.
    pub total_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct JobSummary {
    pub elapsed: Duration,
    /// Every output was complete and current, so nothing ran and there are no steps here.
    pub was_current: bool,
    pub steps: Vec<StepSummary>,
    pub nodes: Vec<NodeSummary>,
    /// Every attempt that ran. Kept only when a report is asked for, as are memory samples.
    pub attempts: Vec<AttemptSummary>,
    pub failed_attempts: u64,
    /// Tasks that an earlier, interrupted run had finished.
    pub resumed_tasks: u64,
}

#[derive(Clone, Debug, Default)]
pub struct StepSummary {
    pub name: String,
    /// `None` if this run wrote nothing for the step, or wrote to standard output.
    pub output: Option<Location>,
    pub counters: Counters,
    pub parts: Vec<PartSummary>,
    pub map_tasks: u64,
    pub shuffle_rounds: u32,
}

impl JobSummary {
    /// The node whose peak came closest to its RAM.
    pub fn fullest_node(&self) -> Option<&NodeSummary> {
        let load = |node: &NodeSummary| node.peak_bytes as f64 / node.memory_bytes.max(1) as f64;
        self.nodes.iter().max_by(|a, b| load(a).total_cmp(&load(b)))
    }
}

#[derive(Clone, Debug)]
pub struct NodeSummary {
    pub name: String,
    pub cores: u32,
    pub memory_bytes: u64,
    /// The most that the server and its programs were measured to hold.
    pub peak_bytes: u64,
    /// The pools, by time since the job began.
    pub samples: Vec<(Duration, Pools)>,
}

#[derive(Clone, Debug)]
pub struct AttemptSummary {
    pub task: TaskRef,
    pub kind: TaskKind,
    /// An index into [`JobSummary::nodes`].
    pub node: usize,
    pub start: Duration,
    pub end: Duration,
    pub result: AttemptResult,
    pub spilled_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptResult {
    Done,
    Failed,
    /// Stopped to free memory, and queued again.
    Evicted,
    Cancelled,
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
