//! Refuses a list of files or a plan of tasks that would not fit, before it is allocated.
//!
//! These are held from the job's start to its end, so they may reach only the high mark of the
//! node's buffers. The pool is not charged here: the node measures the process, and charges that.

use std::{
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use plimsoll_common::{
    Error, ErrorKind, Result,
    size::{MIB, Size},
};
use plimsoll_memory::Pool;

/// Clones share their count.
#[derive(Clone)]
pub struct PlanMemory {
    buffers: Pool,
    ram_bytes: u64,
    held_bytes: Arc<AtomicU64>,
}

/// Bytes that count until this is dropped.
pub struct Held {
    bytes: u64,
    held_bytes: Arc<AtomicU64>,
}

impl PlanMemory {
    pub fn new(buffers: Pool, ram_bytes: u64) -> Self {
        Self { buffers, ram_bytes, held_bytes: Arc::default() }
    }

    pub fn buffers(&self) -> &Pool {
        &self.buffers
    }

    /// How much more can be held.
    pub fn room(&self) -> u64 {
        self.most_bytes().saturating_sub(self.held_bytes.load(Relaxed))
    }

    /// `subject` says what the bytes are for, as in "200 map tasks".
    pub fn hold(&self, bytes: u64, subject: impl Display) -> Result<Held> {
        if bytes > self.room() {
            return Err(self.refusal(bytes, subject));
        }
        self.held_bytes.fetch_add(bytes, Relaxed);
        Ok(Held { bytes, held_bytes: self.held_bytes.clone() })
    }

    pub fn refusal(&self, bytes: u64, subject: impl Display) -> Error {
        let (needed, most) =
            (bytes.saturating_add(self.held_bytes.load(Relaxed)), self.most_bytes());
        // Unless it is configured, the high mark is half of the memory.
        let remedy = if most == self.ram_bytes / 2 {
            format!("--memory {}M would do", (2 * needed.div_ceil(MIB)).next_multiple_of(16))
        } else {
            format!("an mr_buf_high of {}M would do", needed.div_ceil(MIB))
        };
        let (needed, most) = (Size(needed), Size(most));
        let message =
            format!("the plan for {subject} needs {needed}, and may take only {most}; {remedy}");
        Error::new(ErrorKind::Memory, message)
    }

    /// A configuration may set the high mark low, just to keep buffers tight.
    fn most_bytes(&self) -> u64 {
        let marks = self.buffers.ledger().marks();
        marks.high.max(marks.max / 2)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.held_bytes.fetch_sub(self.bytes, Relaxed);
    }
}
