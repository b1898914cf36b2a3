//! The server on each node: it probes the machine, admits tasks and runs them.

mod platform;
pub mod probe;

pub mod transport;
