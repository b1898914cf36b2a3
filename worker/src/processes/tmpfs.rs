//! Which of a process's open files are in memory, on Linux.

use std::{
    fs::{self, Metadata},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use nix::unistd::Pid;

/// Each mount point, and whether its files are in memory. A later one hides an earlier.
static MOUNTS: LazyLock<Vec<(PathBuf, bool)>> = LazyLock::new(|| {
    let table = fs::read("/proc/self/mounts").unwrap_or_default();
    let mount = |line: &str| {
        let mut fields = line.split(' ').skip(1);
        let point = fields.next()?.replace(r"\040", " ");
        Some((point.into(), matches!(fields.next()?, "tmpfs" | "ramfs")))
    };
    String::from_utf8_lossy(&table).lines().filter_map(mount).collect()
});

/// Goes by the name alone, since asking a network file system could hang.
fn is_in_memory(path: &Path) -> bool {
    if path.as_os_str().as_bytes().starts_with(b"/memfd:") {
        return true;
    }
    let above = MOUNTS.iter().filter(|(point, _)| path.starts_with(point));
    above.max_by_key(|(point, _)| point.as_os_str().len()).is_some_and(|(_, in_memory)| *in_memory)
}

/// The files in memory that a process has open for writing.
pub(crate) fn open_memory_files(pid: Pid) -> Vec<(PathBuf, Metadata)> {
    let written = |link: fs::DirEntry| {
        let path = fs::read_link(link.path()).ok()?;
        // The link's own mode tells how the file was opened.
        if !path.is_absolute()
            || !is_in_memory(&path)
            || link.metadata().ok()?.permissions().mode() & 0o200 == 0
        {
            return None;
        }
        Some((path, fs::metadata(link.path()).ok().filter(Metadata::is_file)?))
    };
    let links = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    links.filter_map(written).collect()
}
