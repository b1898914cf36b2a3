//! Files that programs write to tmpfs. They take memory, but no process is charged for it.
//!
//! A file is a task's once one of its programs is seen writing it. So is all that is in a folder
//! around that file, if the folder is younger than the task.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, Metadata},
    mem,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use nix::unistd::Pid;
use parking_lot::Mutex;

use crate::processes::{self, Throttle};

/// Files are stamped by a clock that lags by a tick.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A device and an inode.
type FileId = (u64, u64);

/// The files of all running tasks, so that one that several write counts once.
static CLAIMED: Mutex<BTreeSet<FileId>> = Mutex::new(BTreeSet::new());

pub struct MemoryFile {
    id: FileId,
    path: PathBuf,
    /// What it held before the task wrote to it.
    earlier_bytes: u64,
    bytes: u64,
}

impl MemoryFile {
    /// What the task has added.
    pub fn bytes(&self) -> u64 {
        self.bytes.saturating_sub(self.earlier_bytes)
    }

    /// Looks again after the task has ended. Any growth since then is another task's.
    pub fn is_still_held(&mut self) -> bool {
        self.bytes = self.bytes.min(self.present_bytes().unwrap_or(0));
        self.bytes() > 0
    }

    fn present_bytes(&self) -> Option<u64> {
        let metadata = fs::symlink_metadata(&self.path).ok()?;
        (id_of(&metadata) == self.id).then(|| held_bytes(&metadata))
    }
}

/// The files of one task.
pub(crate) struct MemoryFiles {
    started: SystemTime,
    files: BTreeMap<FileId, MemoryFile>,
    folders: BTreeSet<PathBuf>,
    bytes: u64,
    throttle: Throttle,
}

impl Default for MemoryFiles {
    fn default() -> Self {
        Self {
            started: SystemTime::now() - CLOCK_TICK,
            files: BTreeMap::new(),
            folders: BTreeSet::new(),
            bytes: 0,
            throttle: Throttle::default(),
        }
    }
}

impl MemoryFiles {
    pub fn measure(&mut self, members: &[Pid]) -> u64 {
        if self.throttle.is_due() {
            let mut throttle = mem::take(&mut self.throttle);
            throttle.time(|| self.look(members));
            self.throttle = throttle;
        }
        self.bytes
    }

    /// The files that are still there, once the programs have ended.
    pub fn take(&mut self) -> Vec<MemoryFile> {
        self.look(&[]);
        self.folders.clear();
        self.release_claims();
        mem::take(&mut self.files).into_values().collect()
    }

    fn look(&mut self, members: &[Pid]) {
        let mut seen = BTreeMap::new();
        for &pid in members {
            for (path, metadata) in processes::open_memory_files(pid) {
                if let Some(folder) = self.new_folder_around(&path, metadata.dev()) {
                    self.folders.insert(folder.into());
                }
                seen.insert(id_of(&metadata), (path, metadata));
            }
        }
        for folder in &self.folders {
            list_files(folder, &mut seen);
        }
        for (&id, (path, metadata)) in &seen {
            if CLAIMED.lock().insert(id) {
                let earlier_bytes = if self.is_new(metadata) { 0 } else { held_bytes(metadata) };
                self.files
                    .insert(id, MemoryFile { id, path: path.clone(), earlier_bytes, bytes: 0 });
            }
        }
        self.files.retain(|id, file| {
            // An open file may have no name any more.
            let open_bytes = seen.get(id).map(|(_, metadata)| held_bytes(metadata));
            let Some(bytes) = open_bytes.or_else(|| file.present_bytes()) else {
                CLAIMED.lock().remove(id);
                return false;
            };
            file.bytes = bytes;
            file.earlier_bytes = file.earlier_bytes.min(bytes);
            true
        });
        self.bytes = self.files.values().map(MemoryFile::bytes).sum();
    }

    fn is_new(&self, metadata: &Metadata) -> bool {
        metadata.created().is_ok_and(|created| created >= self.started)
    }

    /// The outermost folder around `file` that is younger than the task.
    fn new_folder_around<'a>(&self, file: &'a Path, device: u64) -> Option<&'a Path> {
        let is_new = |folder: &&Path| {
            fs::metadata(folder).is_ok_and(|folder| folder.dev() == device && self.is_new(&folder))
        };
        file.ancestors().skip(1).take_while(is_new).last()
    }

    fn release_claims(&self) {
        for id in self.files.keys() {
            CLAIMED.lock().remove(id);
        }
    }
}

impl Drop for MemoryFiles {
    fn drop(&mut self) {
        self.release_claims();
    }
}

fn list_files(top: &Path, found: &mut BTreeMap<FileId, (PathBuf, Metadata)>) {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(metadata) if metadata.is_dir() => folders.push(entry.path()),
                Ok(metadata) if metadata.is_file() => {
                    found.insert(id_of(&metadata), (entry.path(), metadata));
                }
                _ => {}
            }
        }
    }
}

fn id_of(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

fn held_bytes(metadata: &Metadata) -> u64 {
    metadata.blocks() * 512
}
