//! Settings that several verbs share. Each field is a flag, and a key of job files.

mod environment;
mod job;
mod keys;
mod output;
mod records;
pub(crate) mod repeats;
mod shared;
mod step;
mod totals;
mod unused;
mod values;

pub(crate) use environment::{from_environment, is_in_environment};
pub use job::JobArgs;
pub use keys::KeyArgs;
pub use output::FolderArgs;
pub use records::{IndexArgs, RecordArgs};
pub use shared::{NodeArgs, SharedArgs};
pub use step::{Codec, StepArgs, TuningArgs};
pub use totals::TotalArgs;
pub(crate) use unused::warn_unused;
pub(crate) use values::{complaint, duration, listen, unescape};
