//! The task port's protocol, from both ends.
//!
//! Every connection is opened by the side that asks, so a planner listens on no port. A connection
//! carries one request at a time. While a request for a task is open, the roles turn: the server
//! sends [`Call`](protocol::Call)s for what the task needs of the planner, and the last of them is
//! the task's result. Waiting for each answer is all the back-pressure there is, or need be.

mod client;
mod host;
mod listener;
mod peers;
mod protocol;

pub use client::{RemoteSession, node_status};
pub(crate) use peers::Peers;
