//! One job's presence on one server: its runs, its files and its running attempts.

mod attempt;
mod files;
mod stderr;

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::{Condvar, Mutex};
use plimsoll_common::{
    Error, Result,
    ids::{AttemptId, JobId, NodeId, RunId, ShortId, StepId},
    location::InputFile,
};
use plimsoll_memory::{ScratchFolder, Spooler};
use plimsoll_storage::{FileTail, Staging, Storage};
use plimsoll_wire::session::{
    CloseReason, Control, Host, OpenJob, Reply, Report, StepSetup, run_folder,
};
use plimsoll_worker::Watch;

use self::stderr::TaskLogs;
use crate::{server::ServerState, store::RunStore};

pub(crate) struct JobSession {
    node: Arc<ServerState>,
    pub(crate) job: JobId,
    pub(crate) short_id: ShortId,
    pub(crate) cancelled_by: OnceLock<String>,
    /// The planner's number for this node.
    number: NodeId,
    storage: Storage,
    steps: Vec<StepPlace>,
    /// Whether this node's copy of an input is the planner's.
    verified: Mutex<HashMap<InputFile, bool>>,
    pub(crate) runs: RunStore,
    /// Holds runs, and may be shared with other nodes.
    run_folder: Arc<ScratchFolder>,
    /// Holds logs and shipped files.
    own_folder: Arc<ScratchFolder>,
    echo_stderr: bool,
    logs: TaskLogs,
    attempts: Mutex<Attempts>,
    attempt_ended: Condvar,
    open: AtomicBool,
    /// Set while the planner is away.
    paused: AtomicBool,
    pub(crate) has_queue: AtomicBool,
    pub(crate) runs_programs: bool,
}

/// Where one step's tasks run and write on this node.
struct StepPlace {
    /// Present if this node can write the step's parts itself.
    staging: Option<Staging>,
    /// Steps that ship the same files share it.
    program_folder: Arc<files::ProgramFolder>,
    /// The latest part that this node was to add to the step's output file, and whether it did.
    last_placed: Mutex<Option<((RunId, FileTail), bool)>>,
}

#[derive(Default)]
struct Attempts {
    running: HashMap<AttemptId, (Watch, Arc<AtomicU64>)>,
    /// A cancellation can overtake its task.
    cancelled: HashSet<AttemptId>,
}

