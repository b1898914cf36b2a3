//! Data whose chunks are named by an index.
//!
//! Each record becomes one line: its index entry, a tab, and the record escaped or unpacked.

mod entries;
mod escape;
mod lines;
mod unpack;
mod writer;

pub use entries::{Entry, IndexReader};
pub(super) use lines::IndexedLines;
pub use unpack::Unpack;
pub use writer::IndexWriter;
