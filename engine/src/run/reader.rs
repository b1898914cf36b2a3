//! Reads the records of a chain of runs, checking every block.

use std::{ops::Range, sync::Arc};

use plimsoll_common::{
    Error, ErrorKind, Result,
    io::ReadAt,
    task::{KeyRange, RunInfo, RunRef},
};

use super::{
    Scratch,
    block::{self, HEADER_BYTES, Header, MAX_SHARED_BYTES, TARGET_BYTES},
    index,
};
use crate::{
    bytes::{PADDING, STEP_BYTES, common_prefix, copy_padded, prefetch},
    record::Record,
};

/// Which blocks of each run to read. Those of a key range may hold other keys at both ends.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    Keys(&'a KeyRange),
    Slice { slice: u32, slices: u32 },
}

pub struct RunReader<'a> {
    /// The current record. Each new one overwrites only what differs.
    record: &'a mut [u8],
    len: usize,
    key_len: usize,
    text_start: usize,
    /// An unpacked block, then stored bytes read ahead.
    window: &'a mut [u8],
    /// The records of the open block that are still to come, as a place in `window`.
    unread: Range<usize>,
    blocks: Box<Blocks<'a>>,
}

/// The next record is the first `shared` bytes of `last`, and then `rest`. Both slices are padded.
pub(crate) struct Change<'a> {
    pub last: &'a [u8],
    pub shared: usize,
    pub rest: &'a [u8],
    pub key_len: usize,
}

/// The state that changes only between blocks.
struct Blocks<'a> {
    scratch: &'a dyn Scratch,
    extent: Extent<'a>,
    later_runs: &'a [RunRef],
    run: Option<(RunInfo, Arc<dyn ReadAt>)>,
    /// Whether the open run's index must still be read, to know which of its blocks are wanted.
    needs_index: bool,
    unfetched: Range<u64>,
    /// Where in the window stored bytes begin, and those that no block has taken yet.
    stored_start: usize,
    fetched: Range<usize>,
}

/// The three parts of a reader's memory.
fn layout(chain: &[RunRef]) -> [usize; 3] {
    let most = |size: fn(&RunInfo) -> usize| chain.iter().map(|run| size(&run.info)).max();
    [
        most(|info| info.longest_record as usize),
        most(|info| if info.compressed { 2 * TARGET_BYTES } else { 0 }),
        most(|info| info.largest_block as usize),
    ]
    .map(|bytes| (bytes.unwrap_or(0) + PADDING).next_multiple_of(PADDING))
}

impl<'a> RunReader<'a> {
    /// Opening a run, and reading its index.
    pub(crate) const OPENING_STEPS: usize = 2;

    /// The least memory that can read `chain`. Any more is used to read ahead.
    pub fn min_bytes(chain: &[RunRef]) -> usize {
        layout(chain).iter().sum()
    }

    pub fn new(
        chain: &'a [RunRef],
        extent: Extent<'a>,
        scratch: &'a dyn Scratch,
        memory: &'a mut [u8],
    ) -> Self {
        let [record_bytes, stored_start, _] = layout(chain);
        let (record, window) = memory.split_at_mut(record_bytes.min(memory.len()));
        let blocks = Box::new(Blocks {
            scratch,
            extent,
            later_runs: chain,
            run: None,
            needs_index: false,
            unfetched: 0..0,
            stored_start,
            fetched: stored_start..stored_start,
        });
        Self { record, len: 0, key_len: 0, text_start: 0, window, unread: 0..0, blocks }
    }

    /// A reader that stands on `key`, and has nothing after it.
    pub(crate) fn fixed(key: &[u8], scratch: &'a dyn Scratch, memory: &'a mut [u8]) -> Self {
        memory[..key.len()].copy_from_slice(key);
        let mut reader = Self::new(&[], Extent::Slice { slice: 0, slices: 1 }, scratch, &mut []);
        (reader.record, reader.len, reader.key_len) = (memory, key.len(), key.len());
        reader
    }

    /// Takes one step towards the first record, and asks for the bytes of the next without waiting
    /// for them. After [`Self::OPENING_STEPS`] of these, the first blocks are on their way.
    pub(crate) fn prepare(&mut self) -> Result<()> {
        if self.blocks.unfetched.is_empty() {
            self.blocks.seek_blocks(self.window.len())?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn record(&self) -> Record<'_> {
        let Self { len, key_len, text_start, .. } = *self;
        Record { padded: self.record, len, key_len, text_start }
    }

    /// Moves to the next record, if there is one.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool> {
        Ok(self.advance_sharing()?.is_some())
    }

