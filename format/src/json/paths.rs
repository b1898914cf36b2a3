//! The paths that a scanner looks for, as a tree, so that one pass finds them all.

use plimsoll_common::json::{JsonPath, Segment};

/// The node of every value that no path leads to. It has no children.
pub(super) const UNWANTED: usize = 0;
pub(super) const ROOT: usize = 1;

#[derive(Clone, Debug, Default)]
pub(super) struct Node {
    pub children: Vec<(Segment, usize)>,
    /// A bit for the length of each child's name, which rules most names out at once.
    lengths: u64,
}

impl Node {
    #[inline(always)]
    pub fn member(&self, name: &[u8]) -> usize {
        if self.lengths & length_bit(name) == 0 {
            return UNWANTED;
        }
        for (segment, child) in &self.children {
            // Names are short, so this loop beats a call of `memcmp`.
            let wanted = segment.name.as_bytes();
            if wanted.len() == name.len() && wanted.iter().zip(name).all(|(a, b)| a == b) {
                return *child;
            }
        }
        UNWANTED
    }

    #[inline(always)]
    pub fn element(&self, index: usize) -> usize {
        let found = self.children.iter().find(|(segment, _)| segment.index == Some(index));
        found.map_or(UNWANTED, |(_, child)| *child)
    }
}

#[inline(always)]
fn length_bit(name: &[u8]) -> u64 {
    1 << (name.len() % 64)
}

/// Adds `path` to the tree, and returns its node.
pub(super) fn insert(nodes: &mut Vec<Node>, path: &JsonPath) -> usize {
    let mut node = ROOT;
    for segment in &path.0 {
        let mut child = nodes[node].member(segment.name.as_bytes());
        if child == UNWANTED {
            child = nodes.len();
            nodes[node].lengths |= length_bit(segment.name.as_bytes());
            nodes[node].children.push((segment.clone(), child));
            nodes.push(Node::default());
        }
        node = child;
    }
    node
}
