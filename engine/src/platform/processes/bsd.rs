//! Processes on the BSDs and other systems, through `sysinfo`.

use std::{env, ffi::CStr, fs::File, io, path::PathBuf, sync::LazyLock};

use nix::unistd::Pid;
use parking_lot::Mutex;
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::{Load, Throttle, Usage};

pub(crate) const SHELL: &str = "sh";

/// One call lists every process with its figures, so those of the latest census are used.
/// It is `None` on a system that `sysinfo` does not know.
static SYSTEM: LazyLock<Option<Mutex<System>>> =
    LazyLock::new(|| System::new().ok().map(Mutex::new));

pub(crate) fn own_executable() -> io::Result<PathBuf> {
    env::current_exe()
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

/// These systems size their pipes themselves.
pub(crate) fn resize_pipe(_: &File, _: usize) -> bool {
    false
}

fn inspect<T>(pid: Pid, read: impl FnOnce(&Process) -> T) -> Option<T> {
    SYSTEM.as_ref()?.lock().process(sysinfo::Pid::from_u32(pid.as_raw() as u32)).map(read)
}

pub(crate) fn load(pid: Pid) -> Option<Load> {
    inspect(pid, |process| Load {
        is_running: process.status() == ProcessStatus::Run,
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
    pub fn measure(&mut self, members: &[Pid]) -> Usage {
        let held_bytes = members.iter().filter_map(|&pid| inspect(pid, Process::memory)).sum();
        Usage { held_bytes, largest_file_bytes: 0 }
    }
}
