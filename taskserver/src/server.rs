//! The task server: one node's pools, its admission, and the jobs that have a session on it.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, RwLock};
use plimsoll_common::{
    Error, ErrorKind, Result,
    config::{Config, NodeSettings},
    history::{History, now_ms},
    ids::{JobId, ShortId},
    size::Size,
    status::{
        ConfigStatus, FROM_CONFIG, FROM_MEMORY_FLAG, Measured, NodeStatus, Pools, TaskCounts,
        WaitReason,
    },
};
use plimsoll_engine::task::Limits;
use plimsoll_format::codec::decoder_bytes;
use plimsoll_memory::{Budget, Disk, Pool, Reservation, mapped_bytes};
use plimsoll_wire::{protocol::NodeView, session::CloseReason};
use plimsoll_worker::{Launcher, MemoryFile, Watch};

use crate::{
    admission::{Admission, Capacity, Decision, Request, Ticket},
    board::Board,
    descriptors,
    idle_workers::{Idle, IdleWorkers},
    monitor::Monitor,
    platform,
    probe::{self, Machine, Overrides, Probe, own_memory_bytes},
    roster::Roster,
    session::JobSession,
};

/// A guest's heap and stacks cannot be told from its host's, and count as no more than this.
const GUEST_BYTES: u64 = 24 << 20;
/// How long a drained server waits for its jobs to close.
const DRAIN_GRACE: Duration = Duration::from_secs(2);
const HISTORY_PAUSE: Duration = Duration::from_millis(200);
/// Refusals of one job that lie closer together than this are one wait.
const SAME_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub struct ServerOptions {
    pub config: Config,
    pub overrides: Overrides,
    /// Replaces the config's `mr_task_tmpdir`.
    pub tmpdir: Option<PathBuf>,
    /// The server lives in a user's own program, whose data is not the job's.
    pub is_guest: bool,
}

#[derive(Clone)]
pub struct Server(pub(crate) Arc<ServerState>);

pub(crate) struct ServerState {
    pub name: String,
    pub tmpdir: PathBuf,
    pub is_guest: bool,
    pub buf: Pool,
    pub shm: Pool,
    pub disk: Arc<Disk>,
    pub launcher: Launcher,
    pub probe: Probe,
    pub setup: RwLock<Setup>,
    /// Held while the setup is replaced. It has the cause, if the last reload was rejected.
    reload_error: Mutex<Option<String>>,
    pub tasks: Mutex<Tasks>,
    /// Signalled when a task starts or ends.
    pub tasks_changed: Condvar,
    pub sessions: Mutex<Vec<Weak<JobSession>>>,
    /// The most that the process and its programs were measured to hold together, since the
    /// server last had no job.
    pub peak_bytes: AtomicU64,
    measured_bytes: AtomicU64,
    pub spilled_bytes: AtomicU64,
    pub board: Board,
    /// Empty unless [`Server::keep_history`] was called.
    pub history: Mutex<History>,
}

pub(crate) struct Setup {
    pub config: Config,
    pub machine: Machine,
    pub settings: NodeSettings,
}

pub(crate) struct Tasks {
    pub admission: Admission,
    /// The tasks that run programs, and what those are charged.
    pub programs: BTreeMap<Ticket, (Watch, Reservation)>,
    pub idle_workers: IdleWorkers,
    pub roster: Roster,
    /// Files in tmpfs that ended tasks have written. They count until their job ends.
    pub left_files: Vec<(JobId, MemoryFile)>,
    counts: TaskCounts,
    /// When each job was last refused for want of room.
    last_refusals: HashMap<JobId, Duration>,
}

impl Tasks {
    pub fn left_bytes(&self) -> u64 {
        self.left_files.iter().map(|(_, file)| file.bytes()).sum()
    }

