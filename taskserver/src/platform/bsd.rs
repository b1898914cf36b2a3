//! FreeBSD and NetBSD in full; any other Unix gets its cores and RAM from `sysconf`.

use std::{
    os::unix::process::parent_id,
    path::{Path, PathBuf},
};

use nix::libc;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate};

use super::Room;
use crate::probe::Limit;

/// Holds `None` on a system that `sysinfo` does not know.
pub(crate) struct System(Option<parking_lot::Mutex<sysinfo::System>>);

impl System {
    pub fn new() -> Self {
        Self(sysinfo::System::new().ok().map(Into::into))
    }

    /// The standard library reads the cpuset on FreeBSD and NetBSD.
    pub fn core_limits(&self) -> Vec<Limit<u32>> {
        let source = if self.0.is_some() { "affinity" } else { "sysconf" };
        let cores = std::thread::available_parallelism().ok();
        cores.map(|cores| (cores.get() as u32, source)).into_iter().collect()
    }

    pub fn memory_limits(&self) -> Vec<Limit<u64>> {
        let rctl = freebsd::rctl_memory_bytes().map(|bytes| (bytes, "rctl"));
        [(self.room().total_bytes, "physical")].into_iter().chain(rctl).collect()
    }

    /// There are no cgroups here.
    pub fn limiting_group(&self) -> Option<PathBuf> {
        None
    }

    pub fn room(&self) -> Room {
        let Some(system) = &self.0 else {
            let total_bytes = sysconf(libc::_SC_PHYS_PAGES) * sysconf(libc::_SC_PAGESIZE);
            return Room { available_bytes: total_bytes, total_bytes };
        };
        let mut system = system.lock();
        system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
        let available_bytes = netbsd::available_bytes()
            .unwrap_or_else(|| system.available_memory() + freebsd::shrinkable_arc_bytes());
        Room { available_bytes, total_bytes: system.total_memory() }
    }

    /// The BSDs do not account stalls.
    pub fn stall_percent(&self) -> f32 {
        0.0
    }
}

/// The resident size of this process, which here includes its mapped files.
pub fn own_memory_bytes() -> u64 {
    inspect(std::process::id(), sysinfo::Process::memory).unwrap_or(0)
}

/// The size of all that this process has mapped.
pub(crate) fn own_address_bytes() -> u64 {
    inspect(std::process::id(), sysinfo::Process::virtual_memory).unwrap_or(0)
}

/// The allocators here reserve no large heap for each thread.
pub(crate) fn limit_heaps(_heaps: u64) {}

/// How much this user has taken of `ulimit -u`. Counting is slow, so under a high `limit` it is
/// left out.
pub(crate) fn users_processes(limit: u64) -> u64 {
    const HIGH_LIMIT: u64 = 4096;
    if limit >= HIGH_LIMIT {
        return 0;
    }
    let Ok(mut system) = sysinfo::System::new() else { return 0 };
    let owners = ProcessRefreshKind::nothing().with_user(sysinfo::UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, owners);
    let user = nix::unistd::getuid().as_raw();
    let owners = system.processes().values().filter_map(sysinfo::Process::user_id);
    owners.filter(|owner| ***owner == user).count() as u64
}

/// This process's parent, that one's parent, and so on.
pub(crate) fn ancestors() -> Vec<u32> {
    let mut found = Vec::new();
    let mut pid = parent_id();
    while pid != 0 && !found.contains(&pid) {
        found.push(pid);
        pid = inspect(pid, sysinfo::Process::parent).flatten().map_or(0, |pid| pid.as_u32());
    }
    found
}

fn inspect<T>(pid: u32, read: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
    let pid = sysinfo::Pid::from_u32(pid);
    let mut system = sysinfo::System::new().ok()?;
    let memory = ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, memory);
    system.process(pid).map(read)
}

#[cfg(any(target_os = "freebsd", target_os = "openbsd"))]
pub(crate) fn is_in_memory(folder: &Path) -> bool {
    let system = nix::sys::statfs::statfs(folder);
    system.is_ok_and(|system| matches!(system.filesystem_type_name(), "tmpfs" | "mfs"))
}

