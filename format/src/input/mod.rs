//! How bytes become records.
//!
//! The records of an input are those of one left-to-right read, however it is split. A
//! `Framing` finds them in bytes that start at a boundary, and a [`Cursor`] moves it through a
//! source. Tasks use it through a [`SplitReader`]; the planner uses the same cursor to read
//! headers, find boundaries and cut streams into chunks.

mod block;
mod chunk;
mod clean;
mod cursor;
mod framing;
mod guess;
mod header;
mod indexed;
mod lines;
mod open;
mod origin;
mod reader;
mod reframe;
mod rows;
mod scan;
mod sniff;
mod window;

use std::sync::Arc;

use plimsoll_common::{Error, Result, input::Source, io::ReadAt, location::Location};

pub use block::Block;
pub use chunk::Chunk;
pub use cursor::{Cursor, STEP_BYTES};
pub use framing::{OutputFraming, is_cut_at_terminators, is_seekable};
pub use guess::GUESS_BYTES;
pub use header::FileHeader;
pub use indexed::{Entry, IndexReader, IndexWriter, Unpack};
pub use lines::LineReader;
pub use origin::{Mark, NO_PLACE, find_positions, range_bytes};
pub use reader::{SplitReader, reader_bytes};
pub use reframe::Reframer;
pub use rows::RowCheck;

/// The byte order mark of UTF-8.
pub const BOM: &[u8] = b"\xef\xbb\xbf";

/// Where a task gets the bytes of its pieces.
pub trait Inputs: Sync {
    fn open(&self, source: &Source) -> Result<Arc<dyn ReadAt>>;
}

/// Puts a file's name before an error, unless storage has done so.
pub fn naming(location: &Location) -> impl Fn(Error) -> Error {
    move |error| error.about_once(location)
}
