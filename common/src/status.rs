//! What a task server says about itself. It holds no command, path or record.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeStatus {
    pub node: String,
    pub cores: Cores,
    pub memory: Memory,
    pub pools: Pools,
    pub tasks: TaskCounts,
    /// Jobs that have a session on this server.
    pub jobs: u32,
    /// Why work was last handed back, while that still holds.
    pub waiting: Option<WaitReason>,
    /// Bytes of runs on disk now.
    pub scratch_bytes: u64,
    /// Bytes of runs written to disk since the server started.
    pub spilled_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cores {
    pub total: u32,
    pub source: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    pub total_bytes: u64,
    pub source: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pools {
    pub buf: PoolStatus,
    pub shm: PoolStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PoolStatus {
    pub state: PoolState,
    pub used_bytes: u64,
    pub peak_bytes: u64,
    pub low_bytes: u64,
    pub high_bytes: u64,
    pub max_bytes: u64,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum PoolState {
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
