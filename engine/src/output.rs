//! Where the parts of a step's output go.

use std::io::Write;

use plimsoll_common::{Result, summary::PartFile};

/// Where the finished parts of a task go.
pub trait Outputs: Sync {
    fn create(&self, part: u32) -> Result<Box<dyn PartSink>>;
}

pub trait PartSink: Write + Send {
    /// Returns the files that the part became in an output folder.
    fn finish(self: Box<Self>) -> Result<Vec<PartFile>>;
}
