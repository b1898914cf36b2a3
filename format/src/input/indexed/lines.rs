//! The lines that a piece of indexed data turns into.

use std::{
    io::{self, Read},
    ops::Range,
    sync::Arc,
};

use bstr::ByteSlice;
use plimsoll_common::{
    Error, Result,
    input::{IndexEntries, IndexSpec, InputSpec, Piece},
    io::ReadAt,
};
use plimsoll_memory::{Budget, Buffer, Lease};

use super::{IndexReader, Unpack, entries, escape::escape};
use crate::input::{
    Cursor, Inputs, STEP_BYTES,
    framing::{Batch, Framing},
};

const PAGE_BYTES: u64 = 4 << 10;

pub(in crate::input) struct IndexedLines<'a> {
    entries: IndexReader<'a>,
    /// Only then can an entry hold a line break.
    has_own_separator: bool,
    unpack: Option<Unpack>,
    data: Cursor<ChunkReader>,
    /// The part of its one chunk that the piece covers.
    part: Option<Range<u64>>,
    /// The current entry and a tab. Empty between chunks.
    prefix: Vec<u8>,
    /// Records of the chunk that are in the cursor's buffer, and how many of those bytes are done.
    records: Option<(Range<usize>, usize)>,
    batch: Box<Batch>,
    lines: Vec<u8>,
    leases: Vec<Lease>,
    leased_bytes: usize,
    step: usize,
    pub bytes_read: u64,
}

impl<'a> IndexedLines<'a> {
    /// The index's buffer, the read-ahead, the chunk's buffer and the lines.
    pub const BYTES: usize = entries::BUFFER_BYTES + 4 * STEP_BYTES;

    pub fn new(
        input: &InputSpec,
        spec: &'a IndexSpec,
        budget: &Budget,
        buffer_bytes: usize,
    ) -> Result<Self> {
        let step = buffer_bytes.clamp(1, STEP_BYTES);
        let ahead = budget.buffer(step)?;
        let chunks = ChunkReader { data: Arc::new(Vec::new()), range: 0..0, ahead, held: 0..0 };
        Ok(Self {
            entries: IndexReader::new(input, spec, budget)?,
            has_own_separator: spec.record_separator.is_some(),
            unpack: spec.unpack.as_deref().map(str::parse).transpose()?,
            data: Cursor::over(chunks, input, budget, step)?,
            part: None,
            prefix: Vec::new(),
            records: None,
            batch: Box::new(Batch::new()),
            lines: Vec::new(),
            leases: Vec::new(),
            leased_bytes: 0,
            step,
            bytes_read: 0,
        })
    }

    pub fn open(
        &mut self,
        piece: &Piece,
        entries: &IndexEntries,
        inputs: &dyn Inputs,
    ) -> Result<()> {
        self.entries.restart(inputs.open(&entries.index)?, entries.range.clone())?;
        let chunks = self.data.window.source_mut();
        (chunks.data, chunks.held) = (inputs.open(&piece.source)?, 0..0);
        self.part = entries.partial.then(|| piece.offset..piece.offset + piece.length);
        self.bytes_read = 0;
        Ok(())
    }

    pub fn lines(&self) -> &[u8] {
        &self.lines
    }

    /// Makes the next lines, and tells whether there are any.
    pub fn advance(&mut self) -> Result<bool> {
        self.lines.clear();
        while self.lines.len() < self.step && (!self.prefix.is_empty() || self.start_chunk()?) {
            self.write_records().map_err(|error| {
                let entry = self.entries.text();
                error.about(format_args!(
                    "the chunk of {:?}",
                    entry[..entry.len().min(100)].as_bstr()
                ))
            })?;
        }
        if self.lines.capacity() > self.leased_bytes {
            self.leases.push(self.data.budget.lease(self.lines.capacity() - self.leased_bytes)?);
            self.leased_bytes = self.lines.capacity();
        }
        Ok(!self.lines.is_empty())
    }

