//! How `cluster` finds a server, and learns how its start or reload went.
//!
//! The server locks the file for as long as it lives, so a process id that has since gone to
//! another program is never signalled. Beside the file it leaves the last outcome.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::fd::IntoRawFd,
    path::{Path, PathBuf},
    process,
};

use nix::unistd::Pid;
use plimsoll_common::{Context, Error, Result};

use crate::side_file::{Kind, SideFile};

const PROCESS_ID: Kind = Kind {
    name: "a process id",
    recognises: |head| str::from_utf8(head).is_ok_and(|text| text.trim().parse::<u32>().is_ok()),
};
const OUTCOME: Kind = Kind {
    name: "a server's outcome",
    recognises: |head| serde_json::from_slice::<Result<()>>(head).is_ok(),
};

pub struct PidFile(PathBuf);

impl PidFile {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    fn open(&self) -> io::Result<File> {
        File::options().read(true).write(true).create(true).truncate(false).open(&self.0)
    }

    /// Holds the file until this process ends.
    pub fn claim(&self) -> Result<()> {
        SideFile::new("--pid-file", &self.0, &PROCESS_ID)?;
        SideFile::new("--pid-file", &self.outcome_path(), &OUTCOME)?;
        let claim = || {
            let mut file = self.open()?;
            file.try_lock()?;
            file.set_len(0)?;
            writeln!(file, "{}", process::id())?;
            io::Result::Ok(file.into_raw_fd())
        };
        claim().map(drop).context(|| format!("cannot claim {}", self.0.display()))
    }

    pub fn holder(&self) -> Result<Option<Pid>> {
        let file = self.open()?;
        match file.try_lock() {
            Ok(()) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
            Err(TryLockError::WouldBlock) => match io::read_to_string(file)?.trim().parse() {
                Ok(pid @ 2..) => Ok(Some(Pid::from_raw(pid))),
                _ => Err(Error::io("it holds no process id")),
            },
        }
        .context(|| self.0.display())
    }

    fn outcome_path(&self) -> PathBuf {
        self.0.with_added_extension("outcome")
    }

    pub fn report<T>(&self, outcome: &Result<T>) {
        let line = crate::launch::line(&outcome.as_ref().map(drop));
        if let Err(cause) = fs::write(self.outcome_path(), line) {
            tracing::error!("cannot write {}: {cause}", self.outcome_path().display());
        }
    }

    /// `None` until one has been written whole.
    pub fn outcome(&self) -> Option<Result<()>> {
        serde_json::from_slice(&fs::read(self.outcome_path()).ok()?).ok()
    }

    pub fn forget_outcome(&self) {
        let _ = fs::remove_file(self.outcome_path());
    }
}
