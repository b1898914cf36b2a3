//! Answers what a server asks of its planner while it opens a job or runs a task.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use plimsoll_common::{
    Error, Result,
    files::PartId,
    ids::{NodeId, RunId},
    io::{PartSink, ReadAt},
    summary::PartFile,
};
use plimsoll_memory::Reservation;

use super::{Cluster, session::RemoteSession};
use crate::{
    protocol::{Call, Medium, Span, send_data},
    runtime::{self, blocking},
    session::{Fetch, Host},
    transport::{Exchange, Item, Piece},
};

/// A part's data goes to a blocking thread in batches of this size.
const WRITE_BATCH_BYTES: usize = 256 << 10;
/// The most of a relayed run that the planner holds at a time.
const RELAY_BYTES: u64 = 256 << 10;

/// The runs that a task may have the planner fetch for it.
pub(super) struct Relay<'a> {
    pub reader: &'a RemoteSession,
    pub holders: HashMap<RunId, NodeId>,
}

pub(super) struct CallServer<'a> {
    cluster: &'a Cluster,
    host: Arc<dyn Host>,
    relay: Option<&'a Relay<'a>>,
    /// What was read last, as it will most likely be read again.
    input: Option<(Fetch, Arc<dyn ReadAt>)>,
    part: Option<IncomingPart>,
}

struct IncomingPart {
    sink: Box<dyn PartSink>,
    batch: Vec<Bytes>,
    batch_bytes: usize,
    /// Stands for the batch and the stream's window.
    _memory: Reservation,
}

impl IncomingPart {
    fn write_batch(&mut self) -> Result<()> {
        self.batch_bytes = 0;
        for chunk in self.batch.drain(..) {
            self.sink.write_all(&chunk)?;
        }
        Ok(())
    }
}

impl<'a> CallServer<'a> {
    pub fn new(cluster: &'a Cluster, host: Arc<dyn Host>, relay: Option<&'a Relay<'a>>) -> Self {
        Self { cluster, host, relay, input: None, part: None }
    }

    /// Returns the call that ends the request. An error is the connection's.
    pub async fn serve(&mut self, mut exchange: Exchange) -> Result<Call> {
        loop {
            let written = match exchange.receive_item().await? {
                Item::Data(data) => self.write(data).await,
                Item::Message(Call::CreatePart(part)) => self.create_part(part).await,
                Item::Message(Call::FinishPart) => {
                    exchange.send(&self.finish_part().await)?;
                    continue;
                }
                Item::Message(Call::Read(what, span)) => {
                    let result = match self.open(what).await {
                        Ok(data) => send_data(&mut exchange, data, Medium::Storage, span).await?,
                        Err(error) => Err(error),
                    };
                    exchange.send(&result)?;
                    continue;
                }
                Item::Message(Call::Relay(run, span)) => {
                    let result = self.relay(&mut exchange, run, span).await?;
                    exchange.send(&result)?;
                    continue;
                }
                Item::Message(Call::Fingerprint(file)) => {
                    let host = self.host.clone();
                    exchange.send(&blocking(move || host.fingerprint(&file)).await)?;
                    continue;
                }
                Item::Message(
                    last @ (Call::Opened(_) | Call::Finished(_) | Call::SessionClosed),
                ) => {
                    // If this is lost, the server merely keeps the result until the job ends.
                    let _ = exchange.finish();
                    return Ok(last);
                }
            };
            if let Err(error) = written {
                // Dropping the exchange makes the task's next write fail.
                return Ok(Call::Finished(Box::new(Err(error))));
            }
        }
    }

    async fn open(&mut self, what: Fetch) -> Result<Arc<dyn ReadAt>> {
        if let Some((_, data)) = self.input.as_ref().filter(|(open, _)| *open == what) {
            return Ok(data.clone());
        }
        let (host, earlier) = (self.host.clone(), self.input.take());
        let open = move || {
            drop(earlier);
            host.open(&what).map(|data| (what, data))
        };
        Ok(self.input.insert(blocking(open).await?).1.clone())
    }

    async fn relay(
        &mut self,
        exchange: &mut Exchange,
        run: RunId,
        span: Span,
    ) -> Result<Result<()>> {
        let found = self.relay.and_then(|relay| Some((relay.reader, *relay.holders.get(&run)?)));
        let Some((reader, node)) = found else {
            return Ok(Err(Error::io("it does not belong to this task")));
        };
        let Some(holder) = self.cluster.session(node) else {
            return Ok(Err(Error::io("its node is lost")));
        };
        let mut memory = self.cluster.buffers().reservation();
        memory.set(2 * span.len.min(RELAY_BYTES));
        let end = span.offset.saturating_add(span.len);
        for offset in (span.offset..end).step_by(RELAY_BYTES as usize) {
            let span = Span { offset, len: RELAY_BYTES.min(end - offset) };
            let chunks = match holder.read_run(run, span).await {
                Ok(chunks) => chunks,
                Err(error) => return Ok(Err(error)),
            };
            for chunk in chunks {
                exchange.writable().await?;
                exchange.send_piece(Piece::copy_of(&chunk))?;
            }
        }
        reader.note_relayed(node);
        Ok(Ok(()))
    }

    async fn create_part(&mut self, part: PartId) -> Result<()> {
        let (host, unfinished) = (self.host.clone(), self.part.take());
        let create = move || {
            drop(unfinished);
            host.create(part)
        };
        let sink = blocking(create).await?;
        let window_bytes = self.cluster.dialer().settings().stream_window_bytes;
        let mut memory = self.cluster.buffers().reservation();
        memory.set(u64::from(window_bytes) + WRITE_BATCH_BYTES as u64);
        self.part = Some(IncomingPart { sink, batch: Vec::new(), batch_bytes: 0, _memory: memory });
        Ok(())
    }

    async fn write(&mut self, data: Bytes) -> Result<()> {
        let mut part = self.part.take().ok_or_else(no_part)?;
        part.batch_bytes += data.len();
        part.batch.push(data);
        if part.batch_bytes >= WRITE_BATCH_BYTES {
            part = blocking(move || part.write_batch().map(|()| part)).await?;
        }
        self.part = Some(part);
        Ok(())
    }

    async fn finish_part(&mut self) -> Result<Vec<PartFile>> {
        let mut part = self.part.take().ok_or_else(no_part)?;
        blocking(move || part.write_batch().and_then(|()| part.sink.finish())).await
    }
}

/// Closing a file may block, and one of a remote store may need a runtime of its own.
impl Drop for CallServer<'_> {
    fn drop(&mut self) {
        let (input, part) = (self.input.take(), self.part.take());
        if (input.is_some() || part.is_some())
            && let Ok(runtime) = runtime::handle()
        {
            runtime.spawn_blocking(move || drop((input, part)));
        }
    }
}

fn no_part() -> Error {
    Error::io("the server wrote to a part that it had not begun")
}
