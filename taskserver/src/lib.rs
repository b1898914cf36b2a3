//! The server on each node: it probes the machine, admits tasks and runs them.

mod admission;
mod board;
mod descriptors;
pub mod http;
mod idle_workers;
mod loan;
mod local;
mod monitor;
mod net;
mod operators;
mod platform;
pub mod probe;
mod roster;
mod server;
mod session;
mod store;

pub use server::{Server, ServerOptions};
