//! The journal's records. Any change to their encoding needs a new format version.

use std::time::Duration;

use plimsoll_common::{
    checksum::Checksum,
    ids::{AttemptId, JobId, StepId, TaskId},
    summary::{Counters, PartSummary},
    task::{RunInfo, Sample},
};
use serde::{Deserialize, Serialize};

use crate::{graph::Role, identity::Identity, shape::Shape};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// The first record of every journal.
    Job(JobId),
    /// Begins a step, and replaces all that was known of it.
    Step {
        step: StepId,
        name: String,
        identity: Box<Identity>,
        shape: Shape,
    },
    /// The step's next stage: the stages that it reads, and each task's role and size.
    Stage {
        step: StepId,
        inputs: Vec<u32>,
        tasks: Vec<(Role, u64)>,
    },
    InputEnded(StepId),
    /// Replaces the step's samples.
    Samples {
        step: StepId,
        samples: Vec<Sample>,
    },
    /// Replaces the task's result.
    Task {
        step: StepId,
        task: TaskId,
        result: Option<Box<SavedResult>>,
    },
    Streamed {
        step: StepId,
        streamed: Streamed,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedResult {
    pub attempt: AttemptId,
    pub digest: u64,
    pub elapsed: Duration,
    pub counters: Counters,
    pub parts: Vec<PartSummary>,
    /// `None` unless all its runs were synced. They may have been released since.
    pub runs: Option<Vec<RunInfo>>,
    /// Whether its parts of an output folder were synced.
    pub is_staged: bool,
}

/// The start of a staged stream, which is synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Streamed {
    pub parts: u32,
    pub checksum: Checksum,
    /// Whether the nodes wrote it themselves.
    pub is_placed: bool,
}
