//! Files on a POSIX file system.

mod read;
mod tree;

use std::{fs::Metadata, io, os::unix::fs::MetadataExt};

pub use read::{Reader, check_unchanged, is_same_file, list_stdin, open};
pub use tree::Files;

fn version(metadata: &Metadata) -> u64 {
    metadata.mtime().wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec()) as u64
}

pub fn identity(metadata: &Metadata) -> u128 {
    u128::from(metadata.dev()) << 64 | u128::from(metadata.ino())
}

/// Turns "there is nothing at that path" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | InvalidFilename) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}
