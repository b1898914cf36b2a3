//! Finding, adopting and measuring processes.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod system;
#[cfg(target_os = "linux")]
mod tmpfs;

use std::{
    collections::HashMap,
    sync::LazyLock,
    time::{Duration, Instant},
};

use nix::{libc, time::ClockId, unistd::Pid};
use parking_lot::Mutex;

pub(crate) use self::system::{
    Meter, become_reaper, enlarge_pipe, load, open_memory_files, open_read_end, own_executable,
    own_executable_for_children,
};

pub(crate) const MAXRSS_UNIT_BYTES: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };

pub(crate) struct Load {
    /// On a core, or waiting for one or for the disk.
    pub is_running: bool,
    /// In the system's own unit.
    pub cpu_time: u64,
}

#[derive(Default)]
pub(crate) struct Usage {
    /// Anonymous and shared memory, which the system cannot simply drop.
    pub held_bytes: u64,
    /// How much of that is shared memory, which includes mapped files in tmpfs.
    pub shared_bytes: u64,
    /// The most resident pages of files in any one process.
    pub largest_file_bytes: u64,
}

/// Keeps a repeated measurement to a twentieth of one core.
#[derive(Default)]
pub(crate) struct Throttle {
    next: Option<Instant>,
}

impl Throttle {
    const LONGEST_PAUSE: Duration = Duration::from_millis(250);

    pub fn is_due(&self) -> bool {
        self.next.is_none_or(|next| Instant::now() >= next)
    }

    pub fn time<T>(&mut self, measure: impl FnOnce() -> T) -> T {
        // Time spent waiting for a core is no cost, and busy programs need watching the most.
        let (start, cpu_before) = (Instant::now(), thread_cpu_time());
        let result = measure();
        let cost = thread_cpu_time().saturating_sub(cpu_before);
        self.next = Some(start + (20 * cost).min(Self::LONGEST_PAUSE));
        result
    }
}

fn thread_cpu_time() -> Duration {
    ClockId::from_raw(libc::CLOCK_THREAD_CPUTIME_ID).now().map_or(Duration::ZERO, Duration::from)
}

/// Who is whose child. One serves every task, since it takes a list of all processes.
#[derive(Default)]
struct Census {
    table: system::ProcessTable,
    children: HashMap<Pid, Vec<Pid>>,
    throttle: Throttle,
}

/// Every process below `root`, parents first, as of a few milliseconds ago.
pub(crate) fn descendants(root: Pid) -> Vec<Pid> {
    static CENSUS: LazyLock<Mutex<Census>> = LazyLock::new(Mutex::default);
    let Census { table, children, throttle } = &mut *CENSUS.lock();
    if throttle.is_due() {
        children.clear();
        for (child, parent) in table.parents(throttle) {
            children.entry(parent).or_default().push(child);
        }
    }
    let mut found = Vec::new();
    let mut visited = 0;
    let mut parent = Some(root);
    while let Some(pid) = parent {
        // A list taken while ids were being reused could make `root` its own descendant.
        found.extend(children.get(&pid).into_iter().flatten().filter(|&&child| child != root));
        parent = found.get(visited).copied();
        visited += 1;
    }
    found
}
