//! One job's presence on one server: its runs, its files and its running attempts.

mod attempt;
mod files;
mod host;
mod messages;
mod part;

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::{Condvar, Mutex};
use plimsoll_common::{
    Error, Result,
    ids::{AttemptId, JobId, NodeId, RunId, StepId},
    io::ReadAt,
    location::InputFile,
};
use plimsoll_memory::{ScratchFolder, Spooler};
use plimsoll_storage::{Staging, Storage};
use plimsoll_worker::Watch;

use crate::{
    Server, net::Peers, probe::own_memory_bytes, server::Node, store::RunStore, transport::Closer,
};

pub use files::{Shipment, list_shipments};
pub use host::{Fetch, Host};
pub use messages::{Control, Ending, OpenJob, OpenStep, Reply, Report};
pub use part::stage_part;

pub struct Session {
    node: Arc<Node>,
    pub(crate) job: JobId,
    /// The planner's number for this node.
    number: NodeId,
    /// Tells this session from any other, also of a restarted server.
    pub(crate) token: u64,
    storage: Storage,
    steps: Vec<StepPlace>,
    /// `None` in the planner's own process, which sees its files as they are.
    peers: Option<Peers>,
    /// Whether this node's copy of an input is the planner's.
    verified: Mutex<HashMap<InputFile, bool>>,
    pub(crate) runs: RunStore,
    /// Holds runs, and may be shared with other nodes.
    run_folder: Arc<ScratchFolder>,
    /// Holds logs and shipped files.
    own_folder: Arc<ScratchFolder>,
    echo_stderr: bool,
    attempts: Mutex<Attempts>,
    attempt_ended: Condvar,
    /// The connections on which attempts talk to a remote planner.
    pub(crate) connections: Mutex<HashMap<AttemptId, Closer>>,
    open: AtomicBool,
    pub(crate) has_queue: AtomicBool,
}

/// Where one step's tasks run and write on this node.
struct StepPlace {
    /// Present if this node can write the step's parts itself.
    staging: Option<Staging>,
    /// Steps that ship the same files share it.
    program_folder: Arc<files::ProgramFolder>,
}

#[derive(Default)]
struct Attempts {
    running: HashMap<AttemptId, (Watch, Arc<AtomicU64>)>,
    /// A cancellation can overtake its task.
    cancelled: HashSet<AttemptId>,
}

/// The folder that holds a job's runs under `root`.
pub fn run_folder(root: &Path, job: JobId) -> ScratchFolder {
    ScratchFolder::new(root, &job.to_string())
}

impl Server {
    /// Opens a session for a planner in this process.
    pub fn open(&self, job: OpenJob, host: &dyn Host) -> Result<Arc<Session>> {
        Session::open(&self.0, job, host, None)
    }

    /// Where a planner in this process puts what it must hold for a while: chunks, and output
    /// that is ahead of its turn.
    pub fn planner_spooler(&self) -> Spooler {
        let name = format!("{:016x}", rand::random::<u64>());
        let folder = Arc::new(ScratchFolder::new(&self.0.tmpdir, &name));
        Spooler {
            pool: self.0.buf.clone(),
            folder,
            disk: self.0.disk.clone(),
            under_high_mark: true,
        }
    }
}

impl Session {
    pub(crate) fn open(
        node: &Arc<Node>,
        open: OpenJob,
        host: &dyn Host,
        peers: Option<Peers>,
    ) -> Result<Arc<Self>> {
        let token = rand::random();
        let own_folder = Arc::new(ScratchFolder::new(&node.tmpdir, &format!("{token:016x}")));
        let storage = Storage::new(open.storage.clone());
        let mut steps: Vec<StepPlace> = Vec::new();
        for (id, step) in (0..).map(StepId).zip(&open.steps) {
            let is_alike = |other: &OpenStep| {
                (other.runs_programs, &other.shipments) == (step.runs_programs, &step.shipments)
            };
            let program_folder = match open.steps[..id.index()].iter().position(is_alike) {
                Some(other) => steps[other].program_folder.clone(),
                None => {
                    let (step, is_remote) = ((&open, id), peers.is_some());
                    Arc::new(files::ProgramFolder::prepare(
                        node,
                        step,
                        &own_folder,
                        host,
                        is_remote,
                    )?)
                }
            };
            let staging = step.staging.clone().filter(|staging| storage.sees(staging));
            steps.push(StepPlace { staging, program_folder });
        }
        let work_dir = open.work_dir.as_ref().map(Path::new).filter(|folder| folder.is_dir());
        let root = work_dir.unwrap_or(&node.tmpdir);
        if let Some(earlier) = open.replaces {
            run_folder(root, earlier).discard();
        }
        let run_folder = Arc::new(run_folder(root, open.id));
        let session = Arc::new(Self {
            node: node.clone(),
            job: open.id,
            number: open.number,
            token,
            steps,
            storage,
            peers,
            verified: Mutex::default(),
            runs: RunStore::new(Spooler {
                pool: node.shm.clone(),
                folder: run_folder.clone(),
                disk: node.disk.clone(),
                under_high_mark: false,
            }),
            run_folder,
            own_folder,
            echo_stderr: open.echo_stderr,
            attempts: Mutex::default(),
            attempt_ended: Condvar::new(),
            connections: Mutex::default(),
            open: AtomicBool::new(true),
            has_queue: AtomicBool::new(false),
        });
        if node.live_sessions().is_empty() {
            node.peak_bytes.store(0, Relaxed);
        }
        node.sessions.lock().push(Arc::downgrade(&session));
        tracing::info!(job = %session.job, "job opened");
        Ok(session)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.open.load(Relaxed)
    }

