//! The limits that `ulimit` sets, and how much memory and how many tasks they leave room for.

use std::sync::OnceLock;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use plimsoll_common::size::MIB;
use serde::Serialize;

use super::Limit;
use crate::platform;

/// The threads of a job that are not its tasks'.
const OWN_THREADS: u64 = 10;
/// Three threads, a guard, a shell and a short pipeline.
const PROCESSES_PER_TASK: u64 = 10;
/// The stacks of a task's three threads.
const STACK_BYTES_PER_TASK: u64 = 7 * MIB;
const OWN_STACK_BYTES: u64 = 2 * MIB * OWN_THREADS;
/// The allocator reserves 64 MiB for each heap. They get a sixteenth of the address space.
const ADDRESS_BYTES_PER_HEAP: u64 = 16 * 64 * MIB;

#[cfg(not(any(target_os = "freebsd", target_os = "netbsd", target_os = "openbsd")))]
const ADDRESS_SPACE: Resource = Resource::RLIMIT_AS;
#[cfg(target_os = "freebsd")]
const ADDRESS_SPACE: Resource = Resource::RLIMIT_VMEM;
#[cfg(any(target_os = "netbsd", target_os = "openbsd"))]
const ADDRESS_SPACE: Resource = Resource::RLIMIT_DATA;

/// Each is `None` where there is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Ulimits {
    /// `ulimit -v`
    pub address_space_bytes: Option<u64>,
    /// `ulimit -u`
    pub processes: Option<u64>,
    /// `ulimit -n`
    pub open_files: Option<u64>,
    /// What was taken of the first two before any task ran.
    #[serde(skip)]
    pub(super) mapped_bytes: u64,
    #[serde(skip)]
    pub(super) running_processes: u64,
}

impl Ulimits {
    /// Looks once, since later the process's own buffers and tasks would count as taken.
    pub fn of_this_process() -> Self {
        static FOUND: OnceLock<Ulimits> = OnceLock::new();
        *FOUND.get_or_init(|| {
            let address_space_bytes = soft_limit(ADDRESS_SPACE);
            let processes = soft_limit(Resource::RLIMIT_NPROC);
            if let Some(bytes) = address_space_bytes {
                platform::limit_heaps(bytes / ADDRESS_BYTES_PER_HEAP);
            }
            Self {
                address_space_bytes,
                processes,
                open_files: soft_limit(Resource::RLIMIT_NOFILE),
                mapped_bytes: address_space_bytes.map_or(0, |_| platform::own_address_bytes()),
                running_processes: processes.map_or(0, platform::users_processes),
            }
        })
    }

    fn free_address_bytes(&self) -> Option<u64> {
        let free = self.address_space_bytes?.saturating_sub(self.mapped_bytes);
        Some(free.saturating_sub(OWN_STACK_BYTES).max(free / 2))
    }

    /// A quarter of the address space is left for stacks and heaps, which are mostly untouched.
    pub(super) fn memory_limit(&self) -> Option<Limit<u64>> {
        Some((self.free_address_bytes()? / 4 * 3, "ulimit -v"))
    }

    pub(super) fn core_limits(&self) -> impl Iterator<Item = Limit<u32>> {
        let by_stacks = self.free_address_bytes().map(|free| free / 6 / STACK_BYTES_PER_TASK);
        let by_processes = self.processes.map(|limit| {
            limit.saturating_sub(self.running_processes + OWN_THREADS) / PROCESSES_PER_TASK
        });
        [(by_stacks, "ulimit -v"), (by_processes, "ulimit -u")]
            .into_iter()
            .filter_map(|(tasks, source)| Some((tasks?.clamp(1, u32::MAX.into()) as u32, source)))
    }
}

#[allow(clippy::unnecessary_cast, reason = "the limit is signed on FreeBSD")]
pub(super) fn soft_limit(resource: Resource) -> Option<u64> {
    let (soft, _) = getrlimit(resource).ok()?;
    (soft != RLIM_INFINITY).then_some(soft as u64)
}
