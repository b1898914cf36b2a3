//! Decides which task may start, with how much memory, and which must stop.
//!
//! This is a state machine without I/O. The caller passes the `buf` ledger, the time and what the
//! user's other processes have published. It charges the pool as it is told, and publishes in turn.

mod appetite;
mod eviction;
mod others;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, time::Duration};

use appetite::Appetite;
pub(crate) use others::{Others, Usage, Wish};
use plimsoll_common::{
    Error, ErrorKind,
    ids::{JobId, StepId, TaskRef},
    size::{GIB, MIB, Size},
    status::WaitReason,
    summary::TaskKind,
};
use plimsoll_memory::{Ledger, memory_advice};

/// A job that was refused this recently is taken to be still waiting.
const WAITING_FOR: Duration = Duration::from_millis(250);
/// An unknown program has shown its need once it has not grown for this long.
const SETTLED_AFTER: Duration = Duration::from_millis(40);
/// One that grows without end holds the others up no longer than this.
const LONGEST_RAMP: Duration = Duration::from_secs(2);
/// With this much room for each core, unknown programs all start at once.
const AMPLE_BYTES_PER_CORE: u64 = GIB;
/// A process may always have one task as small as this. It takes about as much just by running.
const SMALL_TASK_BYTES: u64 = 8 * MIB;
/// Other processes stop waiting for one that has published nothing for this long.
const SILENT_AFTER: Duration = Duration::from_secs(2);
/// They also do if its tasks have been idle for this long, and so may be waiting for them.
const STALLED_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub job: JobId,
    pub task: TaskRef,
    pub kind: TaskKind,
    pub min_bytes: u64,
    pub most_bytes: u64,
    /// For a task that runs a program: what the user declared, or zero.
    pub program_bytes: Option<u64>,
    /// What the worker that it would take over holds already.
    pub worker_bytes: u64,
    /// The most files, pipes and sockets that it holds open at once.
    pub descriptors: u64,
    /// False for a task whose output cannot be taken back.
    pub stoppable: bool,
    /// Its input comes from a stream, which another job may be writing.
    pub reads_pipe: bool,
}

/// Tasks that run the same program.
type TaskClass = (JobId, StepId, TaskKind);

