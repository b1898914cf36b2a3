//! From the arguments of `hadoop jar hadoop-streaming.jar` to a step.

mod arguments;
mod classes;
mod command;
mod files;
mod input;
mod job;
mod names;
mod pairs;
mod settings;

use std::path::PathBuf;

use plimsoll_common::{Result, step::StepSpec};
use plimsoll_storage::Storage;

pub use self::arguments::Arguments;
use self::{files::Files, settings::Settings};

/// Keep it until the job has ended: dropping it removes the files that were fetched or unpacked.
pub struct StreamingJob {
    spec: StepSpec,
    name: String,
    _files: Files,
}

impl StreamingJob {
    /// Files to ship are fetched from `storage`, and archives are unpacked under `tmpdir`.
    pub fn new(arguments: &Arguments, storage: &Storage, tmpdir: PathBuf) -> Result<Self> {
        let settings = Settings::gather(arguments)?;
        let files = Files::gather(arguments, &settings, storage, tmpdir)?;
        let spec = job::translate(arguments, &settings, &files.shipped)?;
        let name =
            String::from_utf8_lossy(settings.get(names::JOB_NAME).unwrap_or_default()).into();
        Ok(Self { spec, name, _files: files })
    }

    /// Its `mapreduce.job.name`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn spec(&self) -> &StepSpec {
        &self.spec
    }
}
