//! Where the parts of a step's output go.

use plimsoll_common::{Result, files::PartId, io::PartSink};

/// Where the finished parts of a task go.
pub trait Outputs: Sync {
    fn create(&self, part: PartId) -> Result<Box<dyn PartSink>>;
}
