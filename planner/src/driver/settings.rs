//! All that the driver knows of a job before it starts.

use plimsoll_common::ids::{AttemptId, JobId, StepId};

use crate::{identity::Identity, scheduler::Policy, shape::Shape};

#[derive(Clone, Debug)]
pub struct Settings {
    pub job: JobId,
    /// No attempt of an earlier run of the job may have this number, or one soon after it.
    pub first_attempt: AttemptId,
    pub journal: JournalUse,
    pub steps: Vec<StepSettings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JournalUse {
    /// The job reads a pipe, and could never resume.
    None,
    /// A replay uses saved work, and leaves it as it is.
    ReadOnly,
    ReadWrite,
}

#[derive(Clone, Debug)]
pub struct StepSettings {
    pub name: String,
    pub identity: Identity,
    pub shape: Shape,
    pub sources: Vec<StepId>,
    pub sink: Sink,
    pub policy: Policy,
    /// Whether its input can be read a second time.
    pub is_repeatable: bool,
    /// Whether its runs may be freed while they are merged.
    pub trims: bool,
    /// Restricts its output to this part, for a replay.
    pub only_part: Option<u32>,
}

/// Where a step's parts go, besides to the steps that read them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    /// The step runs only if others need it.
    None,
    /// The step runs for its programs' side effects.
    Discard,
    Folder,
    Stream {
        /// It goes to a file of its own first, which a later run can go on with.
        is_staged: bool,
        /// Attempts are not lost or doubled as a matter of course, so a part may be written while
        /// it is being made.
        emits_early: bool,
    },
    /// A staged stream whose parts wait on their nodes, which add them to it in turn.
    PlacedStream,
}

impl Sink {
    pub fn is_stream(self) -> bool {
        matches!(self, Self::Stream { .. } | Self::PlacedStream)
    }

    pub fn is_staged_stream(self) -> bool {
        matches!(self, Self::Stream { is_staged: true, .. } | Self::PlacedStream)
    }
}
