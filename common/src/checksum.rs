//! Checksums, by which a resumed job tells that staged bytes are whole and its own.

use std::io::{self, Write};

use crc_fast::{CrcAlgorithm::Crc64Nvme, Digest, checksum_combine};
use serde::{Deserialize, Serialize};

use crate::{Result, io::ReadAt};

const READ_BYTES: usize = 256 << 10;

/// The length and the CRC-64 of some bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    pub bytes: u64,
    pub hash: u64,
}

impl Checksum {
    /// The checksum of these bytes and those of `next`, which it takes no bytes to find.
    pub fn followed_by(self, next: Self) -> Self {
        let hash = checksum_combine(Crc64Nvme, self.hash, next.hash, next.bytes);
        Self { bytes: self.bytes + next.bytes, hash }
    }
}

/// The checksum of a sequence of bytes that may still grow.
#[derive(Clone)]
pub struct Checksummer {
    hash: Box<Digest>,
    bytes: u64,
}

impl Default for Checksummer {
    fn default() -> Self {
        Self { hash: Box::new(Digest::new(Crc64Nvme)), bytes: 0 }
    }
}

impl Checksummer {
    pub fn update(&mut self, bytes: &[u8]) {
        self.hash.update(bytes);
        self.bytes += bytes.len() as u64;
    }

    /// Goes on through `data`, from where the bytes so far end up to `end`.
    pub fn read_up_to(&mut self, data: &dyn ReadAt, end: u64) -> Result<Checksum> {
        let mut buffer = vec![0; READ_BYTES];
        while self.bytes < end {
            let count = (end - self.bytes).min(READ_BYTES as u64) as usize;
            data.read_exact_at(&mut buffer[..count], self.bytes)?;
            self.update(&buffer[..count]);
        }
        Ok(self.checksum())
    }

    pub fn checksum(&self) -> Checksum {
        Checksum { bytes: self.bytes, hash: self.hash.finalize() }
    }

    /// `None` unless `data` starts with the bytes that `expected` was taken of.
    pub fn verify(data: &dyn ReadAt, expected: Checksum) -> Option<Self> {
        let mut checksummer = Self::default();
        (checksummer.read_up_to(data, expected.bytes) == Ok(expected)).then_some(checksummer)
    }
}

/// A writer that takes the checksum of what passes through it.
pub struct Checksummed<W> {
    inner: W,
    checksummer: Checksummer,
}

impl<W> Checksummed<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, checksummer: Checksummer::default() }
    }

    pub fn into_parts(self) -> (W, Checksum) {
        (self.inner, self.checksummer.checksum())
    }
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.checksummer.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(bytes: &[u8]) -> Checksum {
        let mut checksummer = Checksummer::default();
        checksummer.update(bytes);
        checksummer.checksum()
    }

    #[test]
    fn the_checksums_of_two_pieces_give_that_of_the_whole() {
        let bytes: Vec<u8> = (0..70_000_u32).map(|it| (it % 251) as u8).collect();
        assert_eq!(of(&[]), Checksum::default());
        for cut in [0, 1, 63, 4096, 69_999, 70_000] {
            assert_eq!(of(&bytes[..cut]).followed_by(of(&bytes[cut..])), of(&bytes));
        }
    }
}
