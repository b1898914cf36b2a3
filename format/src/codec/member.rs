//! What the decoders of all codecs have in common, and those that need nothing more.

use std::io::{self, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::{GzDecoder, ZlibDecoder};

use super::{compressed::Compressed, window::Window};

/// Decodes one member, frame or stream, and reads nothing past it.
pub(super) trait Member: Send {
    /// Decodes into `buffer`, which is not empty, and returns 0 only at the member's end.
    /// A call that `window` refuses loses nothing, and can be made again.
    fn decode(&mut self, buffer: &mut [u8], window: &mut Window) -> io::Result<usize>;

    fn into_input(self: Box<Self>) -> Compressed;
}

impl Member for GzDecoder<Compressed> {
    fn decode(&mut self, buffer: &mut [u8], _: &mut Window) -> io::Result<usize> {
        self.read(buffer)
    }

    fn into_input(self: Box<Self>) -> Compressed {
        self.into_inner()
    }
}

impl Member for ZlibDecoder<Compressed> {
    fn decode(&mut self, buffer: &mut [u8], _: &mut Window) -> io::Result<usize> {
        self.read(buffer)
    }

    fn into_input(self: Box<Self>) -> Compressed {
        self.into_inner()
    }
}

/// Snappy's framing has no end mark, so this member takes the rest of the input.
impl Member for snap::read::FrameDecoder<Compressed> {
    fn decode(&mut self, buffer: &mut [u8], _: &mut Window) -> io::Result<usize> {
        loop {
            // A chunk that holds no data reads as an end.
            let count = self.read(buffer)?;
            if count > 0 || self.get_mut().is_at_end()? {
                return Ok(count);
            }
        }
    }

    fn into_input(self: Box<Self>) -> Compressed {
        self.into_inner()
    }
}

pub(super) struct Bzip2 {
    decoder: BzDecoder<Compressed>,
    table_bytes: u64,
}

impl Bzip2 {
    pub fn new(mut input: Compressed) -> io::Result<Self> {
        let [.., level] = input.peek_array::<4>()?;
        // Each level adds 100,000 bytes to a block, and the table has four bytes for each.
        let table_bytes = u64::from(level.saturating_sub(b'0')) * 400_000;
        Ok(Self { decoder: BzDecoder::new(input), table_bytes })
    }
}

impl Member for Bzip2 {
    fn decode(&mut self, buffer: &mut [u8], window: &mut Window) -> io::Result<usize> {
        window.reserve(self.table_bytes)?;
        self.decoder.read(buffer)
    }

    fn into_input(self: Box<Self>) -> Compressed {
        self.decoder.into_inner()
    }
}
