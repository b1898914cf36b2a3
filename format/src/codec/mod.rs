//! Compressed inputs and outputs.

mod bgzf;
mod blocks;
mod compressed;
mod decoder;
mod detect;
mod encoder;
mod foreign;
mod lz4;
mod member;
#[cfg(test)]
mod tests;
mod window;
mod xz;
mod zstandard;

pub use decoder::Decoder;
pub use detect::Detection;
pub use encoder::{Encoder, encoder_bytes};
pub use window::decoder_bytes;

/// How many of a file's first bytes tell its format: as many as tar's header has.
pub const HEAD_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Zlib,
    Zstd,
    Bzip2,
    Xz,
    Lz4,
    /// Snappy's own framing format.
    Snappy,
    HadoopLz4,
    HadoopSnappy,
}

impl Codec {
    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Zstd => "zstd",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
            Self::Lz4 | Self::HadoopLz4 => "lz4",
            Self::Snappy | Self::HadoopSnappy => "Snappy",
        }
    }

    /// What decoding takes for files made with the usual tool's defaults.
    pub fn usual_bytes(self) -> usize {
        match self {
            Self::Gzip | Self::Zlib => 256 << 10,
            Self::Snappy | Self::HadoopSnappy | Self::HadoopLz4 => 1 << 20,
            Self::Zstd => 3 << 20,
            Self::Bzip2 => 4 << 20,
            Self::Xz | Self::Lz4 => 9 << 20,
        }
    }
}
