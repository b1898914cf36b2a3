//! Where data lives.

use std::{ffi::OsString, fmt, path::Path};

use serde::{Deserialize, Serialize};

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

/// One input as it was when listed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct InputFile {
    /// Relative paths start at the planner's current folder.
    pub location: Location,
    /// `None` for what can be read only once, from the start: a pipe, FIFO or device.
    pub size: Option<u64>,
    /// Changes when the content does: the time of modification, or a hash of the entity tag.
    pub version: u64,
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
