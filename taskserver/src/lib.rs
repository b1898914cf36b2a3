//! The server on each node: it probes the machine, admits tasks and runs them.

mod admission;
mod descriptors;
pub mod http;
mod monitor;
pub mod net;
mod operators;
mod platform;
pub mod probe;
mod server;
pub mod session;
mod store;

pub mod transport;

pub use server::{Server, ServerOptions};
