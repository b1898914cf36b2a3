//! Positioned reads, which are all that tasks need of an input or a run, and the parts they write.

use std::{
    io::{self, Read, Write},
    ops::Range,
    sync::Arc,
};

use crate::{Error, Result, summary::PartFile};

pub trait PartSink: Write + Send {
    /// Returns the files that the part became in an output folder.
    fn finish(self: Box<Self>) -> Result<Vec<PartFile>>;
}

pub trait ReadAt: Send + Sync {
    /// Fills `buffer` from `offset`. The count is short only at the end of the data.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize>;

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        if self.read_at(buffer, offset)? < buffer.len() {
            return Err(Error::io(format_args!("the data ends early, after byte {offset}")));
        }
        Ok(())
    }

    /// Says that the next read starts at `range`. A distant source begins to fetch it, into memory
    /// that the caller has counted.
    fn prefetch(&self, _range: Range<u64>) {}
}

impl ReadAt for Vec<u8> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        self[..].read_at(buffer, offset)
    }
}

impl ReadAt for [u8] {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let rest = self.get(offset as usize..).unwrap_or_default();
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }
}

impl ReadAt for std::fs::File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        use std::os::unix::fs::FileExt;
        let mut filled = 0;
        while filled < buffer.len() {
            match FileExt::read_at(self, &mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(filled)
    }
}

/// Reads `data` from its start to its end.
pub struct Sequential {
    data: Arc<dyn ReadAt>,
    offset: u64,
}

impl Sequential {
    pub fn new(data: Arc<dyn ReadAt>) -> Self {
        Self { data, offset: 0 }
    }
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.data.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
