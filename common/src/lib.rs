//! What every part of Plimsoll agrees on: configuration, the job, its tasks and their results.

pub mod calls;
pub mod checksum;
pub mod clock;
pub mod config;
pub mod csv;
pub mod error;
pub mod file_list;
pub mod files;
pub mod hadoop;
pub mod history;
pub mod hot_keys;
pub mod ids;
pub mod input;
pub mod io;
pub mod json;
pub mod keyed;
pub mod keys;
pub mod location;
pub mod panics;
pub mod parallel;
pub mod pipeline;
pub mod progress;
pub mod size;
pub mod status;
pub mod step;
pub mod summary;
pub mod task;
pub mod text;
pub mod totals;

pub use error::{Context, Error, ErrorKind, Result};
