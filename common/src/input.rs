//! What a job reads, and the share of it that one map task gets.

use serde::{Deserialize, Serialize};

use crate::{
    ids::ChunkId,
    location::{InputFile, Location},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InputSpec {
    pub locations: Vec<Location>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    File(InputFile),
    /// Whole records that the planner cut from a stream.
    Chunk {
        id: ChunkId,
        stream: Location,
    },
}

/// The records that belong to one byte range of one source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub source: Source,
    pub offset: u64,
    pub length: u64,
}

/// The input of one map task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub pieces: Vec<Piece>,
}

impl Split {
    pub fn bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.length).sum()
    }
}
