//! What a task may ask of its planner: the bytes that its node cannot reach by itself.

use std::sync::Arc;

use plimsoll_common::{
    Result,
    files::PartId,
    ids::StepId,
    io::{PartSink, ReadAt},
    location::InputFile,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fetch {
    Input(InputFile),
    /// The chunk of a stream that is the task's split.
    Chunk,
    /// A position in the step's [`super::StepSetup::shipments`].
    Shipment {
        step: StepId,
        number: usize,
    },
}

pub trait Host: Send + Sync {
    fn open(&self, what: &Fetch) -> Result<Arc<dyn ReadAt>>;
    /// The fingerprint of an input as the planner sees it.
    fn fingerprint(&self, file: &InputFile) -> Result<u64>;
    /// A task writes one part at a time.
    fn create(&self, part: PartId) -> Result<Box<dyn PartSink>>;
}
