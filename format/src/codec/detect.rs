//! Telling an input's codec from its name and its first bytes.

use std::os::unix::ffi::OsStrExt;

use plimsoll_common::{Error, Result, input::Decompression, location::Location};

use super::{Codec, HEAD_BYTES, blocks, foreign};

/// How a job decides what its inputs hold.
#[derive(Clone, Copy, Debug)]
pub struct Detection {
    pub rule: Decompression,
    /// False where a file is one record, or an index cuts it. Any format is then taken as it is.
    pub seeks_records: bool,
}

impl Detection {
    /// The codec of a file that starts with `head`. A format that cannot be read is an error.
    pub fn codec(self, location: &Location, head: &[u8]) -> Result<Option<Codec>> {
        if self.rule == Decompression::Never {
            return Ok(None);
        }
        // The verdict must not depend on how much a caller happens to have read.
        let head = &head[..head.len().min(HEAD_BYTES)];
        let extension = extension(location);
        if self.seeks_records
            && let Some(format) = foreign::of_content(head).or(foreign::of_name(&extension, head))
        {
            return Err(self.refusal(format_args!("it is {format}")));
        }
        let by_content = self.rule == Decompression::ByContent;
        let Some(named) = Codec::of_extension(location) else {
            return Ok(if by_content { Codec::of_content(head) } else { None });
        };
        match (named, Codec::of_magic(head)) {
            (Codec::Lz4, _) if is_skippable_frame(head) => Ok(Some(named)),
            (_, Some(found)) if by_content || found == named => Ok(Some(found)),
            // Two bytes of zlib header are too few to know it by.
            (Codec::Zlib, _) => Ok(Some(named)),
            (Codec::Lz4, None) if blocks::could_be_hadoops(head) => Ok(Some(Codec::HadoopLz4)),
            (Codec::Snappy, None) if blocks::could_be_hadoops(head) => {
                Ok(Some(Codec::HadoopSnappy))
            }
            _ => Err(Error::input(format_args!(
                "truncated or corrupt: it is named as {} data, but does not start as such",
                named.name()
            ))),
        }
    }

    /// Refuses decoded data that starts with `head`, if it is packed once more.
    pub(super) fn check_decoded(self, outer: Codec, head: &[u8]) -> Result<()> {
        if !self.seeks_records {
            return Ok(());
        }
        let outer = outer.name();
        if let Some(format) = foreign::of_content(head) {
            return Err(unreadable(format_args!("it is {format} inside {outer}")));
        }
        match Codec::of_content(head) {
            Some(inner) => Err(unreadable(format_args!("it is {} inside {outer}", inner.name()))),
            None => Ok(()),
        }
    }

    fn refusal(self, finding: std::fmt::Arguments) -> Error {
        let error = unreadable(finding);
        if self.rule == Decompression::ByContent {
            return Error::input(format_args!(
                "{error}, or take its bytes as they are with --no-decompress"
            ));
        }
        error
    }
}

fn unreadable(finding: std::fmt::Arguments) -> Error {
    Error::input(format_args!("{finding}, which Plimsoll does not read; unpack it first"))
}

fn extension(location: &Location) -> Vec<u8> {
    location.as_path().extension().unwrap_or_default().as_bytes().to_ascii_lowercase()
}

/// zstd and lz4 share these frames, which hold no data.
pub(super) fn is_skippable_frame(head: &[u8]) -> bool {
    matches!(head, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

impl Codec {
    pub fn of_extension(location: &Location) -> Option<Self> {
        Some(match &extension(location)[..] {
            b"gz" | b"bgz" => Self::Gzip,
            b"deflate" => Self::Zlib,
            b"zst" => Self::Zstd,
            b"bz2" => Self::Bzip2,
            b"xz" => Self::Xz,
            b"lz4" => Self::Lz4,
            b"snappy" => Self::Snappy,
            _ => return None,
        })
    }

    fn of_content(head: &[u8]) -> Option<Self> {
        Self::of_magic(head).or_else(|| blocks::hadoop_codec(head))
    }

    /// The codec of the member that starts with `head`.
    pub(super) fn of_magic(head: &[u8]) -> Option<Self> {
        Some(match head {
            [0x1f, 0x8b, 8, 0..32, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            // `pzstd` puts one first. If lz4 follows, the decoder sees that.
            _ if is_skippable_frame(head) => Self::Zstd,
            // `BZh9` could start a line, so the mark of a block or of the end must follow.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if (rest.starts_with(b"1AY&SY") && !foreign::is_text(rest))
                    || rest.starts_with(b"\x17rE8P\x90") =>
            {
                Self::Bzip2
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Lz4,
            _ if head.starts_with(&blocks::LEGACY_LZ4_MAGIC) => Self::Lz4,
            _ if head.starts_with(b"\xff\x06\0\0sNaPpY") => Self::Snappy,
            _ => return None,
        })
    }
}
