//! Reads from another machine, with the next bytes on their way while these are used.

use std::{collections::VecDeque, ops::Range};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use plimsoll_common::{Error, Result, io::ReadAt};
use tokio::task::JoinHandle;

use crate::{protocol::Span, runtime::block_on};

/// A read that is under way. Its chunks fall short of its span only at the end of the data.
pub(crate) type Transfer = JoinHandle<Result<Vec<Bytes>>>;

pub(crate) struct ReadAhead<F> {
    begin: F,
    queue: Mutex<Queue>,
}

/// The bytes of `range`: first those that have arrived, then those that are on their way.
#[derive(Default)]
struct Queue {
    range: Range<u64>,
    arrived: VecDeque<Bytes>,
    transfers: VecDeque<Transfer>,
}

impl<F: Fn(Span) -> Transfer> ReadAhead<F> {
    pub fn new(begin: F) -> Self {
        Self { begin, queue: Mutex::default() }
    }

    /// Makes the queue start with `wanted`.
    fn request(&self, queue: &mut Queue, wanted: Range<u64>) {
        if queue.range.start != wanted.start {
            *queue = Queue { range: wanted.start..wanted.start, ..Queue::default() };
        }
        if wanted.end > queue.range.end {
            let span = Span { offset: queue.range.end, len: wanted.end - queue.range.end };
            queue.transfers.push_back((self.begin)(span));
            queue.range.end = wanted.end;
        }
    }
}

impl Queue {
    fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            if let Some(chunk) = self.arrived.front_mut() {
                let count = chunk.len().min(buffer.len() - filled);
                chunk.copy_to_slice(&mut buffer[filled..filled + count]);
                filled += count;
                if chunk.is_empty() {
                    self.arrived.pop_front();
                }
            } else if let Some(transfer) = self.transfers.pop_front() {
                self.arrived = block_on(transfer).map_err(Error::io)??.into();
            } else {
                break;
            }
        }
        self.range.start += filled as u64;
        Ok(filled)
    }
}

impl<F: Fn(Span) -> Transfer + Send + Sync> ReadAt for ReadAhead<F> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let mut queue = self.queue.lock();
        self.request(&mut queue, offset..offset + buffer.len() as u64);
        let result = queue.fill(buffer);
        if result.is_err() {
            *queue = Queue::default();
        }
        result
    }

    fn prefetch(&self, range: Range<u64>) {
        self.request(&mut self.queue.lock(), range);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime;

    #[test]
    fn prefetched_bytes_are_fetched_once_and_other_reads_are_right() {
        let source: Bytes = (0..=255).collect();
        let asked = Mutex::new(Vec::new());
        let data = ReadAhead::new(|Span { offset, len }| {
            asked.lock().push(offset..offset + len);
            let found = source.slice(offset as usize..source.len().min((offset + len) as usize));
            let chunks = found.chunks(7).map(Bytes::copy_from_slice).collect();
            runtime::handle().unwrap().spawn(async { Ok(chunks) })
        });
        let read = |range: Range<usize>| {
            let mut buffer = vec![0; range.len()];
            let count = data.read_at(&mut buffer, range.start as u64).unwrap();
            assert_eq!(buffer[..count], source[range.start..range.end.min(256)]);
        };
        data.prefetch(10..60);
        read(10..40);
        data.prefetch(40..90);
        read(40..100);
        read(5..8);
        read(250..300);
        assert_eq!(*asked.lock(), [10..60, 60..90, 90..100, 5..8, 250..300]);
    }
}
