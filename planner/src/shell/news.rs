//! What the driver's thread has to tell every node. Each link takes it along on its next poll.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use plimsoll_common::progress::JobStatus;

pub(super) struct News {
    /// With a number that rises at each change.
    status: Mutex<(u64, JobStatus)>,
    stderr_room: AtomicU64,
}

impl News {
    pub fn new() -> Self {
        Self { status: Mutex::default(), stderr_room: AtomicU64::new(u64::MAX) }
    }

    pub fn set_status(&self, status: JobStatus) {
        let mut latest = self.status.lock();
        *latest = (latest.0 + 1, status);
    }

    /// The status, unless it is the one that `seen` stands for.
    pub fn status_after(&self, seen: &mut u64) -> Option<Box<JobStatus>> {
        let (number, status) = &*self.status.lock();
        (std::mem::replace(seen, *number) != *number).then(|| Box::new(status.clone()))
    }

    pub fn set_stderr_room(&self, bytes: u64) {
        self.stderr_room.store(bytes, Relaxed);
    }

    pub fn stderr_room(&self) -> u64 {
        self.stderr_room.load(Relaxed)
    }
}
