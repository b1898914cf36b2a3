//! One task: its role, its state, and what its accepted attempt reported.

use std::{cmp::Reverse, time::Duration};

use plimsoll_common::{
    ids::{AttemptId, NodeId, TaskId},
    summary::{Counters, PartSummary},
    task::{KeyRange, RunInfo, ShuffleOutput},
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Task {
    pub stage: u32,
    pub(super) cohort: u32,
    /// How many of the cohorts that read from it have a wanted task.
    pub(super) wanted_readers: u32,
    pub role: Role,
    pub state: State,
    /// About how much it reads.
    pub bytes: u64,
    /// From the last attempt that was accepted.
    pub result: Option<Box<TaskResult>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// `number` counts the step's splits in input order.
    Map {
        number: u32,
    },
    Sort,
    Shuffle(Box<ShuffleRole>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShuffleRole {
    pub round: u32,
    pub range: KeyRange,
    pub output: ShuffleOutput,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// Nothing needs it now, and it holds no runs.
    Idle,
    Wanted,
    Done {
        node: NodeId,
        runs: Vec<RunInfo>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskResult {
    pub attempt: AttemptId,
    /// Differs between two attempts if their records do.
    pub digest: u64,
    pub elapsed: Duration,
    pub counters: Counters,
    pub parts: Vec<PartSummary>,
    /// Whether the output has its parts. A resumed job may find that it has lost them.
    pub is_staged: bool,
}

/// A task's place in the order of starting, within its step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub(super) stage: u32,
    pub(super) bytes: Reverse<u64>,
    pub(super) place_in_cohort: u32,
    pub task: TaskId,
}

impl Task {
    /// The keys of a Shuffle task. The tasks of one stage are in key order.
    pub(super) fn range(&self) -> Option<&KeyRange> {
        if let Role::Shuffle(role) = &self.role { Some(&role.range) } else { None }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.role, Role::Map { .. })
    }

    pub fn runs(&self) -> &[RunInfo] {
        if let State::Done { runs, .. } = &self.state { runs } else { &[] }
    }

    pub fn is_staged(&self) -> bool {
        self.result.as_ref().is_some_and(|result| result.is_staged)
    }
}

impl State {
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done { .. })
    }
}
