//! Processes on the BSDs and other systems, through `sysinfo`.

use std::{
    env,
    ffi::CStr,
    fs::{File, Metadata},
    io,
    path::PathBuf,
    sync::LazyLock,
};

use nix::unistd::Pid;
use parking_lot::Mutex;
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::{Load, Throttle, Usage};

/// One call lists every process with its figures, so those of the latest census are used.
/// It is `None` on a system that `sysinfo` does not know.
static SYSTEM: LazyLock<Option<Mutex<System>>> =
    LazyLock::new(|| System::new().ok().map(Mutex::new));

pub(crate) fn own_executable() -> io::Result<PathBuf> {
    env::current_exe()
}

pub(crate) fn own_executable_for_children() -> io::Result<PathBuf> {
    own_executable()
}

/// Makes this process the parent of its orphaned descendants. Only FreeBSD can; elsewhere the
/// process group is what remains.
pub(crate) fn become_reaper(_name: &CStr) {
    #[cfg(target_os = "freebsd")]
    // SAFETY: this command takes no data, and changes only the calling process.
    unsafe {
        use nix::libc::{P_PID, PROC_REAP_ACQUIRE, procctl};
        procctl(P_PID, Pid::this().as_raw().into(), PROC_REAP_ACQUIRE, std::ptr::null_mut());
    }
}

/// These systems size their pipes themselves, often to 16 KiB, and do not tell.
pub(crate) fn enlarge_pipe(_: &File, _: usize) -> Option<usize> {
    None
}

/// Here one end of a pipe does not lead to the other.
pub(crate) fn open_read_end(_: &File) -> Option<File> {
    None
}

/// These systems have no common way to list another process's files.
pub(crate) fn open_memory_files(_: Pid) -> Vec<(PathBuf, Metadata)> {
    Vec::new()
}

fn inspect<T>(pid: Pid, read: impl FnOnce(&Process) -> T) -> Option<T> {
    SYSTEM.as_ref()?.lock().process(sysinfo::Pid::from_u32(pid.as_raw() as u32)).map(read)
}

pub(crate) fn load(pid: Pid) -> Option<Load> {
    inspect(pid, |process| Load {
        // On NetBSD, `sysinfo` calls a process that waits for a core suspended.
        is_running: matches!(process.status(), ProcessStatus::Run | ProcessStatus::Suspended),
        cpu_time: process.accumulated_cpu_time(),
    })
}

#[derive(Default)]
pub(super) struct ProcessTable {}

impl ProcessTable {
    pub fn parents(&mut self, throttle: &mut Throttle) -> Vec<(Pid, Pid)> {
        let Some(mut system) = SYSTEM.as_ref().map(Mutex::lock) else { return Vec::new() };
        let figures = ProcessRefreshKind::nothing().with_cpu().with_memory();
        throttle.time(|| system.refresh_processes_specifics(ProcessesToUpdate::All, true, figures));
        let id = |pid: sysinfo::Pid| Pid::from_raw(pid.as_u32() as i32);
        let processes = system.processes().values();
        processes.filter_map(|process| Some((id(process.pid()), id(process.parent()?)))).collect()
    }
}

/// These systems give only the resident size, so mapped files and pages shared by forks count too.
#[derive(Default)]
pub(crate) struct Meter {}

impl Meter {
    pub fn measure(&mut self, members: &[Pid], _allowed_bytes: u64) -> Usage {
        let held_bytes = members.iter().filter_map(|&pid| inspect(pid, Process::memory)).sum();
        Usage { held_bytes, ..Usage::default() }
    }
}
