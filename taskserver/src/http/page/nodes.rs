//! The nodes on the live page: one small tile each, with those that need attention first.

use maud::{Markup, html};
use plimsoll_common::{
    size::Size,
    status::{NodeStatus, PoolState, WaitReason},
    text::printable,
};

use super::{View, roughly};
use crate::http::source::NodeEntry;

/// With more nodes than this, the tiles leave out their figures.
const DETAILED_NODES: usize = 24;

/// The most pressing first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Condition {
    Unreachable,
    Draining,
    ReloadRejected,
    ShortOfMemory,
    Working,
    Idle,
}

impl Condition {
    pub fn of(status: &NodeStatus) -> Self {
        let waits_for_memory =
            matches!(status.waiting, Some(WaitReason::Memory | WaitReason::Neighbours));
        if status.draining {
            Self::Draining
        } else if status.config.reload_rejected {
            Self::ReloadRejected
        } else if waits_for_memory || status.pools.buf.state == PoolState::Exhausted {
            Self::ShortOfMemory
        } else if status.tasks.running > 0 {
            Self::Working
        } else {
            Self::Idle
        }
    }

    pub fn of_entry(node: &NodeEntry) -> Self {
        node.status.as_ref().filter(|_| node.reachable).map_or(Self::Unreachable, Self::of)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Unreachable => "unreachable",
            Self::Draining => "draining",
            Self::ReloadRejected => "reload rejected",
            Self::ShortOfMemory => "short of memory",
            Self::Working => "working",
            Self::Idle => "idle",
        }
    }

    fn tone(self) -> &'static str {
        match self {
            Self::Unreachable => "failed",
            Self::Draining | Self::ReloadRejected | Self::ShortOfMemory => "scarce",
            Self::Working => "running",
            Self::Idle => "normal",
        }
    }

    pub fn badge(self) -> Markup {
        html! { span.badge.(self.tone()) { (self.name()) } }
    }
}

/// How many nodes are in each condition.
pub(super) fn tally(nodes: &[NodeEntry]) -> Markup {
    let mut conditions: Vec<_> = nodes.iter().map(Condition::of_entry).collect();
    conditions.sort();
    html! {
        @for alike in conditions.chunk_by(|a, b| a == b) {
            span.badge.(alike[0].tone()) { (alike.len()) " " (alike[0].name()) }
        }
    }
}

pub(super) fn section(nodes: &[NodeEntry], view: &View) -> Markup {
    let mut sorted: Vec<_> = nodes.iter().collect();
    // Only lasting conditions move a tile, so that the others hold still.
    sorted.sort_by_key(|node| Condition::of_entry(node).min(Condition::ShortOfMemory));
    let is_detailed = nodes.len() <= DETAILED_NODES;
    html! {
        section #nodes {
            div.heading {
                h2 { "Nodes" }
                span.aside { span.key.map { "busy cores" } " " span.key.sort { "buf, reserved" } }
            }
            div.nodes.many[!is_detailed] {
                @for node in sorted { (tile(node, nodes, is_detailed, view)) }
            }
        }
    }
}

fn tile(node: &NodeEntry, all: &[NodeEntry], is_detailed: bool, view: &View) -> Markup {
    let condition = Condition::of_entry(node);
    html! {
        a.node.figures.(condition.tone()) href=(View::link(Some(&node.address), view.span_seconds)) {
            b { (name(node, all)) }
            span.condition {
                (condition.name())
                @if let Some(age_ms) = node.age_ms.filter(|_| !node.reachable) { " for " (roughly(age_ms)) }
            }
            @if let Some(NodeStatus { tasks, cores, pools, .. }) = node.status.as_ref().filter(|_| node.reachable) {
                @if is_detailed { span.muted { (tasks.running) " of " (cores.total) " busy" } }
                progress.map max=(cores.total) value=(tasks.running) aria-label="Busy cores" {}
                @if is_detailed {
                    span.muted { (Size(pools.buf.used_bytes)) " of " (Size(pools.buf.max_bytes)) }
                }
                progress.sort max=(pools.buf.max_bytes) value=(pools.buf.used_bytes) aria-label="buf" {}
            }
        }
    }
}

/// The node's own name without its domain, or its address if that does not tell it from the others.
fn name(node: &NodeEntry, all: &[NodeEntry]) -> String {
    fn short(node: &NodeEntry) -> Option<&str> {
        node.status.as_ref()?.node.split('.').next()
    }
    match short(node) {
        Some(name) if all.iter().filter(|it| short(it) == Some(name)).count() == 1 => {
            printable(name)
        }
        _ => node.address.clone(),
    }
}
