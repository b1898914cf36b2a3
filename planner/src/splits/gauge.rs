//! Guesses how large compressed files will turn out to be, from the part that has been cut.

use std::{
    io::{self, Read},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use plimsoll_common::size::MIB;

/// Decoders read ahead, so less than this says little.
const LEAST_STORED_BYTES: u64 = 8 * MIB;

#[derive(Default)]
pub(super) struct Gauge {
    stored_bytes: Arc<AtomicU64>,
    /// How much had been read and how much cut, when the last chunk was.
    last_chunk: Mutex<(u64, u64)>,
}

impl Gauge {
    pub fn reset(&self) {
        self.stored_bytes.store(0, Relaxed);
        *self.last_chunk.lock() = (0, 0);
    }

    pub fn counting(&self, stream: Box<dyn Read + Send>) -> Box<dyn Read + Send> {
        Box::new(Counted { stream, bytes: self.stored_bytes.clone() })
    }

    pub fn note_cut(&self, cut_bytes: u64) {
        *self.last_chunk.lock() = (self.stored_bytes.load(Relaxed), cut_bytes);
    }

    /// What files of this stored size will come to.
    pub fn expected_bytes(&self, total_stored_bytes: u64) -> Option<u64> {
        let (stored, cut) = *self.last_chunk.lock();
        (stored >= LEAST_STORED_BYTES)
            .then(|| (cut as f64 * total_stored_bytes.max(stored) as f64 / stored as f64) as u64)
    }
}

struct Counted {
    stream: Box<dyn Read + Send>,
    bytes: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.bytes.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}
