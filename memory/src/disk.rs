//! The scratch disk: how much of it is used, how fast it takes data, and when to stop.

use std::{
    fs::File,
    io::{Seek, Write},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use nix::sys::statvfs::fstatvfs;
use plimsoll_common::{
    Context, Error, Result,
    size::{GIB, KIB, MIB, Size},
};

/// Space is checked and claimed in steps that grow with the file, up to this.
const MAX_STEP_BYTES: u64 = 8 * MIB;
/// A disk slower than this is outrun by compressing on the same core.
const SLOW_NANOS_PER_KIB: u64 = 2500;

#[derive(Default)]
pub struct Disk {
    used_bytes: AtomicU64,
    written_bytes: AtomicU64,
    /// A running mean over recent writes.
    nanos_per_kib: AtomicU64,
    filling_up: AtomicBool,
}

impl Disk {
    pub fn used_bytes(&self) -> u64 {
        self.used_bytes.load(Relaxed)
    }

    pub fn written_bytes(&self) -> u64 {
        self.written_bytes.load(Relaxed)
    }

    pub(super) fn compression_pays(&self) -> bool {
        self.filling_up.load(Relaxed) || self.nanos_per_kib.load(Relaxed) > SLOW_NANOS_PER_KIB
    }

    fn check_room(&self, file: &File, bytes: u64) -> Result<()> {
        let space = fstatvfs(file).map_err(Error::io)?;
        #[allow(clippy::useless_conversion, reason = "these types differ between systems")]
        let [free, total] = [space.blocks_available(), space.blocks()]
            .map(|blocks| u64::from(blocks).saturating_mul(space.fragment_size().into()));
        // Some network file systems report no size at all.
        if total > 0 && free < bytes + (total / 50).min(GIB / 4) {
            return Err(Error::io(format_args!(
                "the scratch disk is almost full: {} of space left, and Plimsoll holds {} there; \
                 choose a larger one with --tmpdir or mr_task_tmpdir",
                Size(free),
                Size(self.used_bytes()),
            )));
        }
        self.filling_up.store(free < 4 * self.used_bytes(), Relaxed);
        Ok(())
    }
}

/// A file on the scratch disk. It is removed when dropped, unless it is kept.
pub(super) struct ScratchFile {
    pub path: PathBuf,
    pub kept: AtomicBool,
    disk: Arc<Disk>,
    len: u64,
}

impl ScratchFile {
    /// Takes charge of a file that is already there.
    pub fn adopt(path: PathBuf, disk: &Arc<Disk>, len: u64) -> Self {
        disk.used_bytes.fetch_add(len, Relaxed);
        Self { path, kept: AtomicBool::new(false), disk: disk.clone(), len }
    }
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        self.disk.used_bytes.fetch_sub(self.len, Relaxed);
        if !*self.kept.get_mut() {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

pub(super) struct FileWriter {
    file: File,
    scratch: ScratchFile,
    claimed_bytes: u64,
}

impl FileWriter {
    pub fn create(path: PathBuf, disk: &Arc<Disk>) -> Result<Self> {
        let file = File::create(&path).context(|| path.display())?;
        Ok(Self { file, scratch: ScratchFile::adopt(path, disk, 0), claimed_bytes: 0 })
    }

    /// Leaves a hole, which counts as used: not every file system keeps it as one.
    pub fn skip(&mut self, bytes: u64) -> Result<()> {
        self.file.seek_relative(bytes as i64).context(|| self.scratch.path.display())?;
        self.scratch.disk.used_bytes.fetch_add(bytes, Relaxed);
        self.scratch.len += bytes;
        Ok(())
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.try_append(bytes).context(|| self.scratch.path.display())
    }

    fn try_append(&mut self, bytes: &[u8]) -> Result<()> {
        let (disk, len, count) = (&self.scratch.disk, self.scratch.len, bytes.len() as u64);
        if len + count > self.claimed_bytes {
            let step = count.max((2 * len).min(MAX_STEP_BYTES));
            disk.check_room(&self.file, step)?;
            crate::platform::preallocate(&self.file, len, step);
            self.claimed_bytes = len + step;
        }
        let start = Instant::now();
        self.file.write_all(bytes)?;
        if count >= 64 * KIB {
            let nanos_per_kib = start.elapsed().as_nanos() as u64 * KIB / count;
            // The cap keeps one pause of the process from passing for a slow disk.
            let capped = nanos_per_kib.min(64 * SLOW_NANOS_PER_KIB);
            disk.nanos_per_kib
                .store((255 * disk.nanos_per_kib.load(Relaxed) + capped) / 256, Relaxed);
        }
        disk.used_bytes.fetch_add(count, Relaxed);
        disk.written_bytes.fetch_add(count, Relaxed);
        self.scratch.len += count;
        Ok(())
    }

    pub fn finish(self) -> Result<ScratchFile> {
        if self.claimed_bytes > self.scratch.len {
            self.file.set_len(self.scratch.len).context(|| self.scratch.path.display())?;
        }
        Ok(self.scratch)
    }
}
