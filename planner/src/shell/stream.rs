//! Writes the parts of one stream in the order that the driver gives.
//!
//! The part whose turn it is goes straight to the file. The others are spooled and never wait, so no
//! order of failures and retries can deadlock them; the scheduler keeps them few.

use std::{
    collections::{HashMap, VecDeque},
    fs::File,
    io::{self, Write},
    sync::Arc,
};

use parking_lot::Mutex;
use plimsoll_common::{
    Error, ErrorKind, Result,
    checksum::{Checksum, Checksummer},
    ids::{AttemptId, StepId},
    io::PartSink,
    summary::PartFile,
};
use plimsoll_memory::{Spool, SpoolWriter, Spooler};
use plimsoll_storage::{check_close, cut_back, platform::start_writeback};

use super::mailbox::{Sender, spawn};
use crate::driver::{Event, Halt};

pub(super) struct Stream {
    target: StreamFile,
    step: StepId,
    spooler: Spooler,
    sender: Sender,
    queue: Mutex<Queue>,
    /// A copy of the queue's count. It is held during each write, which may last as long as the
    /// reader likes.
    rewinds: Mutex<u64>,
    /// Covers the stream as far as it has been synced.
    checksummer: Mutex<Checksummer>,
}

pub(super) struct StreamFile {
    pub file: File,
    pub name: String,
    /// Whether it is a file of the job's own, which can be cut short and read back.
    pub is_staged: bool,
    /// Whether the commit will wait for the disk.
    pub will_sync: bool,
}

#[derive(Default)]
struct Queue {
    /// The attempts whose parts come next.
    attempts: VecDeque<AttemptId>,
    /// Someone is writing the first of them, or began to and failed.
    is_taken: bool,
    /// Where the first of them starts.
    offset: u64,
    /// Finished parts that are ahead of their turn.
    parked: HashMap<AttemptId, Spool>,
    rewinds: u64,
}

/// The right to write the first part of the queue. It lapses when the stream is rewound.
#[derive(Clone, Copy)]
struct Turn {
    rewinds: u64,
}

impl Queue {
    fn take_turn(&mut self, attempt: AttemptId) -> Option<Turn> {
        if self.is_taken || self.attempts.front() != Some(&attempt) {
            return None;
        }
        self.is_taken = true;
        Some(Turn { rewinds: self.rewinds })
    }

    /// The part whose turn it is, if that is finished.
    fn take_parked(&mut self) -> Option<(Turn, Spool)> {
        let first = *self.attempts.front().filter(|first| self.parked.contains_key(first))?;
        let turn = self.take_turn(first)?;
        Some((turn, self.parked.remove(&first)?))
    }
}

impl Stream {
    /// The file stands at the end of what `written` covers.
    pub fn new(
        target: StreamFile,
        written: Checksummer,
        step: StepId,
        spooler: Spooler,
        sender: Sender,
    ) -> Self {
        Self {
            target,
            step,
            spooler,
            sender,
            queue: Mutex::new(Queue { offset: written.checksum().bytes, ..Queue::default() }),
            rewinds: Mutex::default(),
            checksummer: Mutex::new(written),
        }
    }

    pub fn create(self: &Arc<Self>, attempt: AttemptId) -> Box<dyn PartSink> {
        let spool = self.spooler.writer(format!("part-{attempt}"));
        Box::new(Part { stream: self.clone(), attempt, route: Route::Spool(spool), bytes: 0 })
    }

    pub fn emit(self: &Arc<Self>, attempt: AttemptId) -> Result<()> {
        let mut queue = self.queue.lock();
        queue.attempts.push_back(attempt);
        if let Some(parked) = queue.take_parked() {
            let stream = self.clone();
            // The driver hears of a failure from the write itself.
            spawn("stream", move || drop(stream.write_parked(Some(parked))))?;
        }
        Ok(())
    }

    pub fn withdraw(&self, attempt: AttemptId) -> Result<()> {
        let mut queue = self.queue.lock();
        let position = queue.attempts.iter().position(|&queued| queued == attempt);
        let has_begun = position == Some(0) && queue.is_taken;
        let Some(position) = position.filter(|_| self.target.is_staged || !has_begun) else {
            let message =
                format!("a task failed after it had begun to write to {}", self.target.name);
            return Err(Error::new(ErrorKind::Output, message));
        };
        queue.attempts.truncate(position);
        if has_begun { self.rewind(&mut queue) } else { Ok(()) }
    }

    pub fn discard(&self, attempt: AttemptId) {
        self.queue.lock().parked.remove(&attempt);
    }

    pub fn restart(&self) -> Result<()> {
        let mut queue = self.queue.lock();
        *queue = Queue { rewinds: queue.rewinds, ..Queue::default() };
        self.rewind(&mut queue)?;
        *self.checksummer.lock() = Checksummer::default();
        Ok(())
    }