    /// How the next record differs from this one, where the open block says so exactly.
    #[inline(always)]
    pub(crate) fn peek(&self) -> Option<Change<'_>> {
        if self.unread.is_empty() {
            return None;
        }
        let from = &self.window[self.unread.start..];
        let ([shared, rest, value_len, _], lengths_len) = block::read_lengths(from);
        let key_len = shared + rest - value_len;
        let change = Change { last: self.record, shared, rest: &from[lengths_len..], key_len };
        (shared < MAX_SHARED_BYTES).then_some(change)
    }

    /// Moves to the next record, and returns how many bytes it shares with the one before.
    #[inline(always)]
    pub(crate) fn advance_sharing(&mut self) -> Result<Option<usize>> {
        let starts_block = self.unread.is_empty();
        if starts_block {
            let Some(records) = self.blocks.next(self.window)? else { return Ok(None) };
            self.unread = records;
        }
        let from = &self.window[self.unread.start..];
        let ([stated, rest, value_len, text_start], lengths_len) = block::read_lengths(from);
        let from = &from[lengths_len..];
        // A merge reads more runs at once than the processor follows by itself.
        prefetch(from.as_ptr().wrapping_add(rest + 64));
        if rest > STEP_BYTES {
            prefetch(from.as_ptr().wrapping_add(rest + 128));
        }
        let mut shared = stated;
        // The writer does not look across blocks, nor far into long records.
        if starts_block || stated >= MAX_SHARED_BYTES {
            shared += common_prefix(from, &self.record[stated..], rest.min(self.len - stated));
        }
        copy_padded(&mut self.record[stated..], from, rest);
        self.unread.start += lengths_len + rest;
        self.len = stated + rest;
        self.key_len = self.len - value_len;
        self.text_start = text_start;
        Ok(Some(shared))
    }
}

impl Blocks<'_> {
    /// Puts the next block's records in `window`, and gives their place.
    #[inline(never)]
    fn next(&mut self, window: &mut [u8]) -> Result<Option<Range<usize>>> {
        while self.fetched.is_empty() && self.unfetched.is_empty() {
            if !self.seek_blocks(window.len())? {
                return Ok(None);
            }
        }
        self.fetch(window, HEADER_BYTES)?;
        let Header { stored_len, raw_len } = Header::read(&window[self.fetched.clone()]);
        self.fetch(window, HEADER_BYTES + stored_len)?;
        let stored =
            self.fetched.start + HEADER_BYTES..self.fetched.start + HEADER_BYTES + stored_len;
        if !block::is_intact(&window[self.fetched.start..stored.end]) {
            return Err(self.corrupt());
        }
        self.fetched.start = stored.end;
        if stored_len == raw_len {
            return Ok(Some(stored));
        }
        let (raw, rest) = window.split_at_mut(self.stored_start);
        match lz4_flex::decompress_into(&rest[stored.start - raw.len()..][..stored_len], raw) {
            Ok(len) if len == raw_len => Ok(Some(0..len)),
            _ => Err(self.corrupt()),
        }
    }

    /// Reads the open run's index, or opens the next run. False at the end of the chain.
    fn seek_blocks(&mut self, window_bytes: usize) -> Result<bool> {
        if self.needs_index {
            self.read_index()?;
        } else if let Some((run, later)) = self.later_runs.split_first() {
            self.later_runs = later;
            self.open(run)?;
        } else {
            return Ok(false);
        }
        self.prefetch(window_bytes);
        Ok(true)
    }

    fn open(&mut self, run: &RunRef) -> Result<()> {
        let data = self.scratch.open(run).map_err(|error| lost(&run.info, error))?;
        self.run = Some((run.info, data));
        let is_one_block =
            !run.info.compressed && run.info.block_bytes == u64::from(run.info.largest_block);
        self.needs_index = match self.extent {
            // The index could save nothing of a run of one block, and may cost a round trip.
            Extent::Keys(keys) => *keys != KeyRange::default() && !is_one_block,
            Extent::Slice { slices, .. } => slices > 1,
        };
        self.unfetched = if self.needs_index { 0..0 } else { 0..run.info.block_bytes };
        Ok(())
    }

    fn read_index(&mut self) -> Result<()> {
        let (info, data) = self.run.as_ref().expect("only an open run needs its index");
        let index = index::read(&**data, info).map_err(|error| lost(info, error))?;
        self.needs_index = false;
        self.unfetched = match self.extent {
            Extent::Keys(keys) => index::blocks_of_keys(&index, info.block_bytes, keys),
            Extent::Slice { slice, slices } => {
                index::blocks_of_slice(&index, info.block_bytes, slice, slices)
            }
        };
        Ok(())
    }

    /// Has a run on another node send what will be read next, and no more than the window holds.
    fn prefetch(&self, window_bytes: usize) {
        let Some((info, data)) = &self.run else { return };
        let next = if self.needs_index {
            info.block_bytes..info.stored_bytes()
        } else {
            self.unfetched.clone()
        };
        let room = (window_bytes - PADDING - self.stored_start) as u64;
        data.prefetch(next.start..next.end.min(next.start + room));
    }

    /// Reads on until at least `wanted` stored bytes wait in the window.
    fn fetch(&mut self, window: &mut [u8], wanted: usize) -> Result<()> {
        let held = self.fetched.len();
        let Some((info, data)) = self.run.as_ref().filter(|_| held < wanted) else { return Ok(()) };
        window.copy_within(self.fetched.clone(), self.stored_start);
        let free = self.stored_start + held..window.len() - PADDING;
        let count = (free.len() as u64).min(self.unfetched.end - self.unfetched.start) as usize;
        if held + count < wanted {
            return Err(self.corrupt());
        }
        data.read_exact_at(&mut window[free.start..][..count], self.unfetched.start)
            .map_err(|error| lost(info, error))?;
        self.unfetched.start += count as u64;
        self.fetched = self.stored_start..free.start + count;
        self.prefetch(window.len());
        Ok(())
    }

    fn corrupt(&self) -> Error {
        let (info, _) = self.run.as_ref().expect("blocks are read only from an open run");
        lost(info, Error::io(block::CORRUPT))
    }
}

fn lost(info: &RunInfo, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Io => {
            error.with_kind(ErrorKind::RunLost(info.id)).about(format_args!("run {}", info.id))
        }
        _ => error,
    }
}
