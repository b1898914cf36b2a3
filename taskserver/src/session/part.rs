//! A part on its way into the output's staging.

use std::io::{self, BufWriter, Write};

use plimsoll_common::{Result, ids::AttemptId, summary::Checksum, task::PlannedJob};
use plimsoll_engine::{input::IndexWriter, output::PartSink};
use plimsoll_storage::{Checksummed, PartWriter, Staging, Storage};

const BUFFER_BYTES: usize = 64 << 10;

pub fn stage_part(
    storage: &Storage,
    staging: &Staging,
    attempt: AttemptId,
    job: &PlannedJob,
    part: u32,
) -> Result<Box<dyn PartSink>> {
    let create = |name: &str| storage.create_part(staging, attempt, name).map(Checksummed::new);
    let buffered = |name| create(name).map(|file| BufWriter::with_capacity(BUFFER_BYTES, file));
    Ok(Box::new(match &job.part_names(part)[..] {
        [data, index] => StagedPart::Indexed(IndexWriter::new(buffered(data)?, buffered(index)?)),
        names => StagedPart::Plain(create(&names[0])?),
    }))
}

type StagedFile = Checksummed<Box<dyn PartWriter>>;

enum StagedPart {
    Plain(StagedFile),
    Indexed(IndexWriter<BufWriter<StagedFile>>),
}

impl StagedPart {
    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Plain(file) => file,
            Self::Indexed(pair) => pair,
        }
    }
}

impl Write for StagedPart {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}

impl PartSink for StagedPart {
    fn finish(self: Box<Self>) -> Result<Vec<Checksum>> {
        match *self {
            Self::Plain(file) => Ok(vec![finish_file(file)?]),
            Self::Indexed(pair) => {
                let mut checksums = Vec::new();
                for file in pair.finish()? {
                    let file = file.into_inner().map_err(io::IntoInnerError::into_error)?;
                    checksums.push(finish_file(file)?);
                }
                Ok(checksums)
            }
        }
    }
}

fn finish_file(file: StagedFile) -> Result<Checksum> {
    let (writer, checksum) = file.into_parts();
    writer.finish_with(checksum)?;
    Ok(checksum)
}
