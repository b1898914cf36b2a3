//! Keeps one job's record while it runs.
//!
//! The job hands its news over in memory, and a thread writes them, so a slow home folder holds up
//! no task. A built-in job that succeeds within a second never touches the disk. No job fails for
//! want of its record.

use std::{
    env,
    io::Write,
    mem, process,
    sync::{Arc, OnceLock, Weak, mpsc},
    thread::{self, Thread},
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;
use plimsoll_common::{
    Error, ErrorKind, Result,
    history::now_ms,
    ids::{AttemptId, ShortId},
    pipeline::Pipeline,
    progress::{JobEntry, JobState, JobStatus},
    size::{KIB, MIB},
    step::Target,
    summary::JobSummary,
    text::{printable, time},
};
use tracing::{Dispatch, Level, Metadata, dispatcher};

use super::{
    JobAccount, JobRecord, REPORTED, Records, messages, shell_text, stderr, store::RecordWriter,
    user_name,
};
use crate::{JobOptions, Stopper};

/// A job that has run this long gets a record, whatever it is.
const LASTING: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(200);
/// How often the progress is written. A record with a very long command is written less often.
const STATUS_INTERVAL: Duration = Duration::from_millis(500);
const STATUS_BYTES_PER_INTERVAL: usize = 64 << 10;
const THREAD_STACK_BYTES: usize = 256 << 10;

const MAX_NAME_CHARS: usize = 100;
const MAX_MESSAGE_BYTES: usize = 4 << 20;
const MAX_WARNINGS: usize = 50;
/// Beyond the first of these, each attempt keeps only its start. Beyond the second, nothing.
const AMPLE_STDERR_BYTES: u64 = 16 * MIB;
const MAX_STDERR_BYTES: u64 = 32 * MIB;
const SHORT_STDERR_BYTES: u64 = 4 * KIB;

#[derive(Clone)]
pub(crate) struct Recorder(Arc<Shared>);

struct Shared {
    id: ShortId,
    started: Instant,
    /// Set once, so that every place that shows it agrees.
    duration: OnceLock<Duration>,
    is_always_kept: bool,
    stopper: Stopper,
    cancelled_by: OnceLock<String>,
    listener: Option<mpsc::Sender<JobAccount>>,
    dispatch: Dispatch,
    thread: OnceLock<Thread>,
    /// Taken before `state`, and held while the disk is written.
    disk: Mutex<Disk>,
    state: Mutex<State>,
}

enum Disk {
    Untouched,
    Open { writer: RecordWriter, next_status: Instant, has_warned: bool },
    Closed,
}

#[derive(Default)]
struct State {
    record: JobRecord,
    summary: Arc<JobSummary>,
    has_new_summary: bool,
    /// Not yet written.
    messages: Vec<u8>,
    stderr: Vec<u8>,
    message_bytes: usize,
    stderr_bytes: u64,
    has_begun: bool,
    is_mentioned: bool,
}

impl Recorder {
    /// Nothing is written until [`Self::start`].
    pub fn new(pipeline: &Pipeline, options: &JobOptions, host: String, stopper: Stopper) -> Self {
        let id = ShortId::from_bits(rand::random());
        let name = options.name.as_deref().or(options.verb.as_deref()).unwrap_or("job");
        let name = name.chars().take(MAX_NAME_CHARS).collect();
        let status =
            JobStatus { id: id.clone(), name, started_ms: now_ms(), ..JobStatus::default() };
        let record = JobRecord {
            status,
            host,
            pid: process::id(),
            verb: options.verb.clone(),
            nodes: options.nodes.clone(),
            owns_servers: options.owns_servers,
            ..JobRecord::default()
        };
        let is_always_kept = pipeline.runs_programs()
            || pipeline
                .steps()
                .any(|(_, step)| matches!(step.spec.output.target, Target::Folder { .. }))
            || matches!(options.verb.as_deref(), Some("run" | "streaming"));
        Self(Arc::new_cyclic(|shared: &Weak<Shared>| {
            let shared = shared.clone();
            let dispatch = messages::copying_to(move |event, text| {
                if let Some(shared) = shared.upgrade() {
                    shared.keep_message(event, text);
                }
            });
            Shared {
                id,
                started: Instant::now(),
                duration: OnceLock::new(),
                is_always_kept,
                stopper,
                cancelled_by: OnceLock::new(),
                listener: options.account_to.clone(),
                dispatch,
                thread: OnceLock::new(),
                disk: Mutex::new(Disk::Untouched),
                state: Mutex::new(State { record, ..State::default() }),
            }
        }))
    }

    pub fn start(&self) {
        let shared = Arc::downgrade(&self.0);
        let tend = move || {
            thread::park_timeout(PAUSE);
            while shared.upgrade().is_some_and(|shared| shared.tend()) {
                thread::park_timeout(PAUSE);
            }
        };
        // Without the thread, the record is still written when the job begins and ends.
        let builder = thread::Builder::new().name("record".into()).stack_size(THREAD_STACK_BYTES);
        if let Ok(handle) = builder.spawn(tend) {
            self.0.thread.get_or_init(|| handle.thread().clone());
        }
    }

    pub fn id(&self) -> &ShortId {
        &self.0.id
    }

    pub fn started(&self) -> Instant {
        self.0.started
    }

    /// How long the job took. The first call decides it.
    pub fn stop_clock(&self) -> Duration {
        let millis = || Duration::from_millis(self.0.started.elapsed().as_millis() as u64);
        *self.0.duration.get_or_init(millis)
    }

    /// What `work` logs on this thread goes into the record too.
    pub fn capturing<T>(&self, work: impl FnOnce() -> T) -> T {
        dispatcher::with_default(&self.0.dispatch, work)
    }

    pub fn status(&self) -> JobStatus {
        let elapsed_ms = self.0.started.elapsed().as_millis() as u64;
        JobStatus { elapsed_ms, ..self.0.state.lock().record.status.clone() }
    }

    /// Looking the user up costs about a millisecond, so it is done only for other machines.
    pub fn entry(&self, names_user: bool) -> JobEntry {
        let user = if names_user { user_name() } else { String::new() };
        let host = self.0.state.lock().record.host.clone();
        JobEntry { status: self.status(), user, host }
    }

    /// The outputs are claimed, and the first task is about to start.
    pub fn begin(&self) {
        self.0.state.lock().has_begun = true;
        if self.0.is_always_kept {
            self.0.write();
        }
    }

    pub fn set_status(&self, status: JobStatus) {
        self.0.state.lock().record.status = status;
    }

    pub fn set_summary(&self, summary: JobSummary) {
        let mut state = self.0.state.lock();
        (state.summary, state.has_new_summary) = (Arc::new(summary), true);
    }

    pub fn add_stderr(&self, task: &str, attempt: AttemptId, node: &str, text: &[u8]) {
        let state = &mut *self.0.state.lock();
        if state.stderr_bytes < MAX_STDERR_BYTES {
            let before = state.stderr.len();
            stderr::encode(task, attempt, node, text, &mut state.stderr);
            state.stderr_bytes += (state.stderr.len() - before) as u64;
            if state.stderr_bytes >= MAX_STDERR_BYTES {
                state.add_message(
                    Level::WARN,
                    "the record is full, and takes no more standard error",
                );
            }
        }
        if let Some(thread) = self.0.thread.get() {
            thread.unpark();
        }
    }

    /// How much of each attempt's standard error there is still room for.
    pub fn stderr_room(&self) -> u64 {
        match self.0.state.lock().stderr_bytes {
            ..AMPLE_STDERR_BYTES => u64::MAX,
            AMPLE_STDERR_BYTES..MAX_STDERR_BYTES => SHORT_STDERR_BYTES,
            _ => 0,
        }
    }

    pub fn cancel(&self, by: &str) {
        self.0.cancel(by);
    }

    pub fn cancelled_by(&self) -> Option<&str> {
        self.0.cancelled_by.get().map(String::as_str)
    }

    pub fn state_after(&self, error: Option<&Error>) -> JobState {
        match error.map(Error::kind) {
            // A reader that has seen enough, as `head` has, is no failure.
            None | Some(ErrorKind::Closed) => JobState::Succeeded,
            Some(ErrorKind::Cancelled) if self.cancelled_by().is_some() => JobState::Cancelled,
            Some(ErrorKind::Cancelled) => JobState::Interrupted,
            Some(_) => JobState::Failed,
        }
    }

    /// Makes the job's error name its record, if it gets one.
    pub fn mention_in(&self, error: Error) -> Error {
        let is_mentioned = mem::replace(&mut self.0.state.lock().is_mentioned, true);
        if is_mentioned || error.kind() == ErrorKind::Closed || !self.is_kept(Some(&error)) {
            return error;
        }
        self.0.write();
        match *self.0.disk.lock() {
            Disk::Open { .. } => {
                error.with_note(format_args!("  job: plimsoll logs {}", self.id()))
            }
            _ => error,
        }
    }

    fn is_kept(&self, error: Option<&Error>) -> bool {
        let has_lasted = self.0.started.elapsed() >= LASTING;
        match error.map(Error::kind) {
            None | Some(ErrorKind::Closed) => self.0.is_always_kept || has_lasted,
            // A command that was refused was never a job.
            Some(ErrorKind::Usage) => self.0.state.lock().has_begun,
            Some(_) => true,
        }
    }

    /// Writes how the job has ended, and gives the result back.
    pub fn finish<T>(&self, result: Result<T>) -> Result<T> {
        let result = result.map_err(|error| self.mention_in(error));
        let (error, elapsed) = (result.as_ref().err(), self.stop_clock());
        let (end, is_kept) = (self.state_after(error), self.is_kept(error));
        // The thread must not find the job ended before this has closed the record.
        let mut disk = self.0.disk.lock();
        let mut state = self.0.state.lock();
        state.record.status.end(end);
        state.record.status.elapsed_ms = elapsed.as_millis() as u64;
        state.record.error = error.filter(|_| end != JobState::Succeeded).map(Error::to_string);
        let outcome = format!("{} after {}", end.name(), time(elapsed));
        match state.record.error.clone() {
            Some(error) => state.add_message(Level::ERROR, &format!("{outcome}: {error}")),
            None => state.add_message(Level::INFO, &outcome),
        }
        drop(state);

        if is_kept {
            self.0.write_to(&mut disk);
        }
        if let Disk::Open { writer, .. } = mem::replace(&mut *disk, Disk::Closed) {
            match Records::of_this_user() {
                Ok(records) if is_kept => records.prune_if_due(&writer.folder),
                _ => writer.folder.remove(),
            }
        }
        if let Some(listener) = &self.0.listener {
            let mut state = self.0.state.lock();
            state.describe_process();
            let summary = JobSummary::clone(&state.summary);
            let _ = listener.send(JobAccount { record: state.record.clone(), summary });
        }
        result
    }
}

impl Shared {
    fn keep_message(&self, event: &Metadata<'_>, text: &str) {
        let (level, mut state) = (*event.level(), self.state.lock());
        if level <= Level::WARN
            && event.target() != REPORTED
            && state.record.warnings.len() < MAX_WARNINGS
        {
            state.record.warnings.push((self.started.elapsed(), text.into()));
        }
        if state.message_bytes < MAX_MESSAGE_BYTES {
            state.add_message(level, text);
            if state.message_bytes >= MAX_MESSAGE_BYTES {
                state.add_message(Level::WARN, "the record is full, and takes no more messages");
            }
        }
    }

    fn cancel(&self, by: &str) {
        if self.cancelled_by.set(printable(by)).is_ok() {
            self.stopper.terminate();
        }
    }

    /// Returns whether there is more to do later.
    fn tend(&self) -> bool {
        let mut disk = self.disk.lock();
        if self.is_always_kept || self.started.elapsed() >= LASTING {
            self.write_to(&mut disk);
        }
        if let Disk::Open { writer, .. } = &*disk
            && let Some(by) = writer.cancelled_by()
        {
            self.cancel(&by);
        }
        self.state.lock().record.status.state == JobState::Running
    }

    fn write(&self) {
        self.write_to(&mut self.disk.lock());
    }

    fn write_to(&self, disk: &mut Disk) {
        if let Disk::Untouched = disk {
            self.state.lock().describe_process();
            *disk = match Records::of_this_user().and_then(|records| records.create(&self.id)) {
                Ok(writer) => Disk::Open { writer, next_status: Instant::now(), has_warned: false },
                Err(error) => {
                    tracing::warn!("the job leaves no record: {error}; set XDG_STATE_HOME");
                    Disk::Closed
                }
            };
        }
        let mut state = self.state.lock();
        let (messages, stderr) = (mem::take(&mut state.messages), mem::take(&mut state.stderr));
        let Disk::Open { writer, next_status, has_warned } = disk else { return };
        let summary = mem::take(&mut state.has_new_summary).then(|| state.summary.clone());
        let has_ended = state.record.status.state != JobState::Running;
        if !has_ended {
            state.record.status.elapsed_ms = self.started.elapsed().as_millis() as u64;
        }
        let record = (has_ended || Instant::now() >= *next_status).then(|| state.record.clone());
        drop(state);

        // The record comes last: whoever sees that the job has ended then finds all the rest.
        let mut written = writer.append(&messages, &stderr);
        if let Some(summary) = summary {
            written = written.and(writer.write_summary(&summary));
        }
        if let Some(record) = record {
            let bytes = writer.write_record(&record);
            let intervals = 1 + bytes.as_ref().unwrap_or(&0) / STATUS_BYTES_PER_INTERVAL;
            *next_status = Instant::now() + STATUS_INTERVAL * intervals as u32;
            written = written.and(bytes.map(drop));
        }
        if let Err(error) = written
            && !mem::replace(has_warned, true)
        {
            tracing::warn!("the record of job {} is not complete: {error}", self.id);
        }
    }
}

/// A job that was prepared and never run leaves nothing. One that panicked will show as killed.
impl Drop for Shared {
    fn drop(&mut self) {
        if let Disk::Open { writer, .. } = self.disk.get_mut()
            && !self.state.get_mut().has_begun
        {
            writer.folder.remove();
        }
    }
}

impl State {
    fn add_message(&mut self, level: Level, text: &str) {
        let (before, now) = (self.messages.len(), SystemTime::now());
        let _ =
            writeln!(self.messages, "{} {level:5} {text}", humantime::format_rfc3339_millis(now));
        self.message_bytes += self.messages.len() - before;
    }

    /// This is left until it is needed, as most short jobs never need it.
    fn describe_process(&mut self) {
        if self.record.user.is_empty() {
            self.record.user = user_name();
            self.record.command = shell_text(env::args_os());
            self.record.folder = env::current_dir().unwrap_or_default().display().to_string();
        }
    }
}