    fn start_chunk(&mut self) -> Result<bool> {
        let Some(entry) = self.entries.next_entry()? else { return Ok(false) };
        if self.has_own_separator {
            let lines = entry.text.trim_with(|c| c == '\n' || c == '\r');
            lines.replace_into("\n", "\\n", &mut self.prefix);
        } else {
            self.prefix.extend_from_slice(entry.text);
        }
        self.prefix.push(b'\t');
        let chunk = self.part.clone().unwrap_or(entry.chunk);
        self.bytes_read += chunk.end - chunk.start;
        self.data.rewind(chunk.start);
        self.data.window.source_mut().range = chunk;
        Ok(true)
    }

    /// Writes one batch of the current chunk's records, or ends the chunk.
    fn write_records(&mut self) -> Result<()> {
        // Small chunks that are one record each are the common case, and need no search.
        if matches!(self.data.framing, Framing::Whole)
            && self.data.owes_record
            && let Some(record) = self.data.window.source_mut().peek_all(self.data.step)?
        {
            write_line(&self.prefix, record, self.unpack.as_ref(), &mut self.lines)?;
            self.prefix.clear();
            return Ok(());
        }
        if self.records.is_none() {
            let passed = self.data.next_records(u64::MAX)?;
            self.records =
                passed.map(|passed| (passed.range.start..passed.range.end - passed.added, 0));
        }
        let Some((range, done)) = self.records.take() else {
            self.prefix.clear();
            return Ok(());
        };
        let bytes = &self.data.window.buffer()[range.clone()];
        let done = self.data.framing.fill(&mut self.batch, bytes, done);
        for &[start, end] in self.batch.spans() {
            write_line(&self.prefix, &bytes[start..end], self.unpack.as_ref(), &mut self.lines)?;
        }
        self.records = (done < bytes.len()).then_some((range, done));
        Ok(())
    }
}

#[inline]
fn write_line(
    prefix: &[u8],
    record: &[u8],
    unpack: Option<&Unpack>,
    out: &mut Vec<u8>,
) -> Result<()> {
    out.extend_from_slice(prefix);
    match unpack {
        Some(unpack) => unpack.write(record, out)?,
        None => escape(record, out),
    }
    out.push(b'\n');
    Ok(())
}

/// Reads one range after another, with one system call for many small ones that follow on.
struct ChunkReader {
    data: Arc<dyn ReadAt>,
    range: Range<u64>,
    ahead: Buffer,
    held: Range<u64>,
}

impl ChunkReader {
    /// The next `count` bytes, which must fit the buffer.
    #[inline(always)]
    fn peek(&mut self, count: usize) -> Result<&[u8]> {
        let offset = self.range.start;
        if offset < self.held.start || offset + count as u64 > self.held.end {
            // Read-ahead doubles while chunks follow on, so a shuffled index reads only its own.
            let follows = (self.held.start..self.held.end + PAGE_BYTES).contains(&offset);
            let guess = if follows { 2 * (offset - self.held.start) as usize } else { 0 };
            let room = count.max(guess).min(self.ahead.len());
            self.held = offset..offset + self.data.read_at(&mut self.ahead[..room], offset)? as u64;
        }
        let held = &self.ahead[..(self.held.end - self.held.start) as usize];
        let start = (offset - self.held.start) as usize;
        held.get(start..start + count).ok_or_else(|| Error::input("it lies outside the file"))
    }

    /// The whole range, unless it has more than `most` bytes.
    fn peek_all(&mut self, most: usize) -> Result<Option<&[u8]>> {
        let length = self.range.end - self.range.start;
        (length <= most.min(self.ahead.len()) as u64)
            .then(|| self.peek(length as usize))
            .transpose()
    }
}

impl Read for ChunkReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len().min(self.ahead.len());
        let count = (self.range.end - self.range.start).min(room as u64) as usize;
        buffer[..count].copy_from_slice(self.peek(count)?);
        self.range.start += count as u64;
        Ok(count)
    }
}
