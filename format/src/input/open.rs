//! Starting a cursor on a file or stream, through its codec if it has one.

use std::{
    io::{self, Read},
    sync::Arc,
};

use plimsoll_common::{
    Result,
    input::{Decompression, InputSpec},
    io::ReadAt,
    location::{InputFile, Location},
};
use plimsoll_memory::Budget;

use super::{Cursor, framing::Framing, range_bytes};
use crate::{
    Bytes,
    codec::{Decoder, Detection, HEAD_BYTES},
};

impl Cursor {
    /// A cursor with nothing to read yet. Its buffer serves every source that it is given.
    pub fn new(spec: &InputSpec, budget: &Budget, buffer_bytes: usize) -> Result<Self> {
        Self::over(Box::new(io::empty()), spec, budget, buffer_bytes)
    }

    /// Starts at the top of a file, and tells whether it is compressed.
    /// The first read takes at most `first_bytes`.
    pub fn open_file(
        &mut self,
        data: Arc<dyn ReadAt>,
        file: &InputFile,
        rule: Decompression,
        first_bytes: usize,
    ) -> Result<bool> {
        let all = 0..file.size.unwrap_or(0);
        self.restart(range_bytes(data.clone(), all.clone()), 0);
        self.window.fill(all.end.min(HEAD_BYTES as u64) as usize, first_bytes.min(self.step))?;
        let detection = self.detection(rule);
        let Some(codec) = detection.codec(&file.location, self.window.pending())? else {
            return Ok(false);
        };
        let decoder = Decoder::new(codec, detection, range_bytes(data, all), &self.budget)?;
        self.restart(Box::new(decoder), 0);
        Ok(true)
    }

    /// Starts on what can be read only once. BGZF is decoded on up to `threads` threads.
    pub fn open_stream(
        &mut self,
        mut stream: Bytes,
        location: &Location,
        rule: Decompression,
        threads: usize,
    ) -> Result<()> {
        let mut head = Vec::with_capacity(HEAD_BYTES);
        stream.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        // A terminal gives its end only once.
        let rest = if head.len() < HEAD_BYTES { Box::new(io::empty()) } else { stream };
        let detection = self.detection(rule);
        let codec = detection.codec(location, &head)?;
        let mut bytes: Bytes = Box::new(io::Cursor::new(head).chain(rest));
        if let Some(codec) = codec {
            bytes = Box::new(Decoder::for_stream(codec, detection, bytes, &self.budget, threads)?);
        }
        self.restart(bytes, 0);
        self.count_lines_from(0);
        Ok(())
    }

    fn detection(&self, rule: Decompression) -> Detection {
        Detection {
            rule,
            seeks_records: !matches!(self.framing, Framing::Whole | Framing::Unframed),
        }
    }
}
