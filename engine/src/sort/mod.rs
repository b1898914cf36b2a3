//! Sorting in memory.

mod buffer;
mod kernel;

pub use buffer::SortBuffer;
