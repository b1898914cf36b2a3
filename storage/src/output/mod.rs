//! Output that appears whole or not at all.

mod claim;
mod file;
mod folder;
mod lease;
mod local;
mod remote;
#[cfg(test)]
mod tests;

pub use file::{FileOutput, check_close};
pub use folder::{FolderOutput, PartWriter, Staging};
use rand::{Rng, SeedableRng, rngs::SmallRng};
pub(crate) use remote::hidden_key;

pub(crate) const SUCCESS: &str = "_SUCCESS";

pub(crate) fn random() -> u64 {
    SmallRng::from_os_rng().random()
}
