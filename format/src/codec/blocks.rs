//! Formats that are a row of bare lz4 or Snappy chunks, each after its length. None has checksums.
//!
//! Hadoop writes blocks: a decoded length, and then as many chunks as make it up. Its lengths have
//! four bytes, the high one first. lz4's legacy format has a magic and then chunks of up to 8 MiB,
//! and its lengths have the low byte first.

use std::{
    io::{self, BufRead, Read},
    ops::Range,
};

use lz4_flex::block::{DecompressError, decompress_into};

use super::{Codec, HEAD_BYTES, compressed::Compressed, member::Member, window::Window};

pub(super) const LEGACY_LZ4_MAGIC: [u8; 4] = [0x02, 0x21, 0x4c, 0x18];
const LEGACY_CHUNK_BYTES: usize = 8 << 20;
/// The size of Hadoop's buffer, and so of its chunks, unless it is set otherwise.
const HADOOP_CHUNK_BYTES: usize = 256 << 10;
/// The text in a full Snappy chunk: the buffer less the room that Hadoop leaves for growth.
const FULL_SNAPPY_CHUNK_BYTES: usize = HADOOP_CHUNK_BYTES - HADOOP_CHUNK_BYTES / 6 - 32;
const MAX_HADOOP_CHUNK_BYTES: usize = 128 << 20;
/// No byte of either codec stands for more.
const MAX_RATIO: usize = 255;
/// Hadoop writes this for an empty file, so it also stands between parts that were joined.
const EMPTY_BLOCK: [u8; 4] = [0; 4];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    LegacyLz4,
    HadoopLz4,
    HadoopSnappy,
}

pub(super) struct Reader {
    input: Compressed,
    format: Format,
    /// The most that the next chunk may decode to: in Hadoop's formats, the rest of its block.
    room: usize,
    /// A chunk that is waiting to be decoded, or nothing.
    stored: Vec<u8>,
    text: Vec<u8>,
    unread: Range<usize>,
}

impl Reader {
    pub fn new(mut input: Compressed, format: Format) -> io::Result<Self> {
        if format == Format::LegacyLz4 {
            input.skip(LEGACY_LZ4_MAGIC.len() as u64)?;
        }
        Ok(Self { input, format, room: 0, stored: Vec::new(), text: Vec::new(), unread: 0..0 })
    }

    /// The stored length of the next chunk, which is left unread.
    fn next_legacy_length(&mut self) -> io::Result<Option<usize>> {
        if self.input.is_at_end()? {
            return Ok(None);
        }
        self.room = LEGACY_CHUNK_BYTES;
        let length = u32::from_le_bytes(self.input.peek_array()?) as usize;
        // There is no end mark. What is too large for a length is the next frame's magic.
        Ok((length <= LEGACY_CHUNK_BYTES + LEGACY_CHUNK_BYTES / 255 + 16).then_some(length))
    }

    fn next_hadoop_length(&mut self) -> io::Result<Option<usize>> {
        while self.room == 0 {
            let ahead = self.input.peek(HEAD_BYTES)?;
            if ahead.is_empty() {
                return Ok(None);
            }
            // So many empty blocks are rather a hole that a crash left.
            if ahead == [0; HEAD_BYTES] {
                return Err(io::Error::other("it holds a stretch of zeros"));
            }
            self.room = u32::from_be_bytes(self.input.peek_array()?) as usize;
            self.input.consume(4);
        }
        let length = u32::from_be_bytes(self.input.peek_array()?) as usize;
        if !is_chunk_length(length, self.room) {
            return Err(io::Error::other("a chunk is longer than its block"));
        }
        Ok(Some(length))
    }

    /// Reads the next chunk, and tells whether there is one.
    fn load(&mut self, window: &mut Window) -> io::Result<bool> {
        let length = match self.format {
            Format::LegacyLz4 => self.next_legacy_length()?,
            Format::HadoopLz4 | Format::HadoopSnappy => self.next_hadoop_length()?,
        };
        let Some(length) = length else { return Ok(false) };
        if length == 0 {
            return Err(io::Error::other("a chunk is empty"));
        }
        window.reserve((length.max(self.stored.capacity()) + self.text.len()) as u64)?;
        self.input.consume(4);
        self.stored.reserve_exact(length);
        self.stored.resize(length, 0);
        self.input.read_exact(&mut self.stored)?;
        Ok(true)
    }

    fn grow_text(&mut self, bytes: usize, window: &mut Window) -> io::Result<()> {
        if bytes > self.text.len() {
            window.reserve((self.stored.capacity() + bytes) as u64)?;
            // The old text goes first, so that the two are never held together.
            self.text = Vec::new();
            self.text = vec![0; bytes];
        }
        Ok(())
    }

    fn decode_snappy(&mut self, most: usize, window: &mut Window) -> io::Result<usize> {
        let length = snap::raw::decompress_len(&self.stored)?;
        if length > most {
            return Err(io::Error::other("a chunk is longer than its block"));
        }
        self.grow_text(length, window)?;
        Ok(snap::raw::Decoder::new().decompress(&self.stored, &mut self.text)?)
    }

