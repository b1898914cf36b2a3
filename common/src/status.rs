//! What a task server says about itself. It holds no command, path or record.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeStatus {
    pub node: String,
    pub cores: Cores,
    pub memory: Memory,
    /// What is reserved in each pool. Admission goes by these figures.
    pub pools: Pools,
    pub measured: Measured,
    pub tasks: TaskCounts,
    /// Jobs that have a session on this server.
    pub jobs: u32,
    /// Why work was last handed back, while that still holds.
    pub waiting: Option<WaitReason>,
    /// Bytes of runs on disk now.
    pub scratch_bytes: u64,
    /// Bytes of runs that finished tasks had no room for in memory, since the server started.
    pub spilled_bytes: u64,
    /// Those, and all else that went to the scratch disk, such as runs saved by checkpoints.
    pub scratch_written_bytes: u64,
    /// The server takes no more tasks, and stops when those that run have ended.
    pub draining: bool,
    pub config: ConfigStatus,
}

impl NodeStatus {
    /// Counts another node in, to show several as one.
    pub fn add(&mut self, other: &Self) {
        self.cores.total += other.cores.total;
        self.memory.total_bytes += other.memory.total_bytes;
        self.pools.add(&other.pools);
        self.measured.used_bytes += other.measured.used_bytes;
        self.measured.peak_bytes += other.measured.peak_bytes;
        self.tasks.running += other.tasks.running;
        self.tasks.completed += other.tasks.completed;
        self.tasks.failed += other.tasks.failed;
        self.tasks.evicted += other.tasks.evicted;
        self.tasks.refused += other.tasks.refused;
        self.jobs = self.jobs.max(other.jobs);
        self.scratch_bytes += other.scratch_bytes;
        self.spilled_bytes += other.spilled_bytes;
        self.scratch_written_bytes += other.scratch_written_bytes;
    }

    /// One word: `draining`, or else the state of the tighter pool.
    pub fn condition(&self) -> &'static str {
        if self.draining {
            "draining"
        } else {
            self.pools.buf.state.max(self.pools.shm.state).name()
        }
    }
}

/// The memory that the server and its programs really hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Measured {
    pub used_bytes: u64,
    /// Since a job last found the server without any other.
    pub peak_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigStatus {
    /// The globs of `node_overrides` that match this node, the weakest first.
    pub overrides: Vec<String>,
    /// The last reload was rejected, so the settings from before it still hold.
    pub reload_rejected: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cores {
    pub total: u32,
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    pub total_bytes: u64,
    pub source: String,
}

/// The source of a figure that the configuration file sets.
pub const FROM_CONFIG: &str = "config";
/// The source of a RAM that the flag or its variable lowers.
pub const FROM_MEMORY_FLAG: &str = "--memory";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pools {
    pub buf: PoolStatus,
    pub shm: PoolStatus,
}

impl Pools {
    pub fn add(&mut self, other: &Self) {
        for (own, other) in [(&mut self.buf, other.buf), (&mut self.shm, other.shm)] {
            own.state = own.state.max(other.state);
            own.used_bytes += other.used_bytes;
            own.peak_bytes += other.peak_bytes;
            own.low_bytes += other.low_bytes;
            own.high_bytes += other.high_bytes;
            own.max_bytes += other.max_bytes;
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PoolStatus {
    pub state: PoolState,
    pub used_bytes: u64,
    pub peak_bytes: u64,
    pub low_bytes: u64,
    pub high_bytes: u64,
    pub max_bytes: u64,
}

impl PoolStatus {
    pub fn marks(&self) -> Marks {
        Marks { low: self.low_bytes, high: self.high_bytes, max: self.max_bytes }
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum PoolState {
    #[default]
    Normal,
    Scarce,
    Exhausted,
}

impl PoolState {
    pub const ALL: [Self; 3] = [Self::Normal, Self::Scarce, Self::Exhausted];

    pub fn name(self) -> &'static str {
        match self {
            Self::Normal => "normal",
            Self::Scarce => "scarce",
            Self::Exhausted => "exhausted",
        }
    }
}

/// The three watermarks of a pool, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    pub low: u64,
    pub high: u64,
    pub max: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TaskCounts {
    pub running: u32,
    pub completed: u64,
    pub failed: u64,
    /// Attempts that were stopped to free memory, and queued again.
    pub evicted: u64,
    /// How often a job began to wait for memory or open files. Each wait counts once.
    pub refused: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    /// Every core has a task.
    Cores,
    /// The task would take `buf` past its maximum.
    Memory,
    /// A program's need is still unknown, and memory is short.
    RampUp,
    /// Other processes have taken the RAM.
    Neighbours,
    /// The task could pass the limit on open files.
    Descriptors,
    /// Another job is owed the next core.
    FairShare,
    /// The server is shutting down.
    Draining,
}

impl WaitReason {
    pub const ALL: [Self; 7] = [
        Self::Cores,
        Self::Memory,
        Self::RampUp,
        Self::Neighbours,
        Self::Descriptors,
        Self::FairShare,
        Self::Draining,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cores => "cores",
            Self::Memory => "memory",
            Self::RampUp => "ramp_up",
            Self::Descriptors => "descriptors",
            Self::Neighbours => "neighbours",
            Self::FairShare => "fair_share",
            Self::Draining => "draining",
        }
    }
}
