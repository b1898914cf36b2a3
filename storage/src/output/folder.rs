//! An output folder of parts. Any attempt may write a part; only the planner publishes them.

use std::{ffi::OsString, io::Write, sync::LazyLock};

use plimsoll_common::{
    Context, Error, Result, checksum::Checksum, ids::AttemptId, location::Location,
};
use serde::{Deserialize, Serialize};

use super::{SUCCESS, local, random, remote};
use crate::{Storage, remote::WRITER_BYTES};

static THIS_PROCESS: LazyLock<u64> = LazyLock::new(random);

/// A part that is dropped before [`finish`](PartWriter::finish) is never published.
pub trait PartWriter: Write + Send {
    fn finish(self: Box<Self>) -> Result<()>;

    /// Finishes a part that a resumed job may ask for by this checksum of its bytes.
    fn finish_with(self: Box<Self>, _: Checksum) -> Result<()> {
        self.finish()
    }
}

/// Where attempts put their parts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staging {
    pub(super) output: Location,
    /// The staging's absolute path, or `None` on S3 and HDFS.
    pub(super) folder: Option<OsString>,
    /// Random, and kept when the job resumes.
    pub(super) token: u64,
    planner: u64,
}

impl Staging {
    pub(super) fn new(output: &Location, folder: Option<OsString>, token: u64) -> Self {
        Self { output: output.clone(), folder, token, planner: *THIS_PROCESS }
    }

    /// The memory that one open [`PartWriter`] holds.
    pub fn writer_bytes(&self) -> usize {
        if self.folder.is_some() { 0 } else { WRITER_BYTES }
    }

    /// Tells this staging from an earlier or later one in the same place.
    pub fn token(&self) -> u64 {
        self.token
    }

    pub(super) fn is_planned_here(&self) -> bool {
        self.planner == *THIS_PROCESS
    }
}

/// The planner's side of a staging, on one kind of file system.
pub(super) trait Stage: Send + Sync {
    fn staging(&self) -> &Staging;
    fn resumed(&self) -> bool;
    fn is_intact(&self, attempt: AttemptId, name: &str, checksum: Checksum) -> bool;
    fn sync(&self, parts: &[(AttemptId, String)]) -> Result<()>;
    fn seal(&self, _parts: &[(AttemptId, String)]) -> Result<Option<Location>> {
        Ok(None)
    }
    fn publish(&self, parts: &[(AttemptId, String)]) -> Result<()>;
    fn remove(&mut self);
}

/// Dropping it removes the staging, and leaves an earlier output as it was.
pub struct FolderOutput {
    stage: Box<dyn Stage>,
    kept: bool,
}

impl FolderOutput {
    /// Claims the output against other runs. With `resume`, the parts that an earlier run staged
    /// are kept.
    pub fn begin(
        storage: &Storage,
        location: &Location,
        overwrite: bool,
        resume: bool,
    ) -> Result<Self> {
        let stage: Result<Box<dyn Stage>> = match storage.remote(location)? {
            Some((store, url)) => {
                remote::Folder::begin(store, url.key, location, overwrite, resume)
                    .map(|stage| Box::new(stage) as _)
            }
            None => local::Folder::begin(storage, location, overwrite, resume)
                .map(|stage| Box::new(stage) as _),
        };
        Ok(Self { stage: stage.context(|| location.0.display())?, kept: false })
    }

    /// Whether an earlier run's staging was found and kept.
    pub fn resumed(&self) -> bool {
        self.stage.resumed()
    }

    pub fn staging(&self) -> Staging {
        self.stage.staging().clone()
    }

    /// Whether a part that an earlier run staged is still as it was written.
    pub fn has_part(&self, attempt: AttemptId, name: &str, checksum: Checksum) -> bool {
        self.stage.is_intact(attempt, name, checksum)
    }

    /// Makes finished parts survive a loss of power, so that a journal may count on them.
    pub fn sync(&self, parts: &[(AttemptId, String)]) -> Result<()> {
        self.stage.sync(parts).context(|| &self.stage.staging().output)
    }

    /// Does all of a commit that can be done out of sight. Returns the folder that will become the
    /// output, where there is one.
    pub fn seal(&self, parts: &[(AttemptId, String)]) -> Result<Option<Location>> {
        parts.iter().try_for_each(|(_, name)| check_name(name))?;
        self.stage.seal(parts).context(|| &self.stage.staging().output)
    }

    /// Publishes the parts that were sealed, and `_SUCCESS`.
    pub fn publish(&self, parts: &[(AttemptId, String)]) -> Result<()> {
        self.stage.publish(parts).context(|| &self.stage.staging().output)
    }

    /// Leaves the staging for a run that resumes.
    pub fn keep(mut self) {
        self.kept = true;
    }
}

impl Drop for FolderOutput {
    fn drop(&mut self) {
        if !self.kept {
            self.stage.remove();
        }
    }
}

impl Storage {
    /// Whether this node can write to the very staging that the planner made.
    pub fn sees(&self, staging: &Staging) -> bool {
        match self.remote(&staging.output) {
            Ok(Some((store, url))) => remote::sees(&*store, &url.key, staging),
            Ok(None) => local::sees(staging),
            Err(_) => false,
        }
    }

    /// The writer does not buffer: give it large blocks.
    pub fn create_part(
        &self,
        staging: &Staging,
        attempt: AttemptId,
        name: &str,
    ) -> Result<Box<dyn PartWriter>> {
        check_name(name)?;
        match self.remote(&staging.output)? {
            Some((store, url)) => remote::create_part(store, &url.key, staging, attempt, name)
                .context(|| format!("{url}/{name}")),
            None => Ok(Box::new(local::Part::create(staging, attempt, name)?)),
        }
    }
}

pub(super) fn staged_name(attempt: AttemptId, name: &str) -> String {
    format!("{attempt}-{name}")
}

/// Names come over the wire, and must not lead out of the folder.
fn check_name(name: &str) -> Result<()> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if name.starts_with(|first: char| first.is_ascii_alphanumeric()) && name.bytes().all(plain) {
        return Ok(());
    }
    Err(Error::usage(format_args!("{name:?} cannot be the name of a part")))
}

/// Decides on an output that exists, given the name of each entry and whether it is a plain file.
pub(super) fn check_replaceable(entries: &[(Vec<u8>, bool)], overwrite: bool) -> Result<()> {
    let is_part = |name: &[u8]| {
        let number = name.strip_prefix(b"part-").and_then(|rest| rest.get(..5));
        number.is_some_and(|number| number.iter().all(u8::is_ascii_digit))
    };
    let is_ours = |name: &[u8]| is_part(name) || name == SUCCESS.as_bytes();
    let obstacle = match entries.iter().find(|(name, is_file)| !(*is_file && is_ours(name))) {
        Some((name, _)) => Some(format!("it holds {}", bstr::BStr::new(name))),
        None if entries.is_empty() || !entries.iter().all(|(name, _)| is_part(name)) => None,
        None => Some(format!("it has no {SUCCESS}")),
    };
    match obstacle {
        Some(obstacle) => Err(Error::usage(format_args!(
            "the output already exists, and --overwrite replaces only a job's output: {obstacle}"
        ))),
        None if overwrite => Ok(()),
        None => Err(Error::usage("the output already exists; --overwrite replaces it")),
    }
}
