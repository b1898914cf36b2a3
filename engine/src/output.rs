//! Where the parts of a step's output go.

use plimsoll_common::{Result, io::PartSink};

/// Where the finished parts of a task go.
pub trait Outputs: Sync {
    fn create(&self, part: u32) -> Result<Box<dyn PartSink>>;
}
