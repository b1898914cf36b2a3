//! Where a program's jobs run, and with what. Workers last as long as their session.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use plimsoll_common::{Error, Result, summary::Reject};
use plimsoll_planner::{JobOptions, identity::hash};
use plimsoll_taskserver::{Server, ServerOptions};

use super::{compile::Workers, stored::Stored};
use crate::{
    args::{JobArgs, from_environment},
    execute, slurm,
};

/// Libraries that start a thread for each core of the machine go by these. A worker has one core.
const THREAD_VARIABLES: [&str; 8] = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
];

/// What is left out here comes from the `PLIMSOLL_*` variables and the config, as for a command.
#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// The most memory that jobs may use on this machine, such as `"2G"`.
    pub memory: Option<String>,
    pub cores: Option<u32>,
    /// Task servers, as `host` or `host:port`.
    pub nodes: Vec<String>,
    pub secret_file: Option<PathBuf>,
    /// Start a task server on each node of this Slurm allocation.
    pub slurm: bool,
    /// Whether a job goes on from the work that an earlier run has saved, or discards it. If this is
    /// not said and there is such work, a job with functions is refused.
    pub resume: Option<bool>,
    /// Where finished work is kept, so that other nodes can resume from it.
    pub work_dir: Option<PathBuf>,
    /// How many records each step may set aside, where they cannot be read or a function fails.
    pub max_bad_records: u64,
    /// Variables for workers and programs.
    pub env: Vec<(OsString, OsString)>,
    /// What `plimsoll jobs` and the live page call the jobs.
    pub name: Option<String>,
    /// Show no progress and no summary.
    pub quiet: bool,
}

/// Runs jobs, one after another or side by side. Clones are the same session.
#[derive(Clone)]
pub struct Session(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub settings: SessionOptions,
    pub options: JobOptions,
    pub server: Server,
    pub scratch_root: PathBuf,
    /// Keeps this session's workers from any other's, on a server that several use.
    id: u64,
    slurm_servers: Mutex<Option<slurm::Servers>>,
    /// Persisted datasets that are kept on disk, in case the program fails and is resumed.
    pub kept: Mutex<Vec<Arc<Stored>>>,
    pub rejects: Mutex<Vec<Reject>>,
}

impl Session {
    pub fn new(settings: SessionOptions) -> Result<Self> {
        let args = job_args(&settings)?;
        let (options, slurm_servers) = execute::options(&args)?;
        let options = JobOptions { command_line: None, echo_stderr: true, ..options };
        let server_options = args.shared.server_options(options.config.clone());
        let server = Server::start(ServerOptions { is_guest: true, ..server_options })?;
        let scratch_root = match &args.work_dir {
            Some(folder) => folder.clone(),
            None => args.shared.scratch_root()?,
        };
        Ok(Self(Arc::new(Shared {
            settings,
            options,
            server,
            scratch_root: std::path::absolute(scratch_root)?,
            id: rand::random(),
            slurm_servers: Mutex::new(slurm_servers),
            kept: Mutex::default(),
            rejects: Mutex::default(),
        })))
    }

    /// The records that this session's jobs have set aside.
    pub fn bad_records(&self) -> Vec<Reject> {
        self.0.rejects.lock().clone()
    }

    /// Says that the program has done all its jobs, so nothing need be kept for resuming it.
    pub fn finish(&self) {
        for stored in self.0.kept.lock().drain(..) {
            stored.spare(false);
        }
    }

    /// Frees the memory of the workers on this machine. A later job starts new ones.
    pub fn end_idle_workers(&self) {
        self.0.server.end_idle_workers();
    }

    /// Ends the workers and the Slurm servers now, though datasets may still refer to the session.
    pub fn close(&self) {
        self.end_idle_workers();
        self.0.slurm_servers.lock().take();
    }

    pub(super) fn has_task_nodes(&self) -> bool {
        !self.0.options.nodes.is_empty()
    }

    /// Completes the workers' variables, and returns the key that they are shared by.
    pub(super) fn settle_workers(&self, workers: &mut Workers) -> u128 {
        workers.env.extend(THREAD_VARIABLES.map(|name| (name.into(), "1".into())));
        // The session's own variables win.
        workers.env.retain(|(name, _)| self.0.settings.env.iter().all(|(own, _)| own != name));
        // A worker here has the variables that this process had when the worker started.
        let inherited: Vec<_> = env::vars_os().collect();
        hash(&(self.0.id, workers.identity, &workers.command, inherited))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.server.end_idle_workers();
        for stored in self.kept.get_mut() {
            stored.spare(true);
        }
    }
}

/// The settings pass through the command line's parser, so they are checked alike.
fn job_args(settings: &SessionOptions) -> Result<JobArgs> {
    if settings.slurm && !settings.nodes.is_empty() {
        return Err(Error::usage("a session takes nodes or slurm, not both"));
    }
    let mut flags: Vec<OsString> = Vec::new();
    let mut add = |flag: &str, value: Option<OsString>| {
        flags.extend(value.map(|value| [format!("--{flag}=").into(), value].join("".as_ref())));
    };
    let path = |path: &Option<PathBuf>| path.as_deref().map(Path::as_os_str).map(OsString::from);
    add("memory", settings.memory.clone().map(OsString::from));
    add("cores", settings.cores.map(|cores| cores.to_string().into()));
    add("nodes", (!settings.nodes.is_empty()).then(|| settings.nodes.join(",").into()));
    add("secret-file", path(&settings.secret_file));
    add("name", settings.name.clone().map(OsString::from));
    add("work-dir", path(&settings.work_dir));
    flags.extend(settings.slurm.then(|| "--slurm".into()));
    flags.extend(settings.resume.map(|resume| if resume { "--resume" } else { "--fresh" }.into()));
    from_environment(flags)
}
