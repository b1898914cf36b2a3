//! One pass over a line, which checks all of it and notes where the wanted values stand.

use plimsoll_common::{
    Result,
    json::{JsonPath, MAX_DEPTH},
};

use super::{
    Value,
    fault::{Fault, Problem},
    paths::{self, Node, ROOT, UNWANTED},
    token::Tokens,
};
use crate::{input::Block, text::Text};

#[derive(Clone, Debug)]
pub struct Scanner {
    nodes: Vec<Node>,
    /// The node of each path.
    targets: Vec<usize>,
    /// The start and end of each node's value in the last line. The end is 0 if it had none.
    found: Vec<(usize, usize)>,
    has_rare_number: bool,
}

impl Scanner {
    pub fn new<'a>(paths: impl IntoIterator<Item = &'a JsonPath>) -> Self {
        let mut nodes = vec![Node::default(); ROOT + 1];
        let targets = paths.into_iter().map(|path| paths::insert(&mut nodes, path)).collect();
        Self { found: vec![(0, 0); nodes.len()], nodes, targets, has_rare_number: false }
    }

    /// Fails at the first record of `block` that is not JSON.
    pub fn check(block: &Block<'_>) -> Result<()> {
        let mut scanner = Self::new([]);
        block.for_each_record(|line| scanner.scan(line).map_err(|fault| fault.error(block, &line)))
    }

    pub fn scan(&mut self, line: Text<'_>) -> Result<(), Fault> {
        self.found.fill((0, 0));
        let mut pass = Pass::new(line, &self.nodes, &mut self.found);
        let end = pass.value(0, ROOT, 0)?;
        let end = pass.tokens.peek(end).1;
        if end < line.len() {
            return Err(Problem::TextAfterValue.at(end));
        }
        self.has_rare_number = pass.tokens.has_rare_number;
        pass.tokens.check_utf8()
    }

    /// The value at the path of this number, in the `line` that was just accepted.
    #[inline(always)]
    pub fn find<'a>(&self, line: Text<'a>, path: usize) -> Option<Value<'a>> {
        let (start, end) = self.found[self.targets[path]];
        (end > 0).then(|| Value::from_checked(line.part(start..end)))
    }

    /// As [`Self::find`], with null for a field that is missing.
    #[inline(always)]
    pub fn get<'a>(&self, line: Text<'a>, path: usize) -> Value<'a> {
        self.find(line, path).unwrap_or_else(Value::null)
    }

    /// Whether the last line held a number of hundreds of digits, or with an exponent of three.
    #[inline]
    pub fn has_rare_number(&self) -> bool {
        self.has_rare_number
    }
}

/// Where the value that starts at `start` ends.
pub(super) fn end_of_value(text: Text<'_>, start: usize) -> Result<usize, Fault> {
    Pass::new(text, &[Node::default()], &mut [(0, 0)]).value(start, UNWANTED, 0)
}

struct Pass<'a> {
    tokens: Tokens<'a>,
    nodes: &'a [Node],
    found: &'a mut [(usize, usize)],
}

impl<'a> Pass<'a> {
    #[inline(always)]
    fn new(text: Text<'a>, nodes: &'a [Node], found: &'a mut [(usize, usize)]) -> Self {
        Self { tokens: Tokens::new(text), nodes, found }
    }

    /// Passes white space and one value, which stands inside `depth` arrays and objects.
    #[inline(always)]
    fn value(&mut self, at: usize, node: usize, depth: usize) -> Result<usize, Fault> {
        let (first, start) = self.tokens.peek(at);
        let end = if first == b'"' {
            self.tokens.string(start)?
        } else if first.is_ascii_digit() || first == b'-' {
            self.tokens.number(start)?
        } else {
            match first {
                b'{' | b'[' if depth == MAX_DEPTH => return Err(Problem::TooDeep.at(start)),
                b'{' => self.object(start, node, depth + 1)?,
                b'[' => self.array(start, node, depth + 1)?,
                b't' => self.tokens.word(start, b"true")?,
                b'f' => self.tokens.word(start, b"false")?,
                b'n' => self.tokens.word(start, b"null")?,
                _ => return Err(Problem::NoValue.at(start)),
            }
        };
        if node != UNWANTED {
            self.found[node] = (start, end);
        }
        Ok(end)
    }

    #[inline(never)]
    fn object(&mut self, start: usize, node: usize, depth: usize) -> Result<usize, Fault> {
        let node = &self.nodes[node];
        let (mut byte, mut at) = self.tokens.peek(start + 1);
        if byte == b'}' {
            return Ok(at + 1);
        }
        loop {
            if byte != b'"' {
                return Err(Problem::NoName.at(at));
            }
            let end = self.tokens.string(at)?;
            let child = if self.tokens.last_escape > at {
                escaped_member(node, &self.tokens.bytes[at..end])
            } else {
                node.member(&self.tokens.bytes[at + 1..end - 1])
            };
            if child != UNWANTED && self.found[child].1 > 0 {
                self.forget(child);
            }
            (byte, at) = self.tokens.peek(end);
            if byte != b':' {
                return Err(Problem::NoColon.at(at));
            }
            let end = self.value(at + 1, child, depth)?;
            match self.tokens.peek(end) {
                (b',', comma) => (byte, at) = self.tokens.peek(comma + 1),
                (b'}', bracket) => return Ok(bracket + 1),
                (_, other) => return Err(Problem::NoComma.at(other)),
            }
        }
    }

    #[inline(never)]
    fn array(&mut self, start: usize, node: usize, depth: usize) -> Result<usize, Fault> {
        let node = &self.nodes[node];
        let (byte, mut at) = self.tokens.peek(start + 1);
        if byte == b']' {
            return Ok(at + 1);
        }
        let mut index = 0;
        loop {
            let end = self.value(at, node.element(index), depth)?;
            match self.tokens.peek(end) {
                (b',', comma) => at = comma + 1,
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
