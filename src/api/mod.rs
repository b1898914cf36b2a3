//! Jobs as chains of calls, for Rust and, through its binding, for Python.
//!
//! Calls build a graph of [`Node`]s. A sink compiles that to a pipeline, and a [`Session`] runs it.
//! All but the module `rust` is the same for both languages.

mod compile;
mod graph;
mod job;
mod results;
mod rust;
mod session;
mod stored;

pub use self::{
    compile::{Sink, Workers},
    graph::{CsvOptions, Node, Shuffle},
    job::RunningJob,
    results::{Next, Results},
    rust::{Counter, Dataset, Folder, Group, Key, Record, Records, counter},
    session::{Session, SessionOptions},
    stored::ItemWriter,
};
pub(crate) use rust::{is_worker, worker_main};
