//! Where and how a job runs. None of this changes its result.

use std::{
    fs::File,
    path::PathBuf,
    sync::{Arc, mpsc},
    time::Duration,
};

use plimsoll_common::config::Config;
use plimsoll_wire::transport::Secret;

use crate::record::JobAccount;

const DEFAULT_NODE_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Default)]
pub struct JobOptions {
    pub config: Config,
    /// Task ports, as `host:port`. Without any, the server in this process runs the tasks.
    pub nodes: Vec<String>,
    pub load_limit: Option<f64>,
    pub secret: Option<Secret>,
    /// How long a node may be silent before it counts as lost.
    pub node_timeout: Option<Duration>,
    pub work_dir: Option<PathBuf>,
    pub saved_work: SavedWorkUse,
    /// The inputs are copies that end with this run, so no later run could go on from its work.
    pub inputs_are_temporary: bool,
    pub replay: Option<String>,
    /// The command as shell text, without `--resume` or `--fresh`. Messages add flags to it.
    pub command_line: Option<String>,
    /// What `plimsoll jobs` and the live page call the job.
    pub name: Option<String>,
    /// The command's verb, if the job comes from the command line.
    pub verb: Option<String>,
    /// Whether the task nodes' servers were started for this job, with its flags.
    pub owns_servers: bool,
    /// Is sent the job's record and figures when it ends, however it ends.
    pub account_to: Option<mpsc::Sender<JobAccount>>,
    /// Takes what would go to standard output.
    pub stdout: Option<Arc<File>>,
    /// Whether what users' code prints on this machine is copied to standard error.
    pub echo_stderr: bool,
}

/// What becomes of the work that an earlier run of the job has saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SavedWorkUse {
    /// A job of built-in steps goes on from it. A job with programs is refused, as they may have
    /// changed in ways that Plimsoll cannot see.
    #[default]
    IfCertain,
    /// The job goes on from it, and leaves an output that is complete and current as it is.
    Resume,
    Discard,
}

impl JobOptions {
    pub(crate) fn node_timeout(&self) -> Duration {
        self.node_timeout.unwrap_or(DEFAULT_NODE_TIMEOUT)
    }

    pub(crate) fn has_task_nodes(&self) -> bool {
        !self.nodes.is_empty()
    }
}
