//! One frame of lz4's present format.

use std::io::{self, BufRead, Read};

use lz4_flex::frame::FrameDecoder;

use super::{
    compressed::{Compressed, ends_early},
    member::Member,
    window::Window,
};

const INDEPENDENT_BLOCKS: u8 = 0x20;
const HAS_CONTENT_SIZE: u8 = 0x08;
const END_MARK: [u8; 4] = [0; 4];
const HISTORY_BYTES: u64 = 64 << 10;

pub(super) struct Frame {
    decoder: FrameDecoder<MustGoOn>,
    buffer_bytes: u64,
    /// What stands before the next block: the frame's header, until that has been read.
    header_bytes: usize,
    /// How much of a decoded block the library still holds.
    unread_bytes: usize,
}

impl Frame {
    pub fn new(mut input: Compressed) -> io::Result<Self> {
        let [.., flags, sizes] = input.peek_array::<6>()?;
        let block_bytes: u64 = 256 << (2 * (sizes >> 4 & 7));
        // One block as it is stored, and one decoded, or two and their history if they are linked.
        let is_linked = flags & INDEPENDENT_BLOCKS == 0;
        let buffer_bytes =
            if is_linked { 3 * block_bytes + HISTORY_BYTES } else { 2 * block_bytes };
        let header_bytes = if flags & HAS_CONTENT_SIZE == 0 { 7 } else { 15 };
        let decoder = FrameDecoder::new(MustGoOn(input));
        Ok(Self { decoder, buffer_bytes, header_bytes, unread_bytes: 0 })
    }
}

impl Member for Frame {
    fn decode(&mut self, buffer: &mut [u8], window: &mut Window) -> io::Result<usize> {
        window.reserve(self.buffer_bytes)?;
        // The library gives nothing both at the end mark and for an empty block.
        while self.unread_bytes == 0 {
            let start = std::mem::take(&mut self.header_bytes);
            let ahead = self.decoder.get_mut().0.peek(start + END_MARK.len())?;
            let is_last = ahead.get(start..) == Some(&END_MARK);
            self.unread_bytes = self.decoder.fill_buf()?.len();
            if is_last {
                return Ok(0);
            }
        }
        let count = self.decoder.read(buffer)?;
        self.unread_bytes -= count;
        Ok(count)
    }

    fn into_input(self: Box<Self>) -> Compressed {
        self.decoder.into_inner().0
    }
}

/// Fails a read at the end of the input: `lz4_flex` takes an end between blocks for a clean one.
struct MustGoOn(Compressed);

impl Read for MustGoOn {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(ends_early()),
            count => Ok(count),
        }
    }
}
