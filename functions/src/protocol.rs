//! What a task and a worker say to each other, over the worker's standard input and output.
//!
//! ```text
//! task     start, records..., end                  and so again for the next task
//! worker   greeting (once), records or report..., the report that it is done
//! ```
//!
//! A message is a header and a body. Neither side waits for an answer before it goes on.

use std::{collections::BTreeMap, ffi::OsString};

use plimsoll_common::{
    Error, Result,
    calls::{Chain, Grouping},
    ids::JobId,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Whatever comes before this was printed while the worker started.
pub const GREETING: &[u8] = b"\0plimsoll worker\0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The body is a [`Start`].
    Start,
    /// The body is a frame.
    Records,
    End,
    /// The body is a [`Report`].
    Report,
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub kind: Kind,
    pub body_bytes: usize,
    pub records: u64,
}

impl Header {
    pub const BYTES: usize = 17;

    pub fn of(kind: Kind, body: &[u8], records: u64) -> Self {
        Self { kind, body_bytes: body.len(), records }
    }

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [self.kind as u8; Self::BYTES];
        bytes[1..9].copy_from_slice(&(self.body_bytes as u64).to_le_bytes());
        bytes[9..].copy_from_slice(&self.records.to_le_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Result<Self> {
        let kinds = [Kind::Start, Kind::Records, Kind::End, Kind::Report];
        let kind = *kinds.get(usize::from(bytes[0])).ok_or_else(garbled)?;
        let [body_bytes, records] =
            bytemuck::pod_read_unaligned::<[u64; 2]>(&bytes[1..]).map(u64::from_le);
        Ok(Self { kind, body_bytes: body_bytes as usize, records })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Start {
    pub job: JobId,
    pub chain: Chain,
    /// Set where the records come in groups, for a function.
    pub grouping: Option<Grouping>,
    pub assignment: Assignment,
    pub job_folder: OsString,
}

/// What sets one task's run of a chain apart.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Assignment {
    /// Of the split or the part, so in the order of the records.
    pub number: u32,
    /// How many records came before the task's first, where the chain needs to know.
    pub first_number: u64,
    pub sets_bad_records_aside: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// Nothing of this record is in the output, and the chain goes on.
    SetAside(Fault),
    Failed(Fault),
    /// The chain has reached its limit, and needs no more records.
    Full,
    Done {
        counters: BTreeMap<String, i64>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Fault {
    pub error: Error,
    pub subject: Subject,
}

/// What a chain was working on when it failed.
#[derive(Debug, Serialize, Deserialize)]
pub enum Subject {
    Unknown,
    Record {
        /// Both count from 0.
        frame: u64,
        index: u64,
        excerpt: String,
        /// The record only completed the batch that failed.
        ends_batch: bool,
    },
    Group {
        key: String,
    },
}

/// What a chain gives, in a worker or in the task itself.
pub enum Reply<'a> {
    Records { bytes: &'a [u8], count: u64 },
    Report(Report),
}

pub type Replies<'a> = dyn FnMut(Reply<'_>) -> Result<()> + 'a;

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("messages have only known lengths")
}

pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    postcard::from_bytes(body).map_err(|_| garbled())
}

pub fn garbled() -> Error {
    Error::io("the messages between a task and its worker are garbled")
}
