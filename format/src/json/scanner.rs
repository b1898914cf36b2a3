//! One pass over a line, which checks all of it and notes where the wanted values stand.

use std::ops::Range;

use plimsoll_common::{
    Result,
    json::{JsonPath, MAX_DEPTH},
};

use super::{
    Value,
    fault::{Fault, Problem},
    names::{Guess, Place, no_guesses},
    paths::{self, Node, ROOT, UNWANTED},
    token::{Notes, Tokens},
};
use crate::{input::Block, text::Text};

#[derive(Clone, Debug)]
pub struct Scanner {
    nodes: Vec<Node>,
    /// The node of each path.
    targets: Vec<usize>,
    /// The start and end of each node's value in the last line. The end is 0 if it had none.
    found: Vec<(usize, usize)>,
    guesses: Vec<Guess>,
    notes: Notes,
}

impl Scanner {
    pub fn new<'a>(paths: impl IntoIterator<Item = &'a JsonPath>) -> Self {
        let mut nodes = vec![Node::default(); ROOT + 1];
        let targets = paths.into_iter().map(|path| paths::insert(&mut nodes, path)).collect();
        Self {
            found: vec![(0, 0); nodes.len()],
            nodes,
            targets,
            guesses: no_guesses(),
            notes: Notes::default(),
        }
    }

    /// Fails at the first record of `block` that is not JSON.
    pub fn check(block: &Block<'_>) -> Result<()> {
        let mut scanner = Self::new([]);
        block.for_each_record(|line| scanner.scan(line).map_err(|fault| fault.error(block, &line)))
    }

    pub fn scan(&mut self, line: Text<'_>) -> Result<(), Fault> {
        self.found.fill((0, 0));
        let tokens = Tokens::new(line);
        let mut pass = Pass::new(&self.nodes, &mut self.found, &mut self.guesses);
        let end = pass.value(tokens, tokens.peek(0).1, ROOT, 0)?;
        let end = tokens.peek(end).1;
        if end < line.len() {
            return Err(Problem::TextAfterValue.at(end));
        }
        self.notes = pass.notes;
        // Outside strings, any byte that is not ASCII has been refused already.
        if pass.notes.may_have_non_ascii
            && let Err(error) = simdutf8::compat::from_utf8(&line)
        {
            return Err(Problem::NotUtf8.at(error.valid_up_to()));
        }
        Ok(())
    }

    /// Where the value at the path of this number stands in the last line. Empty if it is missing.
    #[inline(always)]
    pub fn place(&self, path: usize) -> Range<usize> {
        let (start, end) = self.found[self.targets[path]];
        start..end
    }

    /// The value at the path of this number, in the `line` that was just accepted.
    #[inline(always)]
    pub fn find<'a>(&self, line: Text<'a>, path: usize) -> Option<Value<'a>> {
        let place = self.place(path);
        (place.end > 0).then(|| Value::from_checked(line.part(place)))
    }

    /// As [`Self::find`], with null for a field that is missing.
    #[inline(always)]
    pub fn get<'a>(&self, line: Text<'a>, path: usize) -> Value<'a> {
        self.find(line, path).unwrap_or_else(Value::null)
    }

    /// Whether the last line held a number of hundreds of digits, or with an exponent of three.
    #[inline]
    pub fn has_rare_number(&self) -> bool {
        self.notes.has_rare_number
    }

    /// If not, each string of the last line is spelt as [`super::write_string`] would write it.
    #[inline]
    pub fn has_rare_escape(&self) -> bool {
        self.notes.has_rare_escape
    }
}

/// Where the value that starts at `start` ends.
pub(super) fn end_of_value(text: Text<'_>, start: usize) -> Result<usize, Fault> {
    Pass::new(&[Node::default()], &mut [(0, 0)], &mut []).value(
        Tokens::new(text),
        start,
        UNWANTED,
        0,
    )
}

struct Pass<'a> {
    notes: Notes,
    nodes: &'a [Node],
    found: &'a mut [(usize, usize)],
    guesses: &'a mut [Guess],
    /// How many members of objects have been passed.
    members: usize,
}

impl<'a> Pass<'a> {
    #[inline(always)]
    fn new(nodes: &'a [Node], found: &'a mut [(usize, usize)], guesses: &'a mut [Guess]) -> Self {
        Self { notes: Notes::default(), nodes, found, guesses, members: 0 }
    }

