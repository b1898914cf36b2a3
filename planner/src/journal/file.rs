//! The journal on disk, in a scratch folder of its own.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use plimsoll_common::{Context, Error, Result};
use plimsoll_memory::{ScratchFolder, is_at};

use super::{Record, encode};

const NAME: &str = "journal";

pub struct JournalFile {
    folder: ScratchFolder,
    /// Locked by the one process that reads and writes the journal.
    owner: Option<File>,
}

impl JournalFile {
    /// `key` is what the job is known by from one run to the next.
    pub fn new(root: &Path, key: u128) -> Self {
        Self { folder: ScratchFolder::new(root, &format!("journal-{key:032x}")), owner: None }
    }

    pub fn exists(&self) -> bool {
        self.folder.path().exists()
    }

    /// `None` if there is no journal, or it is that of a job that is still running.
    pub fn read(&mut self) -> Option<Vec<u8>> {
        if !self.exists() {
            return None;
        }
        self.own().ok()?;
        fs::read(self.folder.path().join(NAME)).ok()
    }

    /// Returns once the records are synced.
    pub fn write(&mut self, records: &[Record], replaces: bool) -> Result<()> {
        self.own()?;
        let (path, bytes) = (self.folder.path().join(NAME), encode(records, replaces));
        let write = || {
            // A new journal is put in place by a rename, so that the old one holds until then.
            let new = path.with_extension("new");
            let mut file = if replaces {
                File::create(&new)?
            } else {
                File::options().append(true).open(&path)?
            };
            file.write_all(&bytes)?;
            file.sync_data()?;
            if replaces { fs::rename(new, &path) } else { Ok(()) }
        };
        write().context(|| path.display())?;
        self.folder.keep()
    }

    /// Removes the journal, if it is this process's.
    pub fn remove(&mut self) {
        if self.owner.take().is_some() {
            self.folder.discard();
        }
    }

    fn own(&mut self) -> Result<()> {
        let path = self.folder.create()?.join("owner");
        if !self.owner.as_ref().is_some_and(|owner| is_at(owner, &path)) {
            self.owner = None;
            let owner = File::create(&path).context(|| path.display())?;
            if let Err(fs::TryLockError::WouldBlock) = owner.try_lock() {
                return Err(Error::io("the same job is running in another process"));
            }
            self.owner = Some(owner);
        }
        Ok(())
    }
}
