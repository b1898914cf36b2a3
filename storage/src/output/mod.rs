//! Output that appears whole or not at all.

mod claim;
mod file;
mod folder;
mod local;
#[cfg(test)]
mod tests;

pub use file::FileOutput;
pub use folder::{FolderOutput, PartWriter, Staging};
