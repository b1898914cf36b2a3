//! Lists a step's splits, and reads its streams no faster than their chunks are used.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use plimsoll_common::{Error, ErrorKind, Result, input::Source, io::ReadAt};
use plimsoll_memory::{Budget, Buffer, Spooler};
use plimsoll_storage::Storage;
use plimsoll_wire::session::LocalServer;

use super::mailbox::{Message, Sender, spawn};
use crate::{
    driver::{Event, InputRequest},
    plan::{OpenStep, StepPlan},
    replay::Subject,
    shape::chunks_in_flight,
    splits::{Feed, PackedSplit},
};

const IDLE_POLL: Duration = Duration::from_millis(10);

/// Each chunk puts a token in before it is handed over, and its first use takes one out. Dropping
/// this ends the feed at its next chunk.
pub(super) struct ChunkTokens(mpsc::Receiver<()>);

impl ChunkTokens {
    /// Lets one more chunk be read.
    pub fn take_one(&self) {
        let _ = self.0.try_recv();
    }
}

pub(super) struct Feeder {
    pub request: InputRequest,
    pub open: Arc<OpenStep>,
    pub storage: Storage,
    pub server: Arc<dyn LocalServer>,
    pub sender: Sender,
    /// Where tasks run on other machines. Their chunks may be needed for long, and go here.
    pub spooler: Option<Spooler>,
}

impl Feeder {
    pub fn start(self, step: &StepPlan) -> Result<ChunkTokens> {
        let (has_streams, chunk_bytes) = (self.open.splits.has_streams(), step.shape.chunk_bytes);
        let mut reservation = self.server.buffers().reservation();
        let mut handed_over = step.shape.capacity;
        if self.spooler.is_none() && has_streams {
            let in_flight = chunks_in_flight(self.server.status().cores.total);
            // Taken ahead, so that tasks are sized around it.
            reservation.try_grow(chunk_bytes * u64::from(in_flight));
            handed_over = in_flight - 1;
        }
        let (tokens, taken) =
            mpsc::sync_channel(if has_streams { handed_over as usize } else { 0 });
        let only = match step.replay.as_ref().map(|replay| replay.subject) {
            Some(Subject::Map(number)) => Some(number),
            _ => None,
        };
        // Asking where a split is stored may be slow too.
        let is_quick = !has_streams && self.spooler.is_none();
        let feed = move || {
            let result = self.feed(&Budget::new(reservation), chunk_bytes, &tokens, only);
            self.sender.event(Event::Fed { request: self.request, result });
        };
        if is_quick {
            feed();
        } else {
            spawn("feeder", feed)?;
        }
        Ok(ChunkTokens(taken))
    }

    /// With `only`, that split is the whole feed.
    fn feed(
        &self,
        budget: &Budget,
        chunk_bytes: u64,
        tokens: &mpsc::SyncSender<()>,
        only: Option<u32>,
    ) -> Result<()> {
        let mut count = 0;
        let mut take = |feed| {
            let (split, chunk) = match feed {
                Feed::ShortOfMemory => {
                    self.wait_until_idle();
                    return Ok(());
                }
                Feed::Split(split) => (split, None),
                Feed::Chunk { split, bytes, len } => (split.into(), Some(Chunk { bytes, len })),
            };
            count += 1;
            match only {
                None => self.hand_over(count, split, chunk, tokens),
                Some(only) if only + 1 != count => Ok(()),
                Some(_) => self.hand_over(count, split, chunk, tokens).and(Err(Error::cancelled())),
            }
        };
        let result = self.open.splits.feed(&self.storage, budget, chunk_bytes as usize, &mut take);
        match (result, only) {
            (Ok(()), Some(only)) => Err(Error::usage(format_args!("there is no map task {only}"))),
            (Err(error), Some(_)) if error.kind() == ErrorKind::Cancelled => Ok(()),
            (result, _) => result,
        }
    }

    fn hand_over(
        &self,
        count: u32,
        split: PackedSplit,
        chunk: Option<Chunk>,
        tokens: &mpsc::SyncSender<()>,
    ) -> Result<()> {
        let mut kept = None;
        if let Some(chunk) = chunk {
            tokens.send(()).map_err(|_| Error::cancelled())?;
            kept = Some(self.keep(count, chunk)?);
        }
        let hosts = if self.spooler.is_some() { self.hosts(&split) } else { Vec::new() };
        self.sender.send(Message::Split { request: self.request, split, hosts, chunk: kept })
    }

    fn keep(&self, count: u32, chunk: Chunk) -> Result<Arc<dyn ReadAt>> {
        let Some(spooler) = &self.spooler else { return Ok(Arc::new(chunk)) };
        let mut writer = spooler.writer(format!("chunk-{}-{count}", self.request.serial));
        writer.append(&chunk.bytes[..chunk.len])?;
        Ok(Arc::new(writer.finish()?))
    }

    fn hosts(&self, split: &PackedSplit) -> Vec<String> {
        let Some(piece) = split.largest_piece() else {
            return Vec::new();
        };
        match &piece.source {
            Source::File(file) => {
                self.storage.hosts(file, piece.offset..piece.offset + piece.length)
            }
            Source::Chunk { .. } => Vec::new(),
        }
    }

    fn wait_until_idle(&self) {
        loop {
            thread::sleep(IDLE_POLL);
            if self.server.status().tasks.running == 0 {
                return;
            }
        }
    }
}

struct Chunk {
    bytes: Buffer,
    len: usize,
}

impl ReadAt for Chunk {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        self.bytes[..self.len].read_at(buffer, offset)
    }
}
