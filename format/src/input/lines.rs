//! The lines that a program writes.

use std::io::Read;

use plimsoll_common::{
    Result,
    input::{Cleaning, InputSpec},
};
use plimsoll_memory::Budget;

use super::{Block, Cursor, origin::Origin, scan::count_lines};

pub struct LineReader<R> {
    cursor: Cursor<R>,
    lines_before: u64,
}

impl<R: Read> LineReader<R> {
    /// Lines are never altered, except that the last one gets its LF.
    pub fn new(
        source: R,
        budget: &Budget,
        buffer_bytes: usize,
        max_record_bytes: usize,
    ) -> Result<Self> {
        Self::with_cleaning(source, budget, buffer_bytes, max_record_bytes, Cleaning::None)
    }

    /// With [`Cleaning::Hadoop`], CRLF and a lone CR become LF. A BOM always stays.
    pub fn with_cleaning(
        source: R,
        budget: &Budget,
        buffer_bytes: usize,
        max_record_bytes: usize,
        cleaning: Cleaning,
    ) -> Result<Self> {
        let spec = InputSpec { max_record_bytes, cleaning, ..InputSpec::default() };
        Ok(Self { cursor: Cursor::over(source, &spec, budget, buffer_bytes)?, lines_before: 0 })
    }

    pub fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        let Some(passed) = self.cursor.next_records(u64::MAX)? else { return Ok(None) };
        let origin = Origin::Program { lines_before: self.lines_before };
        self.lines_before += count_lines(self.cursor.bytes(&passed));
        Ok(Some(Block::passed(&self.cursor, &passed, 0, origin)))
    }

    pub fn bytes_read(&self) -> u64 {
        self.cursor.position()
    }
}
