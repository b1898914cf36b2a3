//! Opening a source's bytes, and reading them again to say where a record came from.

use std::{
    io::{self, Read},
    ops::Range,
    sync::Arc,
};

use bstr::ByteSlice;
use plimsoll_common::{
    Error, Result,
    input::{InputSpec, Piece, RecordForm, Source},
    io::{ReadAt, Sequential},
    summary::Position,
};
use plimsoll_memory::Budget;

use super::{Cursor, Inputs, STEP_BYTES};
use crate::Bytes;

/// What a message calls a record whose place is not known.
pub const NO_PLACE: &str = "the record";

/// Reads exactly `range`, so a small file costs one call and a file that shrank is an error.
pub fn range_bytes(data: Arc<dyn ReadAt>, range: Range<u64>) -> Bytes {
    Box::new(RangeReader { data, range })
}

struct RangeReader {
    data: Arc<dyn ReadAt>,
    range: Range<u64>,
}

impl Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.range.end.saturating_sub(self.range.start);
        let count = left.min(buffer.len() as u64) as usize;
        if count > 0 && self.data.read_at(&mut buffer[..count], self.range.start)? < count {
            return Err(Error::input("the file became shorter while the job ran").into());
        }
        self.range.start += count as u64;
        Ok(count)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Source { spec: &'a InputSpec, source: &'a Source, inputs: &'a dyn Inputs, budget: &'a Budget },
    Indexed(&'a Source),
    Header,
    Unplaced,
    Program { lines_before: u64 },
}

impl Origin<'_> {
    /// The place of the record that comes `records_before` records after `offset`, and starts `text`.
    pub fn locate(&self, offset: u64, records_before: u64, text: &[u8]) -> String {
        match *self {
            Self::Indexed(source) => {
                let line = text[..text.len().min(100)].lines().next().unwrap_or_default();
                format!("{}, the record {:?}", source.location(), line.as_bstr())
            }
            Self::Unplaced => NO_PLACE.into(),
            Self::Header => "the header".into(),
            Self::Program { lines_before } => format!("line {}", lines_before + records_before + 1),
            Self::Source { spec, source, inputs, budget } => {
                let name = source.location();
                if matches!(spec.form, RecordForm::Whole | RecordForm::Unframed) {
                    return name.to_string();
                }
                match reread(spec, source, inputs, budget, offset, records_before) {
                    Ok(place) => format!("{name}, {place}"),
                    Err(_) => format!("{name}, after byte {offset}"),
                }
            }
        }
    }
}

/// Counting lines all along would tax every job for the sake of those that fail.
fn reread(
    spec: &InputSpec,
    source: &Source,
    inputs: &dyn Inputs,
    budget: &Budget,
    offset: u64,
    records_before: u64,
) -> Result<String> {
    let mut cursor = open_at_top(spec, source, inputs, budget)?;
    cursor.skip_bytes_to(offset)?;
    cursor.skip_records(records_before)?;
    cursor.skip_gaps()?;
    Ok(cursor.place())
}

/// A record of a split: so many records after a block's offset in its piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    pub piece: usize,
    pub offset: u64,
    pub records_before: u64,
}

/// Finds the `marks` of one piece, which are in order, in a single read.
pub fn find_positions(
    spec: &InputSpec,
    piece: &Piece,
    inputs: &dyn Inputs,
    budget: &Budget,
    marks: &[Mark],
) -> Result<Vec<Position>> {
    if piece.entries.is_some() || matches!(spec.form, RecordForm::Whole | RecordForm::Unframed) {
        return Ok(vec![Position::Unknown; marks.len()]);
    }
    let mut cursor = open_at_top(spec, &piece.source, inputs, budget)?;
    let (mut positions, mut offset, mut passed) = (Vec::new(), 0, 0);
    for mark in marks {
        if mark.offset != offset {
            cursor.skip_bytes_to(mark.offset)?;
            (offset, passed) = (mark.offset, 0);
        }
        cursor.skip_records(mark.records_before - passed)?;
        cursor.skip_gaps()?;
        passed = mark.records_before;
        positions.push(match cursor.line() {
            Some(line) => Position::Line(line),
            None => Position::Byte(cursor.position()),
        });
    }
    Ok(positions)
}

/// A cursor that counts lines.
fn open_at_top(
    spec: &InputSpec,
    source: &Source,
    inputs: &dyn Inputs,
    budget: &Budget,
) -> Result<Cursor> {
    let mut cursor = Cursor::new(spec, budget, STEP_BYTES)?;
    let data = inputs.open(source)?;
    match source {
        Source::File(file) => drop(cursor.open_file(data, file, spec.decompression, STEP_BYTES)?),
        Source::Chunk { bytes_before, .. } => {
            cursor.restart(Box::new(Sequential::new(data)), *bytes_before);
        }
    }
    cursor.begin_text()?;
    cursor.count_lines_from(match source {
        Source::File(_) => 0,
        Source::Chunk { lines_before, .. } => *lines_before,
    });
    Ok(cursor)
}
