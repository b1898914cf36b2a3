//! The end of a staged file that several machines add to, one after another.
//!
//! Each opens the file, writes and closes it. That is the one pattern for which NFS promises that
//! the next machine sees the bytes.

use std::{
    fs::File,
    io,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
};

use nix::libc;
use plimsoll_common::{Error, ErrorKind, Result, io::ReadAt, location::Location};
use serde::{Deserialize, Serialize};

use super::check_close;

/// A block stays in the processor's cache between its read and its write.
const BLOCK_BYTES: u64 = 256 << 10;

/// A file at one moment. Another machine's file of the same name does not match it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileTail {
    path: Location,
    inode: u64,
    modified: (i64, i64),
    pub offset: u64,
    /// Whether what is added must be on disk before the file is published.
    syncs: bool,
}

impl FileTail {
    pub(super) fn of(path: &Path, syncs: bool) -> io::Result<Self> {
        Self::describe(&open(path)?, path, syncs)
    }

    fn describe(file: &File, path: &Path, syncs: bool) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self {
            path: path.into(),
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            offset: metadata.len(),
            syncs,
        })
    }

    /// Adds the first `len` bytes of `data`. An error is of the kind [`ErrorKind::Output`] unless
    /// `data` caused it, and may leave some of the bytes behind.
    pub fn append(&self, data: &dyn ReadAt, len: u64) -> Result<()> {
        let of_output = |error: io::Error| Error::new(ErrorKind::Output, error);
        let path = self.path.as_path();
        let file = open(path).map_err(of_output)?;
        if Self::describe(&file, path, self.syncs).map_err(of_output)? != *self {
            return Err(Error::new(ErrorKind::Output, "the staged file has been changed"));
        }
        let mut buffer = vec![0; len.min(BLOCK_BYTES) as usize];
        for start in (0..len).step_by(BLOCK_BYTES as usize) {
            let end = len.min(start + BLOCK_BYTES);
            let block = &mut buffer[..(end - start) as usize];
            data.read_exact_at(block, start)?;
            data.prefetch(end..len.min(end + BLOCK_BYTES));
            file.write_all_at(block, self.offset + start).map_err(of_output)?;
        }
        if self.syncs {
            file.sync_data().map_err(of_output)?;
        }
        check_close(&file).map_err(of_output)
    }
}

fn open(path: &Path) -> io::Result<File> {
    // A FIFO of that name must not hold up the caller.
    File::options().write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}