impl Request {
    fn class(&self) -> TaskClass {
        (self.job, self.task.step, self.kind)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grant {
    pub ticket: Ticket,
    pub buffer_bytes: u64,
    pub program_bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Decision {
    Admit(Grant),
    Wait(WaitReason),
    Impossible(Error),
}

/// What the node has now.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub cores: u32,
    pub ram_bytes: u64,
    /// What the system could still give, which matters once neighbours have taken the rest.
    pub available_bytes: u64,
    /// What the limit on open files leaves for tasks.
    pub descriptors: u64,
}

struct Running {
    request: Request,
    grant: Grant,
    measured_bytes: u64,
    started: Duration,
    last_growth: (Duration, u64),
    stopping: bool,
    /// Admitted beyond the node's maximum, since waiting for other processes could have deadlocked.
    is_forced: bool,
}

impl Running {
    fn program_charge(&self) -> u64 {
        self.grant.program_bytes.max(self.measured_bytes)
    }

    /// Built-in tasks hold no more than they were granted, and soon end by themselves.
    fn is_evictable(&self) -> bool {
        self.request.stoppable && self.request.program_bytes.is_some()
    }

    fn charge(&self) -> u64 {
        self.grant.buffer_bytes + self.program_charge()
    }
}

pub(crate) struct Admission {
    pub capacity: Capacity,
    pub draining: bool,
    pub others: Others,
    /// Whether this process's output is a pipe that is full.
    pub is_blocked: bool,
    /// When a task last started or was seen to work.
    pub last_active: Duration,
    wish: Wish,
    /// The oldest first.
    running: Vec<Running>,
    appetites: HashMap<TaskClass, Appetite>,
    /// Tasks that ran out of buffers, and next time run alone with the whole pool.
    exclusive_tasks: Vec<(JobId, TaskRef)>,
    refused: HashMap<JobId, (Duration, WaitReason)>,
    next_ticket: u64,
}

impl Admission {
    pub fn new(capacity: Capacity) -> Self {
        Self {
            capacity,
            draining: false,
            others: Others::default(),
            is_blocked: false,
            last_active: Duration::ZERO,
            wish: Wish::default(),
            running: Vec::new(),
            appetites: HashMap::new(),
            exclusive_tasks: Vec::new(),
            refused: HashMap::new(),
            next_ticket: 0,
        }
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    /// Why a task was last handed back, if its job is still waiting.
    pub fn waiting(&self, now: Duration) -> Option<WaitReason> {
        let latest = self.refused.values().max_by_key(|(time, _)| *time)?;
        (now < latest.0 + WAITING_FOR).then_some(latest.1)
    }

    /// The same for one job.
    pub fn waiting_of(&self, job: JobId, now: Duration) -> Option<WaitReason> {
        let &(time, reason) = self.refused.get(&job)?;
        (now < time + WAITING_FOR).then_some(reason)
    }

    pub fn offer(&mut self, request: Request, buf: &Ledger, now: Duration) -> Decision {
        let decision = self.decide(&request, buf, now);
        let needed = self.needed_bytes(&request);
        match decision {
            Decision::Admit(grant) => {
                let is_forced = needed > SMALL_TASK_BYTES.max(self.node_free(buf, now));
                self.wish = Wish::default();
                self.last_active = now;
                self.next_ticket += 1;
                self.refused.remove(&request.job);
                self.running.push(Running {
                    request,
                    grant,
                    measured_bytes: 0,
                    started: now,
                    last_growth: (now, 0),
                    stopping: false,
                    is_forced,
                });
            }
            Decision::Wait(reason) => {
                self.refused.insert(request.job, (now, reason));
                if reason == WaitReason::Neighbours && self.running.is_empty() {
                    let since = self.waiting_since(now);
                    self.wish = Wish { bytes: needed, since, until: now + WAITING_FOR };
                }
            }
            Decision::Impossible(_) => {}
        }
        decision
    }

    fn decide(&self, request: &Request, buf: &Ledger, now: Duration) -> Decision {
        if self.draining {
            return Decision::Wait(WaitReason::Draining);
        }
        if let Some(reason) = self.core_shortage(request, now) {
            return Decision::Wait(reason);
        }
        let program_bytes = self.expected_program_bytes(request);
        let free = self.own_free(buf);
        if self.running.is_empty() {
            if let Some(error) = self.impossibility(request, buf) {
                return Decision::Impossible(error);
            }
        } else if self.descriptors_held() + request.descriptors > self.capacity.descriptors {
            return Decision::Wait(WaitReason::Descriptors);
        } else if let Some(reason) = self.memory_shortage(request, buf, free, now) {
            return Decision::Wait(reason);
        }
        let node_free = self.node_free(buf, now);
        if self.needed_bytes(request) > node_free && self.waits_for_others(request, now) {
            return Decision::Wait(WaitReason::Neighbours);
        }
        // Each core gets a share that keeps the pool under its high mark when all are busy.
        let others = buf.used().saturating_sub(self.running.iter().map(Running::charge).sum());
        let share =
            (buf.marks().high / 8 * 7).saturating_sub(others) / u64::from(self.capacity.cores);
        let node_tasks = u64::from(self.capacity.cores) + u64::from(self.others.tasks());
        let node_share = (buf.node_marks().high / 8 * 7 / node_tasks).min(node_free);
        let room = if self.is_exclusive(request) { 0 } else { share.min(free).min(node_share) };
        let buffer_bytes =
            room.saturating_sub(program_bytes).clamp(request.min_bytes, request.most_bytes);
        // Only a lone program gets here with less than it needs, and its measured use will count.
        let program_bytes = program_bytes.min(free.saturating_sub(buffer_bytes));
        Decision::Admit(Grant { ticket: Ticket(self.next_ticket), buffer_bytes, program_bytes })
    }

    /// Whether the task would have more chance if idle workers made room.
    pub fn lacks_room(&self, request: &Request, buf: &Ledger, now: Duration) -> bool {
        let free = self.own_free(buf);
        let has_core = self.running.len() < self.capacity.cores as usize;
        has_core && self.needed_bytes(request) > free.min(self.node_free(buf, now))
            || self.is_exclusive(request)
    }

    /// Whether memory is wanted that idle workers could give: here, or by another process.
    pub fn is_pressed(&self, buf: &Ledger, now: Duration) -> bool {
        let owed = self.others.owed_bytes(now, now);
        buf.used() > buf.marks().max
            || buf.node_used() + owed > buf.node_marks().max
            || buf.is_squeezed()
    }

    fn needed_bytes(&self, request: &Request) -> u64 {
        request.min_bytes.saturating_add(self.expected_program_bytes(request))
    }

    /// Running programs are expected to grow as large as the largest of their kind.
    fn promised_bytes(&self) -> u64 {
        let growth = |task: &Running| {
            self.expected_program_bytes(&task.request).saturating_sub(task.program_charge())
        };
        self.running.iter().map(growth).sum()
    }

    fn waiting_since(&self, now: Duration) -> Duration {
        if now < self.wish.until { self.wish.since } else { now }
    }

    /// What is left under this process's maximum.
    fn own_free(&self, buf: &Ledger) -> u64 {
        buf.marks().max.saturating_sub(buf.used() + self.promised_bytes())
    }

    /// What is left under the node's maximum, once those who have waited longer have their room.
    fn node_free(&self, buf: &Ledger, now: Duration) -> u64 {
        let owed = self.others.owed_bytes(self.waiting_since(now), now);
        buf.node_marks().max.saturating_sub(buf.node_used() + self.promised_bytes() + owed)
    }

    /// Whether a task for which the node has no room waits for other processes to make some.
    fn waits_for_others(&self, request: &Request, now: Duration) -> bool {
        if !self.running.is_empty() {
            return true;
        }
        self.needed_bytes(request) > SMALL_TASK_BYTES
            && self.others.will_make_room(request.reads_pipe, self.waiting_since(now), now)
    }

    /// What to tell the user's other processes.
    pub fn usage(&self, buf: &Ledger, shm: &Ledger, now: Duration) -> Usage {
        if self.others.is_nested {
            // The outer job measures this process, and speaks for it.
            return Usage::default();
        }
        let idle = Usage {
            buf_bytes: (buf.used() + self.promised_bytes()).saturating_sub(self.leaving_bytes()),
            shm_bytes: shm.used(),
            is_blocked: self.is_blocked,
            wish: self.wish,
            ..Usage::default()
        };
        let Some(oldest) = self.running.first() else { return idle };
        Usage {
            tasks: self.running.len() as u32,
            working_until: (now + SILENT_AFTER).min(self.last_active + STALLED_AFTER),
            oldest_start: oldest.started,
            victim_start: self.youngest_to_stop().map_or(Duration::ZERO, |task| task.started),
            ..idle
        }
    }

    fn core_shortage(&self, request: &Request, now: Duration) -> Option<WaitReason> {
        if self.running.len() >= self.capacity.cores as usize {
            return Some(WaitReason::Cores);
        }
        let held = |job| self.running.iter().filter(|task| task.request.job == job).count();
        let own = held(request.job);
        let is_owed = |(&job, &(time, _)): (&JobId, &(Duration, WaitReason))| {
            let earlier = !self.refused.contains_key(&request.job);
            job != request.job
                && now < time + WAITING_FOR
                && (held(job) < own || held(job) == own && earlier)
        };
        // On an idle server only a job that has not yet waited its turn stands back.
        self.refused.iter().any(is_owed).then_some(WaitReason::FairShare)
    }

    fn descriptors_held(&self) -> u64 {
        self.running.iter().map(|task| task.request.descriptors).sum()
    }

    fn memory_shortage(
        &self,
        request: &Request,
        buf: &Ledger,
        free: u64,
        now: Duration,
    ) -> Option<WaitReason> {
        let needed = self.needed_bytes(request);
        let has_exclusive = self.running.iter().any(|task| self.is_exclusive(&task.request));
        if needed > free || has_exclusive || self.is_exclusive(request) {
            return Some(WaitReason::Memory);
        }
        if buf.is_squeezed() && 2 * needed > self.capacity.available_bytes {
            return Some(WaitReason::Neighbours);
        }
        let room = buf.marks().max.min(self.capacity.available_bytes);
        let is_short = room / u64::from(self.capacity.cores) < AMPLE_BYTES_PER_CORE;
        let is_unknown = request.program_bytes == Some(0) && !self.appetite(request).is_known();
        let is_growing = |task: &Running| {
            task.request.class() == request.class()
                && now < task.last_growth.0 + SETTLED_AFTER
                && now < task.started + LONGEST_RAMP
        };
        (is_short && is_unknown && self.running.iter().any(is_growing))
            .then_some(WaitReason::RampUp)
    }

    fn impossibility(&self, request: &Request, buf: &Ledger) -> Option<Error> {
        let (max, ram) = (buf.marks().max, self.capacity.ram_bytes);
        let buffers = buf.used() + request.min_bytes;
        let declared = request.program_bytes.unwrap_or(0);
        if buffers > max {
            let advice = memory_advice(buffers);
            let [own, rest, max] = [request.min_bytes, buf.used(), max].map(Size);
            let message = format!(
                "it needs {own} for buffers beside the {rest} in other use, but the limit \
                 (mr_buf_max) is {max}; {advice} would do"
            );
            return Some(Error::new(ErrorKind::Memory, message));
        }
        (buffers.saturating_add(declared) > ram).then(|| too_large(declared, buffers, ram))
    }

    fn appetite(&self, request: &Request) -> Appetite {
        self.appetites.get(&request.class()).copied().unwrap_or_default()
    }

    fn expected_program_bytes(&self, request: &Request) -> u64 {
        let known = self.appetite(request).bytes().max(request.worker_bytes);
        request.program_bytes.map_or(0, |declared| declared.max(known))
    }

    fn is_exclusive(&self, request: &Request) -> bool {
        self.exclusive_tasks.contains(&(request.job, request.task))
    }

    /// Takes a measurement of a task's programs, and returns what to charge for them.
    pub fn measure(&mut self, ticket: Ticket, bytes: u64, now: Duration) -> u64 {
        let Some(task) = self.running.iter_mut().find(|task| task.grant.ticket == ticket) else {
            return 0;
        };
        task.measured_bytes = bytes;
        if bytes > task.last_growth.1 + (task.last_growth.1 / 32).max(MIB / 2) {
            task.last_growth = (now, bytes);
        }
        self.appetites.entry(task.request.class()).or_default().see(bytes);
        task.program_charge()
    }

    /// Ends a task. Returns true if it ran out of buffers and deserves a try with the whole pool.
    pub fn finish(&mut self, ticket: Ticket, failure: Option<ErrorKind>, peak_bytes: u64) -> bool {
        let position = self.running.iter().position(|task| task.grant.ticket == ticket);
        let Some(task) = position.map(|position| self.running.remove(position)) else {
            return false;
        };
        let Request { job, task: id, .. } = task.request;
        self.appetites
            .entry(task.request.class())
            .or_default()
            .learn(peak_bytes, failure.is_none());
        let was_exclusive = self.is_exclusive(&task.request);
        self.exclusive_tasks.retain(|&exclusive| exclusive != (job, id));
        let again = failure == Some(ErrorKind::Memory) && !task.stopping && !was_exclusive;
        if again {
            self.exclusive_tasks.push((job, id));
        }
        again
    }

    pub fn forget(&mut self, job: JobId) {
        self.appetites.retain(|&(owner, ..), _| owner != job);
        self.exclusive_tasks.retain(|&(owner, _)| owner != job);
        self.refused.remove(&job);
    }
}

fn too_large(program_bytes: u64, other_bytes: u64, ram_bytes: u64) -> Error {
    let advice = memory_advice(program_bytes.saturating_add(other_bytes));
    let [program, other, ram] = [program_bytes, other_bytes, ram_bytes].map(Size);
    let message = format!(
        "its program needs at least {program} of memory and Plimsoll {other}, but the limit is \
         {ram}; try {advice} or more"
    );
    Error::new(ErrorKind::Memory, message)
}
