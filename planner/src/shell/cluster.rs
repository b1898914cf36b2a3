//! The task nodes that a job was given, before it has a session on any.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use plimsoll_common::{Error, ErrorKind, Result, status::NodeStatus};
use plimsoll_taskserver::{net::node_status, transport::Dialer};

use super::mailbox::spawn;
use crate::options::JobOptions;

/// Once one node has answered, a job waits this long for the others.
pub(super) const STRAGGLING_NODE_WAIT: Duration = Duration::from_millis(500);
pub(super) const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(super) addresses: Vec<String>,
    pub(super) dialer: Dialer,
    /// How long a node may be silent.
    pub(super) patience: Duration,
    /// Whether a plan can be made without any node's figures.
    has_load_limit: bool,
}

impl Cluster {
    /// `None` if the job runs in this process.
    pub fn of(options: &JobOptions) -> Option<Self> {
        let secret = options.secret.as_ref().filter(|_| options.has_task_nodes())?;
        Some(Self {
            addresses: options.nodes.clone(),
            dialer: Dialer::new(secret),
            patience: options.node_timeout(),
            has_load_limit: options.load_limit.is_some(),
        })
    }

    /// Asks the nodes what they have. It waits for the first to come up, but not for the last.
    pub fn survey(&self) -> Result<Vec<NodeStatus>> {
        let deadline = Instant::now() + self.patience;
        loop {
            let (found, errors) = self.ask_all()?;
            if !found.is_empty() || self.has_load_limit {
                return Ok(found);
            }
            if is_hopeless(&errors) || Instant::now() > deadline {
                return Err(no_node(&errors));
            }
            thread::sleep(RECONNECT_PAUSE);
        }
    }

    fn ask_all(&self) -> Result<(Vec<NodeStatus>, Vec<Error>)> {
        let (sender, answers) = mpsc::channel();
        for address in self.addresses.clone() {
            let (sender, dialer) = (sender.clone(), self.dialer.clone());
            spawn("survey", move || drop(sender.send(node_status(&address, &dialer))))?;
        }
        drop(sender);
        let (mut found, mut errors) = (Vec::new(), Vec::new());
        loop {
            let patience = if found.is_empty() { Duration::MAX } else { STRAGGLING_NODE_WAIT };
            match answers.recv_timeout(patience) {
                Ok(Ok(status)) => found.push(status),
                Ok(Err(error)) => errors.push(error),
                Err(_) => return Ok((found, errors)),
            }
        }
    }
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
