//! Where data lives.

use std::{
    ffi::OsString,
    fmt,
    path::{self, Path},
};

use serde::{Deserialize, Serialize};

use crate::ids::StepId;

/// A path, glob or URL, as the user wrote it. `-` is standard input.
///
/// It holds an `OsString` because serde refuses a `PathBuf` that is not UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location(pub OsString);

impl Location {
    pub fn stdin() -> Self {
        Self("-".into())
    }

    pub fn is_stdin(&self) -> bool {
        self.0 == "-"
    }

    pub fn as_path(&self) -> &Path {
        Path::new(&self.0)
    }

    /// Whether the two are the same or one lies inside the other, going by their names.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (path::absolute(self.as_path()), path::absolute(other.as_path())) {
            (Ok(own), Ok(other)) => own.starts_with(&other) || other.starts_with(&own),
            _ => false,
        }
    }
}

impl<T: Into<OsString>> From<T> for Location {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_stdin() { f.write_str("standard input") } else { self.0.display().fmt(f) }
    }
}

/// One input as it was when listed. Files are ordered by their names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InputFile {
    /// Relative paths start at the planner's current folder.
    pub location: Location,
    /// `None` for what can be read only once, from the start: a pipe, FIFO or device.
    pub size: Option<u64>,
    /// Changes when the content does: the time of modification, or a hash of the entity tag.
    pub version: u64,
    /// Set for a file of a step's result, whose location is only a name.
    pub dataset: Option<DatasetFile>,
}

/// One of the files that a step would have written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DatasetFile {
    pub step: StepId,
    pub number: u32,
}

/// How a job's locations become a list of files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ListRules {
    /// What exists under the very name is taken, as `sort` takes its operands; any other name is a
    /// glob. Folders are read to any depth.
    #[default]
    Plain,
    /// Locations are also cut at commas, and names that start with `.` or `_` are invisible even
    /// when named. A folder inside a folder is an error unless `recursive`.
    Hadoop { recursive: bool },
}