    /// A planner offers its task again and again, and taking turns at the cores is no fault.
    fn count_refusal(&mut self, job: JobId, reason: WaitReason, now: Duration) {
        if matches!(reason, WaitReason::Memory | WaitReason::Neighbours | WaitReason::Descriptors) {
            let last = self.last_refusals.insert(job, now);
            self.counts.refused += u64::from(last.is_none_or(|last| now > last + SAME_WAIT));
        }
    }
}

impl Server {
    pub fn start(options: ServerOptions) -> Result<Self> {
        let ServerOptions { config, overrides, tmpdir, is_guest } = options;
        let probe = Probe::new(overrides);
        let name = probe::node_name();
        let machine = probe.machine_within(config.node_limits(&name));
        let (cores, ram_bytes) = (machine.cores.total, machine.command_bytes);
        let settings = machine.settings(&config, &name)?;
        let shared = machine.node_settings(&config, &name)?;
        let tmpdir = tmpdir.or(settings.tmpdir.clone()).unwrap_or_else(probe::default_tmpdir);
        plimsoll_memory::sweep(&tmpdir);
        let (available_bytes, descriptors) = (u64::MAX, descriptors::for_tasks(cores));
        let admission = Admission::new(Capacity { cores, ram_bytes, available_bytes, descriptors });
        let buf = Pool::new("buf", settings.buf);
        let tasks = Tasks {
            admission,
            programs: BTreeMap::new(),
            idle_workers: IdleWorkers::new(buf.reservation()),
            roster: Roster::new(&probe.grant(&machine)),
            left_files: Vec::new(),
            counts: TaskCounts::default(),
            last_refusals: HashMap::new(),
        };
        let node = Arc::new(ServerState {
            name,
            tmpdir: std::path::absolute(tmpdir)?,
            is_guest,
            buf,
            shm: Pool::new("shm", settings.shm),
            disk: Arc::default(),
            launcher: Launcher::new(),
            probe,
            reload_error: Mutex::default(),
            setup: RwLock::new(Setup { config, machine, settings }),
            tasks: Mutex::new(tasks),
            tasks_changed: Condvar::new(),
            sessions: Mutex::default(),
            peak_bytes: AtomicU64::new(0),
            measured_bytes: AtomicU64::new(0),
            spilled_bytes: AtomicU64::new(0),
            board: Board::default(),
            history: Mutex::default(),
        });
        node.buf.set_node_marks(shared.buf);
        node.shm.set_node_marks(shared.shm);
        let monitor = Monitor::new(&node);
        thread::Builder::new().name("monitor".into()).spawn(|| monitor.run())?;
        Ok(Self(node))
    }

    pub fn status(&self) -> NodeStatus {
        self.0.status()
    }

    /// Keeps the last hour of figures from now on, for a status port.
    pub fn keep_history(&self) -> Result<()> {
        self.0.note_measured(self.0.own_bytes());
        let observe = |node: &ServerState| {
            let status = node.status();
            node.history.lock().observe(&status, now_ms());
        };
        observe(&self.0);
        let node = Arc::downgrade(&self.0);
        thread::Builder::new().name("history".into()).spawn(move || {
            while node.upgrade().map(|node| observe(&node)).is_some() {
                thread::sleep(HISTORY_PAUSE);
            }
        })?;
        Ok(())
    }

    /// Applies new cores, memory, watermarks and buffer sizes under running tasks. If the config
    /// could not be read or does not fit, nothing changes, and the status says so.
    pub fn reload(&self, config: Result<Config>) -> Result<()> {
        let mut reload_error = self.0.reload_error.lock();
        let outcome = config.and_then(|config| {
            let machine = self.0.probe.machine_within(config.node_limits(&self.0.name));
            self.0.configure(config, machine)
        });
        *reload_error = outcome.as_ref().err().map(Error::to_string);
        outcome
    }

    /// Ends the workers that wait for a task.
    pub fn end_idle_workers(&self) {
        while self.0.tasks.lock().idle_workers.end_oldest() {}
    }

