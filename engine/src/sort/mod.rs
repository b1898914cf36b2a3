//! Sorting in memory.

mod buffer;
mod kernel;
mod rank;

pub use buffer::SortBuffer;
