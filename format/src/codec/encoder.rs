//! Compressing output. Finished outputs can be joined end to end.

use std::io::{self, Write};

use bzip2::write::BzEncoder;
use flate2::write::{GzEncoder, ZlibEncoder};
use plimsoll_common::step::Compression;

use super::bgzf;

pub struct Encoder<W: Write>(Kind<W>);

enum Kind<W: Write> {
    Plain(W),
    Gzip(GzEncoder<W>),
    Bgzf(bgzf::Writer<W>),
    Zlib(ZlibEncoder<W>),
    Bzip2(BzEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
}

/// The memory that an encoder allocates for itself.
pub fn encoder_bytes(compression: Option<Compression>) -> usize {
    match compression {
        None => 0,
        Some(Compression::Gzip | Compression::Bgzf | Compression::Zlib) => 640 << 10,
        Some(Compression::Zstd) => 4 << 20,
        Some(Compression::Bzip2) => 8 << 20,
    }
}

impl<W: Write> Encoder<W> {
    pub fn new(compression: Option<Compression>, output: W) -> Self {
        Self(match compression {
            None => Kind::Plain(output),
            Some(Compression::Gzip) => Kind::Gzip(GzEncoder::new(output, Default::default())),
            Some(Compression::Bgzf) => Kind::Bgzf(bgzf::Writer::new(output)),
            Some(Compression::Zlib) => Kind::Zlib(ZlibEncoder::new(output, Default::default())),
            Some(Compression::Bzip2) => Kind::Bzip2(BzEncoder::new(output, Default::default())),
            Some(Compression::Zstd) => {
                let mut encoder = zstd::Encoder::new(output, zstd::DEFAULT_COMPRESSION_LEVEL)
                    .expect("zstd accepts its default level");
                encoder.include_checksum(true).expect("zstd accepts settings before any data");
                Kind::Zstd(encoder)
            }
        })
    }

    pub fn finish(self) -> io::Result<W> {
        match self.0 {
            Kind::Plain(output) => Ok(output),
            Kind::Gzip(encoder) => encoder.finish(),
            Kind::Bgzf(encoder) => encoder.finish(),
            Kind::Zlib(encoder) => encoder.finish(),
            Kind::Bzip2(encoder) => encoder.finish(),
            Kind::Zstd(encoder) => encoder.finish(),
        }
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.0 {
            Kind::Plain(output) => output,
            Kind::Gzip(encoder) => encoder,
            Kind::Bgzf(encoder) => encoder,
            Kind::Zlib(encoder) => encoder,
            Kind::Bzip2(encoder) => encoder,
            Kind::Zstd(encoder) => encoder,
        }
    }
}

impl<W: Write> Write for Encoder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
