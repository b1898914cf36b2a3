//! The server on each node: it probes the machine, admits tasks and runs them.

pub mod http;
mod platform;
pub mod probe;

pub mod transport;
