//! One request and all that follows from it, on a stream of its own.
//!
//! Each direction is a row of frames: a little-endian `u32` length, then that many bytes. They are
//! raw data if the length's top bit is set, and otherwise a postcard message.

use std::future::poll_fn;

use bytes::{Buf, Bytes};
use h2::{RecvStream, SendStream, client::ResponseFuture};
use plimsoll_common::{Error, Result, size::Size};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::OwnedSemaphorePermit;

use super::{Connection, Disconnect, FRAME_BYTES, handshake};

/// Enough for a task that names some hundred thousand files.
pub(super) const MAX_MESSAGE_BYTES: usize = 64 << 20;
const HEADER_BYTES: usize = 4;
const DATA_BIT: u32 = 1 << 31;
/// Data of this size fills one HTTP/2 frame.
pub(crate) const PIECE_BYTES: usize = FRAME_BYTES as usize - HEADER_BYTES;
/// A sender of data waits while its stream has this much queued.
pub(super) const STREAM_QUEUE_BYTES: usize = 256 << 10;
/// The most memory that a sender of pieces holds.
pub const SEND_BUFFER_BYTES: usize = STREAM_QUEUE_BYTES + 2 * FRAME_BYTES as usize;

/// Dropping it before both directions have ended gives the request up.
pub struct Exchange {
    sender: SendStream<Bytes>,
    receiver: Receiver,
    /// Received, and not yet taken.
    unread: Bytes,
    /// How much of the present frame of data is still to be taken.
    data_left: usize,
    connection: Connection,
    /// Tells a dialer that its connection is in use.
    _user: Option<std::sync::Arc<()>>,
}

enum Receiver {
    Awaited(ResponseFuture),
    Open(RecvStream),
}

pub(crate) enum Item<M> {
    Message(M),
    /// It may be cut up otherwise than it was sent.
    Data(Bytes),
}

/// A message that is ready to be sent, as often as need be.
pub(crate) struct Encoded(Bytes);

impl Encoded {
    pub fn new(message: &impl Serialize) -> Result<Self> {
        let mut frame =
            postcard::to_extend(message, vec![0; HEADER_BYTES]).map_err(Error::usage)?;
        let len = frame.len() - HEADER_BYTES;
        check_length(len)?;
        frame[..HEADER_BYTES].copy_from_slice(&(len as u32).to_le_bytes());
        Ok(Self(frame.into()))
    }
}

/// A frame of data, which is filled in place and sent without a copy.
pub(crate) struct Piece {
    frame: Vec<u8>,
    /// Given back once the frame has left for the socket.
    _room: Option<OwnedSemaphorePermit>,
}

impl Piece {
    pub fn copy_of(data: &[u8]) -> Self {
        let header = (data.len() as u32 | DATA_BIT).to_le_bytes();
        Self { frame: [&header, data].concat(), _room: None }
    }

    /// Keeps as many bytes as `read` says that it has filled.
    pub fn fill(mut self, read: impl FnOnce(&mut [u8]) -> Result<usize>) -> Result<Self> {
        let count = read(&mut self.frame[HEADER_BYTES..])?;
        self.frame.truncate(HEADER_BYTES + count);
        self.frame[..HEADER_BYTES].copy_from_slice(&(count as u32 | DATA_BIT).to_le_bytes());
        Ok(self)
    }

    pub fn data_bytes(&self) -> usize {
        self.frame.len() - HEADER_BYTES
    }
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.frame
    }
}

impl Exchange {
    pub(super) fn begun(
        sender: SendStream<Bytes>,
        response: ResponseFuture,
        connection: Connection,
        user: std::sync::Arc<()>,
    ) -> Self {
        let receiver = Receiver::Awaited(response);
        Self { sender, receiver, unread: Bytes::new(), data_left: 0, connection, _user: Some(user) }
    }

    pub(super) fn accepted(
        sender: SendStream<Bytes>,
        body: RecvStream,
        connection: Connection,
    ) -> Self {
        let receiver = Receiver::Open(body);
        Self { sender, receiver, unread: Bytes::new(), data_left: 0, connection, _user: None }
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Queues a message, without waiting.
    pub fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.send_encoded(&Encoded::new(message)?, false)
    }

    /// Queues a message, and ends this direction.
    pub fn send_last(&mut self, message: &impl Serialize) -> Result<()> {
        self.send_encoded(&Encoded::new(message)?, true)
    }

    pub(crate) fn send_encoded(&mut self, message: &Encoded, is_last: bool) -> Result<()> {
        self.queue(message.0.clone(), is_last)
    }

