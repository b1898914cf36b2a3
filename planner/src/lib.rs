//! Cuts a pipeline into tasks, and drives them to the end on task servers.
//!
//! A [`Job`] lists its inputs and makes a plan, which never changes: each step's [`shape`] and
//! [`splits`]. The [`driver`] then makes every decision, without I/O. It keeps the [`graph`] of what
//! is done, lets the [`scheduler`] choose what runs where, and says what goes in the [`journal`].
//! The shell carries its instructions out, and keeps the job's [`record`].

pub mod driver;
pub mod graph;
pub mod identity;
mod job;
pub mod journal;
mod listing;
mod options;
mod output_by;
mod partition_key;
mod plan;
mod plan_memory;
mod preview;
mod receipt;
pub mod record;
mod replay;
mod resume;
pub mod scheduler;
pub mod shape;
mod shell;
#[cfg(test)]
mod simulation;
pub mod splits;

pub use job::Job;
pub use options::{JobOptions, SavedWorkUse};
pub use preview::{Preview, StepPreview, TaskPreview};
pub use shell::Stopper;
