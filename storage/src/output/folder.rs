//! An output folder of parts. Any attempt may write a part; only the planner publishes them.

use plimsoll_common::{Context, Result, checksum::Checksum, ids::AttemptId, location::Location};

use super::{
    local,
    names::check_name,
    remote,
    stage::{Stage, Staging},
};
use crate::{PartWriter, Storage};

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
