//! The nodes that the job has a session on, and why it has none on the others.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use plimsoll_common::{Error, Result, ids::NodeId};
use plimsoll_wire::session::{CloseReason, Report};

use super::{
    node::{JoinedNode, Request},
    survey::{is_hopeless, no_node},
};
use crate::{
    driver::{Event, Halt},
    record::REPORTED,
    scheduler::NodeEvent,
};

/// Each node of a larger cluster is polled less often, up to a limit.
const POLL_INTERVAL_PER_NODE: Duration = Duration::from_millis(10);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Nodes {
    joined: HashMap<NodeId, JoinedNode>,
    /// Why each link that has no node has none.
    link_errors: HashMap<usize, Error>,
    /// The links that open a new session after a loss. Without any, a loss is final.
    reconnecting_links: usize,
    /// How long the job waits when it has no node at all.
    patience: Duration,
    last_had_node: Duration,
    next_poll: Duration,
    /// The nodes that are set aside because they cannot reach the others.
    isolated: BTreeSet<NodeId>,
}

impl Nodes {
    pub fn new(reconnecting_links: usize, patience: Duration) -> Self {
        Self {
            joined: HashMap::new(),
            link_errors: HashMap::new(),
            reconnecting_links,
            patience,
            last_had_node: Duration::ZERO,
            next_poll: Duration::ZERO,
            isolated: BTreeSet::new(),
        }
    }

    pub fn get(&self, node: NodeId) -> Result<&JoinedNode> {
        self.joined.get(&node).ok_or_else(|| Error::io("its node is lost"))
    }

    pub fn ask(&self, node: NodeId, request: Request) {
        if let Some(joined) = self.joined.get(&node) {
            // A link that has gone has said so, or is about to.
            let _ = joined.requests.send(request);
        }
    }

    pub fn poll_if_due(&mut self, now: Duration) {
        if now < self.next_poll {
            return;
        }
        let interval = POLL_INTERVAL_PER_NODE * self.joined.len() as u32;
        self.next_poll = now + interval.min(MAX_POLL_INTERVAL);
        for &node in self.joined.keys() {
            self.ask(node, Request::Poll);
        }
    }

    /// Where a task on the node `own` finds the others among `holders`.
    pub fn addresses(
        &self,
        holders: impl Iterator<Item = NodeId>,
        own: NodeId,
    ) -> Vec<(NodeId, String)> {
        let others: BTreeSet<_> = holders.filter(|&holder| holder != own).collect();
        let address = |id| Some((id, self.joined.get(&id)?.node.address()?.to_owned()));
        others.into_iter().filter_map(address).collect()
    }

    pub fn on_joined(&mut self, joined: JoinedNode) -> Event {
        if self.link_errors.remove(&joined.link).is_some() {
            tracing::warn!("{} has joined the job", joined.name);
        }
        let status = &joined.report.status;
        let mut names = vec![status.node.clone()];
        if let Some((host, _)) = joined.node.address().and_then(|it| it.rsplit_once(':')) {
            names.push(host.into());
        }
        let event =
            Event::Node(NodeEvent::Up { node: joined.id, slots: status.cores.total, names });
        self.joined.insert(joined.id, joined);
        event
    }

    pub fn on_report(&mut self, node: NodeId, report: &Report) -> Option<Event> {
        let known = &mut self.joined.get_mut(&node)?.report.status.cores.total;
        let slots = report.status.cores.total;
        (std::mem::replace(known, slots) != slots)
            .then_some(Event::Node(NodeEvent::Resized { node, slots }))
    }

    /// Finds the nodes that get most others' runs only through the planner, and returns what has
    /// changed. If half the nodes are like that, the network is the cause, and none is singled out.
    pub fn review_isolation(&mut self) -> Vec<Event> {
        let count = self.joined.len();
        let is_isolated = |joined: &&JoinedNode| {
            let unreachable = joined.session.unreachable_peers();
            unreachable >= 2 && 2 * unreachable >= count
        };
        let mut found: BTreeSet<_> =
            self.joined.values().filter(is_isolated).map(|joined| joined.id).collect();
        if 2 * found.len() >= count {
            found.clear();
        }
        let mut events = Vec::new();
        for &node in found.symmetric_difference(&self.isolated) {
            let Some(JoinedNode { name, .. }) = self.joined.get(&node) else { continue };
            let is_isolated = found.contains(&node);
            if is_isolated {
                tracing::warn!("{name} cannot reach the other nodes, and is set aside");
            } else {
                tracing::warn!("{name} is used again, through the planner");
            }
            events.push(Event::Node(NodeEvent::Isolated { node, is_isolated }));
        }
        self.isolated = found;
        events
    }

    pub fn on_unreachable(&mut self, link: usize, error: Error) -> Option<Event> {
        if self.reconnecting_links == 0 {
            return Some(Event::Halt(Halt::Failed(error)));
        }
        let lost = self.remove_link(link);
        if self.link_errors.insert(link, error.clone()).is_none() {
            match lost {
                Some(_) => tracing::warn!(target: REPORTED, "lost {error}"),
                None => tracing::warn!("cannot use {error}"),
            }
        }
        lost.map(|node| Event::Node(NodeEvent::Lost(node)))
    }

    pub fn remove_link(&mut self, link: usize) -> Option<NodeId> {
        self.joined.extract_if(|_, it| it.link == link).next().map(|(node, _)| node)
    }

    pub fn remove(&mut self, node: NodeId) {
        self.joined.remove(&node);
    }

    pub fn is_empty(&self) -> bool {
        self.joined.is_empty()
    }

    /// Whether the job has no node, and has heard why.
    pub fn is_stranded(&self) -> bool {
        self.is_empty() && !self.link_errors.is_empty()
    }

    /// Fails once the job has had no node for too long, or every node has turned it away.
    pub fn check_not_stranded(&mut self, now: Duration) -> Result<()> {
        if !self.is_empty() || self.reconnecting_links == 0 {
            self.last_had_node = now;
            return Ok(());
        }
        let is_refused = self.link_errors.len() == self.reconnecting_links
            && is_hopeless(self.link_errors.values());
        if is_refused || now > self.last_had_node + self.patience {
            return Err(no_node(self.link_errors.values()));
        }
        Ok(())
    }

    pub fn ask_all_to_close(&mut self, reason: CloseReason) {
        self.joined.retain(|_, it| it.requests.send(Request::Close(reason)).is_ok());
    }

    pub fn abandon_all(&self) {
        for joined in self.joined.values() {
            joined.session.abandon();
        }
    }
}
