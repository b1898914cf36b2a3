//! Output that appears whole or not at all.

mod claim;
mod file;
mod folder;
mod lease;
mod local;
mod names;
mod remote;
mod stage;
mod tail;
#[cfg(test)]
mod tests;

pub use file::{FileOutput, check_close, cut_back};
pub use folder::FolderOutput;
pub use stage::Staging;
pub use tail::FileTail;
