//! Writes one part of a step's result: to its output, to its node for other steps, or to both.

use std::io::{self, Write};

use plimsoll_common::{
    Result,
    checksum::Checksummer,
    files::PartId,
    io::PartSink,
    step::{Parts, Target},
    summary::{PartFile, PartSummary},
    task::{Outcome, RunInfo},
};
use plimsoll_format::codec::Encoder;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::slices::SlicedPart;
use crate::{context::TaskContext, run::RunSink};

pub(super) struct PartWriter<'a> {
    output: Option<Encoder<Box<dyn PartSink>>>,
    /// Takes the place of `output` where the part becomes several files.
    sliced: Option<SlicedPart<'a>>,
    kept: Option<(Box<dyn RunSink + 'a>, Checksummer)>,
    bytes: u64,
}

impl<'a> PartWriter<'a> {
    pub fn create(task: &'a TaskContext<'a>, part: u32) -> Result<Self> {
        let spec = &task.step.spec.output;
        let mut writer = Self { output: None, sliced: None, kept: None, bytes: 0 };
        let is_sliced = spec.shape.slices_parts() && matches!(spec.target, Target::Folder { .. });
        let is_written = spec.target.is_written() && spec.parts != Parts::None;
        if is_written && !is_sliced && !task.step.is_placed {
            writer.output =
                Some(Encoder::new(spec.compression, task.outputs.create(PartId::whole(part))?));
        }
        if task.step.is_read || is_written && task.step.is_placed {
            writer.kept = Some((task.scratch.create()?, Checksummer::default()));
        }
        if (part == 0 || spec.shape.is_given()) && !task.step.header.is_empty() {
            writer.write_all(&task.step.header)?;
        }
        if is_sliced {
            writer.sliced = Some(SlicedPart::new(task, part)?);
        }
        Ok(writer)
    }

    /// Adds the part to `outcome`. `summary` says what went into it.
    pub fn finish(self, summary: PartSummary, outcome: &mut Outcome) -> Result<()> {
        let is_used = self.output.is_some() || self.sliced.is_some() || self.kept.is_some();
        let output_bytes = if is_used { self.bytes } else { 0 };
        if let Some((sink, checksummer)) = self.kept {
            let hash = checksummer.checksum().hash;
            outcome.digest = xxh3_64_with_seed(&hash.to_le_bytes(), outcome.digest);
            if output_bytes > 0 {
                outcome.runs.push(RunInfo {
                    id: sink.finish()?,
                    block_bytes: output_bytes,
                    plain_hash: Some(hash),
                    ..RunInfo::default()
                });
            }
        }
        let files: Vec<PartFile> = match self.output {
            Some(encoder) => encoder.finish()?.finish()?,
            None => self.sliced.map_or(Ok(Vec::new()), SlicedPart::finish)?,
        };
        outcome.parts.push(PartSummary { output_bytes, files, ..summary });
        Ok(())
    }
}

impl Write for PartWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(encoder) = &mut self.output {
            encoder.write_all(bytes)?;
        }
        if let Some(sliced) = &mut self.sliced {
            sliced.write(bytes)?;
        }
        if let Some((sink, checksummer)) = &mut self.kept {
            checksummer.update(bytes);
            sink.append(bytes)?;
        }
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.as_mut().map_or(Ok(()), Write::flush)
    }
}
