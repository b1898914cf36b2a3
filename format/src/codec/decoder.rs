//! Reading compressed data to its true end, member after member.

use std::io::{self, Read};

use flate2::bufread::{GzDecoder, ZlibDecoder};
use plimsoll_common::{Error, ErrorKind, Result};
use plimsoll_memory::{Budget, Lease};

use super::{
    Codec, Detection, HEAD_BYTES, bgzf,
    blocks::{self, Format},
    compressed::{self, Compressed},
    detect::is_skippable_frame,
    lz4,
    member::{Bzip2, Member},
    window::Window,
    xz, zstandard,
};
use crate::Bytes;

/// The input buffer and the tables of any codec.
const STATE_BYTES: usize = compressed::BUFFER_BYTES + (128 << 10);

/// Decodes every member or frame. Data that is cut short is an error, never an early end.
///
/// A read that fails for lack of memory loses nothing, and can be made again.
pub struct Decoder {
    members: Members,
    detection: Detection,
    /// The first decoded bytes, which are held back until they have been checked.
    head: io::Cursor<Vec<u8>>,
    is_checked: bool,
}

impl Decoder {
    /// For a file that its reader keeps to itself.
    pub fn new(codec: Codec, detection: Detection, source: Bytes, budget: &Budget) -> Result<Self> {
        let members = Members {
            _state: budget.lease(STATE_BYTES)?,
            place: Place::Start(Compressed::new(source)),
            window: Window::new(budget),
            codec,
            threads: 1,
        };
        Ok(Self { members, detection, head: io::Cursor::default(), is_checked: false })
    }

    /// For a stream that is cut up for tasks. BGZF is decoded on up to `threads` threads.
    pub fn for_stream(
        codec: Codec,
        detection: Detection,
        source: Bytes,
        budget: &Budget,
        threads: usize,
    ) -> Result<Self> {
        let mut decoder = Self::new(codec, detection, source, budget)?;
        // What `budget` has set aside is for the chunks.
        decoder.members.window = Window::new(&Budget::new(budget.pool().reservation()));
        decoder.members.threads = threads;
        Ok(decoder)
    }

    fn check_head(&mut self) -> Result<()> {
        let head = self.head.get_mut();
        let mut buffer = [0; HEAD_BYTES];
        while head.len() < HEAD_BYTES {
            let count = self.members.read(&mut buffer[head.len()..])?;
            if count == 0 {
                break;
            }
            head.extend_from_slice(&buffer[head.len()..][..count]);
        }
        self.detection.check_decoded(self.members.codec, head)?;
        self.is_checked = true;
        Ok(())
    }
}

impl Read for Decoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.is_checked {
            self.check_head()?;
        }
        match self.head.read(buffer)? {
            0 if !buffer.is_empty() => Ok(self.members.read(buffer)?),
            count => Ok(count),
        }
    }
}

struct Members {
    /// Dropped before `window`, which pays for it.
    place: Place,
    window: Window,
    /// The codec of the latest member. As for `zstd -d`, members may differ in that.
    codec: Codec,
    threads: usize,
    _state: Lease,
}

enum Place {
    Start(Compressed),
    Inside(Box<dyn Member>),
    End,
    Failed(Error),
}

impl Members {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        self.decode(buffer).map_err(|error| {
            let error = self.explain(error);
            if error.kind() != ErrorKind::Memory || !matches!(self.place, Place::Inside(_)) {
                self.place = Place::Failed(error.clone());
            }
            error
        })
    }

    fn decode(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Place::Inside(member) = &mut self.place {
                let count = member.decode(buffer, &mut self.window)?;
                if count > 0 {
                    return Ok(count);
                }
            }
            self.place = match std::mem::replace(&mut self.place, Place::End) {
                Place::Start(input) => self.first_member(input)?,
                Place::Inside(member) => self.next_member(member.into_input())?,
                Place::Failed(error) => return Err(error.into()),
                Place::End => {
                    self.window.release();
                    return Ok(0);
                }
            };
        }
    }

    fn first_member(&mut self, mut input: Compressed) -> io::Result<Place> {
        if is_skippable_frame(input.peek(4)?) {
            return self.next_member(input);
        }
        self.start(input)
    }

    fn next_member(&mut self, mut input: Compressed) -> io::Result<Place> {
        self.skip_filler(&mut input)?;
        if input.is_at_end()? {
            return Ok(Place::End);
        }
        if self.codec != Codec::Zlib {
            let Some(codec) = Codec::of_magic(input.peek(HEAD_BYTES)?) else {
                return Err(io::Error::other("other data follows its end"));
            };
            self.codec = codec;
        }
        self.start(input)
    }

    /// Passes what the codec's own tool passes between members. Other zeros may stand for lost data.
    fn skip_filler(&self, input: &mut Compressed) -> io::Result<()> {
        let is_misplaced = match self.codec {
            Codec::Gzip | Codec::Bzip2 => input.skip_zeros()? > 0 && !input.is_at_end()?,
            Codec::Xz => input.skip_zeros()? % 4 != 0,
            _ => false,
        };
        if is_misplaced {
            return Err(io::Error::other("it holds a stretch of zeros"));
        }
        while is_skippable_frame(input.peek(4)?) {
            let [_, _, _, _, length @ ..] = input.peek_array::<8>()?;
            input.skip(8 + u64::from(u32::from_le_bytes(length)))?;
        }
        Ok(())
    }

    fn start(&self, mut input: Compressed) -> io::Result<Place> {
        let head = input.peek(HEAD_BYTES)?;
        Ok(Place::Inside(match self.codec {
            Codec::Gzip if bgzf::block_bytes(head).is_some() => {
                Box::new(bgzf::Reader::new(input, self.threads))
            }
            Codec::Gzip => Box::new(GzDecoder::new(input)),
            Codec::Zlib => Box::new(ZlibDecoder::new(input)),
            Codec::Zstd => Box::new(zstandard::Frames::new(input)?),
            Codec::Bzip2 => Box::new(Bzip2::new(input)?),
            Codec::Xz => Box::new(xz::Stream::new(input)?),
            Codec::Lz4 if head.starts_with(&blocks::LEGACY_LZ4_MAGIC) => {
                Box::new(blocks::Reader::new(input, Format::LegacyLz4)?)
            }
            Codec::Lz4 => Box::new(lz4::Frame::new(input)?),
            Codec::Snappy => Box::new(snap::read::FrameDecoder::new(input)),
            Codec::HadoopLz4 => Box::new(blocks::Reader::new(input, Format::HadoopLz4)?),
            Codec::HadoopSnappy => Box::new(blocks::Reader::new(input, Format::HadoopSnappy)?),
        }))
    }

    fn explain(&self, error: io::Error) -> Error {
        let codec = self.codec.name();
        match error.downcast::<Error>() {
            Ok(error) if error.kind() == ErrorKind::Memory => error.about(codec),
            Ok(error) => error,
            Err(error) if error.raw_os_error().is_some() => error.into(),
            Err(error) => {
                Error::input(format_args!("the {codec} data is truncated or corrupt ({error})"))
            }
        }
    }
}
