//! A job from its description to the moment it starts: its inputs, its shape and its splits.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use plimsoll_common::{
    Error, ErrorKind, Result,
    job::{JobSpec, Target},
    location::InputFile,
    status::NodeStatus,
    summary::{JobSummary, Progress},
};
use plimsoll_engine::memory::Budget;
use plimsoll_storage::{ListOptions, Storage, StorageSettings};
use plimsoll_taskserver::{
    Server, ServerOptions,
    net::node_status,
    transport::{Dialer, Secret},
};

use crate::{
    driver::{self, Message, Stop},
    plan::Plan,
    replay::Replay,
    shape::{self, Fleet, Reasons, Shape},
    splits::SplitPlan,
};

pub const DEFAULT_NODE_TIMEOUT: Duration = Duration::from_secs(15);
/// Once one node has answered, the plan waits this long for the others.
pub(crate) const STRAGGLING_NODE_WAIT: Duration = Duration::from_millis(500);
pub(crate) const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Default)]
pub struct JobOptions {
    /// For this process, which runs the tasks unless there are `nodes`.
    pub server: ServerOptions,
    /// Task ports, as `host:port`.
    pub nodes: Vec<String>,
    pub load_limit: Option<f64>,
    pub secret: Option<Secret>,
    /// How long a node may be silent before it counts as lost.
    pub node_timeout: Option<Duration>,
    pub work_dir: Option<PathBuf>,
    pub resume: bool,
    pub replay: Option<String>,
    /// The command as shell text, to which a failure's message adds `--replay`.
    pub command_line: Option<String>,
    pub keep_history: bool,
}

pub struct Job {
    /// As the user wrote it.
    pub(crate) described: JobSpec,
    /// With what the inputs themselves say, such as their header.
    pub(crate) spec: JobSpec,
    pub(crate) options: JobOptions,
    pub(crate) replay: Option<Replay>,
    pub(crate) server: Server,
    pub(crate) storage: Storage,
    pub(crate) dialer: Option<Dialer>,
    pub(crate) files: Vec<InputFile>,
    pub(crate) shape: Shape,
    pub(crate) splits: Arc<SplitPlan>,
    reasons: Reasons,
    pub(crate) sender: mpsc::Sender<Message>,
    pub(crate) receiver: mpsc::Receiver<Message>,
}

/// Stops a running job from another thread.
#[derive(Clone)]
pub struct Stopper(mpsc::Sender<Message>);

impl Stopper {
    /// Stops at once. What was journalled stays.
    pub fn interrupt(&self) {
        let _ = self.0.send(Message::Stop(Stop::Interrupt));
    }

    /// Saves all finished work first.
    pub fn terminate(&self) {
        let _ = self.0.send(Message::Stop(Stop::Terminate));
    }
}

impl Job {
    pub fn prepare(described: JobSpec, mut options: JobOptions) -> Result<Self> {
        let replay = options.replay.as_deref().map(str::parse::<Replay>).transpose()?;
        if replay.is_some() {
            options.nodes.clear();
        }
        let server = Server::start(options.server.clone())?;
        let storage = Storage::new(StorageSettings::here(&options.server.config));
        let output = match &described.output.target {
            Target::Folder { location, .. } => Some(location.clone()),
            _ => None,
        };
        let listing = ListOptions { rules: described.input.listing, output };
        let files = storage.list(&described.input.locations, &listing)?;

        let dialer = options.secret.as_ref().filter(|_| !options.nodes.is_empty()).map(Dialer::new);
        let needs_figures =
            options.load_limit.is_none() || described.programs.memory_bytes.is_some();
        let remote = match dialer.as_ref().filter(|_| needs_figures) {
            Some(dialer) => survey(&options, dialer)?,
            None => Vec::new(),
        };
        let fleet = Fleet {
            local: &server.status(),
            remote_count: options.nodes.len(),
            remote: &remote,
            load_limit: options.load_limit,
            sort_bytes: server.sort_bytes(),
        };
        let (mut shape, mut reasons) =
            Shape::choose(&described, &fleet, replay.and_then(|task| task.capacity))?;
        shape.chunk_bytes = replay.and_then(|task| task.chunk_bytes).unwrap_or(shape.chunk_bytes);
        let (spec, splits) = plan_splits(&described, &files, shape.capacity, &storage, &server)?;
        splits.skipped().iter().for_each(|reason| tracing::warn!("left out {reason}"));
        reasons.insert(1, ("map tasks".into(), splits.reason()));
        let (sender, receiver) = mpsc::channel();
        Ok(Self {
            described,
            spec,
            options,
            replay,
            server,
            storage,
            dialer,
            files,
            shape,
            splits,
            reasons,
            sender,
            receiver,
        })
    }

