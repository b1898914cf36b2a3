//! Reading compressed data to its true end, with the codec's memory counted.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use lz4_flex::frame::FrameDecoder;
use plimsoll_common::{Error, Result};

use super::{Codec, bgzf};
use crate::{
    input::Bytes,
    memory::{Budget, Lease},
};

const INPUT_BYTES: usize = 64 << 10;
/// The input buffer and the tables of any codec.
const STATE_BYTES: usize = 192 << 10;
const MAX_ZSTD_WINDOW_LOG: u32 = if usize::BITS > 32 { 31 } else { 30 };

pub(super) type Compressed = BufReader<Bytes>;

/// Decodes every member or frame. Data that is cut short is an error, never an early end.
pub struct Decoder {
    codec: Codec,
    decoded: Bytes,
    budget: Budget,
    leases: Vec<Lease>,
    /// A window is touched only as far as there is output, so it is leased in step with that.
    window_bytes: usize,
    leased_bytes: usize,
    output_bytes: usize,
}

impl Decoder {
    /// `head` repeats the first bytes of `source`.
    pub fn new(
        codec: Codec,
        head: &[u8],
        source: Bytes,
        budget: &Budget,
        threads: usize,
    ) -> Result<Self> {
        let leases = vec![budget.lease(STATE_BYTES)?];
        let input = BufReader::with_capacity(INPUT_BYTES, source);
        let decoded: Bytes = match codec {
            Codec::Gzip if bgzf::block_bytes(head).is_some() => {
                Box::new(bgzf::Reader::new(input, budget, threads)?)
            }
            Codec::Gzip => Box::new(MultiGzDecoder::new(input)),
            Codec::Zlib => Box::new(Members::<ZlibDecoder<_>>::new(input)),
            Codec::Lz4 => Box::new(Members::<FrameDecoder<_>>::new(input)),
            Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Codec::Xz => Box::new(lzma_rust2::XzReader::new(input, true)),
            Codec::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
        };
        let (budget, window_bytes) = (budget.clone(), window_bytes(codec, head));
        Ok(Self { codec, decoded, budget, leases, window_bytes, leased_bytes: 0, output_bytes: 0 })
    }

    fn explain(&self, error: io::Error) -> Error {
        match error.downcast::<Error>() {
            Ok(error) => error,
            Err(error) if error.raw_os_error().is_some() => error.into(),
            Err(error) => Error::input(format_args!(
                "the {} data is truncated or corrupt ({error})",
                self.codec.name()
            )),
        }
    }
}

impl Read for Decoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Leased first, so that a refusal loses no data.
        let touched = match self.codec {
            Codec::Zstd | Codec::Xz => {
                self.output_bytes.saturating_add(buffer.len()).min(self.window_bytes)
            }
            _ => self.window_bytes,
        };
        if touched > self.leased_bytes {
            let lease = self.budget.lease(touched - self.leased_bytes);
            self.leases.push(lease.map_err(|error| error.about(self.codec.name()))?);
            self.leased_bytes = touched;
        }
        let count = self.decoded.read(buffer).map_err(|error| self.explain(error))?;
        self.output_bytes = self.output_bytes.saturating_add(count);
        Ok(count)
    }
}

/// The most history or block space that the first frame asks for.
fn window_bytes(codec: Codec, head: &[u8]) -> usize {
    let byte = |at: usize| head.get(at).map_or(0, |&byte| u32::from(byte));
    let bytes: u64 = match codec {
        Codec::Gzip | Codec::Zlib => 0,
        Codec::Bzip2 => u64::from(byte(3) & 15) * 400_000,
        // One block as it is stored, and one decoded, or two if blocks are linked.
        Codec::Lz4 => (256 << (2 * (byte(5) >> 4 & 7))) * if byte(4) & 0x20 == 0 { 3 } else { 2 },
        // A frame of a single segment has no window but its content.
        Codec::Zstd if byte(0) != 0x28 => 8 << 20,
        Codec::Zstd if byte(4) & 0x20 != 0 => {
            zstd::zstd_safe::get_frame_content_size(head).ok().flatten().unwrap_or(8 << 20)
        }
        Codec::Zstd => (8 + u64::from(byte(5) & 7)) << (7 + (byte(5) >> 3)),
        // The LZMA2 filter of the first block: its id, one byte of properties, the dictionary.
        Codec::Xz => (14..head.len())
            .find(|&at| (byte(at), byte(at + 1)) == (0x21, 1) && byte(at + 2) <= 40)
            .map_or(0, |at| (2 | u64::from(byte(at + 2) & 1)) << (byte(at + 2) / 2 + 11)),
    };
    bytes.try_into().unwrap_or(usize::MAX)
}

/// A decoder that stops at the end of its first member.
trait Member: Read {
    fn start(input: MustGoOn) -> Self;
    fn finish(self) -> MustGoOn;
}

impl Member for ZlibDecoder<MustGoOn> {
    fn start(input: MustGoOn) -> Self {
        Self::new(input)
    }

    fn finish(self) -> MustGoOn {
        self.into_inner()
    }
}

impl Member for FrameDecoder<MustGoOn> {
    fn start(input: MustGoOn) -> Self {
        Self::new(input)
    }

    fn finish(self) -> MustGoOn {
        self.into_inner()
    }
}

struct Members<M>(Option<M>);

impl<M: Member> Members<M> {
    fn new(input: Compressed) -> Self {
        Self(Some(M::start(MustGoOn(input))))
    }
}

impl<M: Member> Read for Members<M> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.0.take() {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                self.0 = Some(member);
                return Ok(count);
            }
            let mut input = member.finish();
            if !input.0.fill_buf()?.is_empty() {
                self.0 = Some(M::start(input));
            }
        }
        Ok(0)
    }
}

/// Fails a read at the end of the input: `lz4_flex` takes an end between blocks for a clean one.
struct MustGoOn(Compressed);

impl Read for MustGoOn {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other("it ends early")),
            count => Ok(count),
        }
    }
}

impl BufRead for MustGoOn {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.0.consume(count);
    }
}
