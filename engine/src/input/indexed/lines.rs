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

use super::{IndexReader, Unpack, entries, escape::escape};
use crate::{
    input::{Cursor, Inputs, STEP_BYTES, framing::Batch},
    memory::{Budget, Buffer, Lease},
};

pub(in crate::input) struct IndexedLines<'a> {
    entries: IndexReader<'a>,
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
        // Only an index with its own record separator can hold a line break.
        for line in entry.text.trim_with(|c| c == '\n' || c == '\r').split(|&byte| byte == b'\n') {
            if !self.prefix.is_empty() {
                self.prefix.extend_from_slice(b"\\n");
            }
            self.prefix.extend_from_slice(line);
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
        for &(start, end) in self.batch.spans() {
            self.lines.extend_from_slice(&self.prefix);
            match &self.unpack {
                Some(unpack) => unpack.write(&bytes[start..end], &mut self.lines)?,
                None => escape(&bytes[start..end], &mut self.lines),
            }
            self.lines.push(b'\n');
        }
        self.records = (done < bytes.len()).then_some((range, done));
        Ok(())
    }
}

/// Reads one range after another, with one system call for many small ones that follow on.
struct ChunkReader {
    data: Arc<dyn ReadAt>,
    range: Range<u64>,
    ahead: Buffer,
    held: Range<u64>,
}

impl Read for ChunkReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let offset = self.range.start;
        let wanted = (self.range.end - offset).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        if !self.held.contains(&offset) {
            // Read-ahead doubles while chunks follow on, so a shuffled index reads only its own.
            let follows = offset.checked_sub(self.held.end).is_some_and(|gap| gap < 4096);
            let guess = if follows { 2 * (offset - self.held.start) as usize } else { 0 };
            let room = wanted.max(guess).min(self.ahead.len());
            let count = self.data.read_at(&mut self.ahead[..room], offset)?;
            if count == 0 {
                return Err(Error::input("it lies outside the file").into());
            }
            self.held = offset..offset + count as u64;
        }
        let held = &self.ahead
            [(offset - self.held.start) as usize..(self.held.end - self.held.start) as usize];
        let count = wanted.min(held.len());
        buffer[..count].copy_from_slice(&held[..count]);
        self.range.start += count as u64;
        Ok(count)
    }
}