    /// Takes no more tasks, and waits for those that run.
    pub fn drain(&self) {
        let mut tasks = self.0.tasks.lock();
        tasks.admission.draining = true;
        self.0.tasks_changed.wait_while(&mut tasks, |tasks| tasks.admission.running() > 0);
        drop(tasks);
        // The last results are still on their way to the planners.
        let deadline = Instant::now() + DRAIN_GRACE;
        while !self.0.live_sessions().is_empty() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        for session in self.0.live_sessions() {
            session.close(CloseReason::Suspended);
        }
    }
}

impl ServerState {
    pub fn now(&self) -> Duration {
        platform::machine_time()
    }

    pub fn live_sessions(&self) -> Vec<Arc<JobSession>> {
        let mut sessions = self.sessions.lock();
        sessions.retain(|session| session.strong_count() > 0);
        let live: Vec<_> = sessions.iter().filter_map(Weak::upgrade).collect();
        drop(sessions);
        live.into_iter().filter(|session| session.is_open()).collect()
    }

    /// Takes up a changed affinity, quota or limit.
    pub fn follow_machine(&self) {
        let _no_reload = self.reload_error.lock();
        let setup = self.setup.read();
        let machine = self.probe.machine_within(setup.config.node_limits(&self.name));
        if machine == setup.machine {
            return;
        }
        let config = setup.config.clone();
        drop(setup);
        let (cores, memory_bytes) = (machine.cores.total, machine.memory.total_bytes);
        match self.configure(config, machine) {
            Ok(()) => tracing::info!(cores, memory_bytes, "the machine has changed"),
            Err(error) => tracing::info!(%error, "the config no longer fits the machine"),
        }
    }

    fn configure(&self, config: Config, machine: Machine) -> Result<()> {
        let settings = machine.settings(&config, &self.name)?;
        let shared = machine.node_settings(&config, &self.name)?;
        self.buf.set_node_marks(shared.buf);
        self.shm.set_node_marks(shared.shm);
        self.buf.set_marks(settings.buf);
        self.shm.set_marks(settings.shm);
        let mut tasks = self.tasks.lock();
        tasks.admission.capacity.cores = machine.cores.total;
        tasks.admission.capacity.descriptors = descriptors::for_tasks(machine.cores.total);
        tasks.admission.capacity.ram_bytes = machine.command_bytes;
        drop(tasks);
        *self.setup.write() = Setup { config, machine, settings };
        Ok(())
    }

    pub fn status(&self) -> NodeStatus {
        let reload_rejected = self.reload_error.lock().is_some();
        let setup = self.setup.read();
        let Machine { cores, memory, .. } = setup.machine.clone();
        let overrides = setup.config.overrides_of(&self.name);
        drop(setup);
        let used_bytes = self.measured_bytes.load(Relaxed);
        let sessions = self.live_sessions();
        let tasks = self.tasks.lock();
        // A planner offers nothing to a node that it knows to be full.
        let lacks_cores = tasks.admission.running() >= cores.total as usize
            && sessions.iter().any(|session| session.has_queue.load(Relaxed));
        let draining = tasks.admission.draining;
        NodeStatus {
            node: self.name.clone(),
            cores,
            memory,
            pools: Pools { buf: self.buf.status(), shm: self.shm.status() },
            tasks: TaskCounts { running: tasks.admission.running() as u32, ..tasks.counts },
            jobs: sessions.iter().filter(|session| !session.is_paused()).count() as u32,
            waiting: (draining.then_some(WaitReason::Draining))
                .or(tasks.admission.waiting(self.now()))
                .or(lacks_cores.then_some(WaitReason::Cores)),
            scratch_bytes: self.disk.used_bytes(),
            spilled_bytes: self.spilled_bytes.load(Relaxed),
            scratch_written_bytes: self.disk.written_bytes(),
            measured: Measured {
                used_bytes,
                peak_bytes: used_bytes.max(self.peak_bytes.load(Relaxed)),
            },
            draining,
            config: ConfigStatus { overrides, reload_rejected },
        }
    }

