//! Charges the task for the copies that an operator makes of a long record.

use plimsoll_common::Result;
use plimsoll_memory::{Budget, Lease};

use crate::context::TaskContext;

pub(super) struct Copies {
    budget: Budget,
    /// Records up to this long need no more. Short ones count among a task's small allocations.
    covered_bytes: usize,
    count: usize,
    lease: Option<Lease>,
}

impl Copies {
    /// The operator holds `count` copies at once.
    pub fn new(task: &TaskContext<'_>, count: usize) -> Self {
        let covered_bytes = 2 * task.sizes.io_bytes;
        Self { budget: task.budget.clone(), covered_bytes, count, lease: None }
    }

    /// Call before copying a record of at most `bytes`.
    #[inline(always)]
    pub fn cover(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.covered_bytes { self.grow(bytes) } else { Ok(()) }
    }

    #[cold]
    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.lease = None;
        self.lease = Some(self.budget.lease(bytes * self.count)?);
        self.covered_bytes = bytes;
        Ok(())
    }
}