    /// An lz4 chunk does not state its decoded length, so it is given room until that is enough.
    fn decode_lz4(&mut self, most: usize, window: &mut Window) -> io::Result<usize> {
        let mut room = most.min(self.text.len().max(HADOOP_CHUNK_BYTES));
        loop {
            self.grow_text(room, window)?;
            match decompress_into(&self.stored, &mut self.text[..room]) {
                Err(DecompressError::OutputTooSmall { .. }) if room < most => {
                    room = most.min(2 * room);
                }
                result => return result.map_err(io::Error::other),
            }
        }
    }
}

impl Member for Reader {
    fn decode(&mut self, buffer: &mut [u8], window: &mut Window) -> io::Result<usize> {
        while self.unread.is_empty() {
            if self.stored.is_empty() && !self.load(window)? {
                return Ok(0);
            }
            let most = self.room.min(self.stored.len().saturating_mul(MAX_RATIO));
            let length = match self.format {
                Format::HadoopSnappy => self.decode_snappy(most, window)?,
                Format::HadoopLz4 | Format::LegacyLz4 => self.decode_lz4(most, window)?,
            };
            self.stored.clear();
            self.room -= length;
            self.unread = 0..length;
        }
        let count = (&self.text[self.unread.clone()]).read(buffer)?;
        self.unread.start += count;
        Ok(count)
    }

    fn into_input(self: Box<Self>) -> Compressed {
        self.input
    }
}

/// Whether a chunk could be this long: neither codec adds more than Snappy's sixth.
fn is_chunk_length(length: usize, block_bytes: usize) -> bool {
    length <= MAX_HADOOP_CHUNK_BYTES && length <= block_bytes.saturating_add(block_bytes / 6 + 32)
}

/// The first block's decoded length, the length of its first chunk, and what `head` has of that.
fn first_block(mut head: &[u8]) -> Option<(usize, usize, &[u8])> {
    while let Some(rest) = head.strip_prefix(&EMPTY_BLOCK) {
        head = rest;
    }
    let (block_bytes, rest) = head.split_first_chunk()?;
    let (length, chunk) = rest.split_first_chunk()?;
    let block_bytes = u32::from_be_bytes(*block_bytes) as usize;
    let length = u32::from_be_bytes(*length) as usize;
    is_chunk_length(length, block_bytes)
        .then(|| (block_bytes, length, &chunk[..length.min(chunk.len())]))
}

/// Enough for a file whose name gives its codec.
pub(super) fn could_be_hadoops(head: &[u8]) -> bool {
    head.is_empty() || head.starts_with(&EMPTY_BLOCK) || first_block(head).is_some()
}

/// Knows Hadoop's formats without a name, as in a pipe. They have no magic, and binary records may
/// start with two small numbers too, so the first chunk must decode as far as `head` shows it.
pub(super) fn hadoop_codec(head: &[u8]) -> Option<Codec> {
    let (block_bytes, length, chunk) = first_block(head)?;
    if chunk.is_empty() || block_bytes > 16 << 20 {
        return None;
    }
    let is_whole = chunk.len() == length;
    if starts_as_snappy(chunk, is_whole, block_bytes) {
        Some(Codec::HadoopSnappy)
    } else if starts_as_lz4(chunk, is_whole, block_bytes) {
        Some(Codec::HadoopLz4)
    } else {
        None
    }
}

fn starts_as_snappy(chunk: &[u8], is_whole: bool, block_bytes: usize) -> bool {
    let Ok(length) = snap::raw::decompress_len(chunk) else { return false };
    if length != block_bytes && length != block_bytes.min(FULL_SNAPPY_CHUNK_BYTES) {
        return false;
    }
    if is_whole {
        return length <= chunk.len() * MAX_RATIO
            && snap::raw::Decoder::new().decompress_vec(chunk).is_ok();
    }
    true
}

fn starts_as_lz4(chunk: &[u8], is_whole: bool, block_bytes: usize) -> bool {
    let mut text = vec![0; block_bytes.min(chunk.len() * MAX_RATIO)];
    match decompress_into(chunk, &mut text) {
        Ok(length) if is_whole => length == block_bytes,
        Ok(_) | Err(DecompressError::LiteralOutOfBounds | DecompressError::ExpectedAnotherByte) => {
            // One long literal could hide anything, so it must look like text.
            let literal = first_lz4_literal(chunk);
            !is_whole && !literal.is_empty() && !literal.contains(&0)
        }
        Err(_) => false,
    }
}

/// The bytes that a chunk starts by copying, as far as `chunk` has them.
fn first_lz4_literal(mut chunk: &[u8]) -> &[u8] {
    let mut length = chunk.split_off_first().map_or(0, |token| usize::from(token >> 4));
    let mut goes_on = length == 15;
    while goes_on && let Some(&more) = chunk.split_off_first() {
        length += usize::from(more);
        goes_on = more == u8::MAX;
    }
    &chunk[..length.min(chunk.len())]
}