    pub fn view(&self, history_since_ms: Option<u64>) -> NodeView {
        let history = history_since_ms.map(|since| self.history.lock().since(since).to_vec());
        let reload_error = self.reload_error.lock().clone();
        NodeView {
            status: self.status(),
            reload_error,
            jobs: self.board.entries(),
            now_ms: now_ms(),
            history: history.unwrap_or_default(),
        }
    }

    /// Has the job's planner told at its next poll. False if the job does not run here.
    pub fn cancel(&self, job: &ShortId, by: &str) -> bool {
        let mut sessions = self.live_sessions();
        sessions.retain(|session| session.short_id == *job && !session.is_paused());
        for session in &sessions {
            tracing::info!(%job, by, "asked to cancel the job");
            session.cancelled_by.get_or_init(|| by.to_owned());
        }
        !sessions.is_empty()
    }

    /// The buffer sizes that hold in the pool's present state.
    pub fn limits(&self) -> Limits {
        let settings = &self.setup.read().settings;
        let tight_sort_bytes = settings.sort_bytes.min(settings.tight_buffer_bytes) as usize;
        let (buffer_bytes, sort_bytes) = if self.buf.is_scarce() {
            (settings.tight_buffer_bytes as usize, tight_sort_bytes)
        } else {
            (settings.buffer_bytes as usize, settings.sort_bytes as usize)
        };
        Limits { buffer_bytes, sort_bytes, tight_sort_bytes }
    }

    /// Takes a core and memory for a task, or says at once why not.
    /// `watch` gets an idle worker of the key that the task needs, if there is one.
    pub fn admit(
        &self,
        mut request: Request,
        worker_key: Option<u128>,
        watch: &Watch,
    ) -> Result<(Ticket, Budget)> {
        let mut tasks = self.tasks.lock();
        let turn = tasks.roster.take_turn();
        self.read_roster(&mut tasks);
        let idle = worker_key.and_then(|key| tasks.idle_workers.take(key));
        request.worker_bytes = idle.as_ref().map_or(0, |idle| idle.bytes);
        while tasks.admission.lacks_room(&request, &self.buf.ledger(), self.now())
            && tasks.idle_workers.end_oldest()
        {}
        let admitted = self.admit_in_turn(&mut tasks, request, watch);
        match idle {
            Some(idle) if admitted.is_err() => tasks.idle_workers.add(idle),
            Some(idle) => watch.hold_worker(idle.watch.take_worker().expect("it holds one")),
            None => {}
        }
        self.publish(&mut tasks);
        drop(turn);
        let left_bytes = tasks.left_bytes();
        drop(tasks);
        admitted.map_err(|error| self.explain_limit(error, left_bytes))
    }

    fn admit_in_turn(
        &self,
        tasks: &mut Tasks,
        request: Request,
        watch: &Watch,
    ) -> Result<(Ticket, Budget)> {
        let grant = match tasks.admission.offer(request, &self.buf.ledger(), self.now()) {
            Decision::Admit(grant) => grant,
            Decision::Impossible(error) => return Err(error),
            Decision::Wait(reason) => {
                tasks.count_refusal(request.job, reason, self.now());
                return Err(Error::new(
                    ErrorKind::Busy,
                    format_args!("waiting: {}", reason.name()),
                ));
            }
        };
        let Some(buffers) = self.buf.try_reserve(grant.buffer_bytes) else {
            // A running task's buffers grew since the ledger was read.
            tasks.admission.finish(grant.ticket, Some(ErrorKind::Busy), 0);
            return Err(Error::new(ErrorKind::Busy, "waiting for memory"));
        };
        if request.program_bytes.is_some() {
            let mut charge = self.buf.reservation();
            charge.try_grow(grant.program_bytes);
            tasks.programs.insert(grant.ticket, (watch.clone(), charge));
            self.tasks_changed.notify_all();
        }
        Ok((grant.ticket, Budget::new(buffers)))
    }

