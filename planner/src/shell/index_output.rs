//! Turns the finished lines of `-o FILE` into a data file and its index.
//!
//! Offsets depend on all that came before, so this cannot be left to the tasks.

use std::{
    fs::File,
    io::{BufWriter, Seek, Write},
};

use plimsoll_common::{Error, Result, io::ReadAt, location::Location};
use plimsoll_format::input::{IndexWriter, STEP_BYTES};
use plimsoll_storage::{FileOutput, Storage};

use crate::plan::StepPlan;

/// Claims the index that goes with `data`.
pub(super) fn begin(
    step: &StepPlan,
    storage: &Storage,
    location: &Location,
    data: &FileOutput,
) -> Result<FileOutput> {
    if !data.is_staged() {
        return Err(Error::usage("--index-output needs a regular file").about(location));
    }
    let index = location.as_path().with_added_extension("index");
    FileOutput::begin(storage, &index.into(), &step.files, false)
}

/// Works in place: a value is never longer than its line, so writing never overtakes reading.
pub(super) fn separate(mut lines: &File, index: &File) -> Result<()> {
    let (size, mut buffer) = (lines.metadata()?.len(), vec![0; STEP_BYTES]);
    lines.rewind()?;
    let buffered = |file| BufWriter::with_capacity(STEP_BYTES, file);
    let mut writer = IndexWriter::new(buffered(lines), buffered(index));
    for offset in (0..size).step_by(STEP_BYTES) {
        let count = lines.read_at(&mut buffer, offset)?;
        writer.write_all(&buffer[..count])?;
    }
    writer.finish()?.iter_mut().try_for_each(Write::flush)?;
    let end = lines.stream_position()?;
    Ok(lines.set_len(end)?)
}
