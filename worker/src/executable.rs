//! The file that Plimsoll starts again as a guard or as a server.

use std::{io, path::PathBuf, sync::OnceLock};

use crate::processes;

static OTHER: OnceLock<PathBuf> = OnceLock::new();

/// Names the `plimsoll` command, in a process such as Python's that cannot stand in for it.
pub fn set_executable(path: PathBuf) {
    OTHER.get_or_init(|| path);
}

/// A name for it that other machines can use, if they share the file system.
pub fn executable_path() -> io::Result<PathBuf> {
    OTHER.get().cloned().map_or_else(std::env::current_exe, Ok)
}

/// A name for it that other processes on this machine can use, even if the file has been replaced.
pub fn executable_for_children() -> io::Result<PathBuf> {
    OTHER.get().cloned().map_or_else(processes::own_executable_for_children, Ok)
}

pub(crate) fn executable() -> io::Result<PathBuf> {
    OTHER.get().cloned().map_or_else(processes::own_executable, Ok)
}
