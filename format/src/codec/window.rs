//! Counts the history and the blocks that a decoder keeps on the heap.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use plimsoll_common::{
    Error, ErrorKind, Result,
    size::{MIB, Size},
};
use plimsoll_memory::{Budget, Lease};

/// The process itself and the least buffers of a job, with room to spare.
const REST_OF_JOB_BYTES: u64 = 64 * MIB;
/// A large window leaves this much free. If it took the last bytes, some other buffer would be
/// refused, and the error would not name the cause.
const HEADROOM_BYTES: usize = 4 << 20;
const LARGE_WINDOW_BYTES: u64 = 12 * MIB;

static LEASED_BYTES: AtomicU64 = AtomicU64::new(0);

/// The heap that decoders have paid for. Whoever measures the process must not charge it again.
pub fn decoder_bytes() -> u64 {
    LEASED_BYTES.load(Relaxed)
}

/// Pays for the largest need so far: each member's memory takes the place of the one before.
pub(super) struct Window {
    budget: Budget,
    leases: Vec<Lease>,
    bytes: u64,
}

impl Window {
    pub fn new(budget: &Budget) -> Self {
        Self { budget: budget.clone(), leases: Vec::new(), bytes: 0 }
    }

    /// Pays for `bytes` in all, before they are touched.
    pub fn reserve(&mut self, bytes: u64) -> Result<()> {
        self.reserve_part(bytes, bytes)
    }

    /// Pays for `bytes` of a window that will have `full_bytes` if the data is long enough.
    pub fn reserve_part(&mut self, bytes: u64, full_bytes: u64) -> Result<()> {
        if bytes <= self.bytes {
            return Ok(());
        }
        let added = bytes - self.bytes;
        let Some(lease) = self.try_lease(added, bytes) else {
            return Err(self.refusal(full_bytes));
        };
        self.leases.push(lease);
        self.bytes = bytes;
        LEASED_BYTES.fetch_add(added, Relaxed);
        Ok(())
    }

    fn try_lease(&self, added: u64, total: u64) -> Option<Lease> {
        let lease = self.budget.lease(added.try_into().ok()?).ok()?;
        if total > LARGE_WINDOW_BYTES {
            drop(self.budget.lease(HEADROOM_BYTES).ok()?);
        }
        Some(lease)
    }

    pub fn release(&mut self) {
        LEASED_BYTES.fetch_sub(std::mem::take(&mut self.bytes), Relaxed);
        self.leases.clear();
    }

    fn refusal(&self, full_bytes: u64) -> Error {
        let max = self.budget.pool().ledger().marks().max;
        // Tasks share three quarters of the memory, and a stream's chunks take an eighth of it.
        let mut enough = full_bytes / 5 * 8 + REST_OF_JOB_BYTES;
        if enough / 4 * 3 <= max {
            // The window is not large, so other buffers have filled the pool.
            enough += max / 3 * 4;
        }
        let enough = enough.next_multiple_of(16 * MIB) / MIB;
        let (window, max) = (Size(full_bytes), Size(max));
        let message = format!(
            "its window of {window} does not fit beside the other buffers in the {max} that all \
             tasks share; --memory {enough}M would do"
        );
        Error::new(ErrorKind::Memory, message)
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.release();
    }
}
