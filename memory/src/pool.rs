//! A shared ledger, and the freed regions that it keeps warm.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use plimsoll_common::status::{Marks, PoolState, PoolStatus};

use super::{Ledger, region::Region};

/// How many regions of one size [`Pool::offer`] keeps. Any more go back to the system, whose cache of
/// the output file may need them.
const MAX_OFFERED: usize = 32;

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    name: &'static str,
    books: Mutex<Books>,
    /// A copy of the state that hot loops can read without the lock.
    scarce: AtomicBool,
}

struct Books {
    ledger: Ledger,
    /// Fresh pages cost ten times as much as reused ones. These count as used, but give way to
    /// any reservation, so they never change the state.
    cache: Vec<Region>,
    cached_bytes: u64,
    peak_bytes: u64,
}

impl Pool {
    pub fn new(name: &'static str, marks: Marks) -> Self {
        let ledger = Ledger::new(marks);
        let books = Books { ledger, cache: Vec::new(), cached_bytes: 0, peak_bytes: 0 };
        Self(Arc::new(Shared { name, books: Mutex::new(books), scarce: AtomicBool::new(false) }))
    }

    /// A pool whose marks stand as 1 : 2 : 3.
    pub fn with_max(name: &'static str, max: u64) -> Self {
        Self::new(name, Marks { low: max / 3, high: max / 3 * 2, max })
    }

    /// A reservation of no bytes, to be grown.
    pub fn reservation(&self) -> Reservation {
        Reservation { pool: self.clone(), bytes: 0 }
    }

    pub fn try_reserve(&self, bytes: u64) -> Option<Reservation> {
        let mut reservation = self.reservation();
        reservation.try_grow(bytes).then_some(reservation)
    }

    /// Whether the state is other than normal.
    #[inline]
    pub fn is_scarce(&self) -> bool {
        self.0.scarce.load(Relaxed)
    }

    pub fn ledger(&self) -> Ledger {
        self.0.books.lock().ledger
    }

    pub fn status(&self) -> PoolStatus {
        let books = self.0.books.lock();
        let marks = books.ledger.marks();
        PoolStatus {
            state: books.ledger.state(),
            used_bytes: books.ledger.used() + books.cached_bytes,
            peak_bytes: books.peak_bytes,
            low_bytes: marks.low,
            high_bytes: marks.high,
            max_bytes: marks.max,
        }
    }

    pub fn set_marks(&self, marks: Marks) {
        self.update(|books| books.ledger.set_marks(marks));
    }

    /// Sets the marks that bound this pool and those of the user's other processes together.
    pub fn set_node_marks(&self, marks: Marks) {
        self.update(|books| books.ledger.set_node_marks(marks));
    }

    /// Raises all marks by what another pool can spare.
    pub fn set_loan(&self, bytes: u64) {
        self.update(|books| books.ledger.set_loan(bytes));
    }

    /// Notes what the user's other processes hold of this kind of pool.
    pub fn set_others(&self, bytes: u64) {
        self.update(|books| books.ledger.set_others(bytes));
    }

    /// Makes the pool behave as scarce while other processes hold the RAM.
    pub fn set_squeezed(&self, squeezed: bool) {
        self.update(|books| books.ledger.set_squeezed(squeezed));
    }

    pub fn drop_cache(&self) {
        drop(self.update(|books| {
            books.cached_bytes = 0;
            std::mem::take(&mut books.cache)
        }));
    }

    /// Every change goes through here, so that the cache, the peak and the log follow it.
    fn update<T>(&self, change: impl FnOnce(&mut Books) -> T) -> T {
        let mut books = self.0.books.lock();
        let before = books.ledger.state();
        let result = change(&mut books);
        let (state, used_bytes) = (books.ledger.state(), books.ledger.used());
        let room = match state {
            PoolState::Normal => books.ledger.room_below_high(),
            _ => 0,
        };
        while books.cached_bytes > room
            && let Some(region) = books.cache.pop()
        {
            books.cached_bytes -= region.len() as u64;
        }
        books.peak_bytes = books.peak_bytes.max(used_bytes + books.cached_bytes);
        self.0.scarce.store(state != PoolState::Normal, Relaxed);
        drop(books);
        if state != before {
            tracing::info!(
                pool = self.0.name,
                state = state.name(),
                used_bytes,
                "pool changed state"
            );
        }
        result
    }

    /// Caches a region that no reservation pays for any more, unless enough like it are there.
    pub(super) fn offer(&self, region: Region) {
        drop(self.update(|books| {
            if books.cache.iter().filter(|it| it.len() == region.len()).count() >= MAX_OFFERED {
                return Some(region);
            }
            books.cached_bytes += region.len() as u64;
            books.cache.push(region);
            None
        }));
    }

    pub(super) fn take_cached(&self, bytes: usize) -> Option<Region> {
        let mut books = self.0.books.lock();
        let position = books.cache.iter().rposition(|region| region.len() == bytes)?;
        books.cached_bytes -= bytes as u64;
        Some(books.cache.swap_remove(position))
    }
}

/// Bytes counted in a pool until this is dropped.
pub struct Reservation {
    pool: Pool,
    bytes: u64,
}

impl Reservation {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn try_grow(&mut self, bytes: u64) -> bool {
        let granted = self.pool.update(|books| books.ledger.try_grant(bytes));
        if granted {
            self.bytes += bytes;
        }
        granted
    }

    /// Follows a measurement, even past the pool's maximum.
    pub fn set(&mut self, bytes: u64) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if bytes > before {
            self.pool.update(|books| books.ledger.charge(bytes - before));
        } else if bytes < before {
            self.pool.update(|books| books.ledger.release(before - bytes));
        }
    }

    /// Ends the reservation, and in the same step offers the regions it paid for to the cache.
    pub(super) fn retire(&mut self, regions: Vec<Region>) {
        let bytes = std::mem::take(&mut self.bytes);
        self.pool.update(|books| {
            books.ledger.release(bytes);
            books.cached_bytes += regions.iter().map(|region| region.len() as u64).sum::<u64>();
            books.cache.extend(regions);
        });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.set(0);
    }
}
