//! Asks the task nodes what they have, before the job has a session on any.

use std::{sync::Once, time::Duration};

use plimsoll_common::{
    Error, ErrorKind, Result,
    progress::{JobStatus, JobWait},
    status::NodeStatus,
};
use plimsoll_wire::planner_end::Cluster;

use crate::{options::JobOptions, record::Recorder};

/// Once one node has answered, a job waits this long for the others.
pub(super) const STRAGGLING_NODE_WAIT: Duration = Duration::from_millis(500);

/// Waits for the first node to come up, but not for the last.
pub(crate) fn survey(
    cluster: &Cluster,
    options: &JobOptions,
    recorder: &Recorder,
) -> Result<Vec<NodeStatus>> {
    // With a load limit, a plan can be made without any node's figures.
    let is_optional = options.load_limit.is_some();
    let announced = Once::new();
    let (found, errors) = cluster.survey(STRAGGLING_NODE_WAIT, |errors| {
        let waits = !is_optional && !is_hopeless(errors);
        if waits && let Some(cause) = errors.first() {
            announced.call_once(|| {
                tracing::warn!("waiting for {}: {cause}", JobWait::Nodes.subject());
                recorder
                    .set_status(JobStatus { waiting: Some(JobWait::Nodes), ..recorder.status() });
            });
        }
        waits
    })?;
    if found.is_empty() && !is_optional { Err(no_node(&errors)) } else { Ok(found) }
}

/// Whether every node has answered, and turned the planner away.
pub(super) fn is_hopeless<'a>(errors: impl IntoIterator<Item = &'a Error>) -> bool {
    errors.into_iter().all(|error| error.kind() != ErrorKind::Io)
}

pub(super) fn no_node<'a>(errors: impl IntoIterator<Item = &'a Error>) -> Error {
    let mut lines: Vec<_> = errors.into_iter().map(|error| format!("\n  {error}")).collect();
    lines.sort();
    Error::io(format_args!("no task node can be used:{}", lines.concat()))
}
