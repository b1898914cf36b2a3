//! A part on its way into the output's staging.

use std::io::{self, BufWriter, Write};

use plimsoll_common::{Result, ids::AttemptId, task::PlannedJob};
use plimsoll_engine::{input::IndexWriter, output::PartSink};
use plimsoll_storage::{PartWriter, Staging, Storage};

const BUFFER_BYTES: usize = 64 << 10;

pub fn stage_part(
    storage: &Storage,
    staging: &Staging,
    attempt: AttemptId,
    job: &PlannedJob,
    part: u32,
) -> Result<Box<dyn PartSink>> {
    let create = |name: &str| storage.create_part(staging, attempt, name);
    let buffered = |name| create(name).map(|file| BufWriter::with_capacity(BUFFER_BYTES, file));
    Ok(Box::new(match &job.part_names(part)[..] {
        [data, index] => StagedPart::Indexed(IndexWriter::new(buffered(data)?, buffered(index)?)),
        names => StagedPart::Plain(create(&names[0])?),
    }))
}

enum StagedPart {
    Plain(Box<dyn PartWriter>),
    Indexed(IndexWriter<BufWriter<Box<dyn PartWriter>>>),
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
    fn finish(self: Box<Self>) -> Result<()> {
        match *self {
            Self::Plain(file) => file.finish(),
            Self::Indexed(pair) => pair.finish()?.into_iter().try_for_each(|file| {
                file.into_inner().map_err(io::IntoInnerError::into_error)?.finish()
            }),
        }
    }
}
