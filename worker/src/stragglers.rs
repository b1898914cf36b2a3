//! The descendants that a successful program left running. They may be `tee >(sort)` or
//! `sleep 300 &`, and only watching them tells which.

use std::time::Duration;

use bstr::ByteSlice;
use nix::unistd::Pid;
use plimsoll_common::step::Command;

use super::command;
use crate::processes;

/// How long they may sit idle while they may still owe something.
pub(super) const LONG_GRACE: Duration = Duration::from_secs(2);
/// The same for those that only seem to have been forgotten.
const SHORT_GRACE: Duration = Duration::from_millis(200);
/// How long those may go on if they are busy.
const LONGEST_ERRAND: Duration = Duration::from_secs(10);

pub(super) struct Stragglers {
    age: Duration,
    /// Whether the command pipes data to a helper, as in `tee >(gzip >copy.gz)`.
    feeds_helpers: bool,
    /// Grows while they rest and shrinks faster while they work, so a heartbeat is not work.
    idle: Duration,
    cpu_time: u64,
}

impl Stragglers {
    pub fn of(command: &Command) -> Self {
        let feeds_helpers = command::describe(command).as_bytes().contains_str(">(");
        Self { age: Duration::ZERO, feeds_helpers, idle: Duration::ZERO, cpu_time: 0 }
    }

    /// Accounts for one `tick`, in which data did or did not move.
    pub fn observe(&mut self, guard: Pid, tick: Duration, progressed: bool) {
        let descendants = processes::descendants(guard);
        let loads: Vec<_> = descendants.into_iter().filter_map(processes::load).collect();
        let cpu_time = loads.iter().map(|load| load.cpu_time).sum();
        let working = cpu_time > self.cpu_time || loads.iter().any(|load| load.is_running);
        self.cpu_time = cpu_time;
        self.age += tick;
        self.idle = match (progressed, working) {
            (true, _) => Duration::ZERO,
            (false, true) => self.idle.saturating_sub(2 * tick),
            (false, false) => self.idle + tick,
        };
    }

    pub fn are_overdue(&self, hold_output: bool) -> bool {
        if hold_output || self.feeds_helpers {
            self.idle >= LONG_GRACE
        } else {
            self.idle >= SHORT_GRACE || self.age > LONGEST_ERRAND
        }
    }
}
