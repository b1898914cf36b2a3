//! The server on each node: it probes the machine, admits tasks and runs them.

pub mod http;
mod platform;
mod admission;
mod monitor;
pub mod net;
pub mod probe;
mod server;
pub mod session;
pub mod store;

pub mod transport;

pub use server::{Server, ServerOptions};
