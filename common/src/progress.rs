//! How far a job is, as its terminal, its record and its nodes all show it.
//!
//! Status ports publish a [`JobStatus`], so it must never hold a command, path or record.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ids::ShortId, status::WaitReason};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobStatus {
    pub id: ShortId,
    /// What `--name` gave, or else the verb.
    pub name: String,
    pub state: JobState,
    /// Milliseconds since 1970.
    pub started_ms: u64,
    pub elapsed_ms: u64,
    /// Unknown while a pipe is being read.
    pub percent: Option<u8>,
    /// An estimate, from the recent pace.
    pub left_ms: Option<u64>,
    pub waiting: Option<JobWait>,
    pub running_tasks: u32,
    pub failed_attempts: u64,
    pub steps: Vec<StepProgress>,
}

impl JobStatus {
    pub fn started(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.started_ms)
    }

    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.elapsed_ms)
    }

    /// `about 3m 20s left`.
    pub fn time_left(&self) -> Option<String> {
        let seconds = self.left_ms?.div_ceil(1000).max(1);
        // More digits would claim more than is known.
        let unit = if seconds < 600 { 1 } else { 60 };
        let left = Duration::from_secs(seconds.next_multiple_of(unit));
        Some(format!("about {} left", humantime::format_duration(left)))
    }

    pub fn end(&mut self, state: JobState) {
        self.state = state;
        (self.left_ms, self.waiting, self.running_tasks) = (None, None, 0);
        if state == JobState::Succeeded {
            self.percent = Some(100);
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    #[default]
    Running,
    Succeeded,
    Failed,
    /// By `plimsoll cancel`.
    Cancelled,
    /// By a signal that it could act on.
    Interrupted,
    /// Its process ended without a word, as after SIGKILL or a loss of power.
    Killed,
    /// The node no longer hears from it, and was not told how it ended.
    Lost,
}

impl JobState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Interrupted => "interrupted",
            Self::Killed => "killed",
            Self::Lost => "lost",
        }
    }
}

/// What holds a job back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobWait {
    /// Other jobs have the cores.
    Cores,
    Memory,
    RampUp,
    Neighbours,
    Descriptors,
    Draining,
    /// No task node answers.
    Nodes,
    /// A stream has nothing to read.
    Input,
    /// Whoever reads standard output is behind.
    Reader,
}

impl JobWait {
    /// The words that follow "waiting for".
    pub fn subject(self) -> &'static str {
        match self {
            Self::Cores => "cores, which other jobs are using",
            Self::Memory => "memory: the next task does not fit beside those that run",
            Self::RampUp => "a program to show how much memory it needs",
            Self::Neighbours => "memory, which other jobs or processes hold",
            Self::Descriptors => "open files: ulimit -n allows no more tasks",
            Self::Draining => "a server that is draining",
            Self::Nodes => "a task node to answer",
            Self::Input => "more input",
            Self::Reader => "the reader of its output",
        }
    }
}

impl From<WaitReason> for JobWait {
    fn from(reason: WaitReason) -> Self {
        match reason {
            WaitReason::Cores | WaitReason::FairShare => Self::Cores,
            WaitReason::Memory => Self::Memory,
            WaitReason::RampUp => Self::RampUp,
            WaitReason::Neighbours => Self::Neighbours,
            WaitReason::Descriptors => Self::Descriptors,
            WaitReason::Draining => Self::Draining,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepProgress {
    /// Empty for the only step of a job that has no others.
    pub name: String,
    pub state: StepState,
    pub map: PhaseProgress,
    /// Sort and Shuffle tasks.
    pub shuffle: PhaseProgress,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    /// For the steps that it reads.
    #[default]
    Waiting,
    Running,
    Done,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PhaseProgress {
    pub done_tasks: u64,
    pub total_tasks: u64,
    pub done_bytes: u64,
    /// While a large compressed file is being read it is a guess, and for a pipe it is unknown.
    pub total_bytes: Option<u64>,
}

impl PhaseProgress {
    /// Unknown while a pipe is being read.
    pub fn fraction(&self) -> Option<f64> {
        let (done, total) = match self.total_bytes? {
            0 => (self.done_tasks, self.total_tasks),
            total_bytes => (self.done_bytes, total_bytes),
        };
        Some((done as f64 / total.max(1) as f64).min(1.0))
    }

    /// `40%, 2/5 tasks`.
    pub fn describe(&self) -> String {
        let tasks = format!("{}/{} tasks", self.done_tasks, self.total_tasks);
        match self.fraction() {
            Some(done) => format!("{}%, {tasks}", (done * 100.0) as u32),
            None => format!("{} so far, {tasks}", crate::size::Size(self.done_bytes)),
        }
    }
}

/// A job and whose it is. Only those who hold the cluster secret see this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobEntry {
    pub status: JobStatus,
    pub user: String,
    pub host: String,
}

impl JobEntry {
    /// One entry for each job, from the node that knows most of it. The newest comes first.
    pub fn merge(entries: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let knowledge = |entry: &Self| {
            let rank = match entry.status.state {
                JobState::Lost => 0,
                JobState::Running => 1,
                _ => 2,
            };
            (rank, entry.status.elapsed_ms)
        };
        let mut best = BTreeMap::new();
        for entry in entries {
            if best.get(&entry.status.id).is_none_or(|known| knowledge(known) < knowledge(&entry)) {
                best.insert(entry.status.id.clone(), entry);
            }
        }
        let mut merged: Vec<_> = best.into_values().collect();
        merged.sort_by_key(|entry| std::cmp::Reverse(entry.status.started_ms));
        merged
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_node_that_knows_most_speaks_for_a_job() {
        let entry = |id: &str, state, elapsed_ms| {
            let status =
                JobStatus { id: ShortId(id.into()), state, elapsed_ms, ..JobStatus::default() };
            JobEntry { status, ..JobEntry::default() }
        };
        let merged = JobEntry::merge([
            entry("a", JobState::Lost, 9),
            entry("a", JobState::Running, 5),
            entry("a", JobState::Running, 7),
            entry("b", JobState::Failed, 3),
            entry("b", JobState::Running, 4),
        ]);
        assert_eq!(merged, [entry("a", JobState::Running, 7), entry("b", JobState::Failed, 3)]);
    }
}
