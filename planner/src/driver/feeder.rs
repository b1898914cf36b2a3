//! Hands the scheduler its splits, and reads streams no faster than their chunks are used.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use plimsoll_common::{
    Error, ErrorKind, Result,
    input::{Source, Split},
    io::ReadAt,
};
use plimsoll_engine::memory::{Budget, Buffer};
use plimsoll_taskserver::{Server, store::Spooler};

use super::{Message, host::Holdings};
use crate::{Job, replay::Subject, scheduler::Event, shape::chunks_in_flight, splits::Feed};

/// Each chunk puts a token in before it is handed over, and its first success takes one out.
pub(super) struct Feeder(mpsc::Receiver<()>);

impl Feeder {
    pub fn start(job: &Job, holdings: &Arc<Holdings>, spooler: &Spooler) -> Result<Self> {
        let is_local = job.options.nodes.is_empty();
        let in_flight = chunks_in_flight(job.server.status().cores.total);
        let handed_over = if is_local { in_flight - 1 } else { job.shape.capacity };
        let (tokens, taken) = mpsc::sync_channel(handed_over as usize);
        let only = job.replay.and_then(|replay| match replay.subject {
            Subject::Map(number) => Some(number),
            Subject::Part(_) => None,
        });
        let chunk_bytes = job.shape.chunk_bytes;
        let mut reservation = job.server.buffers().reservation();
        if job.splits.has_streams() && is_local {
            // Taken ahead, so that tasks are sized around it.
            reservation.try_grow(chunk_bytes * u64::from(in_flight));
        }
        let (splits, sender) = (job.splits.clone(), job.sender.clone());
        let (holdings, spooler) = (holdings.clone(), spooler.clone());
        let server = job.server.clone();
        let feed = move || {
            let mut count = 0;
            let mut take = |feed| {
                count += u32::from(!matches!(feed, Feed::ShortOfMemory));
                if only.is_some_and(|only| only + 1 != count) {
                    return Ok(());
                }
                let split = match feed {
                    Feed::ShortOfMemory => {
                        wait_until_idle(&server);
                        return Ok(());
                    }
                    Feed::Split(split) => split,
                    Feed::Chunk { id, split, bytes, len } => {
                        tokens.send(()).map_err(|_| Error::cancelled())?;
                        let chunk = match is_local {
                            true => Arc::new(Chunk { bytes, len }),
                            // A node may be lost with its runs, so the chunk is kept for long.
                            false => spool(&spooler, format!("chunk-{id}"), &bytes[..len])?,
                        };
                        holdings.chunks.lock().insert(id, chunk);
                        split
                    }
                };
                let hosts = if is_local { Vec::new() } else { hosts(&holdings, &split) };
                sender
                    .send(Message::Event(Event::Split { split, hosts }))
                    .map_err(|_| Error::cancelled())?;
                only.map_or(Ok(()), |_| Err(Error::cancelled()))
            };
            let result = splits.feed(
                &holdings.storage,
                &Budget::new(reservation),
                chunk_bytes as usize,
                &mut take,
            );
            let _ = sender.send(match (result, only) {
                (Ok(()), Some(only)) => {
                    Message::Failed(Error::usage(format_args!("there is no map task {only}")))
                }
                (Err(error), _) if error.kind() != ErrorKind::Cancelled => Message::Failed(error),
                _ => Message::Event(Event::InputEnded),
            });
        };
        match job.splits.has_streams() || !is_local {
            true => drop(thread::Builder::new().name("feeder".into()).spawn(feed)?),
            false => feed(),
        }
        Ok(Self(taken))
    }

    /// Lets one more chunk be read.
    pub fn chunk_used(&self) {
        let _ = self.0.try_recv();
    }
}

fn wait_until_idle(server: &Server) {
    loop {
        thread::sleep(Duration::from_millis(10));
        if server.status().tasks.running == 0 {
            return;
        }
    }
}

fn hosts(holdings: &Holdings, split: &Split) -> Vec<String> {
    match split.pieces.iter().max_by_key(|piece| piece.length) {
        Some(piece @ plimsoll_common::input::Piece { source: Source::File(file), .. }) => {
            holdings.storage.hosts(file, piece.offset..piece.offset + piece.length)
        }
        _ => Vec::new(),
    }
}

fn spool(spooler: &Spooler, name: String, bytes: &[u8]) -> Result<Arc<dyn ReadAt>> {
    let mut writer = spooler.writer(name);
    writer.append(bytes)?;
    Ok(Arc::new(writer.finish()?))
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
