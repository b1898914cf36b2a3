//! The scheduler's view of the nodes: their slots, and how well they have behaved.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use foldhash::HashMap;
use plimsoll_common::ids::NodeId;

/// A node whose last attempts all failed, this many, gets no work while another can take it.
const STRIKES: u32 = 3;

#[derive(Default)]
pub(super) struct Nodes {
    nodes: HashMap<NodeId, Node>,
    /// Nodes that may have a free slot, the one that has waited longest first.
    queue: VecDeque<NodeId>,
    paused: BTreeSet<(Duration, NodeId)>,
    by_name: HashMap<String, Vec<NodeId>>,
    slots: u32,
    set_aside: usize,
}

#[derive(Default)]
pub(super) struct Node {
    pub names: Vec<String>,
    pub maps: u32,
    slots: u32,
    busy: u32,
    /// Failures in a row, and how many of them are known to be the node's fault.
    strikes: u32,
    proven_strikes: u32,
    /// It cannot reach the others, so no success makes up for its strikes.
    is_isolated: bool,
    pub has_failed_program: bool,
    paused_until: Option<Duration>,
    is_queued: bool,
}

impl Nodes {
    pub fn add(&mut self, id: NodeId, slots: u32, names: Vec<String>) {
        names.iter().for_each(|name| self.by_name.entry(name.clone()).or_default().push(id));
        self.nodes.insert(id, Node { names, ..Node::default() });
        self.resize(id, slots);
    }

    pub fn resize(&mut self, id: NodeId, slots: u32) {
        if let Some(node) = self.nodes.get_mut(&id) {
            self.slots = self.slots + slots - std::mem::replace(&mut node.slots, slots);
            self.enqueue(id);
        }
    }

    pub fn remove(&mut self, id: NodeId) {
        let Some(node) = self.nodes.remove(&id) else { return };
        self.slots -= node.slots;
        self.set_aside -= usize::from(node.strikes >= STRIKES);
        if self.set_aside == self.nodes.len() {
            // A poor node is better than none.
            self.pardon();
        }
    }

    pub fn get(&self, id: NodeId) -> &Node {
        &self.nodes[&id]
    }

    pub fn has_several(&self) -> bool {
        self.nodes.len() > 1
    }

    pub fn slots(&self) -> u32 {
        self.slots
    }

    pub fn named(&self, name: &str) -> &[NodeId] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether some node is up, and is none of `excluded`.
    pub fn has_other(&self, excluded: &[NodeId]) -> bool {
        self.nodes.keys().any(|id| !excluded.contains(id))
    }

    /// The same among the nodes that are not set aside.
    pub fn has_good_other(&self, excluded: impl Fn(NodeId) -> bool) -> bool {
        self.nodes.iter().any(|(&id, node)| node.strikes < STRIKES && !excluded(id))
    }

    pub fn is_free(&self, id: NodeId) -> bool {
        self.nodes.get(&id).is_some_and(|node| {
            node.busy < node.slots && node.strikes < STRIKES && node.paused_until.is_none()
        })
    }

    /// The next node with a free slot. It is offered again only after [`Self::enqueue`].
    pub fn next_free(&mut self) -> Option<NodeId> {
        while let Some(id) = self.queue.pop_front() {
            self.nodes.entry(id).and_modify(|node| node.is_queued = false);
            if self.is_free(id) {
                return Some(id);
            }
        }
        None
    }

    pub fn enqueue(&mut self, id: NodeId) {
        if self.is_free(id)
            && let Some(node) = self.nodes.get_mut(&id).filter(|node| !node.is_queued)
        {
            node.is_queued = true;
            self.queue.push_back(id);
        }
    }

    pub fn occupy(&mut self, id: NodeId, is_map: bool) {
        self.nodes.entry(id).and_modify(|node| {
            node.busy += 1;
            node.maps += u32::from(is_map);
        });
    }

    pub fn vacate(&mut self, id: NodeId, is_map: bool) {
        self.nodes.entry(id).and_modify(|node| {
            node.busy -= 1;
            node.maps -= u32::from(is_map);
        });
        self.enqueue(id);
    }

    /// The node has done a task, so it works, and has room again.
    pub fn credit(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get_mut(&id).filter(|node| !node.is_isolated) else { return };
        self.set_aside -= usize::from(std::mem::take(&mut node.strikes) >= STRIKES);
        node.proven_strikes = 0;
        if let Some(until) = node.paused_until.take() {
            self.paused.remove(&(until, id));
        }
        self.enqueue(id);
    }

    /// Counts a failure that may be the node's fault. The last good node is never held back.
    pub fn strike(&mut self, id: NodeId) {
        let is_last = self.nodes.len() - self.set_aside == 1;
        if let Some(node) = self.nodes.get_mut(&id)
            && node.strikes < STRIKES
            && !is_last
        {
            node.strikes += 1;
            self.set_aside += usize::from(node.strikes == STRIKES);
        }
    }

    /// Sets a node aside, unless it is the last good one, or takes it back.
    pub fn isolate(&mut self, id: NodeId, is_isolated: bool) {
        if is_isolated {
            for _ in 0..STRIKES {
                self.strike(id);
            }
        }
        if let Some(node) = self.nodes.get_mut(&id) {
            node.is_isolated = is_isolated && node.strikes >= STRIKES;
        }
        if !is_isolated {
            self.credit(id);
        }
    }

    /// A strike was the node's fault. Returns true once all that hold it back were.
    pub fn prove_strike(&mut self, id: NodeId) -> bool {
        let Some(node) = self.nodes.get_mut(&id) else { return false };
        if node.proven_strikes == node.strikes {
            return false;
        }
        node.proven_strikes += 1;
        node.proven_strikes == STRIKES
    }

    pub fn note_failed_program(&mut self, id: NodeId) {
        self.nodes.entry(id).and_modify(|node| node.has_failed_program = true);
    }

    /// Gives every node that was set aside another chance.
    pub fn pardon(&mut self) {
        let mut aside: Vec<_> = self
            .nodes
            .iter()
            .filter(|(_, node)| node.strikes >= STRIKES)
            .map(|(&id, _)| id)
            .collect();
        aside.sort();
        for id in aside {
            self.isolate(id, false);
        }
    }

    pub fn pause(&mut self, id: NodeId, until: Duration) {
        if let Some(node) = self.nodes.get_mut(&id).filter(|node| node.paused_until.is_none()) {
            node.paused_until = Some(until);
            self.paused.insert((until, id));
        }
    }

    pub fn wake(&mut self, now: Duration) {
        while self.next_wakeup().is_some_and(|time| time <= now)
            && let Some((_, id)) = self.paused.pop_first()
        {
            self.nodes.entry(id).and_modify(|node| node.paused_until = None);
            self.enqueue(id);
        }
    }

    pub fn next_wakeup(&self) -> Option<Duration> {
        self.paused.first().map(|(time, _)| *time)
    }
}
