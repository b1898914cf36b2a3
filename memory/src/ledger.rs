//! The arithmetic of one pool, free of locks and memory so that models can drive it.

use plimsoll_common::status::{Marks, PoolState};

#[derive(Clone, Copy, Debug)]
pub struct Ledger {
    marks: Marks,
    used: u64,
    /// Set above `high` and cleared below `low`, so that use between them never flaps.
    scarce: bool,
    /// Other processes have taken the RAM.
    squeezed: bool,
}

impl Ledger {
    pub fn new(marks: Marks) -> Self {
        Self { marks, used: 0, scarce: false, squeezed: false }
    }

    pub fn marks(&self) -> Marks {
        self.marks
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    pub fn is_squeezed(&self) -> bool {
        self.squeezed
    }

    pub fn state(&self) -> PoolState {
        if self.used >= self.marks.max {
            PoolState::Exhausted
        } else if self.scarce || self.squeezed {
            PoolState::Scarce
        } else {
            PoolState::Normal
        }
    }

    /// Takes `bytes` unless that would pass the maximum.
    pub fn try_grant(&mut self, bytes: u64) -> bool {
        let fits = bytes <= self.marks.max.saturating_sub(self.used);
        if fits {
            self.charge(bytes);
        }
        fits
    }

    /// Counts memory that is already in use, and so cannot be refused.
    pub fn charge(&mut self, bytes: u64) {
        self.used += bytes;
        self.settle();
    }

    pub fn release(&mut self, bytes: u64) {
        self.used -= bytes;
        self.settle();
    }

    pub fn set_marks(&mut self, marks: Marks) {
        self.marks = marks;
        self.settle();
    }

    pub fn set_squeezed(&mut self, squeezed: bool) {
        self.squeezed = squeezed;
    }

    fn settle(&mut self) {
        if self.used > self.marks.high {
            self.scarce = true;
        } else if self.used < self.marks.low || self.used == 0 {
            self.scarce = false;
        }
    }
}
