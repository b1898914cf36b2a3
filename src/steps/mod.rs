//! The verbs that make steps. Each is a function from its settings to steps.
//!
//! To add one, implement [`Verb`] in a file of its own and list it in [`VERBS`]. It is then a
//! command, and a `verb` of job files.

mod compression;
mod count;
mod dedup;
pub(crate) mod inner;
mod join;
mod run;
mod shuf;
mod sort;
mod validate;
mod verb;

pub use count::{Count, OutputFormat};
pub use dedup::Dedup;
pub use join::{How, Join};
pub use run::{ProgramArgs, Run};
pub use shuf::Shuf;
pub use sort::{BufferSize, CheckReport, OrderArgs, Sort};
pub use validate::pipeline;
pub use verb::{Place, Verb, VerbEntry};

pub const VERBS: &[VerbEntry] = &[
    VerbEntry::of::<Run>(),
    VerbEntry::of::<Sort>(),
    VerbEntry::of::<Count>(),
    VerbEntry::of::<Dedup>(),
    VerbEntry::of::<Shuf>(),
    VerbEntry::of::<Join>(),
];

pub fn find_verb(name: &str) -> Option<&'static VerbEntry> {
    VERBS.iter().find(|verb| verb.name == name)
}
