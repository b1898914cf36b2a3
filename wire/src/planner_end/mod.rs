//! The planner's end of the task port. It needs no thread for a node or for a task.

mod calls;
mod cluster;
mod questions;
mod session;

pub use cluster::Cluster;
pub use questions::{ask, ask_all, node_status};