    pub fn plan(&self) -> Plan {
        let status = self.server.status();
        let share = status.pools.buf.high_bytes / 4 * 3 / u64::from(status.cores.total);
        let limits = [
            shape::sort_bytes(&self.spec, self.splits.total_bytes()),
            self.spec.tuning.sort_bytes.unwrap_or(u64::MAX),
            self.server.sort_bytes(),
            if self.options.nodes.is_empty() { share } else { u64::MAX },
        ];
        let sort_bytes = limits.into_iter().fold(u64::MAX, u64::min).max(1 << 10);
        let splits: Vec<_> = self.splits.splits().collect();
        Plan::foresee(self.shape.clone(), &splits, sort_bytes, self.reasons.clone())
    }

    /// The server that runs the tasks, if it is in this process.
    pub fn local_server(&self) -> Option<Server> {
        self.options.nodes.is_empty().then(|| self.server.clone())
    }

    pub fn reads(&self, path: &Path) -> bool {
        self.storage.is_among(path, &self.files)
    }

    pub fn stopper(&self) -> Stopper {
        Stopper(self.sender.clone())
    }

    pub fn run(self, on_progress: &mut dyn FnMut(&Progress)) -> Result<JobSummary> {
        let server = self.server.clone();
        let result = driver::run(self, on_progress);
        server.release_guards();
        result
    }

    /// Takes up the shape that an interrupted run had, so that the splits are the same.
    pub(crate) fn reshape(&mut self, shape: &Shape) -> Result<()> {
        if shape.capacity != self.shape.capacity {
            (self.spec, self.splits) = plan_splits(
                &self.described,
                &self.files,
                shape.capacity,
                &self.storage,
                &self.server,
            )?;
        }
        self.shape = shape.clone();
        Ok(())
    }

    pub(crate) fn node_timeout(&self) -> Duration {
        self.options.node_timeout.unwrap_or(DEFAULT_NODE_TIMEOUT)
    }
}

fn plan_splits(
    described: &JobSpec,
    files: &[InputFile],
    capacity: u32,
    storage: &Storage,
    server: &Server,
) -> Result<(JobSpec, Arc<SplitPlan>)> {
    let (mut spec, budget) = (described.clone(), Budget::new(server.buffers().reservation()));
    let splits = SplitPlan::within(&mut spec, files.to_vec(), capacity, storage, &budget)?;
    Ok((spec, Arc::new(splits)))
}

/// Asks the nodes what they have. It waits for the first to come up, but not for the last.
fn survey(options: &JobOptions, dialer: &Dialer) -> Result<Vec<NodeStatus>> {
    let deadline = std::time::Instant::now() + options.node_timeout.unwrap_or(DEFAULT_NODE_TIMEOUT);
    loop {
        let (sender, answers) = mpsc::channel();
        for address in options.nodes.clone() {
            let (sender, dialer) = (sender.clone(), dialer.clone());
            thread::Builder::new()
                .spawn(move || drop(sender.send(node_status(&address, &dialer))))?;
        }
        drop(sender);
        let (mut found, mut errors) = (Vec::new(), Vec::new());
        let patience =
            |found: &[_]| if found.is_empty() { Duration::MAX } else { STRAGGLING_NODE_WAIT };
        while let Ok(answer) = answers.recv_timeout(patience(&found)) {
            answer.map(|status| found.push(status)).unwrap_or_else(|error| errors.push(error));
        }
        if !found.is_empty() || options.load_limit.is_some() {
            return Ok(found);
        }
        if is_hopeless(errors.iter()) || std::time::Instant::now() > deadline {
            return Err(no_node(errors.iter()));
        }
        thread::sleep(RECONNECT_PAUSE);
    }
}

/// Whether every node has answered, and turned the planner away.
pub(crate) fn is_hopeless<'a>(mut errors: impl Iterator<Item = &'a Error>) -> bool {
    errors.all(|error| error.kind() != ErrorKind::Io)
}

pub(crate) fn no_node<'a>(errors: impl Iterator<Item = &'a Error>) -> Error {
    let mut lines: Vec<_> = errors.map(|error| format!("\n  {error}")).collect();
    lines.sort();
    Error::io(format_args!("no task node can be used:{}", lines.concat()))
}
