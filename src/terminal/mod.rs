//! What a person sees: answers on standard output; progress and messages on standard error.

pub mod log;
pub mod progress;
mod streams;
pub mod summary;
mod table;
mod text;

pub use streams::{print, print_json, say};
pub use table::Table;
pub use text::{count, printable, time};
