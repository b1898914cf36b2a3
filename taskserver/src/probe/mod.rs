//! What this machine grants: its cores and RAM, each with its source, and what is left of the RAM.
//!
//! The system and Slurm each offer limits, and the least one holds.

mod slurm;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::{env, path::PathBuf};

use nix::unistd::{AccessFlags, access, geteuid, gethostname};
use plimsoll_common::status::{Cores, Memory};

pub use crate::platform::own_memory_bytes;
use crate::platform::{System, is_in_memory};

/// The share of time stalled on memory, in percent, from which the machine counts as stalled.
const STALL_PERCENT: f32 = 10.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overrides {
    /// Only lowers what was found.
    pub memory: Option<u64>,
    /// Replaces what was found, upwards too.
    pub cores: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    pub cores: Cores,
    pub memory: Memory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Headroom {
    /// What the system could still give to anyone, whatever `--memory` says. Caches count as free.
    pub available_bytes: u64,
    /// Processes wait for memory, and not merely because the page cache is turning over.
    pub stalled: bool,
}

/// An amount, and who imposes it.
pub(crate) type Limit<T> = (T, &'static str);

pub struct Probe {
    overrides: Overrides,
    system: System,
    slurm: slurm::Grant,
}

impl Probe {
    pub fn new(overrides: Overrides) -> Self {
        Self { overrides, system: System::new(), slurm: slurm::Grant::of_this_process() }
    }

    /// Looks afresh at each call, so a changed affinity, quota or limit shows.
    pub fn machine(&self) -> Machine {
        let slurm_cores = self.slurm.cores.map(|cores| (cores, "slurm"));
        let (total, source) = match self.overrides.cores {
            Some(cores) => (cores, "--cores"),
            None => least(self.system.core_limits().into_iter().chain(slurm_cores))
                .unwrap_or((1, "unknown")),
        };
        let cores = Cores { total: total.max(1), source: source.into() };

        let granted = [(self.slurm.memory_bytes, "slurm"), (self.overrides.memory, "--memory")];
        let granted = granted.into_iter().filter_map(|(bytes, source)| Some((bytes?, source)));
        let (total_bytes, source) =
            least(self.system.memory_limits().into_iter().chain(granted)).unwrap_or((0, "unknown"));
        Machine { cores, memory: Memory { total_bytes, source: source.into() } }
    }

    pub fn headroom(&self) -> Headroom {
        let room = self.system.room();
        // Reclaiming page cache counts as a stall too, so a stall with RAM to spare means nothing.
        let short = room.available_bytes < room.total_bytes / 4;
        let stalled = short && self.system.stall_percent() >= STALL_PERCENT;
        Headroom { available_bytes: room.available_bytes, stalled }
    }
}

fn least<T: Ord + Copy>(limits: impl Iterator<Item = Limit<T>>) -> Option<Limit<T>> {
    limits.min_by_key(|(amount, _)| *amount)
}

/// The name that `node_overrides` match and tables show.
pub fn node_name() -> String {
    let given = ["PLIMSOLL_NODE_NAME", "SLURMD_NODENAME"].into_iter().filter_map(env::var_os);
    let name = given.chain(gethostname().ok()).find(|name| !name.is_empty());
    name.map_or_else(|| "localhost".into(), |name| name.to_string_lossy().into_owned())
}

/// This user's scratch folder. It is on disk if at all possible, since a run spilled to tmpfs
/// frees nothing; `/var/tmp` comes before `/tmp` because it outlasts a reboot.
pub fn default_tmpdir() -> PathBuf {
    let cache = env::home_dir().map(|home| home.join(".cache"));
    let candidates = env::var_os("TMPDIR").map(PathBuf::from).into_iter();
    let mut writable = candidates
        .chain(["/var/tmp".into(), "/tmp".into()])
        .chain(cache)
        .filter(|folder| access(folder, AccessFlags::W_OK | AccessFlags::X_OK).is_ok())
        .peekable();
    let first = writable.peek().cloned();
    let base = writable.find(|folder| !is_in_memory(folder)).or(first);
    base.unwrap_or_else(env::temp_dir).join(format!("plimsoll-{}", geteuid()))
}
