//! BGZF: gzip in members of at most 64 KiB that state their size, and so decode independently.

use std::{
    io::{self, Read, Write},
    ops::Range,
    thread,
};

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};
use parking_lot::Mutex;

use super::{compressed::Compressed, member::Member, window::Window};

/// A gzip header with the one extra field `BC`, up to that field's value.
const HEADER: [u8; 16] = [0x1f, 0x8b, 8, 4, 0, 0, 0, 0, 0, 0xff, 6, 0, b'B', b'C', 2, 0];
const HEADER_BYTES: usize = HEADER.len() + 2;
const TRAILER_BYTES: usize = 8;
const MAX_BLOCK_BYTES: usize = 64 << 10;
/// Fits a block even when it does not compress.
const TEXT_BYTES: usize = 0xff00;
/// Enough work to pay for starting a thread.
const BLOCKS_PER_THREAD: usize = 8;

/// The length of the block that starts with `head`, if it is one.
pub(super) fn block_bytes(head: &[u8]) -> Option<usize> {
    let head = head.first_chunk::<HEADER_BYTES>()?;
    let bytes = usize::from(u16::from_le_bytes([head[16], head[17]])) + 1;
    let is_block = head[..4] == HEADER[..4] && head[10..16] == HEADER[10..];
    (is_block && bytes >= HEADER_BYTES + TRAILER_BYTES).then_some(bytes)
}

/// The checksum and the length of a block's text.
fn trailer(block: &[u8]) -> (u32, usize) {
    let word = block.last_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
    (word as u32, (word >> 32) as usize)
}

fn inflate(inflater: &mut Decompress, block: &[u8], text: &mut [u8]) -> io::Result<()> {
    inflater.reset(false);
    let deflated = &block[HEADER_BYTES..block.len() - TRAILER_BYTES];
    let status = inflater.decompress(deflated, text, FlushDecompress::Finish)?;
    let found = (crc32fast::hash(text), inflater.total_out() as usize);
    if status != Status::StreamEnd || found != trailer(block) {
        return Err(io::Error::other("a block does not match its checksum"));
    }
    Ok(())
}

/// Decodes a row of blocks: as many as the caller has room for, straight into that room.
pub(super) struct Reader {
    input: Compressed,
    has_ended: bool,
    /// The blocks that are being decoded.
    blocks: Vec<u8>,
    /// The text of one block, for a caller with less room.
    text: Vec<u8>,
    unread: Range<usize>,
    saw_end_marker: bool,
    threads: usize,
}

impl Reader {
    pub fn new(input: Compressed, threads: usize) -> Self {
        Self {
            input,
            has_ended: false,
            blocks: Vec::new(),
            text: Vec::new(),
            unread: 0..0,
            saw_end_marker: false,
            threads: threads.max(1),
        }
    }

    /// Reads the next block to `self.blocks[at..]`, and returns its end there.
    fn load(&mut self, at: usize) -> io::Result<Option<usize>> {
        let head = self.input.peek(HEADER_BYTES)?;
        let Some(bytes) = block_bytes(head) else {
            let gzip_follows = head.starts_with(&HEADER[..2]);
            if !self.saw_end_marker && !gzip_follows {
                return Err(io::Error::other("the empty block that ends BGZF is missing"));
            }
            self.has_ended = true;
            return Ok(None);
        };
        let block = &mut self.blocks[at..at + bytes];
        self.input.read_exact(block)?;
        if trailer(block).1 > MAX_BLOCK_BYTES {
            return Err(io::Error::other("a block is larger than BGZF allows"));
        }
        self.saw_end_marker = trailer(block).1 == 0;
        Ok(Some(at + bytes))
    }

    /// Fills the start of `room`, which holds at least one block's text.
    fn decode_blocks(&mut self, mut room: &mut [u8]) -> io::Result<usize> {
        let (mut work, mut loaded, mut total) = (Vec::new(), 0, 0);
        while room.len().min(self.blocks.len() - loaded) >= MAX_BLOCK_BYTES
            && let Some(end) = self.load(loaded)?
        {
            let (text, rest) = room.split_at_mut(trailer(&self.blocks[..end]).1);
            total += text.len();
            work.push((loaded..end, text));
            (room, loaded) = (rest, end);
        }
        let helpers = (work.len() / BLOCKS_PER_THREAD).clamp(1, self.threads) - 1;
        let (work, blocks) = (Mutex::new(work), &self.blocks);
        let next = || work.lock().pop();
        let drain = || {
            let mut inflater = Decompress::new(false);
            std::iter::from_fn(next)
                .try_for_each(|(block, text)| inflate(&mut inflater, &blocks[block], text))
        };
        thread::scope(|scope| {
            // Where the system refuses a thread, the others do its share.
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, drain).ok();
            let helpers: Vec<_> = (0..helpers).map_while(spawn).collect();
            drain()?;
            helpers.into_iter().try_for_each(|helper| {
                helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })?;
        Ok(total)
    }
}

impl Member for Reader {
    fn decode(&mut self, buffer: &mut [u8], window: &mut Window) -> io::Result<usize> {
        if self.blocks.is_empty() {
            let count = if self.threads == 1 { 1 } else { self.threads * BLOCKS_PER_THREAD };
            window.reserve((count * MAX_BLOCK_BYTES) as u64)?;
            self.blocks = vec![0; count * MAX_BLOCK_BYTES];
        }
        while self.unread.is_empty() {
            if self.has_ended {
                return Ok(0);
            }
            if buffer.len() < MAX_BLOCK_BYTES {
                let mut text = std::mem::take(&mut self.text);
                text.resize(MAX_BLOCK_BYTES, 0);
                self.unread = 0..self.decode_blocks(&mut text)?;
                self.text = text;
            } else if let count @ 1.. = self.decode_blocks(buffer)? {
                return Ok(count);
            }
        }
        let count = (&self.text[self.unread.clone()]).read(buffer)?;
        self.unread.start += count;
        Ok(count)
    }

    fn into_input(self: Box<Self>) -> Compressed {
        self.input
    }
}

pub(super) struct Writer<W> {
    output: W,
    deflater: Compress,
    text: Vec<u8>,
    block: Vec<u8>,
}

impl<W: Write> Writer<W> {
    pub fn new(output: W) -> Self {
        let deflater = Compress::new(Compression::default(), false);
        Self { output, deflater, text: Vec::new(), block: Vec::with_capacity(2 * MAX_BLOCK_BYTES) }
    }

    fn write_block(&mut self) -> io::Result<()> {
        self.block.clear();
        self.block.extend(HEADER.iter().chain(&[0, 0]));
        self.deflater.reset();
        self.deflater.compress_vec(&self.text, &mut self.block, FlushCompress::Finish)?;
        self.block.extend(crc32fast::hash(&self.text).to_le_bytes());
        self.block.extend((self.text.len() as u32).to_le_bytes());
        let last = u16::try_from(self.block.len() - 1).map_err(io::Error::other)?;
        self.block[HEADER.len()..HEADER_BYTES].copy_from_slice(&last.to_le_bytes());
        self.text.clear();
        self.output.write_all(&self.block)
    }

    pub fn finish(mut self) -> io::Result<W> {
        if !self.text.is_empty() {
            self.write_block()?;
        }
        // An empty block marks the end.
        self.write_block()?;
        Ok(self.output)
    }
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.text.len() == TEXT_BYTES {
            self.write_block()?;
        }
        let count = bytes.len().min(TEXT_BYTES - self.text.len());
        self.text.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.text.is_empty() {
            self.write_block()?;
        }
        self.output.flush()
    }
}
