//! Where a status port gets its figures: from the server in this process, or from several nodes.

use plimsoll_common::{history::Sample, progress::JobStatus, status::NodeStatus};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Server;

pub trait Source: Send + Sync + 'static {
    /// All nodes together, or the one at this address. `None` if there is no such node.
    fn status(&self, node: Option<&str>) -> Option<Status>;

    /// The samples that end after `since_ms`.
    fn history(&self, node: Option<&str>, since_ms: u64) -> Vec<Sample>;

    /// The newest first.
    fn jobs(&self) -> Vec<JobStatus>;
}

#[derive(Serialize, JsonSchema)]
pub struct Status {
    /// Of several nodes, the sum of those that answer.
    #[serde(flatten)]
    pub total: NodeStatus,
    /// Only where the port shows other nodes than its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeEntry>,
}

#[derive(Serialize, JsonSchema)]
pub struct NodeEntry {
    pub address: String,
    pub reachable: bool,
    /// How old `status` is.
    pub age_ms: Option<u64>,
    /// The last that the node gave, if it has ever answered.
    pub status: Option<NodeStatus>,
}

impl Source for Server {
    fn status(&self, node: Option<&str>) -> Option<Status> {
        node.is_none().then(|| Status { total: self.0.status(), nodes: Vec::new() })
    }

    fn history(&self, _node: Option<&str>, since_ms: u64) -> Vec<Sample> {
        self.0.history.lock().since(since_ms).to_vec()
    }

    fn jobs(&self) -> Vec<JobStatus> {
        self.0.board.entries().into_iter().map(|entry| entry.status).collect()
    }
}
