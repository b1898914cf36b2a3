//! Which task stops when programs have grown past a maximum: the youngest, on the whole node.

use std::time::Duration;

use plimsoll_common::{Error, ErrorKind};
use plimsoll_memory::Ledger;

use super::{Admission, Running, SMALL_TASK_BYTES, Ticket, too_large};

impl Admission {
    /// The next task to stop, and why. Call it after measuring, until it names none.
    pub fn victim(&mut self, buf: &Ledger, now: Duration) -> Option<(Ticket, Error)> {
        let (ticket, error) = match self.victim_of_own_limit(buf) {
            Some(victim) => victim,
            None => (self.victim_of_node_limit(buf, now)?, evicted()),
        };
        self.running.iter_mut().find(|task| task.grant.ticket == ticket)?.stopping = true;
        Some((ticket, error))
    }

    fn victim_of_own_limit(&self, buf: &Ledger) -> Option<(Ticket, Error)> {
        let leaving = self.leaving_bytes();
        let used = buf.used().saturating_sub(leaving);
        let ram = self.capacity.ram_bytes;
        match self.staying()[..] {
            [only] if used > ram && leaving == 0 && only.measured_bytes > 0 => {
                // Now that its need is known, another try would leave it the room of its buffers.
                let can_yield =
                    only.request.stoppable && only.grant.buffer_bytes > only.request.min_bytes;
                let error = too_large(only.measured_bytes, used - only.program_charge(), ram);
                Some((only.grant.ticket, if can_yield { evicted() } else { error }))
            }
            [_, ref younger @ ..] if used > buf.marks().max => {
                let youngest = younger.iter().rfind(|task| task.is_evictable())?;
                Some((youngest.grant.ticket, evicted()))
            }
            _ => None,
        }
    }

    fn victim_of_node_limit(&self, buf: &Ledger, now: Duration) -> Option<Ticket> {
        if buf.node_used().saturating_sub(self.leaving_bytes()) <= buf.node_marks().max {
            return None;
        }
        let task = self.youngest_to_stop()?;
        let mut is_oldest = self.staying()[0].grant.ticket == task.grant.ticket;
        for other in self.others.working(now) {
            if other.victim_start > task.started {
                return None;
            }
            is_oldest &= other.oldest_start >= task.started;
        }
        (!is_oldest).then_some(task.grant.ticket)
    }

    /// The task that this process would stop for the sake of the node's maximum.
    pub(super) fn youngest_to_stop(&self) -> Option<&Running> {
        let staying = self.staying();
        let (&oldest, younger) = staying.split_first()?;
        if let Some(youngest) = younger.iter().rfind(|task| task.is_evictable()) {
            return Some(youngest);
        }
        // Such a task would be admitted again at once.
        let never_waits = oldest.is_forced
            || self.others.is_nested
            || oldest.request.min_bytes + oldest.measured_bytes <= SMALL_TASK_BYTES;
        (oldest.is_evictable() && !never_waits).then_some(oldest)
    }

    /// The oldest first.
    fn staying(&self) -> Vec<&Running> {
        self.running.iter().filter(|task| !task.stopping).collect()
    }

    pub(super) fn leaving_bytes(&self) -> u64 {
        self.running.iter().filter(|task| task.stopping).map(Running::charge).sum()
    }
}

fn evicted() -> Error {
    Error::new(ErrorKind::Evicted, "stopped to free memory")
}
