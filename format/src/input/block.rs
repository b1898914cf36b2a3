//! Whole records of one piece, ready for a mapper.

use std::{io::Read, ops::Range};

use bstr::ByteSlice;
use plimsoll_common::{Result, csv::Dialect, input::Source};

use super::{
    BOM,
    cursor::{Cursor, Passed},
    framing::{Batch, Framing},
    origin::{Mark, Origin},
    scan::{self, RowShape},
};
use crate::{
    simd::{Level, dispatch},
    text::Text,
};

#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub(super) bytes: &'a [u8],
    /// The length without a terminator that the source lacked. Searching that too could find
    /// the delimiter `==` a byte early after `a=`.
    pub(super) searched: usize,
    pub(super) framing: &'a Framing,
    pub(super) piece: usize,
    /// Where `bytes` began in the source, and where their first record counts as starting.
    pub(super) offset: u64,
    pub(super) first_offset: u64,
    /// The records between `offset` and `bytes`, where this is a part of a block.
    pub(super) skipped: u64,
    pub(super) lone_crs: usize,
    pub(super) origin: Origin<'a>,
}

impl<'a> Block<'a> {
    /// The records that `cursor` has just passed.
    pub(super) fn passed<R: Read>(
        cursor: &'a Cursor<R>,
        passed: &Passed,
        piece: usize,
        origin: Origin<'a>,
    ) -> Self {
        let (bytes, offset) = (cursor.bytes(passed), passed.offset);
        Self {
            bytes,
            searched: bytes.len() - passed.added,
            framing: cursor.passed_framing(),
            piece,
            offset,
            first_offset: if offset == cursor.bom_bytes { 0 } else { offset },
            skipped: 0,
            lone_crs: cursor.lone_crs,
            origin,
        }
    }

    /// Records that do not stand in any source as they do here.
    pub(super) fn made(
        bytes: &'a [u8],
        framing: &'a Framing,
        piece: usize,
        origin: Origin<'a>,
    ) -> Self {
        Self {
            bytes,
            searched: bytes.len(),
            framing,
            piece,
            offset: 0,
            first_offset: 0,
            skipped: 0,
            lone_crs: 0,
            origin,
        }
    }

    /// Bytes that the caller cuts into records by itself.
    pub fn unframed(bytes: &'a [u8], piece: usize) -> Self {
        Self::made(bytes, &Framing::Unframed, piece, Origin::Program { lines_before: 0 })
    }

    pub fn is_unframed(&self) -> bool {
        matches!(self.framing, Framing::Unframed)
    }

    /// The same records, with another answer to [`Self::piece`].
    pub fn of_piece(self, piece: usize) -> Self {
        Self { piece, ..self }
    }