    /// Cuts off what has been written of the queue's first part.
    fn rewind(&self, queue: &mut Queue) -> Result<()> {
        let mut rewinds = self.rewinds.lock();
        queue.is_taken = false;
        queue.rewinds += 1;
        *rewinds = queue.rewinds;
        cut_back(&self.target.file, queue.offset).map_err(|error| self.explain(error))
    }

    /// Counts the restarts and withdrawals so far.
    pub fn rewinds(&self) -> u64 {
        self.queue.lock().rewinds
    }

    /// Makes the stream survive a loss of power, and returns the checksum of its first `bytes`.
    /// `rewinds` is the count from when the driver asked for this.
    pub fn sync(&self, bytes: u64, rewinds: u64) -> Result<Checksum> {
        self.target.file.sync_data().map_err(|error| self.explain(error))?;
        let mut extended = self.checksummer.lock().clone();
        let checksum = extended.read_up_to(&self.target.file, bytes)?;
        // After a restart, the bytes that were just read may be gone.
        let queue = self.queue.lock();
        if queue.rewinds == rewinds {
            *self.checksummer.lock() = extended;
        }
        Ok(checksum)
    }

    pub fn check_close(&self) -> Result<()> {
        check_close(&self.target.file).map_err(|error| self.explain(error))
    }

    fn write(&self, turn: Turn, bytes: &[u8]) -> Result<()> {
        let rewinds = self.rewinds.lock();
        if *rewinds != turn.rewinds {
            return Err(Error::cancelled());
        }
        let written = (&self.target.file).write_all(bytes);
        written.map_err(|error| self.fail(self.explain(error)))
    }

    /// Returns the size of the spool.
    fn write_spool(&self, turn: Turn, spool: Spool) -> Result<u64> {
        let mut written = 0;
        let drained = spool.drain(|bytes| {
            written += bytes.len() as u64;
            self.write(turn, bytes)
        });
        match drained {
            Ok(()) => Ok(written),
            Err(error) if error.kind() == ErrorKind::Io => {
                Err(self.fail(error.with_kind(ErrorKind::Output)))
            }
            Err(error) => Err(error),
        }
    }

    /// Writes a part that was parked, and then those that were waiting for it.
    fn write_parked(&self, mut next: Option<(Turn, Spool)>) -> Result<()> {
        while let Some((turn, spool)) = next {
            let bytes = self.write_spool(turn, spool)?;
            next = self.end_turn(turn, bytes);
        }
        Ok(())
    }

    /// Returns the next part, if that is parked.
    fn end_turn(&self, turn: Turn, bytes: u64) -> Option<(Turn, Spool)> {
        if self.target.will_sync {
            start_writeback(&self.target.file);
        }
        let mut queue = self.queue.lock();
        if queue.rewinds != turn.rewinds {
            return None;
        }
        let attempt = queue.attempts.pop_front()?;
        queue.is_taken = false;
        queue.offset += bytes;
        self.sender.event(Event::Emitted { step: self.step, attempt, bytes: queue.offset });
        queue.take_parked()
    }

    fn explain(&self, error: io::Error) -> Error {
        let is_closed = error.kind() == io::ErrorKind::BrokenPipe;
        let kind = if is_closed { ErrorKind::Closed } else { ErrorKind::Output };
        Error::new(kind, error).about(&self.target.name)
    }

    /// The thread that meets an error may belong to no attempt, or to one that no longer counts.
    fn fail(&self, error: Error) -> Error {
        self.sender.event(Event::Halt(Halt::Failed(error.clone())));
        error
    }
}

struct Part {
    stream: Arc<Stream>,
    attempt: AttemptId,
    route: Route,
    bytes: u64,
}

enum Route {
    Spool(SpoolWriter),
    Direct(Turn),
}

impl Part {
    fn go_direct_if_due(&mut self) -> Result<()> {
        if matches!(self.route, Route::Direct(_)) {
            return Ok(());
        }
        let Some(turn) = self.stream.queue.lock().take_turn(self.attempt) else { return Ok(()) };
        if let Route::Spool(spool) = std::mem::replace(&mut self.route, Route::Direct(turn)) {
            self.stream.write_spool(turn, spool.finish()?)?;
        }
        Ok(())
    }
}

impl Write for Part {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.go_direct_if_due()?;
        match &mut self.route {
            Route::Spool(spool) => spool.append(bytes)?,
            Route::Direct(turn) => self.stream.write(*turn, bytes)?,
        }
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PartSink for Part {
    fn finish(self: Box<Self>) -> Result<Vec<PartFile>> {
        let Self { stream, attempt, route, bytes } = *self;
        let next = match route {
            Route::Direct(turn) => stream.end_turn(turn, bytes),
            Route::Spool(spool) => {
                let spool = spool.finish()?;
                let mut queue = stream.queue.lock();
                queue.parked.insert(attempt, spool);
                queue.take_parked()
            }
        };
        stream.write_parked(next)?;
        Ok(Vec::new())
    }
}
