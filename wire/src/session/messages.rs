//! What a planner says to a session, apart from tasks. It is the same in one process and over TLS.

use std::ffi::OsString;

use plimsoll_common::{
    Error,
    ids::{AttemptId, JobId, NodeId, RunId, StepId},
    progress::{JobEntry, JobStatus},
    status::{NodeStatus, WaitReason},
    summary::TaskName,
    task::RunInfo,
};
use plimsoll_storage::{FileTail, Staging, StorageSettings};
use serde::{Deserialize, Serialize};

use super::Shipment;

#[derive(Clone, Serialize, Deserialize)]
pub struct OpenJob {
    pub id: JobId,
    /// How the node lists the job, until a poll says more.
    pub entry: JobEntry,
    pub number: NodeId,
    pub steps: Vec<StepSetup>,
    pub storage: StorageSettings,
    /// The inode of the planner's current folder, by which a node tells that it has the same one.
    pub folder_inode: u64,
    /// Where runs go on a node that sees this folder.
    pub work_dir: Option<OsString>,
    /// An interrupted job that will now never resume.
    pub replaces: Option<JobId>,
    pub echo_stderr: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StepSetup {
    pub runs_programs: bool,
    pub shipments: Vec<Shipment>,
    /// Set where the step writes an output folder.
    pub staging: Option<Staging>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Control {
    Poll {
        cancel: Vec<AttemptId>,
        release: Vec<RunId>,
        /// Whether tasks are ready that no node has a slot for.
        has_queue: bool,
        /// How far the job is, if that has changed.
        status: Option<Box<JobStatus>>,
        /// How much of each attempt's standard error the job's record still has room for.
        stderr_bytes: u64,
    },
    /// No task will read the keys before `key` from these runs again.
    Trim {
        runs: Vec<RunInfo>,
        key: Vec<u8>,
    },
    /// Makes runs survive the end of the server, and of the machine's power.
    Save(Vec<RunId>),
    /// Lets saved runs leave memory.
    Shelve(Vec<RunId>),
    /// Asks for runs that an earlier session saved.
    Adopt(Vec<RunInfo>),
    /// Adds a run of `bytes` to a step's output file. The answer is `Done` or `NotPlaced`.
    Place {
        step: StepId,
        run: RunId,
        bytes: u64,
        tail: FileTail,
    },
    Close(CloseReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CloseReason {
    Done,
    /// The logs that an error message named stay.
    Failed,
    /// Saved runs stay too.
    Suspended,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    /// The node may have added some of the run, and will add no more.
    NotPlaced,
    Report(Box<Report>),
    Adopted(Vec<RunId>),
    /// Without an error, the runs that are not among these can never be saved.
    Saved {
        runs: Vec<RunId>,
        error: Option<Error>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub status: NodeStatus,
    /// The RAM that the node would have without `--memory` or the `memory` key.
    pub machine_bytes: u64,
    /// Why this job's last task was handed back, while that still holds.
    pub waiting: Option<WaitReason>,
    /// Whether the node's standard output is a pipe that is full.
    pub is_output_full: bool,
    /// Who has asked this node to cancel the job.
    pub cancelled_by: Option<String>,
    /// What programs have written to standard error since the last report.
    pub stderr: Vec<StderrChunk>,
    pub has_more_stderr: bool,
    /// The bytes that each running attempt has read.
    pub progress: Vec<(AttemptId, u64)>,
    /// A program's latest `reporter:status:` line.
    pub message: Option<String>,
    /// For the user, about the job rather than one task.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StderrChunk {
    pub task: TaskName,
    pub attempt: AttemptId,
    pub text: Vec<u8>,
}
