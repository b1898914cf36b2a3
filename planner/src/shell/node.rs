//! A node on which the job has a session.

use std::sync::Arc;

use plimsoll_common::ids::{AttemptId, NodeId, RunId};
use plimsoll_wire::session::{CloseReason, Control, NodeSession, Report, TaskNode};
use tokio::sync::mpsc;

/// What is queued for a node, so that the driver's thread never waits on one.
pub(super) enum Request {
    /// Asks for a report.
    Poll,
    Cancel(AttemptId),
    Release(Vec<RunId>),
    Control(Control),
    Close(CloseReason),
}

pub(super) struct JoinedNode {
    /// Its place in the list of task nodes.
    pub link: usize,
    pub id: NodeId,
    pub node: Arc<dyn TaskNode>,
    /// What messages call it.
    pub name: String,
    pub session: Arc<dyn NodeSession>,
    pub requests: mpsc::UnboundedSender<Request>,
    pub report: Box<Report>,
    /// The runs of a resumed job that the node has.
    pub adopted: Vec<RunId>,
}
