//! What a person sees: answers on standard output; progress and messages on standard error.

mod clock;
pub mod log;
pub mod progress;
mod streams;
pub mod summary;
mod table;

pub use clock::local_time;
pub use plimsoll_common::text::{count, printable, time};
pub use streams::{print, print_bytes, print_json, say};
pub use table::Table;
