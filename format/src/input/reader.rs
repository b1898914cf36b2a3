//! The records of one task's pieces, in order.

use plimsoll_common::{
    Error, Result,
    input::{InputSpec, Piece, Source, Splitting},
    location::InputFile,
};
use plimsoll_memory::Budget;

use super::{
    Block, Cursor, Inputs,
    cursor::Passed,
    framing::{Framing, LINES, is_seekable},
    indexed::IndexedLines,
    naming,
    origin::Origin,
    range_bytes,
    rows::RowCheck,
};
use crate::{codec::Codec, json};

pub struct SplitReader<'a> {
    spec: &'a InputSpec,
    pieces: &'a [Piece],
    inputs: &'a dyn Inputs,
    cursor: Cursor,
    indexed: Option<IndexedLines<'a>>,
    rows: Option<RowCheck<'a>>,
    piece: usize,
    /// Once the piece is open: records that start before this are its own.
    end: Option<u64>,
    /// Where the cursor stands when nothing of the piece has been read.
    start: u64,
    finished_bytes: u64,
    owes_header: bool,
    /// All that the piece has given so far is a first line that holds an array of JSON objects.
    has_only_array: bool,
}

/// The memory that a reader needs besides its buffer. It asks for more if a file calls for it.
pub fn reader_bytes(spec: &InputSpec, pieces: &[Piece]) -> usize {
    if spec.index.is_some() {
        return IndexedLines::BYTES;
    }
    let codec = |piece: &Piece| match &piece.source {
        Source::File(file) => Codec::of_extension(&file.location),
        Source::Chunk { .. } => None,
    };
    pieces.iter().filter_map(codec).map(Codec::usual_bytes).max().unwrap_or(0)
}

impl<'a> SplitReader<'a> {
    /// The buffer takes at most `buffer_bytes` or [`super::STEP_BYTES`], until a record is longer.
    pub fn new(
        spec: &'a InputSpec,
        pieces: &'a [Piece],
        inputs: &'a dyn Inputs,
        budget: &Budget,
        buffer_bytes: usize,
    ) -> Result<Self> {
        let lines = |index| IndexedLines::new(spec, index, budget, buffer_bytes);
        let indexed = spec.index.as_ref().map(lines).transpose()?;
        let cursor = Cursor::new(spec, budget, if indexed.is_some() { 0 } else { buffer_bytes })?;
        let owes_header = spec.header.to_mappers && !spec.header.text.is_empty();
        Ok(Self {
            spec,
            pieces,
            inputs,
            cursor,
            indexed,
            rows: RowCheck::new(spec),
            piece: 0,
            end: None,
            start: 0,
            finished_bytes: 0,
            owes_header,
            has_only_array: false,
        })
    }

    /// Leaves the [`RowCheck`] to the caller.
    pub fn unchecked(self) -> Self {
        Self { rows: None, ..self }
    }

