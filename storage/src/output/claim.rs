//! The hidden name beside a local output, and the lock that keeps a second run away from it.

use std::{
    ffi::OsStr,
    fs::{self, File, Metadata, TryLockError},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use nix::{libc, unistd::geteuid};
use plimsoll_common::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::local::{identity, if_present};

/// Leaves room for the affixes within the usual 255 bytes of a name.
const MAX_STEM_BYTES: usize = 200;
const STICKY: u32 = 0o1000;

/// The same for every run, so that the next one can resume into it or clear it.
pub fn hidden_beside(output: &Path) -> PathBuf {
    let name = output.file_name().unwrap_or_default().as_bytes();
    let hash = format!("{:016x}", xxh3_64(name));
    let stem = if name.len() > MAX_STEM_BYTES { hash.as_bytes() } else { name };
    output.with_file_name(OsStr::from_bytes(&[b".", stem, b".plimsoll"].concat()))
}

pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Opens or creates `path`, and locks it until it is closed. `None` asks for another try: the
/// holder before us has removed it meanwhile.
pub fn lock(path: &Path, mode: u32) -> Result<Option<File>> {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(mode).custom_flags(libc::O_NOFOLLOW);
    let file = options.open(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Err(busy()),
        Err(TryLockError::Error(error)) => {
            let folder = parent(path).display();
            tracing::warn!("{folder} has no locks ({error}): start no second job on this output");
        }
    }
    Ok(is_at(&file, path)?.then_some(file))
}

pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let named = if_present(fs::symlink_metadata(path))?;
    Ok(named.as_ref().map(identity) == Some(identity(&file.metadata()?)))
}

pub fn busy() -> Error {
    Error::usage("another job is writing this output")
}

/// In a folder like `/tmp`, anyone can put something under a predictable name.
pub fn check_ours(path: &Path, metadata: &Metadata) -> Result<()> {
    let shared = || fs::metadata(parent(path)).is_ok_and(|folder| folder.mode() & STICKY != 0);
    if metadata.is_symlink() || metadata.uid() != geteuid().as_raw() && shared() {
        let path = path.display();
        return Err(Error::usage(format_args!("{path} is in the way, and is not this user's")));
    }
    Ok(())
}

pub fn sync(path: &Path) -> io::Result<()> {
    match File::open(path)?.sync_all() {
        // Some file systems have no way to sync a folder.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        result => result,
    }
}
