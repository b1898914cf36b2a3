//! Paths into JSON values, and which of them a step's records turned out to have.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Arrays and objects may nest this deep, as in serde_json.
pub const MAX_DEPTH: usize = 127;
/// How many fields an error lists.
pub const MAX_LISTED_FIELDS: usize = 40;

/// The way from a record to one of its values. The empty path is the record itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JsonPath(pub Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// Selects a member of an object.
    pub name: String,
    /// Selects an element of an array, if the name is a number.
    pub index: Option<usize>,
}

impl Segment {
    pub fn new(name: String) -> Self {
        let index = name.parse().ok().filter(|index: &usize| index.to_string() == name);
        Self { name, index }
    }
}

impl JsonPath {
    /// Reads names joined by dots, such as `user.id`, `tags.0` or `"a.b"`. A dot may lead.
    pub fn parse(text: &[u8]) -> Result<Self> {
        let text = str::from_utf8(text).map_err(|_| Error::usage("a path must be UTF-8"))?;
        let mut rest = text.strip_prefix('.').unwrap_or(text);
        let mut segments = Vec::new();
        while !rest.is_empty() {
            if !segments.is_empty() {
                let problem = || Error::usage("a dot must follow a name in quotes");
                rest = rest.strip_prefix('.').ok_or_else(problem)?;
            }
            segments.push(take_segment(&mut rest)?);
        }
        if segments.len() > MAX_DEPTH {
            return Err(Error::usage(format_args!("a path has at most {MAX_DEPTH} names")));
        }
        Ok(Self(segments))
    }
}

fn take_segment(rest: &mut &str) -> Result<Segment> {
    let Some(quoted) = rest.strip_prefix('"') else {
        let name;
        (name, *rest) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
        if name.is_empty() {
            return Err(Error::usage("a name is empty; put a name that holds a dot in quotes"));
        }
        return Ok(Segment::new(name.into()));
    };
    let mut name = String::new();
    let mut letters = quoted.chars();
    loop {
        match letters.next() {
            Some('"') => break,
            Some('\\') => name.extend(letters.next()),
            Some(letter) => name.push(letter),
            None => return Err(Error::usage("a quote is not closed")),
        }
    }
    *rest = letters.as_str();
    Ok(Segment::new(name))
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        if name.is_empty() || name.contains(['.', '"', ':']) {
            write!(f, "\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))
        } else {
            f.write_str(name)
        }
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, rest)) = self.0.split_first() else { return f.write_str(".") };
        write!(f, "{first}")?;
        for segment in rest {
            write!(f, ".{segment}")?;
        }
        Ok(())
    }
}

/// What some map tasks saw. A missing field is null, so only a whole step can show a typo.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathsSeen {
    pub has_records: bool,
    /// The paths that none of the records had.
    pub missing: Vec<JsonPath>,
    /// Some of the fields that they had.
    pub fields: BTreeSet<String>,
}

impl PathsSeen {
    pub fn add(&mut self, other: &Self) {
        if !self.has_records {
            self.clone_from(other);
        } else if other.has_records {
            self.missing.retain(|path| other.missing.contains(path));
            self.fields.extend(other.fields.iter().cloned());
            while self.fields.len() > MAX_LISTED_FIELDS {
                self.fields.pop_last();
            }
        }
    }

    /// Call once all records of the step are added.
    pub fn check(&self) -> Result<()> {
        let Some(path) = self.missing.first() else { return Ok(()) };
        let names: Vec<_> = self.fields.iter().map(String::as_str).collect();
        let seen = match names.len() {
            0 => "the records have no fields".to_owned(),
            MAX_LISTED_FIELDS.. => format!("among the fields seen are {}", names.join(", ")),
            _ => format!("the fields seen are {}", names.join(", ")),
        };
        Err(Error::input(format_args!("no record has the field {path}; {seen}")))
    }
}
