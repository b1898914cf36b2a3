//! What this machine grants: its cores and RAM, each with its source, and what is left of the RAM.
//!
//! The system, Slurm and `ulimit` each offer limits, and the least one holds.

mod slurm;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod ulimits;

use std::{env, path::PathBuf};

use nix::unistd::{AccessFlags, access, geteuid, gethostname};
use plimsoll_common::{
    Result,
    config::{Config, NodeLimits, NodeSettings},
    status::{Cores, FROM_CONFIG, FROM_MEMORY_FLAG, Marks, Memory},
};

pub use self::ulimits::Ulimits;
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
    /// What this process may use, which its marks follow.
    pub memory: Memory,
    /// The same for it and its programs together. Each of those has an address space of its own.
    pub command_bytes: u64,
    /// What all of the user's processes share, whatever limits this one has.
    pub node: Memory,
}

impl Machine {
    /// What the config comes to for this process.
    pub fn settings(&self, config: &Config, node_name: &str) -> Result<NodeSettings> {
        let mut settings = config.node_settings(node_name, self.command_bytes)?;
        if self.memory.total_bytes < self.command_bytes {
            // The config's author could not know of this limit, so sizes that pass it are lowered.
            let most = Config::default().node_settings(node_name, self.memory.total_bytes)?;
            settings.buf = lower_marks(settings.buf, most.buf);
            settings.shm = lower_marks(settings.shm, most.shm);
        }
        Ok(settings)
    }

    /// What the config comes to for all of the user's processes together.
    pub fn node_settings(&self, config: &Config, node_name: &str) -> Result<NodeSettings> {
        // A mix of sizes and factors may be in order only under `--memory`.
        config
            .node_settings(node_name, self.node.total_bytes)
            .or_else(|_| config.node_settings(node_name, self.command_bytes))
    }
}

fn lower_marks(one: Marks, other: Marks) -> Marks {
    Marks {
        low: one.low.min(other.low),
        high: one.high.min(other.high),
        max: one.max.min(other.max),
    }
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
    ulimits: Ulimits,
}

impl Probe {
    pub fn new(overrides: Overrides) -> Self {
        Self {
            overrides,
            system: System::new(),
            slurm: slurm::Grant::of_this_process(),
            ulimits: Ulimits::of_this_process(),
        }
    }

    /// The machine under the flags alone.
    pub fn machine(&self) -> Machine {
        self.machine_within(NodeLimits::default())
    }

    /// Looks afresh at each call, so a changed affinity, quota or limit shows. A flag beats its key.
    pub fn machine_within(&self, configured: NodeLimits) -> Machine {
        let slurm_cores = self.slurm.cores.map(|cores| (cores, "slurm"));
        let (total, source) = match (self.overrides.cores, configured.cores) {
            (Some(cores), _) => (cores, "--cores"),
            (None, Some(cores)) => (cores, FROM_CONFIG),
            (None, None) => least(self.system.core_limits().into_iter().chain(slurm_cores))
                .unwrap_or((1, "unknown")),
        };
        let (total, source) = self.ulimits.core_limits().fold((total.max(1), source), lower_of);
        let cores = Cores { total, source: source.into() };

        let slurm_memory = self.slurm.memory_bytes.map(|bytes| (bytes, "slurm"));
        let node = least(self.system.memory_limits().into_iter().chain(slurm_memory))
            .unwrap_or((0, "unknown"));
        let flag = self.overrides.memory.map(|bytes| (bytes, FROM_MEMORY_FLAG));
        let chosen = flag.or(configured.memory.map(|bytes| (bytes, FROM_CONFIG)));
        let command = chosen.into_iter().fold(node, lower_of);
        let (total_bytes, source) = self.ulimits.memory_limit().into_iter().fold(command, lower_of);
        Machine {
            cores,
            memory: Memory { total_bytes, source: source.into() },
            command_bytes: command.0,
            node: Memory { total_bytes: node.0, source: node.1.into() },
        }
    }

    pub fn ulimits(&self) -> Ulimits {
        self.ulimits
    }

    /// Names the part of the machine's memory that this process draws on. Two batch jobs or two
    /// cgroups on one machine each have a limit of their own.
    pub(crate) fn grant(&self, machine: &Machine) -> String {
        match machine.node.source.as_str() {
            "slurm" => env::var("SLURM_JOB_ID").unwrap_or_default(),
            "cgroup" => self.system.limiting_group().unwrap_or_default().display().to_string(),
            _ => String::new(),
        }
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

fn lower_of<T: Ord + Copy>(first: Limit<T>, second: Limit<T>) -> Limit<T> {
    if second.0 < first.0 { second } else { first }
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
