//! Bytes that are written once and read later, from memory or from a file. Readers cannot tell.

use std::{
    fs::File,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use parking_lot::{RwLock, RwLockUpgradableReadGuard};
use plimsoll_common::{Context, Error, Result, io::ReadAt, size::MIB};

use super::{
    Budget, Disk, Pool, ScratchFolder,
    disk::{FileWriter, ScratchFile},
    segments::Segments,
};

/// A pool below this cannot spare a huge page for each spool.
const SMALL_POOL_BYTES: u64 = 32 * MIB;
const DRAIN_BYTES: usize = 256 << 10;

/// Makes spools in one pool and one folder.
#[derive(Clone)]
pub struct Spooler {
    pub pool: Pool,
    pub folder: Arc<ScratchFolder>,
    pub disk: Arc<Disk>,
    /// Whether spools stop short of making the pool scarce, as they must where tasks share it.
    pub under_high_mark: bool,
}

impl Spooler {
    pub fn writer(&self, name: String) -> SpoolWriter {
        let budget = Budget::new(self.pool.reservation());
        let memory = Segments::default();
        SpoolWriter { spooler: self.clone(), name, budget, memory, file: None }
    }

    /// Removes the files of all spools, also of those that a stuck thread still holds.
    pub fn discard(&self) {
        self.folder.discard();
    }

    /// Takes over the file that an earlier process saved, if it is there in full.
    pub fn adopt(&self, name: String, len: u64) -> Option<Spool> {
        let path = self.folder.path().join(&name);
        path.metadata().ok().filter(|metadata| metadata.len() == len)?;
        let file = ScratchFile::adopt(path, &self.disk, len);
        file.kept.store(true, Relaxed);
        let place = RwLock::new(Place { memory: None, file: Some(file), start: 0 });
        Some(Spool { spooler: self.clone(), name, place })
    }

    fn write_file(&self, name: &str, memory: &Segments, start: u64) -> Result<FileWriter> {
        let create = || FileWriter::create(self.folder.create()?.join(name), &self.disk);
        // Someone may be removing the folder at this very moment.
        let mut file = create().or_else(|_| create())?;
        file.skip(start)?;
        memory.slices(0).try_for_each(|bytes| file.append(bytes))?;
        Ok(file)
    }
}

pub struct SpoolWriter {
    spooler: Spooler,
    name: String,
    budget: Budget,
    memory: Segments,
    file: Option<FileWriter>,
}

impl SpoolWriter {
    pub fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        loop {
            if let Some(file) = &mut self.file {
                return file.append(bytes);
            }
            bytes = self.memory.fill(bytes);
            if bytes.is_empty() {
                return Ok(());
            }
            if !self.try_grow(bytes.len()) {
                let memory = std::mem::take(&mut self.memory);
                self.file = Some(self.spooler.write_file(&self.name, &memory, 0)?);
                self.budget = Budget::new(self.spooler.pool.reservation());
            }
        }
    }

    fn try_grow(&mut self, wanted: usize) -> bool {
        let Spooler { pool, under_high_mark, .. } = &self.spooler;
        let ledger = pool.ledger();
        let bytes = self.memory.next_size(wanted, ledger.marks().max >= SMALL_POOL_BYTES);
        let has_room = if *under_high_mark {
            !pool.is_scarce() && bytes as u64 <= ledger.room_below_high()
        } else {
            // What has begun in memory may go on up to the maximum, and so is not written twice.
            let may_begin = !pool.is_scarce();
            (may_begin || !self.memory.is_empty()) && bytes as u64 <= ledger.room_below_max()
        };
        has_room && self.memory.grow(bytes, &self.budget).is_ok()
    }

    pub fn is_on_disk(&self) -> bool {
        self.file.is_some()
    }

    pub fn wants_compression(&self) -> bool {
        self.is_on_disk() && self.spooler.disk.compression_pays()
    }

    pub fn finish(self) -> Result<Spool> {
        let file = self.file.map(FileWriter::finish).transpose()?;
        let place = Place { memory: file.is_none().then_some(self.memory), file, start: 0 };
        Ok(Spool { spooler: self.spooler, name: self.name, place: RwLock::new(place) })
    }
}

