//! All that the task server does differently from one system to another.

#[cfg(not(target_os = "linux"))]
mod bsd;
#[cfg(target_os = "linux")]
mod cgroup;
#[cfg(target_os = "linux")]
mod linux;

#[cfg(not(target_os = "linux"))]
use bsd as this;
#[cfg(target_os = "linux")]
use linux as this;
pub use this::own_memory_bytes;
pub(crate) use this::{System, is_in_memory};

/// How much of the tightest memory limit is left. Reclaimable caches count as free.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub available_bytes: u64,
    pub total_bytes: u64,
}

/// Claims blocks ahead of the writes, which makes those a third cheaper on ext4. Only a hint.
pub fn preallocate(file: &std::fs::File, offset: u64, bytes: u64) {
    #[cfg(target_os = "linux")]
    let _ = nix::fcntl::fallocate(
        file,
        nix::fcntl::FallocateFlags::FALLOC_FL_KEEP_SIZE,
        offset as _,
        bytes as _,
    );
    let _ = (file, offset, bytes);
}
