//! The nodes that the job has a session on, and why it has none on the others.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use plimsoll_common::{Error, Result, ids::NodeId};
use plimsoll_taskserver::session::{Ending, Report};

use super::{
    cluster::{is_hopeless, no_node},
    node::{Connection, Request, Session},
};
use crate::driver::{Event, Halt};

pub(super) struct Nodes {
    connections: HashMap<NodeId, Connection>,
    /// Why each link that has no node has none.
    link_errors: HashMap<usize, Error>,
    /// Zero for the server in this process, whose loss is final.
    reconnecting_links: usize,
    /// How long the job waits when it has no node at all.
    patience: Duration,
    last_had_node: Duration,
}

impl Nodes {
    pub fn new(reconnecting_links: usize, patience: Duration) -> Self {
        Self {
            connections: HashMap::new(),
            link_errors: HashMap::new(),
            reconnecting_links,
            patience,
            last_had_node: Duration::ZERO,
        }
    }

    pub fn session(&self, node: NodeId) -> Result<Arc<Session>> {
        let connection =
            self.connections.get(&node).ok_or_else(|| Error::io("its node is lost"))?;
        Ok(connection.session.clone())
    }

    pub fn ask(&self, node: NodeId, request: Request) {
        if let Some(connection) = self.connections.get(&node) {
            // A link that has gone has said so, or is about to.
            let _ = connection.requests.send(request);
        }
    }

    /// Where a task on the node `own` finds the others among `holders`.
    pub fn addresses(
        &self,
        holders: impl Iterator<Item = NodeId>,
        own: NodeId,
    ) -> Vec<(NodeId, String)> {
        let others: BTreeSet<_> = holders.filter(|&holder| holder != own).collect();
        let address = |node| Some((node, self.connections.get(&node)?.address.clone()?));
        others.into_iter().filter_map(address).collect()
    }

    pub fn on_connected(&mut self, connection: Connection) -> Event {
        if self.link_errors.remove(&connection.link).is_some() {
            tracing::warn!("{} has joined the job", connection.name);
        }
        let status = &connection.report.status;
        let mut names = vec![status.node.clone()];
        if let Some((host, _)) = connection.address.as_ref().and_then(|it| it.rsplit_once(':')) {
            names.push(host.into());
        }
        let event = Event::NodeUp { node: connection.id, slots: status.cores.total, names };
        self.connections.insert(connection.id, connection);
        event
    }

    pub fn on_report(&mut self, node: NodeId, report: &Report) -> Option<Event> {
        let known = &mut self.connections.get_mut(&node)?.report.status.cores.total;
        let slots = report.status.cores.total;
        (std::mem::replace(known, slots) != slots).then_some(Event::NodeResized { node, slots })
    }

    pub fn on_unreachable(&mut self, link: usize, error: Error) -> Option<Event> {
        if self.reconnecting_links == 0 {
            return Some(Event::Halt(Halt::Failed(error)));
        }
        let lost = self.remove_link(link);
        if self.link_errors.insert(link, error.clone()).is_none() {
            tracing::warn!("{} {error}", if lost.is_some() { "lost" } else { "cannot use" });
        }
        lost.map(Event::NodeLost)
    }

    pub fn remove_link(&mut self, link: usize) -> Option<NodeId> {
        self.connections.extract_if(|_, it| it.link == link).next().map(|(node, _)| node)
    }

    pub fn remove(&mut self, node: NodeId) {
        self.connections.remove(&node);
    }

    pub fn is_empty(&self) -> bool {
        self.connections.is_empty()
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

    pub fn ask_all_to_close(&mut self, ending: Ending) {
        self.connections.retain(|_, it| it.requests.send(Request::Close(ending)).is_ok());
    }

    pub fn abandon_all(&self) {
        for connection in self.connections.values() {
            connection.session.abandon();
        }
    }
}
