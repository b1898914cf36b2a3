//! One type for each kind of identifier.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($number:ty), $format:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $number);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }
    };
}

id!(
    /// Random, and kept when the job resumes.
    JobId(u64), "{:016x}"
);
id!(
    /// A step's place in its pipeline.
    StepId(u32), "{}"
);
id!(
    /// A task's place among those of its step.
    TaskId(u32), "{}"
);
id!(
    /// One try at a task. Never reused, not even by a resumed job.
    AttemptId(u64), "{:x}"
);
id!(
    /// A task server as one planner numbers them. A restarted server gets a new number.
    NodeId(u32), "{}"
);

/// What people call one run of a job: in its messages, in its record and in the servers' logs.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct ShortId(pub String);

impl ShortId {
    pub fn from_bits(random: u32) -> Self {
        Self(format!("{random:08x}"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let id = Self::from_bits(u32::from_str_radix(text, 16).ok()?);
        (id.0 == text).then_some(id)
    }
}

impl fmt::Display for ShortId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl StepId {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn task(self, id: TaskId) -> TaskRef {
        TaskRef { step: self, id }
    }
}

/// One task of a whole job.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct TaskRef {
    pub step: StepId,
    pub id: TaskId,
}

/// A run is named by the attempt that wrote it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct RunId {
    pub attempt: AttemptId,
    pub number: u32,
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.attempt, self.number)
    }
}

/// Names one of the steps that a verb runs before its last, which is named `outer`.
pub fn inner_name(outer: &str, role: &str) -> String {
    format!("{outer}:{role}")
}

/// The step that the user wrote, given its own name or that of one of its inner steps.
pub fn outer_name(name: &str) -> &str {
    name.split_once(':').map_or(name, |(outer, _)| outer)
}