    pub fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        if std::mem::take(&mut self.owes_header) {
            let framing = &self.cursor.framing;
            return Ok(Some(Block::made(&self.spec.header.text, framing, 0, Origin::Header)));
        }
        while let Some(piece) = self.pieces.get(self.piece) {
            let source = &piece.source;
            let named = naming(source.location());
            if piece.entries.is_some() {
                if self.next_indexed(piece).map_err(named)? {
                    let lines = self.indexed.as_ref().map_or(&[][..], IndexedLines::lines);
                    return Ok(Some(Block::made(
                        lines,
                        &LINES,
                        self.piece,
                        Origin::Indexed(source),
                    )));
                }
            } else if let Some(passed) =
                self.next_records(piece).map_err(|error| self.place_error(error, source))?
            {
                let (spec, inputs, budget) = (self.spec, self.inputs, &self.cursor.budget);
                let origin = Origin::Source { spec, source, inputs, budget };
                let block = Block::passed(&self.cursor, &passed, self.piece, origin);
                if let Some(rows) = &mut self.rows {
                    rows.check(&block)?;
                }
                self.has_only_array = spec.is_json
                    && matches!(source, Source::File(_))
                    && block.is_top_of_file(block.bytes())
                    && json::is_one_array(block.bytes());
                return Ok(Some(block));
            } else if std::mem::take(&mut self.has_only_array)
                && self.cursor.skip_records(1).map_err(&named)? == 0
            {
                return Err(named(json::one_array_error()));
            }
            self.finished_bytes += piece.length;
            (self.piece, self.end) = (self.piece + 1, None);
        }
        Ok(None)
    }

    /// Names the file of an error, and the line of a record that could not be read.
    #[cold]
    fn place_error(&self, error: Error, source: &Source) -> Error {
        if !(self.cursor.is_at_fault() && self.cursor.has_records_of_lines()) {
            return naming(source.location())(error);
        }
        let (spec, inputs, budget) = (self.spec, self.inputs, &self.cursor.budget);
        let origin = Origin::Source { spec, source, inputs, budget };
        error.about(origin.locate(self.cursor.position(), 0, &[]))
    }

    /// How much of the pieces' lengths is done.
    pub fn bytes_read(&self) -> u64 {
        let plain = self.cursor.position().saturating_sub(self.start);
        let done = self.indexed.as_ref().map_or(plain, |indexed| indexed.bytes_read);
        self.finished_bytes + self.end.map_or(0, |_| done.min(self.pieces[self.piece].length))
    }

    fn next_indexed(&mut self, piece: &Piece) -> Result<bool> {
        let (Some(indexed), Some(entries)) = (&mut self.indexed, &piece.entries) else {
            return Ok(false);
        };
        if self.end.replace(u64::MAX).is_none() {
            indexed.open(piece, entries, self.inputs)?;
        }
        indexed.advance()
    }

    fn next_records(&mut self, piece: &Piece) -> Result<Option<Passed>> {
        let end = match self.end {
            Some(end) => end,
            None => self.open(piece)?,
        };
        self.end = Some(end);
        let passed = self.cursor.next_records(end)?;
        if passed.is_none() && end != u64::MAX && self.may_be_cut_by_guess() {
            // A piece that began at a row's start proves in this way that the next one does.
            if self.cursor.position() != end {
                return Err(Error::input(format_args!("it was cut inside a row, at byte {end}")));
            }
        }
        Ok(passed)
    }

    fn may_be_cut_by_guess(&self) -> bool {
        matches!(self.cursor.framing, Framing::Csv(_)) && self.spec.splitting == Splitting::Equal
    }

    /// Puts the cursor on the piece's first record, and returns the piece's end.
    fn open(&mut self, piece: &Piece) -> Result<u64> {
        // Closed first, so that a task never holds two inputs or two codecs.
        self.cursor.restart(Box::new(std::io::empty()), 0);
        self.start = piece.offset;
        match &piece.source {
            Source::Chunk { bytes_before, .. } => {
                self.start = *bytes_before;
                let data = self.inputs.open(&piece.source)?;
                self.cursor.restart(range_bytes(data, 0..piece.length), self.start);
                if self.spec.offsets && self.start == 0 {
                    self.cursor.read_header(&self.spec.header)?;
                }
                Ok(u64::MAX)
            }
            Source::File(file) => self.open_file(piece, file),
        }
    }

    fn open_file(&mut self, piece: &Piece, file: &InputFile) -> Result<u64> {
        let data = self.inputs.open(&piece.source)?;
        let (size, cursor) = (file.size.unwrap_or(0), &mut self.cursor);
        let seekable = is_seekable(&self.spec.form);
        let is_fixed = matches!(cursor.framing, Framing::Fixed { .. });
        let hadoop =
            matches!(self.spec.splitting, Splitting::Hadoop { .. } | Splitting::WithinFiles);
        let shift = u64::from(hadoop && seekable && !is_fixed);
        let (start, end) = (piece.offset + shift, piece.offset + piece.length + shift);
        let end = if end >= size { u64::MAX } else { end };
        if piece.offset == 0 {
            let first_bytes = piece.length.min(usize::MAX as u64) as usize;
            cursor.open_file(data, file, self.spec.decompression, first_bytes)?;
            cursor.read_header(&self.spec.header)?;
            // A BOM counts as part of the first record.
            let after_bom = seekable && cursor.position() == cursor.bom_bytes;
            return Ok(if after_bom { end.max(cursor.position() + 1) } else { end });
        }
        let overlap = cursor.framing.terminator().len() as u64;
        let from = match &cursor.framing {
            Framing::Fixed { length, .. } => start.next_multiple_of(*length as u64 + overlap),
            _ if seekable => start.saturating_sub(overlap),
            _ => start,
        };
        cursor.restart(range_bytes(data, from..size), from);
        cursor.begin_text()?;
        if seekable && !is_fixed {
            cursor.find_boundary(end)?;
        }
        Ok(end)
    }
}