    /// Ends this direction.
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.queue(Bytes::new(), true)
    }

    /// Waits until the stream can take more data.
    pub(crate) async fn writable(&mut self) -> Result<()> {
        self.sender.reserve_capacity(1);
        while self.sender.capacity() == 0 {
            let granted = poll_fn(|context| self.sender.poll_capacity(context)).await;
            let granted = granted.ok_or_else(handshake::closed)?;
            granted.map_err(|error| stream_error(error, &self.connection))?;
        }
        Ok(())
    }

    /// A piece to fill. It counts towards a limit that all streams of the connection share, so it
    /// is only for a receiver that takes data as it comes.
    pub(crate) async fn blank_piece(&mut self, len: usize) -> Result<Piece> {
        self.writable().await?;
        let room = tokio::select! {
            biased;
            room = self.connection.unsent_reads().acquire_many_owned(len as u32) => room.ok(),
            _ = self.connection.ended() => return Err(handshake::closed()),
        };
        Ok(Piece { frame: vec![0; HEADER_BYTES + len], _room: room })
    }

    pub(crate) fn send_piece(&mut self, piece: Piece) -> Result<()> {
        self.queue(Bytes::from_owner(piece), false)
    }

    pub(super) fn queue(&mut self, bytes: Bytes, is_last: bool) -> Result<()> {
        // The stream is closed, and its receiving half tells why.
        self.sender.send_data(bytes, is_last).map_err(|_| handshake::closed())
    }

    pub async fn receive<M: DeserializeOwned>(&mut self) -> Result<M> {
        match self.receive_item().await? {
            Item::Message(message) => Ok(message),
            Item::Data(_) => Err(malformed("it is data")),
        }
    }

    pub(crate) async fn receive_item<M: DeserializeOwned>(&mut self) -> Result<Item<M>> {
        while self.data_left == 0 {
            let header = self.take_exact(HEADER_BYTES).await?.get_u32_le();
            let len = (header & !DATA_BIT) as usize;
            if header & DATA_BIT == 0 {
                check_length(len)?;
                let message = self.take_exact(len).await?;
                return postcard::from_bytes(&message).map(Item::Message).map_err(malformed);
            }
            self.data_left = len;
        }
        let data = self.take(self.data_left).await?;
        self.data_left -= data.len();
        Ok(Item::Data(data))
    }

    /// Waits until the other end has ended its direction. False if it gave up instead.
    pub async fn is_finished_by_peer(&mut self) -> bool {
        loop {
            match self.next_chunk().await {
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    async fn take_exact(&mut self, len: usize) -> Result<Bytes> {
        if self.unread.len() >= len {
            return Ok(self.unread.split_to(len));
        }
        let first = self.take(len).await?;
        if first.len() == len {
            return Ok(first);
        }
        let mut whole = first.to_vec();
        while whole.len() < len {
            whole.extend_from_slice(&self.take(len - whole.len()).await?);
        }
        Ok(whole.into())
    }

    /// At least one byte, and at most `most`.
    async fn take(&mut self, most: usize) -> Result<Bytes> {
        while self.unread.is_empty() {
            self.unread = self.next_chunk().await?.ok_or_else(handshake::closed)?;
        }
        Ok(self.unread.split_to(most.min(self.unread.len())))
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        let explain = |error| stream_error(error, &self.connection);
        loop {
            match &mut self.receiver {
                Receiver::Awaited(response) => {
                    self.receiver = Receiver::Open(response.await.map_err(explain)?.into_body());
                }
                Receiver::Open(body) => {
                    let Some(chunk) = body.data().await else { return Ok(None) };
                    let chunk = chunk.map_err(explain)?;
                    body.flow_control().release_capacity(chunk.len()).map_err(explain)?;
                    return Ok(Some(chunk));
                }
            }
        }
    }
}

pub(super) fn stream_error(error: h2::Error, connection: &Connection) -> Error {
    if error.is_reset() && error.is_remote() {
        Error::usage("the other end gave the request up")
    } else if connection.disconnect() == Some(Disconnect::Silent) {
        handshake::late()
    } else {
        handshake::closed()
    }
}

fn check_length(len: usize) -> Result<()> {
    if len <= MAX_MESSAGE_BYTES {
        return Ok(());
    }
    let limit = Size(MAX_MESSAGE_BYTES as u64);
    Err(Error::usage(format_args!("a message of {len} bytes is over the limit of {limit}")))
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::usage(format_args!("a malformed message arrived: {cause}"))
}
