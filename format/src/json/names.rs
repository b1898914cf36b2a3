//! Guesses that a line names its members as the line before it did.
//!
//! What leads from one value to the next in an object, such as `, "user": `, is compared whole
//! with what stood there last time. If it is the same, it is valid and leads to the same node.

use super::token::Tokens;
use crate::simd::agreement;

const GUESSES: usize = 64;
const LONGEST_BYTES: usize = 32;

/// Where in a line a lead stands: the node of its object, and whether it follows the bracket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place(usize);

impl Place {
    #[inline(always)]
    pub fn new(node: usize, is_first: bool) -> Self {
        Self(2 * node + usize::from(is_first))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Guess {
    lead: [u8; LONGEST_BYTES],
    /// A bit for each byte past the lead.
    unused: u32,
    len: usize,
    place: Place,
    child: usize,
}

/// A guess for each member of a line, in the order in which they come.
pub(super) fn no_guesses() -> Vec<Guess> {
    let place = Place(usize::MAX);
    vec![Guess { lead: [0; LONGEST_BYTES], unused: 0, len: 0, place, child: 0 }; GUESSES]
}

impl Guess {
    /// If the lead stands at `at`: where the value starts, and its node.
    #[inline(always)]
    pub fn confirm(&self, tokens: Tokens<'_>, at: usize, place: Place) -> Option<(usize, usize)> {
        let here = tokens.window::<LONGEST_BYTES>(at)?;
        let is_same = agreement(here, &self.lead) | self.unused == u32::MAX;
        (is_same && self.place == place).then(|| (tokens.peek(at + self.len).1, self.child))
    }

    /// A lead that is not ASCII is not kept, as its line still needs a check of its UTF-8.
    pub fn learn(&mut self, lead: &[u8], place: Place, child: usize) {
        if lead.len() < LONGEST_BYTES && lead.is_ascii() {
            self.lead[..lead.len()].copy_from_slice(lead);
            (self.unused, self.len) = (u32::MAX << lead.len(), lead.len());
            (self.place, self.child) = (place, child);
        }
    }
}
