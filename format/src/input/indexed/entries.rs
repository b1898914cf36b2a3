//! The entries of an index, one at a time.

use std::{fmt::Display, ops::Range, sync::Arc};

use bstr::ByteSlice;
use plimsoll_common::{
    Error, Result,
    input::{Cleaning, Header, IndexSpec, InputSpec, RecordForm},
    io::ReadAt,
};
use plimsoll_memory::Budget;

use crate::{
    input::{Cursor, framing::Batch, range_bytes},
    text::Text,
};

pub(super) const BUFFER_BYTES: usize = 64 << 10;
/// Eighteen digits are more than any file needs, and sums of a few cannot overflow.
const MAX_OFFSET: u64 = 10u64.pow(18);

pub struct IndexReader<'a> {
    spec: &'a IndexSpec,
    cursor: Cursor,
    /// Entries that have been found in the cursor's buffer, and how many of them are taken.
    batch: Box<Batch>,
    taken: usize,
    /// The rest of the bytes that the batch was found in.
    unsearched: Range<usize>,
    /// The offset in the index of the buffer's first byte.
    base: u64,
    /// The place of the latest entry in the buffer.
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
            batch: Box::new(Batch::new()),
            taken: 0,
            unsearched: 0..0,
            base: 0,
            text: 0..0,
            number: 0,
        })
    }

    /// `range` must hold whole entries.
    pub fn restart(&mut self, index: Arc<dyn ReadAt>, range: Range<u64>) -> Result<()> {
        self.cursor.restart(range_bytes(index, range.clone()), range.start);
        (self.number, self.taken, self.unsearched) = (0, usize::MAX, 0..0);
        if range.start == 0 {
            self.cursor.read_header(&Header::default())?;
        }
        Ok(())
    }

    /// Blank entries are passed over.
    #[inline(always)]
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        let end = loop {
            let Some(&[start, end]) = self.batch.spans().get(self.taken) else {
                if self.find_entries()? {
                    continue;
                }
                return Ok(None);
            };
            (self.taken, self.number, self.text) = (self.taken + 1, self.number + 1, start..end);
            if self.spec.record_separator.is_none() && self.text().ends_with(b"\r") {
                self.text.end -= 1;
            }
            if !self.text().iter().all(u8::is_ascii_whitespace) {
                break end;
            }
        };
        let end = self.base.wrapping_add((end + self.cursor.framing.terminator().len()) as u64);
        let chunk = self.plain_chunk().map_or_else(|| self.any_chunk(), Ok)?;
        Ok(Some(Entry { text: self.text(), chunk, end: end.min(self.cursor.position()) }))
    }

    #[inline(never)]
    fn find_entries(&mut self) -> Result<bool> {
        if self.unsearched.is_empty() {
            let Some(passed) = self.cursor.pass(u64::MAX)? else { return Ok(false) };
            self.unsearched = passed.range.start..passed.range.end - passed.added;
            self.base = passed.offset.wrapping_sub(passed.range.start as u64);
        }
        let bytes = &self.cursor.window.buffer()[..self.unsearched.end];
        self.unsearched.start =
            self.cursor.framing.fill(&mut self.batch, bytes, self.unsearched.start);
        self.taken = 0;
        Ok(true)
    }

    /// The latest entry.
    #[inline]
    pub(super) fn text(&self) -> &[u8] {
        &self.cursor.window.buffer()[self.text.clone()]
    }

    /// An error about the latest entry.
    pub fn fault(&self, problem: impl Display) -> Error {
        let unit = if self.cursor.framing.has_lines() { "line" } else { "entry" };
        Error::input(format_args!("{unit} {}: {problem}", self.number))
    }

    /// The chunk of an entry as most are: plain digits between one-byte separators.
    #[inline(always)]
    fn plain_chunk(&self) -> Option<Range<u64>> {
        let IndexSpec { start_field, end_field, ref field_separator, .. } = *self.spec;
        let [separator] = field_separator[..] else { return None };
        let text = Text::within(self.cursor.window.buffer(), self.text.clone());
        let rest = text.part(text.field_start(start_field, separator)?..text.len());
        let start_len = rest.field_end(0, [separator]);
        let after = (start_len < rest.len()).then(|| rest.part(start_len + 1..rest.len()))?;
        let end = after.field(end_field.checked_sub(start_field + 1)?, separator)?;
        Some(rest.part(0..start_len).digits()?..end.digits()?)
            .filter(|chunk| chunk.start <= chunk.end)
    }

    #[inline(never)]
    fn any_chunk(&self) -> Result<Range<u64>> {
        let (start, end) =
            (self.offset_in(self.spec.start_field)?, self.offset_in(self.spec.end_field)?);
        if end < start {
            return Err(
                self.fault(format_args!("the range {start} to {end} ends before it starts"))
            );
        }
        Ok(start..end)
    }

    fn offset_in(&self, field: usize) -> Result<u64> {
        let (separator, number) = (self.spec.field_separator.as_bstr(), field + 1);
        let Some(text) = self.text().split_str(separator).nth(field) else {
            return Err(
                self.fault(format_args!("there is no field {number} when cut at {separator:?}"))
            );
        };
        let digits = Some(text.trim_ascii()).filter(|text| text.iter().all(u8::is_ascii_digit));
        let offset = digits.and_then(|digits| digits.to_str().ok()?.parse().ok());
        offset.filter(|&offset| offset < MAX_OFFSET).ok_or_else(|| {
            let text = text[..text.len().min(60)].as_bstr();
            self.fault(format_args!("field {number} is {text:?}, not a byte offset"))
        })
    }
}
