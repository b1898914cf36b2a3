//! What every file system needs to write parts out of sight.

use std::io::Write;

use plimsoll_common::{Result, checksum::Checksum};
use rand::{Rng, SeedableRng, rngs::SmallRng};

pub(crate) const SUCCESS: &str = "_SUCCESS";

/// A part that is dropped before [`finish`](PartWriter::finish) is never published.
pub trait PartWriter: Write + Send {
    fn finish(self: Box<Self>) -> Result<()>;

    /// Finishes a part that a resumed job may ask for by this checksum of its bytes.
    fn finish_with(self: Box<Self>, _: Checksum) -> Result<()> {
        self.finish()
    }
}

pub(crate) fn hidden_key(key: &str) -> String {
    let (folder, name) = key.split_at(key.rfind('/').map_or(0, |slash| slash + 1));
    format!("{folder}.{name}.plimsoll")
}

pub(crate) fn random() -> u64 {
    SmallRng::from_os_rng().random()
}