    pub fn control(&self, control: Control) -> Result<Reply> {
        if !self.is_open() {
            return Err(Error::io("the server has closed the job"));
        }
        match control {
            Control::Poll { cancel, release, has_queue } => {
                self.has_queue.store(has_queue, Relaxed);
                cancel.into_iter().for_each(|attempt| self.cancel(attempt));
                self.runs.remove(&release);
                Ok(Reply::Report(Box::new(self.report())))
            }
            Control::Trim { runs, key } => {
                self.runs.trim(&runs, &key);
                Ok(Reply::Done)
            }
            Control::Save(runs) => {
                let (runs, error) = self.runs.save(&runs);
                Ok(Reply::Saved { runs, error })
            }
            Control::Shelve(runs) => {
                self.runs.shelve(&runs);
                Ok(Reply::Done)
            }
            Control::Adopt(runs) => self.runs.adopt(&runs).map(Reply::Adopted),
            Control::Close(ending) => {
                let folders = self.steps.iter().map(|step| &step.program_folder);
                let warnings = folders.filter_map(|it| it.warning_of_leftovers()).collect();
                self.close(ending);
                Ok(Reply::Report(Box::new(Report { warnings, ..self.report() })))
            }
        }
    }

    pub fn open_run(&self, run: RunId) -> Result<Arc<dyn ReadAt>> {
        Ok(self.runs.get(run)?)
    }

    fn failure_logs(&self) -> ScratchFolder {
        ScratchFolder::new(&self.node.tmpdir, &format!("logs-{}", self.job))
    }

    fn cancel(&self, attempt: AttemptId) {
        let mut attempts = self.attempts.lock();
        match attempts.running.get(&attempt) {
            Some((watch, _)) => watch.stop(Error::cancelled()),
            None => drop(attempts.cancelled.insert(attempt)),
        }
    }

    fn report(&self) -> Report {
        let (status, peak_bytes) = (self.node.status(), self.node.note_peak(own_memory_bytes()));
        let running = &self.attempts.lock().running;
        Report {
            status,
            peak_bytes,
            progress: running.iter().map(|(&id, (_, bytes))| (id, bytes.load(Relaxed))).collect(),
            message: running.values().find_map(|(watch, _)| watch.take_status()),
            warnings: Vec::new(),
        }
    }

    /// Stops the job's tasks and removes what it holds.
    pub(crate) fn close(&self, ending: Ending) {
        let mut attempts = self.attempts.lock();
        if !self.open.swap(false, Relaxed) {
            return;
        }
        attempts.running.values().for_each(|(watch, _)| watch.stop(Error::cancelled()));
        self.connections.lock().values().for_each(Closer::close);
        // A task may be stuck on a pipe or a frozen peer. It then cleans up after itself.
        let patience = std::time::Duration::from_secs(2);
        self.attempt_ended.wait_while_for(&mut attempts, |left| !left.running.is_empty(), patience);
        drop(attempts);
        self.runs.clear();
        self.own_folder.discard();
        if ending != Ending::Suspended {
            self.run_folder.discard();
        }
        if ending == Ending::Done {
            self.failure_logs().discard();
        }
        self.node.tasks.lock().admission.forget(self.job);
        tracing::info!(job = %self.job, "job closed");
    }
}
