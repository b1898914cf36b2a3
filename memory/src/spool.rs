//! Bytes that are written once and read later, from memory or from a file. Readers cannot tell.

use std::{
    fs::File,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use parking_lot::{RwLock, RwLockUpgradableReadGuard};
use plimsoll_common::{Context, Error, Result, io::ReadAt, size::MIB};

use super::{
    Budget, Buffer, Disk, Pool, ScratchFolder,
    disk::{FileWriter, ScratchFile},
};

/// One huge page. All large segments have this size, so any freed one can be used again.
const SEGMENT_BYTES: usize = 2 << 20;
const SMALL_SEGMENT_BYTES: usize = 256 << 10;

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
        let mut file = FileWriter::create(self.folder.create()?.join(name), &self.disk)?;
        file.skip(start)?;
        memory.slices(0).try_for_each(|bytes| file.append(bytes))?;
        Ok(file)
    }
}

#[derive(Default)]
struct Segments {
    /// Each with the offset at which it starts.
    buffers: Vec<(usize, Buffer)>,
    len: usize,
}

impl Segments {
    /// The bytes from `offset` on.
    fn slices(&self, offset: usize) -> impl Iterator<Item = &[u8]> {
        let first = self.buffers.partition_point(|(start, buffer)| start + buffer.len() <= offset);
        self.buffers[first..].iter().filter_map(move |(start, buffer)| {
            buffer.get(offset.saturating_sub(*start)..buffer.len().min(self.len - start))
        })
    }

    /// Copies as much as fits in the last buffer, and returns the rest.
    fn fill<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let Some((start, buffer)) = self.buffers.last_mut() else { return bytes };
        let free = &mut buffer[self.len - *start..];
        let (now, later) = bytes.split_at(bytes.len().min(free.len()));
        free[..now.len()].copy_from_slice(now);
        self.len += now.len();
        later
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
            match self.next_segment(bytes.len()) {
                Some(buffer) => self.memory.buffers.push((self.memory.len, buffer)),
                None => {
                    let memory = std::mem::take(&mut self.memory);
                    self.file = Some(self.spooler.write_file(&self.name, &memory, 0)?);
                    self.budget = Budget::new(self.spooler.pool.reservation());
                }
            }
        }
    }

    fn next_segment(&self, wanted: usize) -> Option<Buffer> {
        let Spooler { pool, under_high_mark, .. } = &self.spooler;
        let ledger = pool.ledger();
        let bytes = match self.memory.len {
            0 if wanted < SMALL_SEGMENT_BYTES / 2 => wanted,
            _ if ledger.marks().max < 32 * MIB => SMALL_SEGMENT_BYTES,
            _ => SEGMENT_BYTES,
        };
        let refused = if *under_high_mark {
            pool.is_scarce() || ledger.used() + bytes as u64 > ledger.marks().high
        } else {
            // What has begun in memory may go on up to the maximum, and so is not written twice.
            pool.is_scarce() && self.memory.len == 0
        };
        if refused { None } else { self.budget.buffer(bytes).ok() }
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
        let Place { memory: Some(Segments { buffers, .. }), file: None, start } = &mut *place
        else {
            return;
        };
        let spent =
            buffers.partition_point(|(start, buffer)| start + buffer.len() < offset as usize);
        let freed: Vec<_> = buffers.drain(..spent).collect();
        *start = buffers.first().map_or(0, |(start, _)| *start as u64);
        drop(place);
        drop(freed);
    }

    pub fn move_to_disk(&self) -> Result<()> {
        self.copy_to_disk()?;
        self.place.write().memory = None;
        Ok(())
    }

    pub fn free_memory_if_on_disk(&self) {
        let mut place = self.place.write();
        if place.file.is_some() {
            place.memory = None;
        }
    }

    /// Makes the file outlast this process and a loss of power. The folder is not synced. False if
    /// the spool has been trimmed.
    pub fn save(&self) -> Result<bool> {
        if self.place.read().start > 0 {
            return Ok(false);
        }
        self.copy_to_disk()?;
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
        let (mut buffer, mut offset) = (vec![0; SMALL_SEGMENT_BYTES], 0);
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

    #[test]
    fn what_is_left_of_a_trimmed_spool_reads_the_same_from_disk() {
        let root = tempfile::tempdir().unwrap();
        let spooler = Spooler {
            pool: Pool::with_max("shm", 24 * MIB),
            folder: Arc::new(ScratchFolder::new(root.path(), "job")),
            disk: Arc::default(),
            under_high_mark: false,
        };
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
