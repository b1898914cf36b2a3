//! Where a job's output gathers, and how it is published.

use std::{
    fs::File,
    io::{Seek, SeekFrom, Write},
    os::fd::AsFd,
    sync::Arc,
};

use plimsoll_common::{
    Context, Result,
    ids::AttemptId,
    job::Target,
    summary::{Checksum, PartSummary},
};
use plimsoll_engine::codec::Encoder;
use plimsoll_storage::{Checksummer, FileOutput, FolderOutput, Staging};
use plimsoll_taskserver::store::Spooler;

use super::{index_output, ordered::OrderedOutput};
use crate::{Job, journal::Emitted, replay::Subject};

/// Dropping it publishes nothing, and removes what was staged.
pub(super) enum Destination {
    Folder(FolderOutput),
    /// Without a file, the stream is standard output.
    Stream {
        stream: Arc<OrderedOutput>,
        file: Option<FileOutput>,
        index: Option<Box<FileOutput>>,
    },
}

impl Destination {
    /// Claims the output. `earlier` is what a resumed job's journal says was written.
    pub fn begin(job: &Job, spooler: &Spooler, earlier: Option<Emitted>) -> Result<Self> {
        let (mut emitted, mut index) = (Emitted::default(), None);
        let mut checksummer = Checksummer::default();
        let (file, name, staged) = match (&job.spec.output.target, job.replay) {
            (Target::Folder { location, overwrite }, None) => {
                let output =
                    FolderOutput::begin(&job.storage, location, *overwrite, earlier.is_some())?;
                return Ok(Self::Folder(output));
            }
            (Target::File(location), None) => {
                let output =
                    FileOutput::begin(&job.storage, location, &job.files, earlier.is_some())?;
                if job.spec.output.indexed {
                    index = Some(Box::new(index_output::begin(job, location, &output)?));
                }
                let mut file = output.file().try_clone()?;
                if output.resumed() {
                    if let Some(earlier @ Emitted { bytes, hash, .. }) = earlier
                        && let Some(verified) = Checksummer::verify(&file, Checksum { bytes, hash })
                    {
                        (emitted, checksummer) = (earlier, verified);
                    }
                    file.set_len(emitted.bytes).context(|| location)?;
                    file.seek(SeekFrom::End(0)).context(|| location)?;
                }
                (file, location.to_string(), Some(output))
            }
            (_, replay) => {
                if let Some(Subject::Part(part)) = replay.map(|replay| replay.subject) {
                    emitted.parts = part;
                }
                let stdout =
                    std::io::stdout().as_fd().try_clone_to_owned().context(|| "standard output")?;
                (File::from(stdout), "standard output".into(), None)
            }
        };
        let output = OrderedOutput::new(
            file,
            name,
            spooler.clone(),
            job.options.nodes.is_empty(),
            emitted,
            checksummer,
        );
        let header = job.splits.output_header();
        if (emitted.parts, emitted.bytes) == (0, 0) && !header.is_empty() {
            let mut encoder = Encoder::new(job.spec.output.compression, Vec::new());
            encoder.write_all(header)?;
            output.write_header(&encoder.finish()?)?;
        }
        Ok(Self::Stream { stream: Arc::new(output), file: staged, index })
    }

    pub fn staging(&self) -> Option<Staging> {
        match self {
            Self::Folder(folder) => Some(folder.staging()),
            Self::Stream { .. } => None,
        }
    }

    pub fn stream(&self) -> Option<Arc<OrderedOutput>> {
        match self {
            Self::Folder(_) => None,
            Self::Stream { stream, .. } => Some(stream.clone()),
        }
    }

    /// How much of a stream a later run could keep.
    pub fn emitted(&self) -> Emitted {
        match self {
            Self::Stream { stream, file: Some(file), .. } if file.is_staged() => stream.emitted(),
            _ => Emitted::default(),
        }
    }

    /// Whether a part that a journal counts as done is still there.
    pub fn holds(&self, attempt: AttemptId, part: &PartSummary, names: &[String]) -> bool {
        match self {
            Self::Folder(folder) => {
                let mut files = names.iter().zip(&part.checksums);
                files.all(|(name, &checksum)| folder.has_part(attempt, name, checksum))
            }
            Self::Stream { .. } => part.number < self.emitted().parts,
        }
    }

    /// Makes finished parts survive a loss of power. Returns `emitted` with its checksum.
    pub fn sync(&self, parts: &[(AttemptId, String)], emitted: Emitted) -> Result<Emitted> {
        match self {
            Self::Folder(folder) => folder.sync(parts).map(|()| emitted),
            Self::Stream { stream, file: Some(file), .. } if file.is_staged() => {
                stream.sync(emitted)
            }
            Self::Stream { .. } => Ok(emitted),
        }
    }

    pub fn commit(&self, parts: &[(AttemptId, String)]) -> Result<()> {
        match self {
            Self::Folder(folder) => folder.seal(parts).and_then(|_| folder.publish(parts)),
            Self::Stream { file: Some(data), index: Some(index), .. } => {
                index_output::commit(data, index)
            }
            Self::Stream { file: Some(file), .. } => file.seal().and_then(|_| file.publish()),
            Self::Stream { stream, .. } => stream.close(),
        }
    }

    /// Leaves what is staged for a run that resumes.
    pub fn keep(self) {
        match self {
            Self::Folder(folder) => folder.keep(),
            Self::Stream { file, .. } => file.into_iter().for_each(FileOutput::keep),
        }
    }
}
