//! What the two ends of a connection have in common: a handle that tells of its end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

/// How much of the answers to reads may wait for one connection's socket.
const UNSENT_READ_BYTES: usize = 512 << 10;

/// Why a connection has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disconnect {
    /// The other end may be asleep, or cut off.
    Silent,
    Closed,
}

/// Clones are the same connection.
#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    serial: u64,
    patience: Mutex<Duration>,
    end: watch::Sender<Option<Disconnect>>,
    unsent_reads: Arc<Semaphore>,
}

impl Connection {
    pub(super) fn new(patience: Duration) -> Self {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Shared {
            serial: NEXT_SERIAL.fetch_add(1, Relaxed),
            patience: Mutex::new(patience),
            end: watch::Sender::new(None),
            unsent_reads: Arc::new(Semaphore::new(UNSENT_READ_BYTES)),
        }))
    }

    pub fn is_newer_than(&self, other: &Self) -> bool {
        self.0.serial > other.0.serial
    }

    /// Sets how long the other end may be silent.
    pub fn set_patience(&self, patience: Duration) {
        *self.0.patience.lock() = patience;
    }

    pub(super) fn patience(&self) -> Duration {
        *self.0.patience.lock()
    }

    /// Makes all its exchanges fail. The first cause is kept.
    pub fn end(&self, cause: Disconnect) {
        self.0.end.send_modify(|end| *end = end.or(Some(cause)));
    }

    pub fn disconnect(&self) -> Option<Disconnect> {
        *self.0.end.borrow()
    }

    pub async fn ended(&self) -> Disconnect {
        let mut end = self.0.end.subscribe();
        let cause = end.wait_for(Option::is_some).await.ok().and_then(|cause| *cause);
        cause.unwrap_or(Disconnect::Closed)
    }

    pub(super) fn unsent_reads(&self) -> Arc<Semaphore> {
        self.0.unsent_reads.clone()
    }
}
