//! The workers that wait for another task, and what they are charged meanwhile.

use std::time::Duration;

use plimsoll_memory::Reservation;
use plimsoll_worker::Watch;

pub(crate) struct Idle {
    key: u128,
    /// Holds the worker, and measures it. Dropping it ends the worker.
    pub watch: Watch,
    pub bytes: u64,
    since: Duration,
}

impl Idle {
    /// Takes over the worker that a task has left, if it has left one.
    pub fn left_by(task: &Watch, key: u128, now: Duration) -> Option<Self> {
        let bytes = task.memory_bytes(u64::MAX);
        let watch = Watch::new();
        watch.hold_worker(task.take_worker()?);
        Some(Self { key, watch, bytes, since: now })
    }
}

pub(crate) struct IdleWorkers {
    /// The one that has waited longest is first.
    workers: Vec<Idle>,
    charge: Reservation,
}

impl IdleWorkers {
    pub fn new(charge: Reservation) -> Self {
        Self { workers: Vec::new(), charge }
    }

    pub fn is_empty(&self) -> bool {
        self.workers.is_empty()
    }

    pub fn add(&mut self, worker: Idle) {
        self.workers.push(worker);
        self.settle();
    }

    /// The worker of this key that worked last, and so is likeliest to have the task's functions.
    pub fn take(&mut self, key: u128) -> Option<Idle> {
        let worker = self.workers.remove(self.workers.iter().rposition(|it| it.key == key)?);
        self.settle();
        Some(worker)
    }

    /// Returns false if there was none.
    pub fn end_oldest(&mut self) -> bool {
        let Some(oldest) = self.workers.first() else { return false };
        tracing::debug!(bytes = oldest.bytes, "ending an idle worker");
        self.workers.remove(0);
        self.settle();
        true
    }

    /// Ends those that have waited too long, and those beyond one for each core.
    pub fn end_surplus(&mut self, cores: u32, longest_wait: Duration, now: Duration) {
        while self.workers.len() > cores as usize
            || self.workers.first().is_some_and(|oldest| now > oldest.since + longest_wait)
        {
            self.end_oldest();
        }
    }

    /// A user's threads may go on while their worker is idle.
    pub fn measure(&mut self) {
        for worker in &mut self.workers {
            worker.bytes = worker.watch.memory_bytes(u64::MAX);
        }
        self.settle();
    }

    fn settle(&mut self) {
        self.charge.set(self.workers.iter().map(|worker| worker.bytes).sum());
    }
}
