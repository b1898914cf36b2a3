//! A job's session on one task server, in this process or another.

use std::sync::{Arc, mpsc};

use plimsoll_common::{
    Error, Result,
    ids::{AttemptId, NodeId, RunId},
    io::ReadAt,
    task::{Outcome, TaskSpec},
};
use plimsoll_taskserver::{
    net::RemoteSession,
    session::{self, Control, Ending, Host, Reply, Report},
};

pub(super) enum Session {
    Local(Arc<session::Session>),
    Remote(Box<RemoteSession>),
}

impl Session {
    pub fn run(&self, task: TaskSpec, host: &dyn Host) -> Result<Outcome> {
        match self {
            Self::Local(session) => session.run(&task, host),
            Self::Remote(session) => session.run(task, host),
        }
    }

    pub fn control(&self, control: Control) -> Result<Reply> {
        match self {
            Self::Local(session) => session.control(control),
            Self::Remote(session) => session.control(control),
        }
    }

    pub fn report(&self, control: Control) -> Result<Box<Report>> {
        let Reply::Report(report) = self.control(control)? else {
            return Err(Error::io("no report"));
        };
        Ok(report)
    }

    pub fn open_run(&self, run: RunId) -> Result<Arc<dyn ReadAt>> {
        match self {
            Self::Local(session) => session.open_run(run),
            Self::Remote(session) => Ok(session.open_run(run)),
        }
    }

    /// Makes every open and later request fail, for a server that no longer answers.
    pub fn abandon(&self) {
        if let Self::Remote(session) = self {
            session.abandon();
        }
    }
}

/// What is queued for a node, so that the driver's thread never waits on one.
pub(super) enum Request {
    Cancel(AttemptId),
    Release(Vec<RunId>),
    Control(Control),
    Close(Ending),
}

pub(super) struct Connection {
    /// Its place in the list of task nodes.
    pub link: usize,
    pub id: NodeId,
    /// `None` for the server in this process.
    pub address: Option<String>,
    /// What messages call it.
    pub name: String,
    pub session: Arc<Session>,
    pub requests: mpsc::Sender<Request>,
    pub report: Box<Report>,
    /// The runs of a resumed job that the node has.
    pub adopted: Vec<RunId>,
}
