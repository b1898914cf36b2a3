//! A job's session on a node, as planner and task server agree on it, in one process or in two.

mod host;
mod messages;
mod part;
mod shipments;

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
pub use host::{Fetch, Host};
pub use messages::{CloseReason, Control, OpenJob, Reply, Report, StderrChunk, StepSetup};
pub use part::stage_part;
use plimsoll_common::{
    Result,
    ids::{JobId, RunId},
    io::ReadAt,
    status::NodeStatus,
    task::{Outcome, TaskSpec},
};
use plimsoll_memory::{Pool, ScratchFolder, Spooler};
pub use shipments::{Content, Shipment, copy_with_digest, list_shipments};

/// What a planner may count on from a node.
#[derive(Clone, Copy)]
pub struct Abilities {
    /// It may fall silent or restart, and come back with a new session. Otherwise it always
    /// answers in the end, and its failure is the job's.
    pub may_be_lost: bool,
    /// Its tasks read the planner's buffers in place, and write to its standard error.
    pub shares_process: bool,
}

/// A task server, as a planner sees it.
#[async_trait]
pub trait TaskNode: Send + Sync {
    fn abilities(&self) -> Abilities;

    /// Where other nodes fetch its runs.
    fn address(&self) -> Option<&str>;

    /// Runs `work` in the background. The futures of a node and its sessions must run here: they
    /// may need a runtime, or block their thread.
    fn spawn(&self, name: &str, work: BoxFuture<'static, ()>) -> Result<()>;

    async fn open(&self, job: OpenJob, host: Arc<dyn Host>) -> Result<Arc<dyn NodeSession>>;
}

#[async_trait]
pub trait NodeSession: Send + Sync {
    /// Runs a task, or hands it back at once.
    async fn run(&self, task: TaskSpec, host: Arc<dyn Host>) -> Result<Outcome>;

    /// A `Poll` fails only if the session is lost.
    async fn control(&self, control: Control) -> Result<Reply>;

    fn open_run(&self, run: RunId) -> Result<Arc<dyn ReadAt>>;

    /// Ends every open and later request, once the planner has no more use for the session.
    fn abandon(&self) {}

    /// How many other nodes' runs this one can get only through the planner.
    fn unreachable_peers(&self) -> usize {
        0
    }
}

/// The server in the planner's own process. It shares its memory and scratch space with the
/// planner, and runs the tasks of a job that has no task nodes.
pub trait LocalServer: TaskNode {
    fn status(&self) -> NodeStatus;
    fn tmpdir(&self) -> &Path;
    /// The configured size of a sort buffer.
    fn sort_bytes(&self) -> u64;
    /// The pool from which the planner takes its own buffers.
    fn buffers(&self) -> &Pool;
    /// Where the planner puts what it must hold for a while: chunks, and output that is ahead of
    /// its turn.
    fn planner_spooler(&self) -> Spooler;
    /// Ends the idle guard processes. Only then does their programs' CPU time count as this
    /// process's, for `time` and for a batch system's accounting.
    fn release_guards(&self);
}

/// The folder that holds a job's runs under `root`.
pub fn run_folder(root: &Path, job: JobId) -> ScratchFolder {
    ScratchFolder::new(root, &job.to_string())
}
