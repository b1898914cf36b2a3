//! Cuts a job into tasks and drives them to the end on task servers.
//!
//! A [`Job`] lists its inputs and chooses its [`shape`] and [`splits`]. The [`graph`] records what
//! is done and what it was made from, the [`scheduler`] decides what runs where, and the driver
//! talks to the servers and keeps the journal.

mod driver;
pub mod graph;
mod job;
mod journal;
mod partition_key;
mod plan;
mod replay;
pub mod scheduler;
pub mod shape;
pub mod splits;

pub use job::{Job, JobOptions, Stopper};
pub use plan::{Plan, PlannedTask};