    /// The records in their framing: exactly what a mapper program is fed.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Visits the records without their framing.
    #[inline(always)]
    pub fn for_each_record(&self, mut visit: impl FnMut(Text<'a>) -> Result<()>) -> Result<()> {
        self.for_each_group(|bytes, spans| {
            for &[start, end] in spans {
                visit(bytes.part(start..end))?;
            }
            Ok(())
        })
    }

    /// Visits many records at a time: some bytes, and where each record starts and ends in them.
    #[inline(always)]
    pub fn for_each_group(
        &self,
        mut visit: impl FnMut(Text<'a>, &[[usize; 2]]) -> Result<()>,
    ) -> Result<()> {
        let bytes = &self.bytes[..self.searched];
        let (mut batch, mut from) = (Batch::new(), 0);
        // An empty block is an empty file that is one record.
        loop {
            from = self.framing.fill(&mut batch, bytes, from);
            visit(bytes.into(), batch.spans())?;
            if from == bytes.len() {
                return Ok(());
            }
        }
    }

    pub fn count_records(&self) -> Result<u64> {
        if self.is_lines() {
            // The last line has been given its LF, if it lacked one.
            return Ok(scan::count_lines(self.bytes));
        }
        let mut count = 0;
        self.for_each_record(|_| {
            count += 1;
            Ok(())
        })?;
        Ok(count)
    }

    /// Visits each record twice over: without its framing, and in it.
    pub fn for_each_framed(
        &self,
        mut visit: impl FnMut(Text<'a>, Text<'a>) -> Result<()>,
    ) -> Result<()> {
        let (mut previous, mut start) = (None, 0);
        self.for_each_record(|text| {
            let Some(earlier) = previous.replace(text) else { return Ok(()) };
            let end = self.position_of(&text) - self.framing.opener().len();
            visit(earlier, Text::within(self.bytes, std::mem::replace(&mut start, end)..end))
        })?;
        match previous {
            Some(last) => visit(last, Text::within(self.bytes, start..self.bytes.len())),
            None => Ok(()),
        }
    }

    /// The whole records in `range` of [`Self::bytes`], which `records_before` others precede.
    pub fn part(&self, range: Range<usize>, records_before: u64) -> Self {
        Self {
            searched: range.end.min(self.searched) - range.start,
            bytes: &self.bytes[range],
            skipped: self.skipped + records_before,
            ..*self
        }
    }

    /// The same records, for which [`Self::locate`] names no place and so costs nothing.
    pub fn unplaced(&self) -> Self {
        Self { origin: Origin::Unplaced, ..*self }
    }

    /// Notes a record of this block, to find its line later.
    pub fn mark(&self, records_before: u64) -> Mark {
        Mark {
            piece: self.piece,
            offset: self.offset,
            records_before: self.skipped + records_before,
        }
    }

    /// Whether this is the header that a mapper reads first.
    pub fn is_header(&self) -> bool {
        matches!(self.origin, Origin::Header)
    }

    /// Whether each record is one line, ended by LF.
    pub fn is_lines(&self) -> bool {
        matches!(self.framing, Framing::Byte(b'\n'))
    }

    /// How many of these lines a CR alone ended, which only Hadoop's cleaning allows.
    pub fn lone_crs(&self) -> usize {
        self.lone_crs
    }

    /// Which of the reader's pieces this is from.
    pub fn piece(&self) -> usize {
        self.piece
    }

    /// Where a record of this block starts in its decoded file. Needs `InputSpec::offsets`.
    #[inline]
    pub fn offset_of(&self, record: &[u8]) -> u64 {
        match self.position_of(record) {
            0 => self.first_offset,
            position => self.offset + position as u64,
        }
    }

    /// Names the place of a slice of [`Self::bytes`]: `a.txt, line 17`. May read the file again.
    #[cold]
    pub fn locate(&self, part: &[u8]) -> String {
        let position = Some(self.position_of(part)).filter(|&at| at <= self.bytes.len());
        let (mut records_before, mut start) = (self.skipped, 0);
        self.framing.scan(self.bytes, |_, next| {
            let is_before = Some(next) <= position;
            if is_before {
                (records_before, start) = (records_before + 1, next);
            }
            is_before
        });
        self.origin.locate(self.offset, records_before, &self.bytes[start..])
    }

    /// Whether nothing but a BOM stands before this record in its file.
    pub fn is_top_of_file(&self, record: &[u8]) -> bool {
        let Origin::Source { source, .. } = self.origin else { return false };
        let starts_file = match *source {
            Source::File(_) => self.first_offset == 0,
            Source::Chunk { bytes_before, lines_before, .. } => {
                let is_first_chunk = lines_before == 0 && bytes_before <= BOM.len() as u64;
                is_first_chunk && self.offset == bytes_before
            }
        };
        starts_file && self.skipped == 0 && self.position_of(record) == 0
    }

    /// Visits the records that do not hold `separator`. In CSV, one inside quotes does not count.
    pub fn for_each_record_without(
        &self,
        separator: &[u8],
        mut visit: impl FnMut(&'a [u8]) -> Result<()>,
    ) -> Result<()> {
        let (dialect, is_quoted) = match (self.framing, separator) {
            (Framing::Csv(dialect), _) => (*dialect, true),
            (Framing::Byte(b'\n'), &[byte]) if byte != b'\n' => (Dialect::new(byte), false),
            _ => {
                return self.for_each_record(|record| {
                    if record.contains_str(separator) { Ok(()) } else { visit(record.bytes()) }
                });
            }
        };
        let check = |row, shape: RowShape| if shape.separators == 0 { visit(row) } else { Ok(()) };
        dispatch!(Level::new(), simd => scan::rows(simd, self.bytes, dialect, is_quoted, check))
    }

    #[inline]
    fn position_of(&self, part: &[u8]) -> usize {
        part.as_ptr().addr().wrapping_sub(self.bytes.as_ptr().addr())
    }
}