pub struct Spool {
    spooler: Spooler,
    name: String,
    place: RwLock<Place>,
}

/// At least one of the two is there.
struct Place {
    memory: Option<Segments>,
    file: Option<ScratchFile>,
    /// The bytes before this have been freed.
    start: u64,
}

impl Spool {
    pub fn is_in_memory(&self) -> bool {
        self.place.read().memory.is_some()
    }

    /// Frees the memory that holds only bytes before `offset`. What is left is never saved.
    pub fn trim(&self, offset: u64) {
        let mut place = self.place.write();
        let Place { memory: Some(memory), file: None, start } = &mut *place else { return };
        let freed = memory.remove_before(offset as usize);
        *start = memory.start() as u64;
        drop(place);
        drop(freed);
    }

    pub fn move_to_disk(&self) -> Result<()> {
        self.forget_removed_file();
        self.copy_to_disk()?;
        self.place.write().memory = None;
        Ok(())
    }

    pub fn free_memory_if_on_disk(&self) {
        self.forget_removed_file();
        let mut place = self.place.write();
        if place.file.is_some() {
            place.memory = None;
        }
    }

    /// Makes the file outlast this process and a loss of power. The folder is not synced. False if
    /// the spool has been trimmed, or someone has removed its only copy.
    pub fn save(&self) -> Result<bool> {
        if self.place.read().start > 0 {
            return Ok(false);
        }
        self.forget_removed_file();
        self.copy_to_disk()?;
        if self.is_file_missing() {
            return Ok(false);
        }
        let path = self.spooler.folder.path().join(&self.name);
        if let Err(error) = File::open(&path).and_then(|file| file.sync_data()) {
            // The system may have dropped the file's bytes, and would not say so a second time.
            let mut place = self.place.write();
            if place.memory.is_some() {
                place.file = None;
            } else {
                let _ = std::fs::remove_file(&path);
            }
            return Err(error).context(|| path.display());
        }
        self.set_kept(true);
        Ok(true)
    }

    pub fn set_kept(&self, kept: bool) {
        if let Some(file) = &self.place.read().file {
            file.kept.store(kept, Relaxed);
        }
    }

    fn is_file_missing(&self) -> bool {
        matches!(self.spooler.folder.path().join(&self.name).try_exists(), Ok(false))
    }

    /// Where the bytes are in memory too, a file that someone has removed can be written again.
    fn forget_removed_file(&self) {
        let place = self.place.upgradable_read();
        if place.memory.is_some() && place.file.is_some() && self.is_file_missing() {
            RwLockUpgradableReadGuard::upgrade(place).file = None;
        }
    }

    fn copy_to_disk(&self) -> Result<()> {
        let place = self.place.upgradable_read();
        if let Place { memory: Some(memory), file: None, start } = &*place {
            let file = self.spooler.write_file(&self.name, memory, *start)?.finish()?;
            RwLockUpgradableReadGuard::upgrade(place).file = Some(file);
        }
        Ok(())
    }

    /// Passes all the bytes to `take`, without a copy where they are in memory.
    pub fn drain(self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if let Some(memory) = &self.place.read().memory {
            return memory.slices(0).try_for_each(take);
        }
        let (mut buffer, mut offset) = (vec![0; DRAIN_BYTES], 0);
        loop {
            match self.read_at(&mut buffer, offset)? {
                0 => return Ok(()),
                count => take(&buffer[..count]).map(|()| offset += count as u64)?,
            }
        }
    }
}

