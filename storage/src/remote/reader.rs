//! Reads a remote file. Each request costs a round trip, so small reads in a row share one.

use std::sync::Arc;

use parking_lot::Mutex;
use plimsoll_common::{Context, Error, ErrorKind, Result, io::ReadAt, location::InputFile};

use super::{Object, Store};
use crate::item::{Item, changed};

const MAX_WINDOW_BYTES: usize = 2 << 20;

pub struct Reader {
    object: Box<dyn Object>,
    size: u64,
    window: Mutex<Window>,
}

#[derive(Default)]
struct Window {
    offset: u64,
    bytes: Vec<u8>,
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
    pub fn open(store: Arc<dyn Store>, key: String, listed: &InputFile) -> Result<Self> {
        let watched = Watched { store, key, listed: listed.clone() };
        let object =
            watched.store.open(&watched.key, listed).map_err(|error| watched.explain(error))?;
        Ok(Self::new(Box::new((object, watched)), listed.size.unwrap_or(0)))
    }

    fn new(object: Box<dyn Object>, size: u64) -> Self {
        Self { object, size, window: Mutex::default() }
    }
}

impl ReadAt for Reader {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let rest = self.size.saturating_sub(offset);
        let count = rest.min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..count];
        if count == 0 {
            return Ok(0);
        }
        if count > MAX_WINDOW_BYTES / 2 {
            return self.object.fill(buffer, offset).map(|()| count);
        }
        let mut window = self.window.lock();
        let end = window.offset + window.bytes.len() as u64;
        if offset < window.offset || offset + count as u64 > end {
            let follows = (window.offset..=end).contains(&offset);
            let ahead = if follows { window.bytes.len() * 4 } else { 0 };
            let length = rest.min(ahead.clamp(count, MAX_WINDOW_BYTES) as u64) as usize;
            let mut bytes = std::mem::take(&mut window.bytes);
            bytes.resize(length, 0);
            self.object.fill(&mut bytes, offset)?;
            *window = Window { offset, bytes };
        }
        window.bytes.read_at(buffer, offset - window.offset)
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
    fn small_reads_share_requests_and_any_read_gives_the_files_bytes() {
        let mut random = SmallRng::seed_from_u64(7);
        let mut data = vec![0; 5 << 20];
        random.fill_bytes(&mut data);
        let requests = Arc::new(AtomicUsize::new(0));
        let reader = Reader::new(Box::new(Counted(data.clone(), requests.clone())), 5 << 20);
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
