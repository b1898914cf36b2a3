//! A planner's [`Host`], as a task on another machine reaches it.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use plimsoll_common::{
    Error, ErrorKind, Result,
    files::PartId,
    ids::RunId,
    io::{PartSink, ReadAt},
    location::InputFile,
    summary::PartFile,
};
use serde::de::DeserializeOwned;

use crate::{
    protocol::{Call, Span, receive_data},
    runtime::block_on,
    session::{Fetch, Host},
    transport::{Connection, Exchange, PIECE_BYTES, Piece},
};

/// The threads of one task take turns on its exchange.
#[derive(Clone)]
pub struct RemotePlanner(Arc<Shared>);

struct Shared {
    exchange: Mutex<Option<Exchange>>,
    connection: Connection,
    has_failed: AtomicBool,
}

impl RemotePlanner {
    pub fn new(exchange: Exchange) -> Self {
        let connection = exchange.connection().clone();
        let exchange = Mutex::new(Some(exchange));
        Self(Arc::new(Shared { exchange, connection, has_failed: AtomicBool::new(false) }))
    }

    /// Whether the way to the planner has been lost, which is no fault of the task's.
    pub fn is_cut_off(&self) -> bool {
        self.0.has_failed.load(Relaxed) || self.0.connection.disconnect().is_some()
    }

    /// Takes the exchange back, to send the result.
    pub fn finish(&self) -> Result<Exchange> {
        self.0.exchange.lock().take().ok_or_else(Error::cancelled)
    }

    /// Reads a run through the planner.
    pub(super) fn relay(&self, run: RunId, buffer: &mut [u8], offset: u64) -> Result<usize> {
        self.read(buffer, offset, |span| Call::Relay(run, span))
    }

    fn talk<T>(&self, talk: impl AsyncFnOnce(&mut Exchange) -> Result<T>) -> Result<T> {
        let mut exchange = self.0.exchange.lock();
        block_on(talk(exchange.as_mut().ok_or_else(Error::cancelled)?)).map_err(|error| {
            self.0.has_failed.store(true, Relaxed);
            error.with_kind(ErrorKind::Cancelled).about("the planner")
        })
    }

    fn ask<T: DeserializeOwned>(&self, call: &Call) -> Result<T> {
        self.talk(async |exchange| {
            exchange.send(call)?;
            exchange.receive().await
        })?
    }

    fn read(&self, buffer: &mut [u8], offset: u64, call: impl Fn(Span) -> Call) -> Result<usize> {
        let span = Span { offset, len: buffer.len() as u64 };
        let mut filled = 0;
        self.talk(async |exchange| {
            exchange.send(&call(span))?;
            let copy = |chunk: bytes::Bytes| {
                buffer[filled..filled + chunk.len()].copy_from_slice(&chunk);
                filled += chunk.len();
            };
            receive_data(exchange, span, copy).await
        })??;
        Ok(filled)
    }
}

impl Host for RemotePlanner {
    fn open(&self, what: &Fetch) -> Result<Arc<dyn ReadAt>> {
        Ok(Arc::new(PlannersData { planner: self.clone(), what: what.clone() }))
    }

    fn fingerprint(&self, file: &InputFile) -> Result<u64> {
        self.ask(&Call::Fingerprint(file.clone()))
    }

    fn create(&self, part: PartId) -> Result<Box<dyn PartSink>> {
        self.talk(async |exchange| exchange.send(&Call::CreatePart(part)))?;
        Ok(Box::new(OutgoingPart(self.clone())))
    }
}

struct PlannersData {
    planner: RemotePlanner,
    what: Fetch,
}

impl ReadAt for PlannersData {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        self.planner.read(buffer, offset, |span| Call::Read(self.what.clone(), span))
    }
}

struct OutgoingPart(RemotePlanner);

impl Write for OutgoingPart {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.talk(async |exchange| {
            for data in bytes.chunks(PIECE_BYTES) {
                exchange.writable().await?;
                exchange.send_piece(Piece::copy_of(data))?;
            }
            Ok(())
        })?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PartSink for OutgoingPart {
    fn finish(self: Box<Self>) -> Result<Vec<PartFile>> {
        self.0.ask(&Call::FinishPart)
    }
}
