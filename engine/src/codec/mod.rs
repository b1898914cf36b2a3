//! Compressed inputs and outputs.

mod bgzf;
mod decoder;
mod encoder;

use std::os::unix::ffi::OsStrExt;

use plimsoll_common::{Error, Result, input::Decompression, location::Location};

pub use decoder::Decoder;
pub use encoder::{Encoder, encoder_bytes};

/// How many of a file's first bytes tell its codec and the size of its window.
pub const HEAD_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Zlib,
    Zstd,
    Bzip2,
    Xz,
    Lz4,
}

impl Codec {
    pub fn of_extension(location: &Location) -> Option<Self> {
        Some(match &location.as_path().extension()?.as_bytes().to_ascii_lowercase()[..] {
            b"gz" | b"bgz" => Self::Gzip,
            b"deflate" => Self::Zlib,
            b"zst" => Self::Zstd,
            b"bz2" => Self::Bzip2,
            b"xz" => Self::Xz,
            b"lz4" => Self::Lz4,
            _ => return None,
        })
    }

    fn of_content(head: &[u8]) -> Option<Self> {
        Some(match head {
            [0x1f, 0x8b, 8, 0..32, ..] => Self::Gzip,
            // The second is a skippable frame, which `pzstd` puts first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            // `BZh9` could start a line, so the mark of a block or of the end must follow.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
            {
                Self::Bzip2
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Lz4,
            _ => return None,
        })
    }

    /// The codec of a file that starts with `head`.
    pub fn detect(rule: Decompression, location: &Location, head: &[u8]) -> Result<Option<Self>> {
        let (named, found) = (Self::of_extension(location), Self::of_content(head));
        match (rule, named) {
            (Decompression::Never, _) | (Decompression::ByExtension, None) => Ok(None),
            (Decompression::ByContent, None) => Ok(found),
            (Decompression::ByContent, Some(_)) if found.is_some() => Ok(found),
            // Two bytes of zlib header are too few to know it by.
            (_, Some(codec)) if named == found || codec == Self::Zlib => Ok(named),
            (_, Some(codec)) => Err(Error::input(format_args!(
                "truncated or corrupt: it is named as {} data, but does not start as such",
                codec.name()
            ))),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Zstd => "zstd",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
            Self::Lz4 => "lz4",
        }
    }

    /// What decoding takes for files made with the usual tool's defaults.
    pub fn usual_bytes(self) -> usize {
        match self {
            Self::Gzip | Self::Zlib => 256 << 10,
            Self::Zstd => 3 << 20,
            Self::Bzip2 => 4 << 20,
            Self::Xz | Self::Lz4 => 9 << 20,
        }
    }
}
