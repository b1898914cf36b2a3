//! What a job leaves behind for its user: how it ended, what it said, and the figures of its report.
//!
//! A running job keeps its own record through a [`Recorder`], with no daemon. Other processes read
//! it through [`Records`], which also describes the files.

mod messages;
mod recorder;
mod stderr;
mod store;

use std::{ffi::OsString, os::unix::ffi::OsStrExt, time::Duration};

use nix::unistd::{User, geteuid};
use plimsoll_common::{progress::JobStatus, summary::JobSummary};
pub(crate) use recorder::Recorder;
use serde::{Deserialize, Serialize};
pub use stderr::TaskStderr;
pub use store::{RecordFolder, Records};

/// The target of warnings whose subject the report shows by itself, and so need not repeat.
pub(crate) const REPORTED: &str = "plimsoll::reported";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRecord {
    pub status: JobStatus,
    pub user: String,
    pub host: String,
    pub pid: u32,
    /// `None` for a job that a program started through the library.
    pub verb: Option<String>,
    /// The arguments of the process, as shell text.
    pub command: String,
    /// The current folder.
    pub folder: String,
    /// Empty for a job that ran in its own process.
    pub nodes: Vec<String>,
    /// Whether the job started those nodes' servers, which then follow its flags.
    pub owns_servers: bool,
    /// The first few, by time since the start.
    pub warnings: Vec<(Duration, String)>,
    pub error: Option<String>,
}

/// All that a report is made from.
#[derive(Clone, Debug, Default)]
pub struct JobAccount {
    pub record: JobRecord,
    /// In [brief](JobSummary::brief).
    pub summary: JobSummary,
}

pub fn user_name() -> String {
    let user = User::from_uid(geteuid()).ok().flatten();
    user.map_or_else(|| geteuid().to_string(), |user| user.name)
}

pub fn shell_text(words: impl Iterator<Item = OsString>) -> String {
    let quote = |word: OsString| match word.to_str().map(shlex::try_quote) {
        Some(Ok(quoted)) => quoted.into_owned(),
        _ => format!("$'{}'", word.as_bytes().escape_ascii()),
    };
    words.map(quote).collect::<Vec<_>>().join(" ")
}
