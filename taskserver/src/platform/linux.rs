//! Linux, read from `/proc` and the cgroup files under a root that tests can replace.

use std::{
    fs,
    os::unix::{fs::MetadataExt, process::parent_id},
    path::{Path, PathBuf},
};

use nix::{
    sched::{CpuSet, sched_getaffinity},
    sys::statfs::{TMPFS_MAGIC, statfs},
    unistd::{Pid, getuid},
};
use plimsoll_common::size::KIB;
use procfs::{FromRead, MemoryPressure};

use super::{Room, cgroup::Cgroups};
use crate::probe::Limit;

pub(crate) struct System {
    root: PathBuf,
    cgroups: Cgroups,
    affinity: fn() -> Option<u32>,
}

impl System {
    pub fn new() -> Self {
        Self::under(Path::new("/"), affinity)
    }

    pub fn under(root: &Path, affinity: fn() -> Option<u32>) -> Self {
        Self { root: root.to_owned(), cgroups: Cgroups::under(root), affinity }
    }

    pub fn core_limits(&self) -> Vec<Limit<u32>> {
        let affinity = (self.affinity)().map(|cores| (cores, "affinity"));
        affinity.into_iter().chain(self.cgroups.cores().map(|cores| (cores, "cgroup"))).collect()
    }

    pub fn memory_limits(&self) -> Vec<Limit<u64>> {
        let total = physical_bytes(&read(&self.root.join("proc/meminfo")));
        let cgroup = self.cgroups.memory_limit().map(|bytes| (bytes, "cgroup"));
        [(total, "physical")].into_iter().chain(cgroup).collect()
    }

    pub fn limiting_group(&self) -> Option<PathBuf> {
        self.cgroups.limiting_group()
    }

    pub fn room(&self) -> Room {
        let meminfo = read(&self.root.join("proc/meminfo"));
        let total_bytes = physical_bytes(&meminfo);
        let available = field(&meminfo, "MemAvailable:").map_or(total_bytes, |kib| kib * KIB);
        let host = Room { available_bytes: available + self.shrinkable_arc_bytes(), total_bytes };
        let rooms = self.cgroups.rooms(total_bytes).into_iter();
        rooms.chain([host]).min_by_key(|room| room.available_bytes).unwrap_or(host)
    }

    /// The share of the last ten seconds in which some process waited for memory.
    pub fn stall_percent(&self) -> f32 {
        let files = self.cgroups.pressure_file().into_iter();
        let mut files = files.chain([self.root.join("proc/pressure/memory")]);
        let pressure = files.find_map(|file| MemoryPressure::from_file(file).ok());
        pressure.map_or(0.0, |pressure| pressure.some.avg10)
    }

    /// ZFS keeps its cache outside the page cache, and gives it back down to `c_min`.
    fn shrinkable_arc_bytes(&self) -> u64 {
        let stats = read(&self.root.join("proc/spl/kstat/zfs/arcstats"));
        let value = |name| field(&stats, name).unwrap_or(0);
        value("size").saturating_sub(value("c_min"))
    }
}

/// Anonymous and shared memory that this process holds now.
pub fn own_memory_bytes() -> u64 {
    let status = read(Path::new("/proc/self/status"));
    // gVisor, and Linux before 4.5, give only the whole resident size.
    let anonymous = field(&status, "RssAnon:").or_else(|| field(&status, "VmRSS:"));
    (anonymous.unwrap_or(0) + field(&status, "RssShmem:").unwrap_or(0)) * KIB
}

/// The size of all that this process has mapped.
pub(crate) fn own_address_bytes() -> u64 {
    field(&read(Path::new("/proc/self/status")), "VmSize:").unwrap_or(0) * KIB
}

/// Has glibc keep at most this many heaps for its threads. It must be told before they start.
pub(crate) fn limit_heaps(_heaps: u64) {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer, and glibc locks its own state.
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, _heaps.clamp(1, 1024) as i32);
    }
}

/// How much this user has taken of `ulimit -u`, which counts threads here. Counting is slow, so
/// far from the `limit` the answer is the whole machine's count.
pub(crate) fn users_processes(limit: u64) -> u64 {
    let load = read(Path::new("/proc/loadavg"));
    let all = load.split(['/', ' ']).nth(4).and_then(|count| count.parse::<u64>().ok());
    if let Some(all) = all.filter(|&all| all < limit / 2) {
        return all;
    }
    let (mut threads, user) = (0, getuid().as_raw());
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let is_process = entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
        if is_process && entry.metadata().is_ok_and(|metadata| metadata.uid() == user) {
            threads += field(&read(&entry.path().join("status")), "Threads:").unwrap_or(0);
        }
    }
    threads
}

/// This process's parent, that one's parent, and so on.
pub(crate) fn ancestors() -> Vec<u32> {
    let mut found = Vec::new();
    let mut pid = parent_id();
    while pid != 0 && !found.contains(&pid) {
        found.push(pid);
        let status = read(Path::new(&format!("/proc/{pid}/status")));
        pid = field(&status, "PPid:").unwrap_or(0) as u32;
    }
    found
}

pub(crate) fn is_in_memory(folder: &Path) -> bool {
    statfs(folder).is_ok_and(|system| system.filesystem_type() == TMPFS_MAGIC)
}

/// A chroot may lack `/proc`; the kernel still answers the system call.
fn physical_bytes(meminfo: &str) -> u64 {
    let asked = || nix::sys::sysinfo::sysinfo().map_or(0, |info| info.ram_total());
    field(meminfo, "MemTotal:").map_or_else(asked, |kib| kib * KIB)
}

/// The process's mask, which `taskset -p` changes, rather than the calling thread's.
fn affinity() -> Option<u32> {
    let set = sched_getaffinity(Pid::this()).ok()?;
    Some((0..CpuSet::count()).filter(|&core| set.is_set(core) == Ok(true)).count() as u32)
}

/// A file that is missing says nothing.
pub(super) fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The last number on the line that starts with the word `name`.
pub(super) fn field(text: &str, name: &str) -> Option<u64> {
    let line = text.lines().find(|line| line.split_ascii_whitespace().next() == Some(name))?;
    line.split_ascii_whitespace().rev().find_map(|word| word.parse().ok())
}
