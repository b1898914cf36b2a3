//! Reads a remote file. Each request costs a round trip, so small reads in a row share one, and the
//! next ones are made while the caller works.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::Arc,
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;
use plimsoll_common::{Context, Error, ErrorKind, Result, io::ReadAt, location::InputFile};

use super::{Object, Store};
use crate::item::{Item, changed};

const MAX_WINDOW_BYTES: usize = 2 << 20;
const WINDOWS_AHEAD: usize = 2;
/// The most that a reader holds.
pub const READER_BYTES: usize = (1 + WINDOWS_AHEAD) * MAX_WINDOW_BYTES;

pub struct Reader {
    object: Arc<dyn Object>,
    size: u64,
    /// Nothing from here on is fetched in the background.
    prefetch_end: u64,
    windows: Mutex<Windows>,
}

#[derive(Default)]
struct Windows {
    offset: u64,
    bytes: Vec<u8>,
    /// The windows that follow, in order.
    ahead: VecDeque<Prefetch>,
}

struct Prefetch {
    range: Range<u64>,
    thread: JoinHandle<Result<Vec<u8>>>,
}

impl Windows {
    fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// Waits, so that no buffer outlives the task that pays for it.
    fn drop_ahead(&mut self) {
        for prefetch in self.ahead.drain(..) {
            drop(prefetch.thread.join());
        }
    }
}

impl Drop for Windows {
    fn drop(&mut self) {
        self.drop_ahead();
    }
}

pub fn check_unchanged(store: &dyn Store, key: &str, listed: &InputFile) -> Result<()> {
    let now = store.item(key).context(|| &listed.location)?;
    let same = now == Some(Item::File { size: listed.size, version: listed.version });
    if same { Ok(()) } else { Err(changed(&listed.location)) }
}

/// A file that was removed or cut short makes a request fail in many ways; this names the cause.
struct Watched {
    store: Arc<dyn Store>,
    key: String,
    listed: InputFile,
}

impl Watched {
    fn explain(&self, error: Error) -> Error {
        let change = check_unchanged(&*self.store, &self.key, &self.listed).err();
        change.filter(|change| change.kind() == ErrorKind::Input).unwrap_or(error)
    }
}

impl Object for (Box<dyn Object>, Watched) {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.0.fill(buffer, offset).map_err(|error| self.1.explain(error))
    }
}

impl Reader {
    pub fn open(
        store: Arc<dyn Store>,
        key: String,
        listed: &InputFile,
        prefetch_end: u64,
    ) -> Result<Self> {
        let watched = Watched { store, key, listed: listed.clone() };
        let object =
            watched.store.open(&watched.key, listed).map_err(|error| watched.explain(error))?;
        Ok(Self::new(Arc::new((object, watched)), listed.size.unwrap_or(0), prefetch_end))
    }

    fn new(object: Arc<dyn Object>, size: u64, prefetch_end: u64) -> Self {
        Self { object, size, prefetch_end: prefetch_end.min(size), windows: Mutex::default() }
    }

    /// Moves to a window that starts at `offset`, for a read of `count` bytes.
    fn advance(&self, windows: &mut Windows, offset: u64, count: usize) -> Result<()> {
        let follows = offset == windows.end();
        let grown = if follows { 4 * windows.bytes.len() } else { 0 };
        let mut bytes = std::mem::take(&mut windows.bytes);
        if windows.ahead.front().is_none_or(|next| next.range.start != offset) {
            windows.drop_ahead();
        }
        if let Some(next) = windows.ahead.pop_front() {
            bytes = next.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        } else {
            let length = (self.size - offset).min(grown.clamp(count, MAX_WINDOW_BYTES) as u64);
            bytes.resize(length as usize, 0);
            self.object.fill(&mut bytes, offset)?;
        }
        (windows.offset, windows.bytes) = (offset, bytes);
        if grown >= MAX_WINDOW_BYTES / 2 {
            self.prefetch(windows);
        }
        Ok(())
    }

    fn prefetch(&self, windows: &mut Windows) {
        while windows.ahead.len() < WINDOWS_AHEAD {
            let start = windows.ahead.back().map_or(windows.end(), |last| last.range.end);
            let end = self.prefetch_end.min(start + MAX_WINDOW_BYTES as u64);
            if start >= end {
                return;
            }
            let object = self.object.clone();
            let fetch = move || {
                let mut bytes = vec![0; (end - start) as usize];
                object.fill(&mut bytes, start).map(|()| bytes)
            };
            // Where the system refuses a thread, the caller fetches the window when it gets there.
            let Ok(thread) = thread::Builder::new().name("prefetch".into()).spawn(fetch) else {
                return;
            };
            windows.ahead.push_back(Prefetch { range: start..end, thread });
        }
    }
}

impl ReadAt for Reader {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let count = self.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..count];
        if count > MAX_WINDOW_BYTES / 2 {
            return self.object.fill(buffer, offset).map(|()| count);
        }
        let (mut windows, mut filled) = (self.windows.lock(), 0);
        while filled < count {
            let position = offset + filled as u64;
            if !(windows.offset..windows.end()).contains(&position) {
                self.advance(&mut windows, position, count - filled)?;
            }
            filled += windows.bytes.read_at(&mut buffer[filled..], position - windows.offset)?;
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    };

    use rand::{Rng, RngCore, SeedableRng, rngs::SmallRng};

    use super::*;

    struct Counted(Vec<u8>, Arc<AtomicUsize>);

    impl Object for Counted {
        fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
            self.1.fetch_add(1, Ordering::Relaxed);
            self.0.read_exact_at(buffer, offset)
        }
    }

    #[test]
    fn a_read_in_a_row_fetches_ahead_but_not_past_its_end() {
        let fetched_after = |read_bytes: u64, prefetch_end: u64| {
            let requests = Arc::new(AtomicUsize::new(0));
            let object = Arc::new(Counted(vec![0; 20 << 20], requests.clone()));
            let reader = Reader::new(object, 20 << 20, prefetch_end);
            for offset in (0..read_bytes).step_by(256 << 10) {
                reader.read_exact_at(&mut vec![0; 256 << 10], offset).unwrap();
            }
            drop(reader);
            requests.load(Ordering::Relaxed)
        };
        assert_eq!(fetched_after(6 << 20, 20 << 20), fetched_after(6 << 20, 0) + WINDOWS_AHEAD);
        assert_eq!(fetched_after(6 << 20, 6 << 20), fetched_after(6 << 20, 0));
    }

    #[test]
    fn small_reads_share_requests_and_any_read_gives_the_files_bytes() {
        let mut random = SmallRng::seed_from_u64(7);
        let mut data = vec![0; 5 << 20];
        random.fill_bytes(&mut data);
        let requests = Arc::new(AtomicUsize::new(0));
        let reader =
            Reader::new(Arc::new(Counted(data.clone(), requests.clone())), 5 << 20, 4 << 20);
        let check = |offset: usize, length: usize| {
            let mut buffer = vec![0; length];
            let count = reader.read_at(&mut buffer, offset as u64).unwrap();
            assert!(
                buffer[..count] == data[offset.min(data.len())..data.len().min(offset + length)]
            );
        };
        (0..data.len()).step_by(10_000).for_each(|offset| check(offset, 10_000));
        assert!(requests.load(Ordering::Relaxed) < 10);
        for _ in 0..300 {
            check(
                random.random_range(0..6 << 20),
                random.random_range(0..3 << 20) >> random.random_range(0..16),
            );
        }
    }
}