    /// Passes one value, which stands inside `depth` arrays and objects.
    #[inline(always)]
    fn value(
        &mut self,
        tokens: Tokens<'_>,
        start: usize,
        node: usize,
        depth: usize,
    ) -> Result<usize, Fault> {
        let first = tokens.byte(start);
        let end = if first == b'"' {
            tokens.string(start, &mut self.notes)?
        } else if first.is_ascii_digit() || first == b'-' {
            tokens.number(start, &mut self.notes)?
        } else {
            match first {
                b'{' | b'[' if depth == MAX_DEPTH => return Err(Problem::TooDeep.at(start)),
                b'{' => self.object(tokens, start, node, depth + 1)?,
                b'[' => self.array(tokens, start, node, depth + 1)?,
                b't' => tokens.word(start, b"true")?,
                b'f' => tokens.word(start, b"false")?,
                b'n' => tokens.word(start, b"null")?,
                _ => return Err(Problem::NoValue.at(start)),
            }
        };
        if node != UNWANTED {
            self.found[node] = (start, end);
        }
        Ok(end)
    }

    #[inline(never)]
    fn object(
        &mut self,
        tokens: Tokens<'_>,
        start: usize,
        node: usize,
        depth: usize,
    ) -> Result<usize, Fault> {
        let (mut at, mut is_first) = (start + 1, true);
        loop {
            if tokens.byte(at) == b'}' {
                return Ok(at + 1);
            }
            let guess = self.guesses.get(self.members);
            let place = Place::new(node, is_first);
            let child;
            (at, child) = match guess.and_then(|guess| guess.confirm(tokens, at, place)) {
                Some(lead) => lead,
                None => match tokens.peek(at) {
                    (b'}', bracket) => return Ok(bracket + 1),
                    _ => self.read_lead(tokens, at, node, is_first)?,
                },
            };
            self.members += 1;
            if child != UNWANTED && self.found[child].1 > 0 {
                self.forget(child);
            }
            at = self.value(tokens, at, child, depth)?;
            is_first = false;
        }
    }

    /// Passes a member's comma, name and colon. Returns where its value starts, and its node.
    #[inline(never)]
    fn read_lead(
        &mut self,
        tokens: Tokens<'_>,
        start: usize,
        node: usize,
        is_first: bool,
    ) -> Result<(usize, usize), Fault> {
        let (mut byte, mut at) = tokens.peek(start);
        if !is_first {
            if byte != b',' {
                return Err(Problem::NoComma.at(at));
            }
            (byte, at) = tokens.peek(at + 1);
        }
        if byte != b'"' {
            return Err(Problem::NoName.at(at));
        }
        let end = tokens.string(at, &mut self.notes)?;
        let child = if tokens.bytes[at..end].contains(&b'\\') {
            escaped_member(&self.nodes[node], &tokens.bytes[at..end])
        } else {
            self.nodes[node].member(&tokens.bytes[at + 1..end - 1])
        };
        (byte, at) = tokens.peek(end);
        if byte != b':' {
            return Err(Problem::NoColon.at(at));
        }
        let end = tokens.peek(at + 1).1;
        if let Some(guess) = self.guesses.get_mut(self.members) {
            guess.learn(&tokens.bytes[start..end], Place::new(node, is_first), child);
        }
        Ok((end, child))
    }

    #[inline(never)]
    fn array(
        &mut self,
        tokens: Tokens<'_>,
        start: usize,
        node: usize,
        depth: usize,
    ) -> Result<usize, Fault> {
        let node = &self.nodes[node];
        let (byte, mut at) = tokens.peek(start + 1);
        if byte == b']' {
            return Ok(at + 1);
        }
        let mut index = 0;
        loop {
            let end = self.value(tokens, at, node.element(index), depth)?;
            match tokens.peek(end) {
                (b',', comma) => at = tokens.peek(comma + 1).1,
                (b']', bracket) => return Ok(bracket + 1),
                (_, other) => return Err(Problem::NoComma.at(other)),
            }
            index += 1;
        }
    }

    /// A name has come again, so all that was found inside its earlier value is void.
    #[cold]
    fn forget(&mut self, node: usize) {
        self.found[node] = (0, 0);
        let nodes = self.nodes;
        for (_, child) in &nodes[node].children {
            self.forget(*child);
        }
    }
}

#[cold]
fn escaped_member(node: &Node, name: &[u8]) -> usize {
    node.member(Value::from_checked(name.into()).decoded(&mut Vec::new()))
}
