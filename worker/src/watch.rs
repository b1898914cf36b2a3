//! The server's handle on one task: it stops the task, and measures and hears its programs.

use std::{
    mem,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use nix::unistd::Pid;
use parking_lot::Mutex;
use plimsoll_common::{
    Error, ErrorKind, Result,
    clock::Stopwatch,
    summary::{Reject, UserCounters},
};

use super::session::Session;
use crate::{
    IdleWorker,
    memory_files::{MemoryFile, MemoryFiles},
    processes::{self, Meter},
};

/// The most counters that the programs of one task may name.
const MAX_COUNTERS: usize = 1000;

/// One for each attempt at a task. Clones are the same watch.
#[derive(Clone, Default)]
pub struct Watch(Arc<Shared>);

#[derive(Default)]
struct Shared {
    stopped: OnceLock<Error>,
    since_first_program: Mutex<Option<Stopwatch>>,
    sessions: Mutex<Vec<Arc<Session>>>,
    /// The worker that the task has yet to use, or has finished with.
    worker: Mutex<Option<IdleWorker>>,
    memory: Mutex<Memory>,
    cpu_time: AtomicU64,
    reports: Mutex<Reports>,
}

#[derive(Default)]
struct Memory {
    meter: Meter,
    files: MemoryFiles,
    peak_bytes: u64,
    /// The most pages of files that one process was seen to map.
    largest_file_bytes: u64,
}

#[derive(Default)]
struct Reports {
    counters: UserCounters,
    counter_count: usize,
    status: Option<String>,
    warnings: Vec<String>,
    rejects: Vec<Reject>,
}

impl Watch {
    pub fn new() -> Self {
        Self::default()
    }

    /// Kills the task's programs. Their runs, and any later one, return the first such `reason`.
    pub fn stop(&self, reason: Error) {
        let reason = self.0.stopped.get_or_init(|| reason);
        for session in self.0.sessions.lock().iter() {
            session.fail(reason.clone());
        }
    }

    /// Fails once the task has been stopped.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.0.stopped.get().map_or(Ok(()), |reason| Err(reason.clone()))
    }

    /// Measures the anonymous and shared memory of the running programs, guards included, and the
    /// files that they have written to tmpfs. It takes more care near `allowed_bytes`.
    pub fn memory_bytes(&self, allowed_bytes: u64) -> u64 {
        let members = self.members();
        let mut memory = self.0.memory.lock();
        let file_bytes = memory.files.measure(&members);
        let usage = memory.meter.measure(&members, allowed_bytes.saturating_sub(file_bytes));
        // What the programs have mapped of those files is in both figures.
        let bytes = usage.held_bytes + file_bytes.saturating_sub(usage.shared_bytes);
        memory.peak_bytes = memory.peak_bytes.max(bytes);
        memory.largest_file_bytes = memory.largest_file_bytes.max(usage.largest_file_bytes);
        bytes
    }

    pub fn hold_worker(&self, worker: IdleWorker) {
        *self.0.worker.lock() = Some(worker);
    }

    pub fn take_worker(&self) -> Option<IdleWorker> {
        self.0.worker.lock().take()
    }

    /// The files in tmpfs that the programs have left.
    pub fn take_memory_files(&self) -> Vec<MemoryFile> {
        self.0.memory.lock().files.take()
    }

    /// Whether a program is running now, or has used the processor since the last call.
    pub fn is_busy(&self) -> bool {
        let loads: Vec<_> = self.members().into_iter().filter_map(processes::load).collect();
        let cpu_time = loads.iter().map(|load| load.cpu_time).sum();
        let before = self.0.cpu_time.swap(cpu_time, Relaxed);
        cpu_time != before || loads.iter().any(|load| load.is_running)
    }

    fn members(&self) -> Vec<Pid> {
        let mut members: Vec<_> = self.0.sessions.lock().iter().map(|each| each.guard).collect();
        members.extend(self.0.worker.lock().as_ref().map(IdleWorker::guard));
        members.dedup();
        for guard in members.clone() {
            members.extend(processes::descendants(guard));
        }
        members
    }

    /// The most that was measured, or that the system saw a finished process hold.
    pub fn peak_bytes(&self) -> u64 {
        self.0.memory.lock().peak_bytes
    }

    pub fn take_counters(&self) -> UserCounters {
        let mut reports = self.0.reports.lock();
        reports.counter_count = 0;
        mem::take(&mut reports.counters)
    }

    /// The latest `reporter:status:` line, if there is a new one.
    pub fn take_status(&self) -> Option<String> {
        self.0.reports.lock().status.take()
    }

    /// Has the job's user told, on whichever machine the task runs.
    pub fn warn(&self, warning: String) {
        let warnings = &mut self.0.reports.lock().warnings;
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn take_warnings(&self) -> Vec<String> {
        mem::take(&mut self.0.reports.lock().warnings)
    }

    pub fn set_aside(&self, rejects: Vec<Reject>) {
        self.0.reports.lock().rejects.extend(rejects);
    }

    pub fn reject_count(&self) -> u64 {
        self.0.reports.lock().rejects.len() as u64
    }

    pub fn take_rejects(&self) -> Vec<Reject> {
        mem::take(&mut self.0.reports.lock().rejects)
    }

    pub(super) fn add(&self, session: &Arc<Session>) {
        self.0.since_first_program.lock().get_or_insert_with(Stopwatch::start);
        self.0.sessions.lock().push(session.clone());
        if let Err(reason) = self.check() {
            session.fail(reason);
        }
    }

    pub(super) fn remove(&self, session: &Arc<Session>) {
        self.0.sessions.lock().retain(|other| !Arc::ptr_eq(other, session));
    }

    /// The time since the task's first program started, less any that the server was stopped for.
    pub(super) fn age(&self) -> Duration {
        self.0.since_first_program.lock().as_mut().map_or(Duration::ZERO, Stopwatch::elapsed)
    }

    /// The system's figure catches a peak between two measurements, but counts mapped files too.
    pub(super) fn note_resident_peak(&self, resident_bytes: u64) {
        let mut memory = self.0.memory.lock();
        let held_bytes = resident_bytes.saturating_sub(memory.largest_file_bytes);
        memory.peak_bytes = memory.peak_bytes.max(held_bytes);
    }

    pub fn count(&self, group: &str, name: &str, amount: i64) -> Result<()> {
        let mut reports = self.0.reports.lock();
        if let Some(total) = reports.counters.get_mut(group).and_then(|names| names.get_mut(name)) {
            *total = total.saturating_add(amount);
        } else if reports.counter_count < MAX_COUNTERS {
            reports.counter_count += 1;
            reports.counters.entry(group.into()).or_default().insert(name.into(), amount);
        } else {
            let fault = format_args!("reported more than {MAX_COUNTERS} counters in one task");
            return Err(Error::new(ErrorKind::Program, fault));
        }
        Ok(())
    }

    pub(super) fn set_status(&self, status: String) {
        self.0.reports.lock().status = Some(status);
    }
}
