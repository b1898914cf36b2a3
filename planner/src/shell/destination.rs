//! Where one step's output gathers, and how it is published.

use std::{
    fs::File,
    os::fd::AsFd,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use plimsoll_common::{
    Context, Error, Result,
    checksum::{Checksum, Checksummer},
    ids::AttemptId,
    location::Location,
    step::Target,
};
use plimsoll_memory::Spooler;
use plimsoll_storage::{FileOutput, FolderOutput, Storage};

use super::{
    host::PartTarget,
    index_output,
    mailbox::Sender,
    placed_file::PlacedFile,
    stream::{Stream, StreamFile},
};
use crate::{
    journal::SavedStep,
    plan::{Plan, StepPlan},
};

const VERIFYING_THREADS: usize = 8;

/// The staged files of some parts: the attempt that wrote each, and its name.
pub(super) type PartFiles = Vec<(AttemptId, String)>;

/// Dropping it publishes nothing, and removes what was staged.
pub(super) enum Destination {
    Folder(FolderOutput),
    File(Box<FileDestination>),
    PlacedFile(PlacedFile),
    Stdout(Arc<Stream>),
}

pub(super) struct FileDestination {
    stream: Arc<Stream>,
    data: FileOutput,
    index: Option<FileOutput>,
    /// Set once the staged file is no longer known to hold what was written to it.
    is_spoilt: AtomicBool,
}

/// What every destination of a job is begun with.
pub(super) struct Claim<'a> {
    pub plan: &'a Plan,
    pub storage: &'a Storage,
    pub spooler: &'a Spooler,
    pub sender: &'a Sender,
    /// What takes the place of standard output.
    pub stdout: Option<&'a File>,
    pub has_task_nodes: bool,
    /// Whether even a device or FIFO must get nothing before the commit.
    pub defers_streams: bool,
}

impl Destination {
    /// Claims a step's output, and strikes from `saved` whatever of it is not there whole.
    pub fn begin(
        step: &StepPlan,
        saved: Option<&mut SavedStep>,
        claim: &Claim<'_>,
    ) -> Result<Option<Self>> {
        let stream = |target, written| {
            Arc::new(Stream::new(
                target,
                written,
                step.id,
                claim.spooler.clone(),
                claim.sender.clone(),
            ))
        };
        let target = if step.replay.is_some() { &Target::Stdout } else { &step.spec.output.target };
        Ok(Some(match target {
            Target::Unwritten(_) => return Ok(None),
            Target::Folder { location, overwrite } => {
                let folder =
                    FolderOutput::begin(claim.storage, location, *overwrite, saved.is_some())?;
                if let Some(saved) = saved {
                    saved.verify_parts(VERIFYING_THREADS, |attempt, file| {
                        folder.has_part(attempt, &file.name, file.checksum)
                    });
                }
                Self::Folder(folder)
            }
            Target::File(location) => {
                let inputs = claim.plan.files_behind(step);
                let mut data =
                    FileOutput::begin(claim.storage, location, &inputs, saved.is_some())?;
                if claim.defers_streams {
                    data = data.staged()?;
                }
                let is_indexed = step.spec.output.indexed;
                let index =
                    is_indexed.then(|| index_output::begin(step, claim.storage, location, &data));
                let written = verify_stream(&mut data, saved)?;
                // A part that waits on its node is a plain run, and serves no other purpose.
                let is_plain = !is_indexed && step.spec.output.compression.is_none();
                if claim.has_task_nodes && data.has_staged_name() && is_plain && !step.is_read {
                    let sender = claim.sender.clone();
                    let file = PlacedFile::start(data, written.checksum(), step.id, sender)?;
                    return Ok(Some(Self::PlacedFile(file)));
                }
                let target = StreamFile {
                    file: data.file().try_clone()?,
                    name: location.to_string(),
                    is_staged: data.is_staged(),
                    will_sync: data.will_sync(),
                };
                Self::File(Box::new(FileDestination {
                    stream: stream(target, written),
                    index: index.transpose()?,
                    data,
                    is_spoilt: false.into(),
                }))
            }
            Target::Stdout => {
                let (name, file) = match claim.stdout {
                    Some(file) => ("the result's scratch file", file.try_clone()),
                    None => {
                        let own = std::io::stdout().as_fd().try_clone_to_owned();
                        ("standard output", own.map(File::from))
                    }
                };
                let (name, file) = (name.to_owned(), file.context(|| name)?);
                let target = StreamFile { file, name, is_staged: false, will_sync: false };
                Self::Stdout(stream(target, Checksummer::default()))
            }
        }))
    }