    /// Gives back a task's core. A task that may do better alone is handed back rather than failed.
    pub fn finish<T>(
        &self,
        (job, ticket): (JobId, Ticket),
        worker_key: Option<u128>,
        watch: &Watch,
        result: Result<T>,
    ) -> Result<T> {
        let idle = worker_key.and_then(|key| Idle::left_by(watch, key, self.now()));
        // A task that was stopped for its memory gives all of that back.
        let idle = idle.filter(|_| watch.check().is_ok());
        let mut tasks = self.tasks.lock();
        tasks.programs.remove(&ticket);
        if let Some(idle) = idle {
            tasks.idle_workers.add(idle);
        }
        let files = watch.take_memory_files();
        tasks.left_files.extend(files.into_iter().map(|file| (job, file)));
        let failure = result.as_ref().err().map(Error::kind);
        let again = tasks.admission.finish(ticket, failure, watch.peak_bytes());
        let result =
            result.map_err(|error| if again { error.with_kind(ErrorKind::Evicted) } else { error });
        match result.as_ref().map_err(Error::kind) {
            Ok(_) => tasks.counts.completed += 1,
            Err(ErrorKind::Evicted) => tasks.counts.evicted += 1,
            Err(ErrorKind::Cancelled) => {}
            Err(_) => tasks.counts.failed += 1,
        }
        if tasks.admission.draining {
            self.tasks_changed.notify_all();
        }
        self.publish(&mut tasks);
        let left_bytes = tasks.left_bytes();
        drop(tasks);
        result.map_err(|error| self.explain_limit(error, left_bytes))
    }

    /// Forgets what a job that has ended has taught and left.
    pub fn forget(&self, job: JobId) {
        let mut tasks = self.tasks.lock();
        tasks.admission.forget(job);
        tasks.last_refusals.remove(&job);
        tasks.left_files.retain(|(owner, _)| *owner != job);
        self.publish(&mut tasks);
    }

    /// Learns what the user's other processes hold.
    pub fn read_roster(&self, tasks: &mut Tasks) {
        let others = tasks.roster.others();
        self.buf.set_others(others.buf_bytes(self.buf.ledger().used() + self.shm.ledger().used()));
        self.shm.set_others(others.shm_bytes());
        tasks.admission.others = others;
    }

    pub fn publish(&self, tasks: &mut Tasks) {
        let usage = tasks.admission.usage(&self.buf.ledger(), &self.shm.ledger(), self.now());
        tasks.roster.publish(usage);
    }

    /// Adds to a refusal of memory the causes that it could not know of.
    fn explain_limit(&self, mut error: Error, left_bytes: u64) -> Error {
        if error.kind() != ErrorKind::Memory {
            return error;
        }
        if left_bytes > 0 {
            let size = Size(left_bytes);
            error =
                error.with_note(format_args!("  files that programs wrote to tmpfs hold {size}"));
        }
        let Setup { config, machine, .. } = &*self.setup.read();
        let (size, source) = (Size(machine.memory.total_bytes), &machine.memory.source);
        if source == FROM_CONFIG {
            error = error.with_note(format_args!("  the config sets memory to {size}"));
        } else if source != FROM_MEMORY_FLAG {
            error = error.with_note(format_args!(
                "  this node has {size} ({source}), and --memory only lowers that"
            ));
        }
        if let Some(max) = config.node_text(&self.name, "mr_buf_max") {
            error = error.with_note(format_args!("  the config sets mr_buf_max to {max}"));
        }
        error
    }

    /// What this process holds for the server.
    pub fn own_bytes(&self) -> u64 {
        let all = own_memory_bytes();
        if self.is_guest { all.min(mapped_bytes() + decoder_bytes() + GUEST_BYTES) } else { all }
    }

    pub fn note_measured(&self, bytes: u64) {
        self.measured_bytes.store(bytes, Relaxed);
        self.peak_bytes.fetch_max(bytes, Relaxed);
    }

    /// For a job that ends before the monitor's first look.
    pub fn note_own_peak(&self) {
        self.peak_bytes.fetch_max(self.own_bytes(), Relaxed);
    }
}
