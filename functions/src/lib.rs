//! Runs [chains of calls](plimsoll_common::calls), whichever language their functions are in.
//!
//! Records travel as encoded [values](value). Keys, fields, sums and all output are worked out on
//! those, here. So a [`Language`] does no more than call functions and convert their arguments and
//! results, and a chain without functions needs no language at all.
//!
//! The [`Runner`] takes records through one chain. A task drives it directly, or through the
//! [`protocol`] in a worker, whose loop is [`serve`].

mod combiner;
pub mod counters;
mod ending;
pub mod entry;
mod groups;
mod json_reader;
mod json_writer;
pub mod key;
mod language;
pub mod protocol;
mod runner;
mod select;
mod serve;
pub mod sum;
mod text;
pub mod value;
mod varint;

pub use self::{
    groups::GroupRecords,
    language::{Arguments, Language, NoLanguage, Style},
    runner::Runner,
    serve::{Pipes, serve},
};

/// A frame is sent on when it has reached this size.
pub const FRAME_BYTES: usize = 128 << 10;
