//! A task's side of the [protocol](plimsoll_functions::protocol) with a worker.

use bstr::ByteSlice;
use plimsoll_common::{Result, calls::WorkerSpec};
use plimsoll_functions::{
    FRAME_BYTES, counters,
    protocol::{self, GREETING, Header, Kind, Replies, Reply, Report, Start},
};
use plimsoll_memory::Buffer;
use plimsoll_worker::Worker;

use crate::context::TaskContext;

pub(super) struct Connection<'a> {
    task: &'a TaskContext<'a>,
    worker: Worker<'a>,
    /// What the worker has written of its next messages.
    inbox: Buffer,
    filled: usize,
    is_greeted: bool,
    is_done: bool,
}

impl<'a> Connection<'a> {
    /// A frame goes past [`FRAME_BYTES`] by one record, so most fit this.
    pub const INBOX_BYTES: usize = 2 * FRAME_BYTES;

    pub fn open(task: &'a TaskContext<'a>, spec: &'a WorkerSpec, start: &Start) -> Result<Self> {
        let inbox = task.budget.buffer(Self::INBOX_BYTES)?;
        let worker = task.engage_worker(spec)?;
        let is_greeted = !worker.is_new();
        let mut connection = Self { task, worker, inbox, filled: 0, is_greeted, is_done: false };
        // A worker says nothing before it has read all of this.
        connection.send(
            Kind::Start,
            &protocol::encode(start),
            &mut |_| Err(protocol::garbled()),
        )?;
        Ok(connection)
    }

    /// Hands `replies` whatever the worker says meanwhile.
    pub fn send(&mut self, kind: Kind, body: &[u8], replies: &mut Replies<'_>) -> Result<()> {
        for mut outgoing in [&Header::of(kind, body, 0).to_bytes()[..], body] {
            while !outgoing.is_empty() {
                // What comes with the last byte of a start is left for the next call.
                self.deliver(replies)?;
                self.exchange(&mut outgoing)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, replies: &mut Replies<'_>) -> Result<()> {
        self.send(Kind::End, &[], replies)?;
        self.deliver(replies)?;
        while !self.is_done {
            self.exchange(&mut &[][..])?;
            self.deliver(replies)?;
        }
        self.worker.release()
    }

    fn exchange(&mut self, outgoing: &mut &[u8]) -> Result<()> {
        self.filled += self.worker.exchange(outgoing, &mut self.inbox[self.filled..])?;
        Ok(())
    }

    /// Hands on each whole message in the inbox, and leaves room for the rest of the next.
    fn deliver(&mut self, replies: &mut Replies<'_>) -> Result<()> {
        let mut start = self.skip_to_greeting();
        let mut next_bytes = 0;
        while self.is_greeted
            && let Some(header) = self.inbox[start..self.filled].first_chunk()
        {
            let header = Header::from_bytes(header)?;
            let end = start + Header::BYTES + header.body_bytes;
            if end > self.filled {
                next_bytes = end - start;
                break;
            }
            let body = &self.inbox[start + Header::BYTES..end];
            match header.kind {
                Kind::Records => replies(Reply::Records { bytes: body, count: header.records })?,
                _ => match protocol::decode(body)? {
                    Report::Done { counters } => {
                        for (name, amount) in counters {
                            self.task.watch.count(counters::GROUP, &name, amount)?;
                        }
                        self.is_done = true;
                    }
                    report => replies(Reply::Report(report))?,
                },
            }
            start = end;
        }
        if start > 0 {
            self.inbox.copy_within(start..self.filled, 0);
            self.filled -= start;
        }
        if next_bytes > self.inbox.len() {
            self.inbox.resize(next_bytes, self.filled)?;
        }
        Ok(())
    }

    /// Returns how much of the inbox was only printed while the worker started.
    fn skip_to_greeting(&mut self) -> usize {
        if self.is_greeted {
            return 0;
        }
        let found = self.inbox[..self.filled].find(GREETING);
        self.is_greeted = found.is_some();
        found.map_or(self.filled.saturating_sub(GREETING.len()), |at| at + GREETING.len())
    }
}
