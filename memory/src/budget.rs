//! One owner's share of a pool, and the buffers that it pays for.

use std::{
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use parking_lot::Mutex;
use plimsoll_common::{
    Error, ErrorKind, Result,
    size::{MIB, Size},
};

use super::{
    Pool, Reservation,
    region::{self, HUGE_PAGE_BYTES, Region},
};

/// Grows past its first reservation while the pool allows, and never waits.
#[derive(Clone)]
pub struct Budget(Arc<Mutex<Account>>);

struct Account {
    reservation: Reservation,
    /// What the budget shrinks back to after it has had to grow.
    granted: u64,
    lent: u64,
    /// Returned regions, still paid for by the reservation.
    spare: Vec<Region>,
}

impl Budget {
    pub fn new(reservation: Reservation) -> Self {
        let granted = reservation.bytes();
        Self(Arc::new(Mutex::new(Account { reservation, granted, lent: 0, spare: Vec::new() })))
    }

    /// A budget of `bytes` in a pool of its own that holds `max`.
    pub fn standalone(bytes: u64, max: u64) -> Self {
        let mut reservation = Pool::with_max("buf", max).reservation();
        reservation.set(bytes);
        Self::new(reservation)
    }

    pub fn pool(&self) -> Pool {
        self.0.lock().reservation.pool().clone()
    }

    /// What can still be taken without asking the pool.
    pub fn available(&self) -> usize {
        let account = self.0.lock();
        account.granted.saturating_sub(account.lent) as usize
    }

    /// A buffer of exactly `bytes`. It holds zeros or what an earlier buffer left.
    pub fn buffer(&self, bytes: usize) -> Result<Buffer> {
        let footprint = region::footprint(bytes);
        let mut account = self.0.lock();
        let spare = account.spare.iter().position(|region| region.len() == footprint);
        let spare = spare.map(|position| account.spare.swap_remove(position));
        account.lend(footprint as u64)?;
        let reused = spare.or_else(|| account.reservation.pool().take_cached(footprint));
        drop(account);
        let lease = Lease { budget: self.clone(), bytes: footprint as u64 };
        let region = reused.map_or_else(|| region::map(footprint), Ok)?;
        Ok(Buffer { region: ManuallyDrop::new(region), len: bytes, lease })
    }

    /// Counts memory that something else allocates, such as a codec's window.
    pub fn lease(&self, bytes: usize) -> Result<Lease> {
        self.0.lock().lend(bytes as u64)?;
        Ok(Lease { budget: self.clone(), bytes: bytes as u64 })
    }

    /// Returns `bytes` of the first reservation to the pool.
    pub fn give_back(&self, bytes: usize) {
        let mut account = self.0.lock();
        account.granted = account.granted.saturating_sub(bytes as u64);
        account.settle();
    }
}

/// The flag under which `buf`, at its default marks, holds `bytes` with some room to spare.
pub fn memory_advice(bytes: u64) -> String {
    format!("--memory {}M", ((bytes / MIB + 4) * 3 / 2).next_multiple_of(16))
}

impl Account {
    fn lend(&mut self, bytes: u64) -> Result<()> {
        let needed = self.lent + bytes;
        let shortfall = needed.saturating_sub(self.reservation.bytes());
        if shortfall > 0 {
            self.spare.clear();
            if !self.reservation.try_grow(shortfall) {
                let ledger = self.reservation.pool().ledger();
                let rest = ledger.used().saturating_sub(self.reservation.bytes());
                // A buffer that has had to grow may double once more.
                let advice = memory_advice(rest.saturating_add(needed.saturating_mul(2)));
                let [needed, rest, max] = [needed, rest, ledger.marks().max].map(Size);
                let message = format!(
                    "a task needs {needed} of buffers beside the {rest} in other use, and all \
                     tasks share {max}; try {advice}"
                );
                return Err(Error::new(ErrorKind::Memory, message));
            }
        }
        self.lent = needed;
        self.settle();
        Ok(())
    }

    fn settle(&mut self) {
        let target = self.granted.max(self.lent);
        let mut spare_bytes: u64 = self.spare.iter().map(|region| region.len() as u64).sum();
        while self.lent + spare_bytes > target
            && let Some(region) = self.spare.pop()
        {
            spare_bytes -= region.len() as u64;
        }
        self.reservation.set(target);
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.reservation.retire(std::mem::take(&mut self.spare));
    }
}

/// Part of a budget, returned when dropped.
pub struct Lease {
    budget: Budget,
    bytes: u64,
}

impl Lease {
    fn give_back(&mut self, region: Option<Region>) {
        let mut account = self.budget.0.lock();
        account.lent -= std::mem::take(&mut self.bytes);
        // A budget without a grant, as a spool's is, could keep nothing for itself.
        let (kept, offered) = if account.granted > 0 { (region, None) } else { (None, region) };
        account.spare.extend(kept);
        account.settle();
        if let Some(region) = offered.filter(|region| region.len() == HUGE_PAGE_BYTES) {
            account.reservation.pool().offer(region);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.give_back(None);
        }
    }
}

/// Page-aligned bytes that a budget pays for.
pub struct Buffer {
    region: ManuallyDrop<Region>,
    /// At most the region's length.
    len: usize,
    lease: Lease,
}

impl Buffer {
    pub fn budget(&self) -> &Budget {
        &self.lease.budget
    }

    /// Changes the length to `bytes`, and keeps the first `keep` bytes.
    pub fn resize(&mut self, bytes: usize, keep: usize) -> Result<()> {
        let mut resized = self.lease.budget.buffer(bytes)?;
        resized[..keep].copy_from_slice(&self[..keep]);
        *self = resized;
        Ok(())
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: `Budget::buffer` sets both fields, with a region of at least `len` bytes, and
        // neither changes. The loops over records come here too often to check that again.
        unsafe { self.region.get_unchecked(..self.len) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { self.region.get_unchecked_mut(..self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: nothing uses the field after this.
        let region = unsafe { ManuallyDrop::take(&mut self.region) };
        self.lease.give_back(Some(region));
    }
}
