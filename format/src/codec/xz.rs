//! One xz stream, with the dictionary that each of its blocks asks for.

use std::io::{self, Read};

use lzma_rust2::XzReader;
use plimsoll_common::{Error, ErrorKind};

use super::{
    compressed::{Compressed, ends_early},
    member::Member,
    window::Window,
};

/// A block's dictionary is known only after the read that enters it, so reads are kept short.
const STEP_BYTES: usize = 256 << 10;
/// What one such read can add to a dictionary, and the library's tables.
const SPARE_BYTES: u64 = 2 * STEP_BYTES as u64 + (128 << 10);
const STREAM_HEADER_BYTES: usize = 12;
/// The id of the LZMA2 filter, and the length of its settings.
const LZMA2_FILTER: [u8; 2] = [0x21, 1];

pub(super) struct Stream {
    reader: XzReader<Layout>,
    decoded_bytes: u64,
}

impl Stream {
    pub fn new(mut input: Compressed) -> io::Result<Self> {
        let header = input.peek_array::<STREAM_HEADER_BYTES>()?;
        let check_bytes = match header[7] & 15 {
            0 => 0,
            kind => 4 << ((kind - 1) / 3),
        };
        let layout = Layout {
            input,
            check_bytes,
            dictionary_bytes: 0,
            left_in_part: STREAM_HEADER_BYTES as u64,
            block_bytes: None,
        };
        Ok(Self { reader: XzReader::new(layout, false), decoded_bytes: 0 })
    }
}

impl Member for Stream {
    fn decode(&mut self, buffer: &mut [u8], window: &mut Window) -> io::Result<usize> {
        let step = buffer.len().min(STEP_BYTES);
        let dictionary_bytes = self.reader.inner().dictionary_bytes;
        // The library doubles its dictionary whenever the output outgrows it.
        let allocated = dictionary_bytes.min(2 * (self.decoded_bytes + step as u64));
        window.reserve_part(allocated + SPARE_BYTES, dictionary_bytes)?;
        match self.reader.read(&mut buffer[..step]) {
            Ok(count) => {
                self.decoded_bytes += count as u64;
                Ok(count)
            }
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
                // Not `Memory`, which promises that the read can be made again.
                Err(Error::new(ErrorKind::Io, "the system refused memory for xz's window").into())
            }
            Err(error) => Err(error),
        }
    }

    fn into_input(self: Box<Self>) -> Compressed {
        self.reader.into_inner().input
    }
}

/// Follows the stream's parts as the library reads them, since it does not tell their dictionaries.
/// Checking them is left to the library.
struct Layout {
    input: Compressed,
    check_bytes: u64,
    /// The largest so far.
    dictionary_bytes: u64,
    left_in_part: u64,
    /// The length of the current block's chunks so far. `None` between blocks.
    block_bytes: Option<u64>,
}

impl Layout {
    /// The length of the next block's header, or of all that follows the last block.
    fn measure_header(&mut self) -> io::Result<u64> {
        let [words] = self.input.peek_array()?;
        if words == 0 {
            return Ok(u64::MAX);
        }
        let length = 4 * (usize::from(words) + 1);
        let header = self.input.peek(length)?;
        if header.len() < length {
            return Err(ends_early());
        }
        // LZMA2 is the last filter. Only zeros and a checksum follow its one setting.
        let mut triples = header[..length - 4].windows(3);
        let Some(&[.., size @ 0..=40]) = triples.rfind(|triple| triple[..2] == LZMA2_FILTER) else {
            return Err(io::Error::other("a block has no valid header"));
        };
        let dictionary_bytes = (2 | u64::from(size & 1)) << (size / 2 + 11);
        self.dictionary_bytes = self.dictionary_bytes.max(dictionary_bytes);
        self.block_bytes = Some(0);
        Ok(length as u64)
    }

    /// The length of the next LZMA2 chunk, or of the end of its block.
    fn measure_chunk(&mut self, block_bytes: u64) -> io::Result<u64> {
        let [control, a, b, c, d] = self.input.peek_array()?;
        let size = |high, low| u64::from(u16::from_be_bytes([high, low])) + 1;
        let length = match control {
            0 => {
                self.block_bytes = None;
                let padded = (block_bytes + 1).next_multiple_of(4);
                return Ok(padded - block_bytes + self.check_bytes);
            }
            // Stored as it is, compressed, and compressed with new settings.
            0x01..0x80 => 3 + size(a, b),
            0x80..0xc0 => 5 + size(c, d),
            0xc0.. => 6 + size(c, d),
        };
        self.block_bytes = Some(block_bytes + length);
        Ok(length)
    }
}

impl Read for Layout {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left_in_part == 0 {
            self.left_in_part = match self.block_bytes {
                Some(block_bytes) => self.measure_chunk(block_bytes)?,
                None => self.measure_header()?,
            };
        }
        let count = self.input.by_ref().take(self.left_in_part).read(buffer)?;
        self.left_in_part -= count as u64;
        Ok(count)
    }
}
