//! What a job keeps on a node between tasks: in the `shm` pool while it allows, else on disk.

mod disk;
mod folder;
mod runs;
mod spool;

pub use disk::Disk;
pub use folder::{ScratchFolder, sweep};
pub(crate) use runs::RunStore;
pub use spool::{Spool, SpoolWriter, Spooler};
