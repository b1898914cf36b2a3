//! The staging of an output folder, on any file system.

use std::{ffi::OsString, sync::LazyLock};

use plimsoll_common::{Error, Result, checksum::Checksum, ids::AttemptId, location::Location};
use serde::{Deserialize, Serialize};

use crate::{
    part::{SUCCESS, random},
    remote::WRITER_BYTES,
};

static THIS_PROCESS: LazyLock<u64> = LazyLock::new(random);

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

/// An entry of an output: its name below the output, and whether it is a plain file.
pub(super) type Entry = (Vec<u8>, bool);

/// Decides on an output that exists. `entries` have what is in each `NAME=value` folder in its place.
pub(super) fn check_replaceable(entries: &[Entry], overwrite: bool) -> Result<()> {
    let is_part = |path: &[u8]| {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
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