impl JobSession {
    pub(crate) fn open(
        node: &Arc<ServerState>,
        open: OpenJob,
        host: &dyn Host,
        is_remote: bool,
    ) -> Result<Arc<Self>> {
        let name = format!("{:016x}", rand::random::<u64>());
        let own_folder = Arc::new(ScratchFolder::new(&node.tmpdir, &name));
        let storage = Storage::new(open.storage.clone());
        let mut steps: Vec<StepPlace> = Vec::new();
        for (id, step) in (0..).map(StepId).zip(&open.steps) {
            let is_alike = |other: &StepSetup| {
                (other.runs_programs, &other.shipments) == (step.runs_programs, &step.shipments)
            };
            let program_folder = match open.steps[..id.index()].iter().position(is_alike) {
                Some(other) => steps[other].program_folder.clone(),
                None => {
                    let step = (&open, id);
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
            steps.push(StepPlace { staging, program_folder, last_placed: Mutex::default() });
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
            short_id: open.entry.status.id.clone(),
            cancelled_by: OnceLock::new(),
            logs: TaskLogs::default(),
            number: open.number,
            steps,
            storage,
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
            open: AtomicBool::new(true),
            paused: AtomicBool::new(false),
            has_queue: AtomicBool::new(false),
            runs_programs: open.steps.iter().any(|step| step.runs_programs),
        });
        if node.live_sessions().iter().all(|other| other.is_paused()) {
            node.peak_bytes.store(0, Relaxed);
        }
        node.sessions.lock().push(Arc::downgrade(&session));
        let entry = &open.entry;
        let (name, user, host) = (&entry.status.name, &entry.user, &entry.host);
        tracing::info!(job = %session.short_id, name, user, host, "job opened");
        node.board.open(open.entry);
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
            Control::Poll { cancel, release, has_queue, status, stderr_bytes } => {
                self.has_queue.store(has_queue, Relaxed);
                cancel.into_iter().for_each(|attempt| self.cancel(attempt));
                self.runs.remove(&release);
                if let Some(status) = status {
                    self.node.board.update(*status);
                }
                let (stderr, has_more_stderr) = self.logs.take(stderr_bytes);
                Ok(Reply::Report(Box::new(Report { stderr, has_more_stderr, ..self.report() })))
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
            Control::Place { step, run, bytes, tail } => self.place(step, run, bytes, tail),
            Control::Close(reason) => {
                let folders = self.steps.iter().map(|step| &step.program_folder);
                let warnings = folders.filter_map(|it| it.warning_of_leftovers()).collect();
                self.close(reason);
                Ok(Reply::Report(Box::new(Report { warnings, ..self.report() })))
            }
        }
    }

    /// A request comes again if its connection broke. It then gets the answer of the first.
    fn place(&self, step: StepId, run: RunId, bytes: u64, tail: FileTail) -> Result<Reply> {
        let step = self.steps.get(step.index()).ok_or_else(|| Error::io("no such step"))?;
        let (mut last, request) = (step.last_placed.lock(), (run, tail));
        let is_placed = match &*last {
            Some((earlier, is_placed)) if *earlier == request => *is_placed,
            _ => self.runs.get(run).and_then(|data| request.1.append(&*data, bytes)).is_ok(),
        };
        *last = Some((request, is_placed));
        Ok(if is_placed { Reply::Done } else { Reply::NotPlaced })
    }

    pub fn is_paused(&self) -> bool {
        self.paused.load(Relaxed)
    }

    /// Gives the job's cores to others while its planner is away. What is finished stays.
    pub fn pause(&self) {
        self.paused.store(true, Relaxed);
        self.node.board.lose(&self.short_id);
        self.has_queue.store(false, Relaxed);
        for (watch, _) in self.attempts.lock().running.values() {
            watch.stop(Error::cancelled());
        }
    }

    pub fn unpause(&self) {
        self.paused.store(false, Relaxed);
    }

    /// Moves runs to disk, as far as it has room for them.
    pub fn free_memory_while_paused(&self) {
        while self.is_paused() && self.runs.evict_one() == Ok(true) {}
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
        self.node.note_own_peak();
        let status = self.node.status();
        let machine_bytes = self.node.setup.read().machine.node.total_bytes;
        let tasks = self.node.tasks.lock();
        let waiting = tasks.admission.waiting_of(self.job, self.node.now());
        let is_output_full = tasks.admission.is_blocked;
        drop(tasks);
        let running = &self.attempts.lock().running;
        Report {
            status,
            machine_bytes,
            waiting,
            is_output_full,
            cancelled_by: self.cancelled_by.get().cloned(),
            stderr: Vec::new(),
            has_more_stderr: false,
            progress: running.iter().map(|(&id, (_, bytes))| (id, bytes.load(Relaxed))).collect(),
            message: running.values().find_map(|(watch, _)| watch.take_status()),
            warnings: Vec::new(),
        }
    }

    /// Stops the job's tasks and removes what it holds.
    pub(crate) fn close(&self, reason: CloseReason) {
        let mut attempts = self.attempts.lock();
        if !self.open.swap(false, Relaxed) {
            return;
        }
        attempts.running.values().for_each(|(watch, _)| watch.stop(Error::cancelled()));
        // A task may be stuck on a pipe or a frozen peer. It then cleans up after itself.
        let patience = std::time::Duration::from_secs(2);
        self.attempt_ended.wait_while_for(&mut attempts, |left| !left.running.is_empty(), patience);
        drop(attempts);
        self.runs.clear();
        self.own_folder.discard();
        if reason != CloseReason::Suspended {
            self.run_folder.discard();
        }
        if reason == CloseReason::Done {
            self.failure_logs().discard();
        }
        self.node.forget(self.job);
        self.node.board.lose(&self.short_id);
        tracing::info!(job = %self.short_id, "job closed");
    }
}
