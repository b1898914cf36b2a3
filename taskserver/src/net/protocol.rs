//! The messages of the task port. Bulk data travels as a message's payload.

use std::time::Duration;

use plimsoll_common::{
    Error, Result,
    ids::{JobId, RunId},
    io::ReadAt,
    location::InputFile,
    task::{Outcome, TaskSpec},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    session::{Control, Fetch, OpenJob},
    transport::Channel,
};

/// The most that one read or write carries, and so the most that its server must hold.
pub(super) const TRANSFER_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Answered with a `NodeStatus`.
    Status,
    /// Ends with [`Call::Opened`]. The session lasts as long as this connection is open, and
    /// brings a request at least once in `patience`.
    Open { job: Box<OpenJob>, patience: Duration },
    /// Answered with a `Result<Reply>`.
    Control { session: u64, control: Control },
    /// Ends with [`Call::Finished`].
    Task { session: u64, task: Box<TaskSpec> },
    /// Answered with data.
    ReadRun { job: JobId, run: RunId, span: Span },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    /// Answered with data.
    Read(Fetch, Span),
    /// Answered with a `Result<u64>`.
    Fingerprint(InputFile),
    /// These two get no answer, so that writing never waits for a round trip.
    CreatePart(u32),
    Write,
    /// Answered with a `Result<Vec<PartFile>>`.
    FinishPart,
    Opened(Result<u64>),
    Finished(Box<Result<Outcome>>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Span {
    pub offset: u64,
    pub len: u32,
}

pub(super) fn ask<T: DeserializeOwned>(
    channel: &mut Channel,
    message: &impl Serialize,
) -> Result<T> {
    channel.send(message, &[])?;
    Ok(channel.receive()?.0)
}

/// Answers a read: a `Result<()>`, with the data as its payload.
pub(super) fn send_data(
    channel: &mut Channel,
    data: Result<&dyn ReadAt>,
    span: Span,
    buffer: &mut Vec<u8>,
) -> Result<()> {
    buffer.resize((span.len as usize).min(TRANSFER_BYTES), 0);
    match data.and_then(|data| data.read_at(buffer, span.offset)) {
        Ok(count) => channel.send(&Ok::<(), Error>(()), &buffer[..count]),
        Err(error) => channel.send(&Err::<(), Error>(error), &[]),
    }
}

/// Reads through `channel`. The outer error is the channel's, and the inner one the data's.
pub(super) fn read_data<M: Serialize>(
    channel: &mut Channel,
    buffer: &mut [u8],
    offset: u64,
    message: impl Fn(Span) -> M,
) -> Result<Result<usize>> {
    // All parts are asked for at once, so the other side sends one while this side takes another.
    let mut asked = 0;
    for part in buffer.chunks(TRANSFER_BYTES).take(PIPELINE_DEPTH) {
        channel.send(&message(Span { offset: offset + asked, len: part.len() as u32 }), &[])?;
        asked += part.len() as u64;
    }
    let (now, later) = buffer.split_at_mut(asked as usize);
    let mut filled = Ok(0);
    for part in now.chunks_mut(TRANSFER_BYTES) {
        let (result, len): (Result<()>, usize) = channel.receive()?;
        let part =
            part.get_mut(..len).ok_or_else(|| Error::io("more data came than was asked for"))?;
        channel.read_payload(part)?;
        filled = result.and(filled).map(|filled| filled + len);
    }
    if later.is_empty() || filled != Ok(now.len()) {
        return Ok(filled);
    }
    Ok(read_data(channel, later, offset + asked, message)?.map(|rest| now.len() + rest))
}

/// So few requests always fit the socket's buffer, and sending them never blocks.
const PIPELINE_DEPTH: usize = 16;