    pub fn stream(&self) -> Option<&Arc<Stream>> {
        match self {
            Self::Folder(_) | Self::PlacedFile(_) => None,
            Self::File(file) => Some(&file.stream),
            Self::Stdout(stream) => Some(stream),
        }
    }

    /// Whether a later run can go on with what is staged.
    pub fn outlives_the_process(&self) -> bool {
        match self {
            Self::Folder(_) | Self::PlacedFile(_) => true,
            Self::File(file) => file.data.has_staged_name(),
            Self::Stdout(_) => false,
        }
    }

    pub fn placed_file(&self) -> Option<&PlacedFile> {
        match self {
            Self::PlacedFile(file) => Some(file),
            _ => None,
        }
    }

    /// `None` where the parts stay on their nodes.
    pub fn part_target(&self) -> Option<PartTarget> {
        match self {
            Self::Folder(folder) => Some(PartTarget::Folder(folder.staging())),
            _ => self.stream().cloned().map(PartTarget::Stream),
        }
    }

    /// Empties a stream.
    pub fn restart(&self) -> Result<()> {
        if let Self::PlacedFile(file) = self {
            file.restart();
        }
        self.stream().map_or(Ok(()), |stream| stream.restart())
    }

    pub fn sync_parts(&self, parts: &PartFiles) -> Result<()> {
        match self {
            Self::Folder(folder) => folder.sync(parts),
            _ => Ok(()),
        }
    }

    pub fn sync_stream(&self, bytes: u64, rewinds: u64) -> Result<Checksum> {
        match self {
            Self::File(file) if !file.is_spoilt.load(Relaxed) => file.stream.sync(bytes, rewinds),
            Self::PlacedFile(file) => file.sync(bytes),
            _ => Err(Error::io("the staged output cannot be kept")),
        }
    }

    /// Returns where the output now stands complete, if it is published by a rename.
    pub fn seal(&self, parts: &PartFiles) -> Result<Option<Location>> {
        match self {
            Self::Folder(folder) => folder.seal(parts),
            Self::File(file) => file.seal(),
            Self::PlacedFile(file) => file.with_output(|output| output.seal()),
            Self::Stdout(stream) => stream.check_close().map(|()| None),
        }
    }

    pub fn publish(&self, parts: &PartFiles) -> Result<()> {
        match self {
            Self::Folder(folder) => folder.publish(parts),
            Self::File(file) => {
                file.data.publish()?;
                file.index.as_ref().map_or(Ok(()), FileOutput::publish)
            }
            Self::PlacedFile(file) => file.with_output(|output| output.publish()),
            Self::Stdout(_) => Ok(()),
        }
    }

    /// Leaves what is staged for a run that resumes.
    pub fn keep(self) {
        match self {
            Self::Folder(folder) => folder.keep(),
            Self::File(file) => file.data.keep(),
            Self::PlacedFile(file) => file.keep(),
            Self::Stdout(_) => {}
        }
    }
}

impl FileDestination {
    fn seal(&self) -> Result<Option<Location>> {
        self.is_spoilt.store(true, Relaxed);
        if let Some(index) = &self.index {
            index_output::separate(self.data.file(), index.file()).context(|| "--index-output")?;
            index.seal()?;
        }
        let sealed = self.data.seal()?;
        self.is_spoilt.store(self.index.is_some(), Relaxed);
        Ok(sealed)
    }
}

/// Cuts a staged file down to what the journal says of it, or to nothing if it does not start so.
fn verify_stream(output: &mut FileOutput, saved: Option<&mut SavedStep>) -> Result<Checksummer> {
    let was_placed = saved.as_ref().and_then(|saved| saved.streamed).is_some_and(|it| it.is_placed);
    let written = saved.map(|saved| saved.verify_stream(output.file())).unwrap_or_default();
    let bytes = written.checksum().bytes;
    // A node of the earlier run may still have the file open.
    if output.resumed() && (was_placed || bytes == 0) {
        output.renew(bytes)?;
    } else if output.resumed() {
        output.cut_back(bytes)?;
    }
    Ok(written)
}
