//! A part on its way into the output's staging.

use std::io::{self, BufWriter, Write};

use plimsoll_common::{
    Result, checksum::Checksummed, files::PartId, ids::AttemptId, io::PartSink, summary::PartFile,
    task::PlannedStep,
};
use plimsoll_format::input::IndexWriter;
use plimsoll_storage::{PartWriter, Staging, Storage};

const BUFFER_BYTES: usize = 64 << 10;

pub fn stage_part(
    storage: &Storage,
    staging: &Staging,
    attempt: AttemptId,
    step: &PlannedStep,
    part: &PartId,
) -> Result<Box<dyn PartSink>> {
    let create = |name: &str| -> Result<StagedFile> {
        let writer = Checksummed::new(storage.create_part(staging, attempt, name)?);
        Ok(StagedFile { name: name.into(), writer })
    };
    let buffered = |name| create(name).map(|file| BufWriter::with_capacity(BUFFER_BYTES, file));
    Ok(Box::new(match &step.part_names(part)[..] {
        [data, index] => StagedPart::Indexed(IndexWriter::new(buffered(data)?, buffered(index)?)),
        names => StagedPart::Plain(create(&names[0])?),
    }))
}

struct StagedFile {
    name: String,
    writer: Checksummed<Box<dyn PartWriter>>,
}

impl StagedFile {
    fn finish(self) -> Result<PartFile> {
        let (writer, checksum) = self.writer.into_parts();
        writer.finish_with(checksum)?;
        Ok(PartFile { name: self.name, checksum })
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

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
    fn finish(self: Box<Self>) -> Result<Vec<PartFile>> {
        match *self {
            Self::Plain(file) => Ok(vec![file.finish()?]),
            Self::Indexed(pair) => {
                let mut files = Vec::new();
                for file in pair.finish()? {
                    let file = file.into_inner().map_err(io::IntoInnerError::into_error)?;
                    files.push(file.finish()?);
                }
                Ok(files)
            }
        }
    }
}
