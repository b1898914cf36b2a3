//! The user's other Plimsoll processes on this machine, which share the node's marks with this one.
//!
//! A process that has a task waits for room like any other. One that has none waits only for
//! processes that will get on without it, so some process always works.

use std::time::Duration;

/// What one process tells the others. Times are on a clock that they all share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    /// With what its programs are expected to grow by, and without tasks that are being stopped.
    pub buf_bytes: u64,
    pub shm_bytes: u64,
    pub tasks: u32,
    /// Until when its tasks can be counted on to end. A stopped process no longer moves this on.
    pub working_until: Duration,
    /// Its output is a pipe that is full.
    pub is_blocked: bool,
    /// When its oldest task started.
    pub oldest_start: Duration,
    /// When the task started that it would stop first, or zero.
    pub victim_start: Duration,
    pub wish: Wish,
}

/// Room that a process without a task is waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Wish {
    pub bytes: u64,
    pub since: Duration,
    /// It lapses unless the process asks again.
    pub until: Duration,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Others {
    pub usages: Vec<Usage>,
    /// This process runs inside a program of one of them, which measures it and waits for its end.
    pub is_nested: bool,
}

impl Others {
    /// `own_bytes` is what this process holds, which an outer job counts as its own too.
    pub fn buf_bytes(&self, own_bytes: u64) -> u64 {
        let all: u64 = self.usages.iter().map(|usage| usage.buf_bytes).sum();
        if self.is_nested { all.saturating_sub(own_bytes) } else { all }
    }

    pub fn shm_bytes(&self) -> u64 {
        self.usages.iter().map(|usage| usage.shm_bytes).sum()
    }

    pub(super) fn tasks(&self) -> u32 {
        self.usages.iter().map(|usage| usage.tasks).sum()
    }

    pub(super) fn working(&self, now: Duration) -> impl Iterator<Item = &Usage> {
        self.usages.iter().filter(move |usage| now < usage.working_until)
    }

    /// The room that is owed to processes that began to wait before `since`.
    pub(super) fn owed_bytes(&self, since: Duration, now: Duration) -> u64 {
        let wishes = self.usages.iter().map(|usage| usage.wish);
        wishes.filter(|wish| wish.since < since && now < wish.until).map(|wish| wish.bytes).sum()
    }

    /// Whether a process that has no task, and has waited for room `since`, can safely wait on.
    pub(super) fn will_make_room(&self, reads_pipe: bool, since: Duration, now: Duration) -> bool {
        if self.is_nested {
            return false;
        }
        // The full pipe may lead to this process, through any number of other programs.
        let may_need_us = |usage: &Usage| reads_pipe && usage.is_blocked;
        if self.working(now).any(|usage| !may_need_us(usage)) {
            return true;
        }
        self.owed_bytes(since, now) > 0 && !self.usages.iter().any(may_need_us)
    }
}
