//! What a user's calls have asked for. Nothing here runs anything.

use std::{env, ffi::OsString, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use plimsoll_common::{
    Error, Result,
    calls::{Call, Function, Selector, Source},
    keyed::JoinKind,
};

use super::stored::{Items, Stored};

/// A chain of more calls than this is refused, since much that handles one is recursive.
const MAX_DEPTH: usize = 1000;

/// A dataset, whatever the language and the type of its records.
#[derive(Clone)]
pub struct Node(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub origin: Origin,
    depth: usize,
}

pub(super) enum Origin {
    /// `folder` was the current one when the files were named.
    Files {
        source: Source,
        locations: Vec<OsString>,
        folder: PathBuf,
        csv: CsvOptions,
    },
    Items(Items),
    Call(Node, Call),
    /// The records of a function that reads files. Each counts as one record of the input.
    Read(Node),
    Pipe(Node, OsString),
    Shuffle(Node, Shuffle),
    Join {
        sides: [(Node, Selector); 2],
        kind: JoinKind,
        marks_present: bool,
    },
    Union(Node, Node),
    Persisted(Mutex<Persisted>),
}

#[derive(Clone, Copy, Default)]
pub struct CsvOptions {
    /// Without one, the header shows it.
    pub separator: Option<u8>,
    /// The lines above the header.
    pub skipped_lines: u64,
}

pub enum Shuffle {
    /// Without a value it counts.
    Total {
        key: Selector,
        value: Option<Selector>,
    },
    Fold {
        key: Selector,
        value: Selector,
        function: Function,
    },
    Group {
        key: Selector,
        order_by: Option<Selector>,
        function: Function,
    },
    Distinct {
        key: Selector,
    },
    Sort {
        key: Selector,
        is_reversed: bool,
    },
    Scatter {
        seed: u64,
    },
}

#[derive(Clone)]
pub(super) enum Persisted {
    Pending(Node),
    /// What it was made from has been let go, so a loop does not keep all its rounds.
    Ready(Arc<Stored>),
}

impl Node {
    pub fn files(source: Source, locations: Vec<OsString>, csv: CsvOptions) -> Result<Self> {
        if locations.is_empty() {
            return Err(Error::usage("no input is named"));
        }
        if csv.separator.is_some_and(|byte| b"\"\r\n".contains(&byte) || !byte.is_ascii()) {
            return Err(Error::usage(
                "a separator is one ASCII character, and no quote or line end",
            ));
        }
        Ok(Self::new(Origin::Files { source, locations, folder: env::current_dir()?, csv }))
    }

    pub fn call(&self, call: Call) -> Self {
        Self::new(Origin::Call(self.clone(), call))
    }

    /// The records that `reader` gives for each of these, which name what it is to read.
    pub fn read(&self, reader: Function) -> Self {
        Self::new(Origin::Read(self.call(Call::FlatMap(reader))))
    }

    pub fn pipe(&self, command: OsString) -> Self {
        Self::new(Origin::Pipe(self.clone(), command))
    }

    pub fn shuffle(&self, shuffle: Shuffle) -> Self {
        Self::new(Origin::Shuffle(self.clone(), shuffle))
    }

    /// `sides` are the left and the right, each with its key.
    pub fn join(sides: [(Self, Selector); 2], kind: JoinKind, marks_present: bool) -> Self {
        Self::new(Origin::Join { sides, kind, marks_present })
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::new(Origin::Union(self.clone(), other.clone()))
    }

    pub fn persist(&self) -> Self {
        Self::new(Origin::Persisted(Mutex::new(Persisted::Pending(self.clone()))))
    }

    pub(super) fn new(origin: Origin) -> Self {
        let depth = origin.parents().iter().map(|parent| parent.depth() + 1).max().unwrap_or(0);
        Self(Arc::new(Inner { origin, depth }))
    }

    fn depth(&self) -> usize {
        match &self.0.origin {
            Origin::Persisted(state) if matches!(*state.lock(), Persisted::Ready(_)) => 0,
            _ => self.0.depth,
        }
    }

    pub fn check_depth(&self) -> Result<()> {
        if self.depth() > MAX_DEPTH {
            return Err(Error::usage(format_args!(
                "a dataset may be made by at most {MAX_DEPTH} calls in a row; in a loop, persist \
                 it and count it now and then"
            )));
        }
        Ok(())
    }

    /// Tells nodes apart while they live.
    pub(super) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl Origin {
    pub fn parents(&self) -> Vec<Node> {
        match self {
            Self::Files { .. } | Self::Items(_) => Vec::new(),
            Self::Call(parent, _)
            | Self::Read(parent)
            | Self::Pipe(parent, _)
            | Self::Shuffle(parent, _) => {
                vec![parent.clone()]
            }
            Self::Join { sides, .. } => sides.iter().map(|(side, _)| side.clone()).collect(),
            Self::Union(first, second) => vec![first.clone(), second.clone()],
            Self::Persisted(state) => match &*state.lock() {
                Persisted::Pending(parent) => vec![parent.clone()],
                Persisted::Ready(_) => Vec::new(),
            },
        }
    }
}
