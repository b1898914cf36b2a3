//! What planners and task servers say to each other, and how it travels.
//!
//! A planner knows a node only as a [`session::TaskNode`]. The server in its own process implements
//! that directly, with no runtime and no port. [`planner_end`] implements it over the network: it
//! sends the requests of [`protocol`] through [`transport`]. [`node_end`] holds what a task on the
//! other side needs to reach its planner and the other nodes.

pub mod node_end;
pub mod planner_end;
pub mod protocol;
mod read_ahead;
pub mod runtime;
pub mod session;
pub mod transport;
