//! Records that lie in scratch space between jobs: a user's items, and persisted datasets.

use std::{
    fs::{File, TryLockError},
    io::Write,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::SystemTime,
};

use parking_lot::Mutex;
use plimsoll_common::{Context, Result, calls::FrameHeader};
use plimsoll_functions::FRAME_BYTES;
use plimsoll_memory::ScratchFolder;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_128;

use super::graph::{Node, Origin};

/// Frames start small and grow, so that even a few slow items can be shared among tasks.
const FRAMES_PER_DOUBLING: usize = 256;

/// A file or folder of frames, which is removed when the last dataset that needs it is gone.
pub(super) struct Stored {
    pub folder: ScratchFolder,
    pub path: PathBuf,
    /// A function made its records, so some may be of types that only a worker can read.
    pub may_be_opaque: bool,
    /// Locked while a persisted dataset uses the folder.
    _claim: Option<File>,
    is_spared: AtomicBool,
}

impl Stored {
    /// A folder for a persisted dataset. The next run of the program gets the same one, but two
    /// datasets that live at once never do.
    pub fn claim(root: &Path, identity: u128) -> Result<Self> {
        for number in 0.. {
            let folder = ScratchFolder::new(root, &format!("persisted-{identity:032x}-{number}"));
            let claim = File::create(folder.create()?.join("claim"))?;
            if !matches!(claim.try_lock(), Err(TryLockError::WouldBlock)) {
                let (path, is_spared) = (folder.path().join("records"), AtomicBool::new(false));
                return Ok(Self {
                    folder,
                    path,
                    may_be_opaque: false,
                    _claim: Some(claim),
                    is_spared,
                });
            }
        }
        unreachable!("a process holds only so many files")
    }

    /// Lets the folder outlast a process that is killed.
    pub fn keep(&self) -> Result<()> {
        self.folder.keep()
    }

    /// Whether a folder that is kept also stays when this is dropped.
    pub fn spare(&self, is_spared: bool) {
        self.is_spared.store(is_spared, Relaxed);
    }

    /// The file has the same name and time whenever it has the same content, so a job that reads
    /// it can be resumed.
    pub fn of_content(root: &Path, name: &str, content: &[u8], salt: u128) -> Result<Self> {
        let folder = ScratchFolder::new(root, &format!("{name}-{:032x}", xxh3_128(content) ^ salt));
        let path = folder.create()?.join(name);
        if !path.exists() {
            write_once(&path, content).context(|| path.display())?;
        }
        Ok(Self { folder, path, may_be_opaque: false, _claim: None, is_spared: false.into() })
    }
}

impl Drop for Stored {
    fn drop(&mut self) {
        if !self.is_spared.load(Relaxed) {
            self.folder.stop_keeping();
        }
    }
}

fn write_once(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(content)?;
    File::set_modified(file.as_file(), SystemTime::UNIX_EPOCH)?;
    // Another process may have been quicker, and its file is as good.
    match file.persist_noclobber(path) {
        Err(refusal) if !path.exists() => Err(refusal.error),
        _ => Ok(()),
    }
}

/// Gathers the encoded items of a dataset.
#[derive(Default)]
pub struct ItemWriter {
    frames: Vec<u8>,
    frame_count: usize,
    frame: Vec<u8>,
    in_frame: u64,
    count: u64,
}

impl ItemWriter {
    /// `encode` appends one value.
    pub fn push<E>(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        encode(&mut self.frame)?;
        self.in_frame += 1;
        let doublings = (self.frame_count / FRAMES_PER_DOUBLING).min(32);
        if self.frame.len() >= FRAME_BYTES || self.in_frame >= 1 << doublings {
            self.end_frame();
        }
        Ok(())
    }

    fn end_frame(&mut self) {
        let header = FrameHeader { bytes: self.frame.len() as u64, records: self.in_frame };
        self.frames.extend(header.to_bytes());
        self.frames.append(&mut self.frame);
        self.count += std::mem::take(&mut self.in_frame);
        self.frame_count += 1;
    }

    /// With `is_one_to_a_task`, each item stands for much work, such as a file to read.
    /// `classes` is set where some are opaque, and stands for the code of their types.
    pub fn finish(mut self, classes: Option<u128>, is_one_to_a_task: bool) -> Node {
        if self.in_frame > 0 {
            self.end_frame();
        }
        self.frames.extend(FrameHeader { bytes: 0, records: self.count }.to_bytes());
        let tasks = is_one_to_a_task.then_some(self.frame_count.max(1) as u32);
        let state = Mutex::new(State::InMemory(self.frames));
        Node::new(Origin::Items(Items { state, classes, tasks }))
    }
}

pub(super) struct Items {
    state: Mutex<State>,
    classes: Option<u128>,
    pub tasks: Option<u32>,
}

enum State {
    InMemory(Vec<u8>),
    Written(Arc<Stored>),
}

impl Items {
    /// Writes them under `root`, the first time that a job needs them.
    pub fn stored(&self, root: &Path) -> Result<Arc<Stored>> {
        let mut state = self.state.lock();
        let mut stored = match &*state {
            State::Written(stored) => return Ok(stored.clone()),
            State::InMemory(frames) => {
                Stored::of_content(root, "items", frames, self.classes.unwrap_or(0))?
            }
        };
        stored.may_be_opaque = self.classes.is_some();
        let stored = Arc::new(stored);
        *state = State::Written(stored.clone());
        Ok(stored)
    }
}