impl ReadAt for Spool {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let place = self.place.read();
        if offset < place.start {
            return Err(Error::io("that part of it has been freed"));
        }
        if let Place { memory: None, file: Some(ScratchFile { path, .. }), .. } = &*place {
            // Opening for each read costs little beside the read, and a merge holds no descriptor.
            let file = File::open(path).context(|| path.display())?;
            return file.read_at(buffer, offset).context(|| path.display());
        }
        let mut filled = 0;
        for bytes in place.memory.iter().flat_map(|memory| memory.slices(offset as usize)) {
            let count = bytes.len().min(buffer.len() - filled);
            buffer[filled..][..count].copy_from_slice(&bytes[..count]);
            filled += count;
            if filled == buffer.len() {
                break;
            }
        }
        Ok(filled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spooler(root: &std::path::Path, max_bytes: u64) -> Spooler {
        Spooler {
            pool: Pool::with_max("shm", max_bytes),
            folder: Arc::new(ScratchFolder::new(root, "job")),
            disk: Arc::default(),
            under_high_mark: false,
        }
    }

    fn spool(spooler: &Spooler, name: &str, bytes: &[u8], step: usize) -> Spool {
        let mut writer = spooler.writer(name.into());
        for piece in bytes.chunks(step) {
            writer.append(piece).unwrap();
        }
        writer.finish().unwrap()
    }

    #[test]
    fn memory_follows_the_length() {
        let root = tempfile::tempdir().unwrap();
        let spooler = spooler(root.path(), 1000 * MIB);
        for len in [1, 30, 5000, 140_000, 300_000, 1_100_000, 7_000_000] {
            let bytes: Vec<u8> = (0..len).map(|at| (at % 251) as u8).collect();
            for step in [17, 4096, 250_000, len] {
                let spool = spool(&spooler, "run", &bytes, step);
                let used = spooler.pool.ledger().used() as usize;
                assert!((len..=3 * len).contains(&used), "{used} for {len} in steps of {step}");
                let mut read = vec![0; len];
                spool.read_exact_at(&mut read, 0).unwrap();
                assert!(read == bytes);
            }
        }
    }

    #[test]
    fn the_pages_of_a_freed_spool_serve_the_next_up_to_a_limit() {
        let root = tempfile::tempdir().unwrap();
        let spooler = spooler(root.path(), 1000 * MIB);
        let bytes = vec![7; 80 << 20];
        drop(spool(&spooler, "first", &bytes, bytes.len()));
        assert_eq!((spooler.pool.ledger().used(), spooler.pool.status().used_bytes), (0, 64 * MIB));
        let _second = spool(&spooler, "second", &bytes[..10 << 20], bytes.len());
        assert_eq!(spooler.pool.status().used_bytes, 64 * MIB);
    }

    #[test]
    fn after_its_folder_is_removed_a_spool_is_saved_again_if_it_is_in_memory() {
        let root = tempfile::tempdir().unwrap();
        let spooler = spooler(root.path(), MIB);
        let [in_memory, on_disk] = ["a", "b"].map(|name| spool(&spooler, name, b"bytes", 5));
        assert_eq!(in_memory.save(), Ok(true));
        on_disk.move_to_disk().unwrap();
        std::fs::remove_dir_all(root.path()).unwrap();

        in_memory.free_memory_if_on_disk();
        assert_eq!((in_memory.save(), on_disk.save()), (Ok(true), Ok(false)));
        assert_eq!(std::fs::read(spooler.folder.path().join("a")).unwrap(), b"bytes");
    }

    #[test]
    fn what_is_left_of_a_trimmed_spool_reads_the_same_from_disk() {
        let root = tempfile::tempdir().unwrap();
        let spooler = spooler(root.path(), 24 * MIB);
        let bytes: Vec<u8> = (0..1 << 18).flat_map(u32::to_le_bytes).collect();
        let mut writer = spooler.writer("run".into());
        writer.append(&bytes).unwrap();
        let (spool, kept) = (writer.finish().unwrap(), 600_000);
        spool.trim(kept as u64);
        assert_eq!(spooler.pool.ledger().used(), MIB / 2);
        spool.move_to_disk().unwrap();
        assert_eq!(spooler.pool.ledger().used(), 0);
        let mut rest = vec![0; bytes.len() - kept];
        spool.read_exact_at(&mut rest, kept as u64).unwrap();
        assert!(rest == bytes[kept..]);
        assert!(spool.read_at(&mut rest, 0).is_err());
    }
}
