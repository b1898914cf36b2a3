//! Runs: sequences of records as they are stored between tasks.
//!
//! ```text
//! run     block... index
//! block   stored length, raw length, CRC-32 (u32 each, little-endian), then the stored bytes;
//!         they are LZ4 when the lengths differ
//! record  shared, rest, value length, text start; then `rest` bytes
//! index   one more block: offset (u64), key length (u16) and key of some of the blocks
//! ```
//!
//! A record repeats the first `shared` bytes of the one before it, within a block. That makes
//! sorted data small, and tells the merger how far neighbours agree without comparing them. Its
//! four lengths take one byte each, or a marker and four bytes each.

mod block;
mod index;
#[cfg(test)]
mod one_run;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

use std::sync::Arc;

use plimsoll_common::{
    Result,
    ids::RunId,
    io::ReadAt,
    task::{RunInfo, RunRef},
};

pub(crate) use block::{MAX_LENGTHS_BYTES, read_lengths, write_lengths};
pub use index::bytes_before;
pub(crate) use reader::Change;
pub use reader::{Extent, RunReader};
pub use writer::RunWriter;

/// Where a task keeps its runs and finds those of others. It alone knows memory from disk.
pub trait Scratch: Sync {
    fn create(&self) -> Result<Box<dyn RunSink + '_>>;
    fn open(&self, run: &RunRef) -> Result<Arc<dyn ReadAt>>;
    /// A run that this task wrote, as it would be handed to another.
    fn locate(&self, info: RunInfo) -> RunRef;
    fn remove(&self, run: RunId);
}

pub trait RunSink: Send {
    fn append(&mut self, bytes: &[u8]) -> Result<()>;
    /// Whether storing a byte now costs more than compressing it.
    fn wants_compression(&self) -> bool;
    fn finish(self: Box<Self>) -> Result<RunId>;
}
