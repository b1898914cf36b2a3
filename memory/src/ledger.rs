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
    /// The marks that bound this pool and those of the user's other processes together. A limit
    /// on this process alone, such as `--memory`, lowers only `marks`.
    node_marks: Marks,
    /// What those other processes hold.
    others: u64,
    /// As `scarce`, for all of them together.
    node_scarce: bool,
    /// What another pool has lent. It raises every mark.
    loan_bytes: u64,
}

const UNBOUNDED: Marks = Marks { low: u64::MAX, high: u64::MAX, max: u64::MAX };

impl Ledger {
    pub fn new(marks: Marks) -> Self {
        Self {
            marks,
            used: 0,
            scarce: false,
            squeezed: false,
            node_marks: UNBOUNDED,
            others: 0,
            node_scarce: false,
            loan_bytes: 0,
        }
    }

    pub fn marks(&self) -> Marks {
        self.with_loan(self.marks)
    }

    pub fn loan_bytes(&self) -> u64 {
        self.loan_bytes
    }

    fn with_loan(&self, marks: Marks) -> Marks {
        let [low, high, max] =
            [marks.low, marks.high, marks.max].map(|mark| mark.saturating_add(self.loan_bytes));
        Marks { low, high, max }
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    pub fn node_marks(&self) -> Marks {
        self.with_loan(self.node_marks)
    }

    /// The use of this process and the user's others together.
    pub fn node_used(&self) -> u64 {
        self.used.saturating_add(self.others)
    }

    pub fn room_below_low(&self) -> u64 {
        self.room_below(|marks| marks.low)
    }

    pub fn room_below_high(&self) -> u64 {
        self.room_below(|marks| marks.high)
    }

    pub fn room_below_max(&self) -> u64 {
        self.room_below(|marks| marks.max)
    }

    fn room_below(&self, mark: fn(Marks) -> u64) -> u64 {
        let own = mark(self.marks()).saturating_sub(self.used);
        own.min(mark(self.node_marks()).saturating_sub(self.node_used()))
    }

    pub fn is_squeezed(&self) -> bool {
        self.squeezed
    }

    pub fn state(&self) -> PoolState {
        if self.used >= self.marks().max {
            PoolState::Exhausted
        } else if self.scarce || self.node_scarce || self.squeezed {
            PoolState::Scarce
        } else {
            PoolState::Normal
        }
    }

    /// Takes `bytes` unless that would pass the maximum. Other processes have no say in this: a
    /// refusal can fail a job, so they are waited for when a task is admitted.
    pub fn try_grant(&mut self, bytes: u64) -> bool {
        let fits = bytes <= self.marks().max.saturating_sub(self.used);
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

    pub fn set_node_marks(&mut self, marks: Marks) {
        self.node_marks = marks;
        self.settle();
    }

    pub fn set_loan(&mut self, bytes: u64) {
        self.loan_bytes = bytes;
        self.settle();
    }

    pub fn set_others(&mut self, bytes: u64) {
        self.others = bytes;
        self.settle();
    }

    pub fn set_squeezed(&mut self, squeezed: bool) {
        self.squeezed = squeezed;
    }

    fn settle(&mut self) {
        self.scarce = is_scarce(self.scarce, self.used, self.marks());
        self.node_scarce = is_scarce(self.node_scarce, self.node_used(), self.node_marks());
    }
}

fn is_scarce(was_scarce: bool, used: u64, marks: Marks) -> bool {
    used > marks.high || was_scarce && used >= marks.low && used > 0
}