/// Where `/tmp` is in memory on these systems, `/var/tmp` is not, and it is tried first.
#[cfg(not(any(target_os = "freebsd", target_os = "openbsd")))]
pub(crate) fn is_in_memory(_: &Path) -> bool {
    false
}

fn sysconf(name: libc::c_int) -> u64 {
    // SAFETY: the call takes no pointer, and answers -1 to a name that it does not know.
    unsafe { libc::sysconf(name) }.try_into().unwrap_or(0)
}

#[cfg(target_os = "freebsd")]
mod freebsd {
    use std::{
        ffi::{CStr, c_char, c_int},
        ptr,
    };

    use nix::libc;

    unsafe extern "C" {
        fn rctl_get_limits(
            filter: *const c_char,
            len: usize,
            out: *mut c_char,
            room: usize,
        ) -> c_int;
    }

    /// The least `memoryuse` rule that is enforced, such as `jail:a:memoryuse:deny=1073741824`.
    /// Only root may ask, so the rc.d script passes a server's limit on before it drops to a user.
    pub fn rctl_memory_bytes() -> Option<u64> {
        let filter = format!("process:{}\0", std::process::id());
        let mut rules = vec![0u8; 64 << 10];
        // SAFETY: each pointer comes with the length of its buffer, and the filter ends in NUL.
        let status = unsafe {
            rctl_get_limits(
                filter.as_ptr().cast(),
                filter.len(),
                rules.as_mut_ptr().cast(),
                rules.len(),
            )
        };
        let rules = CStr::from_bytes_until_nul(&rules).ok().filter(|_| status == 0)?;
        let limit = |rule: &str| {
            let (action, amount) = rule.split_once(":memoryuse:")?.1.split_once('=')?;
            let enforced = !matches!(action, "log" | "devctl");
            amount.split('/').next()?.parse().ok().filter(|_| enforced)
        };
        rules.to_str().ok()?.split(',').filter_map(limit).min()
    }

    /// ZFS's cache is wired memory, which it gives back down to `c_min`.
    pub fn shrinkable_arc_bytes() -> u64 {
        sysctl(c"kstat.zfs.misc.arcstats.size")
            .saturating_sub(sysctl(c"kstat.zfs.misc.arcstats.c_min"))
    }

    fn sysctl(name: &CStr) -> u64 {
        let (mut value, mut len) = (0u64, size_of::<u64>());
        // SAFETY: the name ends in NUL, and at most `len` bytes are written to `value`.
        let status = unsafe {
            libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &mut len, ptr::null(), 0)
        };
        if status == 0 { value } else { 0 }
    }
}

#[cfg(not(target_os = "freebsd"))]
mod freebsd {
    pub fn rctl_memory_bytes() -> Option<u64> {
        None
    }

    pub fn shrinkable_arc_bytes() -> u64 {
        0
    }
}

#[cfg(target_os = "netbsd")]
mod netbsd {
    use std::ptr;

    use nix::libc;

    const VM_UVMEXP2: libc::c_int = 5;
    // Places in `struct uvmexp_sysctl`, which is a row of 64-bit counts that only ever grows.
    const PAGE_SIZE: usize = 0;
    const FREE_PAGES: usize = 4;
    const FILE_PAGES: usize = 72;

    /// Free memory and the page cache. `sysinfo` counts the cache's active part as used.
    pub fn available_bytes() -> Option<u64> {
        let name = [libc::CTL_VM, VM_UVMEXP2];
        let mut counts = [0u64; 256];
        let mut len = size_of_val(&counts);
        // SAFETY: the name comes with its length, and at most `len` bytes are written to `counts`.
        let status = unsafe {
            libc::sysctl(name.as_ptr(), 2, counts.as_mut_ptr().cast(), &mut len, ptr::null(), 0)
        };
        (status == 0).then(|| (counts[FREE_PAGES] + counts[FILE_PAGES]) * counts[PAGE_SIZE])
    }
}

#[cfg(not(target_os = "netbsd"))]
mod netbsd {
    pub fn available_bytes() -> Option<u64> {
        None
    }
}
