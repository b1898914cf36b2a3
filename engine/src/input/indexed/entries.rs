//! The entries of an index, one at a time.

use std::{fmt::Display, ops::Range, sync::Arc};

use bstr::ByteSlice;
use plimsoll_common::{
    Error, Result,
    input::{Cleaning, Header, IndexSpec, InputSpec, RecordForm},
    io::ReadAt,
};

use crate::{
    input::{Cursor, range_bytes},
    memory::Budget,
};

pub(super) const BUFFER_BYTES: usize = 64 << 10;

pub struct IndexReader<'a> {
    spec: &'a IndexSpec,
    cursor: Cursor,
    /// The place of the latest entry in the cursor's buffer.
    text: Range<usize>,
    /// Counted from where the reader started.
    number: u64,
}

pub struct Entry<'a> {
    pub text: &'a [u8],
    pub chunk: Range<u64>,
    /// The offset after it in the index.
    pub end: u64,
}

impl<'a> IndexReader<'a> {
    pub fn new(input: &InputSpec, spec: &'a IndexSpec, budget: &Budget) -> Result<Self> {
        let entries = InputSpec {
            form: spec.record_separator.clone().map_or(RecordForm::Lines, RecordForm::Delimited),
            cleaning: Cleaning::Windows,
            max_record_bytes: input.max_record_bytes,
            ..InputSpec::default()
        };
        Ok(Self {
            spec,
            cursor: Cursor::new(&entries, budget, BUFFER_BYTES)?,
            text: 0..0,
            number: 0,
        })
    }

    /// `range` must hold whole entries.
    pub fn restart(&mut self, index: Arc<dyn ReadAt>, range: Range<u64>) -> Result<()> {
        self.cursor.restart(range_bytes(index, range.clone()), range.start);
        self.number = 0;
        if range.start == 0 {
            self.cursor.read_header(&Header::default())?;
        }
        Ok(())
    }

    /// Blank entries are passed over.
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        let framing_bytes = self.cursor.framing.terminator().len();
        let is_line = self.cursor.framing.has_lines();
        loop {
            let Some(passed) = self.cursor.pass_one()? else { return Ok(None) };
            self.number += 1;
            self.text = passed.range.start..passed.range.end - framing_bytes;
            self.text.end -= usize::from(is_line && self.text().ends_with(b"\r"));
            if !self.text().trim_ascii().is_empty() {
                break;
            }
        }
        let chunk = self.offset_in(self.spec.start_field)?..self.offset_in(self.spec.end_field)?;
        if chunk.end < chunk.start {
            let Range { start, end } = chunk;
            return Err(
                self.fault(format_args!("the range {start} to {end} ends before it starts"))
            );
        }
        Ok(Some(Entry { text: self.text(), chunk, end: self.cursor.position() }))
    }

    /// The latest entry.
    pub(super) fn text(&self) -> &[u8] {
        &self.cursor.window.buffer()[self.text.clone()]
    }

    /// An error about the latest entry.
    pub fn fault(&self, problem: impl Display) -> Error {
        let unit = if self.cursor.framing.has_lines() { "line" } else { "entry" };
        Error::input(format_args!("{unit} {}: {problem}", self.number))
    }

    fn offset_in(&self, field: usize) -> Result<u64> {
        let (separator, number) = (&self.spec.field_separator, field + 1);
        let text = match separator[..] {
            [byte] => self.text().split(|&other| other == byte).nth(field),
            _ => self.text().split_str(separator).nth(field),
        };
        let Some(text) = text else {
            let separator = separator.as_bstr();
            return Err(
                self.fault(format_args!("there is no field {number} when cut at {separator:?}"))
            );
        };
        let offset =
            str::from_utf8(text.trim_ascii()).ok().and_then(|text| text.parse::<i64>().ok());
        offset.and_then(|offset| offset.try_into().ok()).ok_or_else(|| {
            let text = text[..text.len().min(60)].as_bstr();
            self.fault(format_args!("field {number} is {text:?}, not a byte offset"))
        })
    }
}
