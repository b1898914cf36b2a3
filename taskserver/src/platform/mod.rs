//! All that the task server does differently from one system to another.

#[cfg(not(target_os = "linux"))]
mod bsd;
#[cfg(target_os = "linux")]
mod cgroup;
#[cfg(target_os = "linux")]
mod linux;
mod unix;

#[cfg(not(target_os = "linux"))]
use bsd as this;
#[cfg(target_os = "linux")]
use linux as this;
pub use this::own_memory_bytes;
pub(crate) use this::{
    System, ancestors, is_in_memory, limit_heaps, own_address_bytes, users_processes,
};
pub(crate) use unix::{is_output_full, machine_time, other_threads_cpu_time};

/// How much of the tightest memory limit is left. Reclaimable caches count as free.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub available_bytes: u64,
    pub total_bytes: u64,
}
