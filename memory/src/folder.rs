//! Private folders in the scratch area, and the removal of those that dead processes left.
//!
//! Whoever uses a folder holds a shared lock on a file in it. A folder that nobody holds is
//! litter, unless it is marked as one that a job can resume from.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

use nix::unistd::geteuid;
use parking_lot::Mutex;
use plimsoll_common::{Context, Error, Result};

const PREFIX: &str = "plimsoll.";
const LOCK_NAME: &str = "lock";
const KEEP_NAME: &str = "keep";
const KEEP_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Made on first use, so that a small job never touches the disk. Dropping it removes the folder
/// unless it is kept, or another process still holds it.
pub struct ScratchFolder {
    path: PathBuf,
    lock: Mutex<Option<File>>,
}

impl ScratchFolder {
    pub fn new(root: &Path, name: &str) -> Self {
        Self { path: root.join(format!("{PREFIX}{name}")), lock: Mutex::new(None) }
    }

    /// Where the folder is or would be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the folder, or makes it again if someone has removed it.
    pub fn create(&self) -> Result<&Path> {
        let mut lock = self.lock.lock();
        lock.take_if(|file| !is_at(file, &self.path.join(LOCK_NAME)));
        while lock.is_none() {
            *lock =
                self.try_hold().context(|| format!("scratch folder {}", self.path.display()))?;
        }
        Ok(&self.path)
    }

    /// Holds the folder if an earlier process has left it.
    pub fn reopen(&self) -> Result<bool> {
        if self.path.exists() { self.create().map(|_| true) } else { Ok(false) }
    }

    /// `None` if a sweep took the folder away meanwhile.
    fn try_hold(&self) -> Result<Option<File>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        let path = self.path.join(LOCK_NAME);
        let held = || -> io::Result<Option<File>> {
            // In a folder like /tmp, anyone can put something under a predictable name.
            if !is_ours(&self.path)? || self.path.parent().is_some_and(is_anothers) {
                return Err(Error::io("it belongs to another user; choose a --tmpdir").into());
            }
            let file = File::options().read(true).append(true).create(true).open(&path)?;
            // Some cluster file systems have no locks. Then nothing is swept there either.
            let _ = file.lock_shared();
            Ok((file.metadata()?.ino() == fs::metadata(&path)?.ino()).then_some(file))
        };
        match held() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            result => Ok(result?),
        }
    }

    /// Lets the folder outlive this process, for seven days from now.
    pub fn keep(&self) -> Result<()> {
        let folder = self.create()?;
        fs::write(folder.join(KEEP_NAME), "\n")?;
        for path in [folder, folder.parent().unwrap_or(folder)] {
            File::open(path)?.sync_all()?;
        }
        Ok(())
    }

    /// Undoes [`Self::keep`].
    pub fn stop_keeping(&self) {
        let _ = fs::remove_file(self.path.join(KEEP_NAME));
    }

    /// Removes the folder now, whoever else holds it.
    pub fn discard(&self) {
        let mut lock = self.lock.lock();
        *lock = None;
        if is_ours(&self.path).unwrap_or(false) {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        if self.lock.get_mut().take().is_some() {
            let _ = remove_if_litter(&self.path);
        }
    }
}

/// Removes what killed processes left under `root`, and what has waited too long for a resume.
pub fn sweep(root: &Path) {
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()) {
            let _ = remove_if_litter(&entry.path());
        }
    }
}

fn remove_if_litter(folder: &Path) -> io::Result<()> {
    let kept = fs::metadata(folder.join(KEEP_NAME)).and_then(|keep| keep.modified());
    let is_kept = kept.is_ok_and(|time| time.elapsed().unwrap_or_default() < KEEP_FOR);
    if !is_kept && is_ours(folder)? {
        // Without its lock file, a folder is either new or not one of ours at all.
        let lock = File::options().write(true).open(folder.join(LOCK_NAME))?;
        lock.try_lock()?;
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}

/// False once an open file has been removed from `path`, or replaced there.
pub fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), fs::metadata(path)) {
        (Ok(open), Ok(named)) => open.ino() == named.ino(),
        _ => false,
    }
}

fn is_ours(folder: &Path) -> io::Result<bool> {
    let metadata = fs::symlink_metadata(folder)?;
    Ok(metadata.is_dir() && metadata.uid() == geteuid().as_raw())
}

/// Whether someone else owns a folder that was meant to be this user's alone.
fn is_anothers(folder: &Path) -> bool {
    let is_default = folder.ends_with(format!("plimsoll-{}", geteuid()));
    is_default && !is_ours(folder).unwrap_or(true)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_sweep_takes_only_what_nobody_holds_or_keeps() {
        let root = tempfile::tempdir().unwrap();
        let made = |name: &str| {
            let folder = ScratchFolder::new(root.path(), name);
            folder.create().unwrap();
            folder
        };
        let [held, killed, kept, expired] = ["held", "killed", "kept", "expired"].map(made);
        kept.keep().unwrap();
        expired.keep().unwrap();
        let keep = File::open(expired.path().join(KEEP_NAME)).unwrap();
        keep.set_modified(SystemTime::now() - KEEP_FOR).unwrap();
        for folder in [&killed, &kept, &expired] {
            folder.lock.lock().take();
        }
        let users = root.path().join("plimsoll.notes");
        fs::create_dir(&users).unwrap();

        sweep(root.path());

        let left = [&held, &killed, &kept, &expired].map(|folder| folder.path().exists());
        assert_eq!(left, [true, false, true, false]);
        assert!(users.exists());
        assert_eq!(fs::metadata(held.path()).unwrap().mode() & 0o777, 0o700);
    }
}
