//! The one error type. It crosses the wire, and its kind decides what happens next.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::ids::RunId;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// Wrong arguments or configuration. Nothing has run.
    Usage,
    /// The input is missing, malformed or changing: another attempt would fail the same way.
    Input,
    /// The one output stream cannot be written.
    Output,
    /// A user's program failed or timed out. It costs an attempt.
    Program,
    /// A disk, socket or service failed. Another node may do better.
    Io,
    /// The task needs more memory than the node has.
    Memory,
    /// The server has no core or memory free now, and did not start the task.
    Busy,
    /// The server stopped the task to free memory. It costs no attempt.
    Evicted,
    /// A run is unreachable or corrupt, and must be made again.
    RunLost(RunId),
    /// The planner or a signal stopped the work.
    Cancelled,
    /// Whoever read the output has closed it, as `head` does.
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// What the message opens with the name of, such as a file.
    subject: Option<String>,
    /// The part of the output that a reducer was writing.
    part: Option<u32>,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), subject: None, part: None }))
    }

    pub fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn input(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub fn io(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, message)
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "stopped")
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Puts `subject: ` before the message.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {self}");
        self.with_subject(subject)
    }

    /// Like [`Self::about`], unless the error is about that subject already.
    pub fn about_once(self, subject: impl fmt::Display) -> Self {
        if self.0.subject == Some(subject.to_string()) { self } else { self.about(subject) }
    }

    /// Records the subject of a message that opens with its name.
    pub fn with_subject(mut self, subject: impl fmt::Display) -> Self {
        self.0.subject = Some(subject.to_string());
        self
    }

    /// Names the step that the error arose in, if the job has several.
    pub fn in_step(self, name: &str) -> Self {
        match crate::ids::outer_name(name) {
            "" => self,
            name => self.about(format_args!("step {name}")),
        }
    }

    /// Adds a line after the message.
    pub fn with_note(mut self, note: impl fmt::Display) -> Self {
        self.0.message = format!("{self}\n{note}");
        self
    }

    pub fn in_part(mut self, part: u32) -> Self {
        self.0.part = Some(part);
        self
    }

    pub fn part(&self) -> Option<u32> {
        self.0.part
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// An [`Error`] keeps its kind on the way through `Read` and `Write`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        io::Error::other(error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::io)
    }
}

/// Names what was being done when an error arose.
pub trait Context<T> {
    fn context<S: fmt::Display>(self, subject: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<S: fmt::Display>(self, subject: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|error| error.into().about(subject()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_named_once_whatever_the_message_says() {
        let named = Error::io("gone").about("a.txt");
        assert_eq!(named.clone().about_once("a.txt").to_string(), "a.txt: gone");
        assert_eq!(named.about_once("b.txt").to_string(), "b.txt: a.txt: gone");
        let lookalike = Error::input("gzip: bad header");
        assert_eq!(lookalike.about_once("gzip").to_string(), "gzip: gzip: bad header");
    }
}
