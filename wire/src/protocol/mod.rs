//! The messages of the task port. Each [`Request`] begins an exchange of its own.
//!
//! Every connection is opened by the side that asks, so a planner listens on no port. During an
//! `Open` or a `Task` the roles turn: the server sends [`Call`]s for what it needs of the planner,
//! and the last of them is the result.
//!
//! A session outlives its connection. Any request that names it moves it to the connection that
//! the request came on, and all such requests can be repeated.

mod reads;
#[cfg(test)]
mod samples;
#[cfg(test)]
mod tests;

use std::time::Duration;

use plimsoll_common::{
    Result,
    files::PartId,
    history::Sample,
    ids::{JobId, RunId, ShortId},
    location::InputFile,
    progress::JobEntry,
    status::NodeStatus,
    task::{Outcome, TaskSpec},
};
pub use reads::{Medium, send_data};
pub(crate) use reads::{receive_all, receive_data};
use serde::{Deserialize, Serialize};

use crate::session::{Control, Fetch, OpenJob};

/// Messages carry no field names, so only equal versions understand each other. Raise it with any
/// change to a message, to a type inside one, or to the format of runs.
pub const VERSION: u32 = 3;

/// Tells a session from any other, also from those of a restarted server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionToken(pub u64);

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with a `NodeStatus`.
    Status,
    /// Ends with [`Call::Opened`].
    Open {
        job: Box<OpenJob>,
        /// How long the planner may be silent before its tasks are stopped.
        patience: Duration,
        /// An earlier session that the planner has given up for lost.
        supersedes: Option<SessionToken>,
    },
    /// Answered with a `Result<Reply>`.
    Control { session: SessionToken, control: Control },
    /// Starts the attempt, unless it has been started before. Ends with [`Call::Finished`], which
    /// the server keeps until the planner has ended the exchange.
    Task { session: SessionToken, task: Box<TaskSpec> },
    /// Answered with data, and then a `Result<()>`.
    ReadRun { job: JobId, run: RunId, span: Span },
    /// Answered with a [`NodeView`], which has the history from this time of the node's clock on.
    Inspect { history_since_ms: Option<u64> },
    /// Answered with a `bool`: whether the job runs there. Its planner learns of it at its next poll.
    Cancel { job: ShortId, by: String },
}

/// All that a node tells those who hold the secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeView {
    pub status: NodeStatus,
    /// Why the last reload was rejected. It names files, so the status port does not give it.
    pub reload_error: Option<String>,
    pub jobs: Vec<JobEntry>,
    pub now_ms: u64,
    pub history: Vec<Sample>,
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// Answered with data, and then a `Result<()>`.
    Read(Fetch, Span),
    /// The same for a run whose node this one cannot reach.
    Relay(RunId, Span),
    /// Answered with a `Result<u64>`.
    Fingerprint(InputFile),
    /// The part's data follows. Neither is answered, so writing never waits for a round trip.
    CreatePart(PartId),
    /// Answered with a `Result<Vec<PartFile>>`.
    FinishPart,
    Opened(Result<SessionToken>),
    Finished(Box<Result<Outcome>>),
    /// The task's session is no longer there.
    SessionClosed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub offset: u64,
    pub len: u64,
}
