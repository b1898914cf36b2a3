//! Joins parts that are made side by side into one stream, in order.
//!
//! The part whose turn it is goes straight to the stream. The others are spooled and never wait,
//! so no order of failures and retries can deadlock them; the scheduler keeps them few.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Write},
    sync::Arc,
};

use parking_lot::Mutex;
use plimsoll_common::{Error, ErrorKind, Result, summary::Checksum};
use plimsoll_engine::output::PartSink;
use plimsoll_storage::{Checksummer, check_close};
use plimsoll_taskserver::store::{Spool, SpoolWriter, Spooler};

use crate::journal::Emitted;

pub(super) struct OrderedOutput {
    file: File,
    name: String,
    spooler: Spooler,
    /// False where attempts are lost or doubled as a matter of course. A part then reaches the
    /// stream only once it is whole.
    streams: bool,
    state: Mutex<State>,
    checksummer: Mutex<Checksummer>,
}

#[derive(Default)]
struct State {
    emitted: Emitted,
    /// Someone is writing the next part, or began to and failed.
    is_taken: bool,
    parked: BTreeMap<u32, Spool>,
    spools_made: u64,
    /// The attempt that met it may be one whose result no longer counts.
    failure: Option<Error>,
}

impl OrderedOutput {
    pub fn new(
        file: File,
        name: String,
        spooler: Spooler,
        streams: bool,
        emitted: Emitted,
        checksummer: Checksummer,
    ) -> Self {
        Self {
            file,
            name,
            spooler,
            streams,
            checksummer: Mutex::new(checksummer),
            state: Mutex::new(State { emitted, ..State::default() }),
        }
    }

    pub fn emitted(&self) -> Emitted {
        self.state.lock().emitted
    }

    pub fn write_header(&self, header: &[u8]) -> Result<()> {
        self.write(header)?;
        self.state.lock().emitted.bytes += header.len() as u64;
        Ok(())
    }

    /// Makes what is `emitted` last, and adds its checksum.
    pub fn sync(&self, emitted: Emitted) -> Result<Emitted> {
        self.file.sync_data().map_err(|error| self.failure(error))?;
        let checksum = self.checksummer.lock().read_up_to(&self.file, emitted.bytes)?;
        Ok(Emitted { hash: checksum.hash, ..emitted })
    }

    /// Whether every part that has been made is written too.
    pub fn is_drained(&self) -> Result<bool> {
        let state = self.state.lock();
        if let Some(error) = &state.failure {
            return Err(error.clone());
        }
        Ok(!state.is_taken && state.parked.is_empty())
    }

    pub fn close(&self) -> Result<()> {
        check_close(&self.file).map_err(|error| self.failure(error))
    }

    pub fn create(self: &Arc<Self>, number: u32) -> Result<Box<dyn PartSink>> {
        let mut state = self.state.lock();
        if self.streams && state.is_taken && state.emitted.parts == number {
            let message = format!("a task failed after it had begun to write to {}", self.name);
            return Err(Error::new(ErrorKind::Output, message));
        }
        state.spools_made += 1;
        let spool = Some(self.spooler.writer(format!("part-{}", state.spools_made)));
        Ok(Box::new(Part { output: self.clone(), number, spool, bytes: 0 }))
    }

    fn write(&self, bytes: &[u8]) -> Result<()> {
        (&self.file).write_all(bytes).map_err(|error| self.failure(error))
    }

    fn failure(&self, error: io::Error) -> Error {
        let closed = error.kind() == io::ErrorKind::BrokenPipe;
        Error::new(if closed { ErrorKind::Closed } else { ErrorKind::Output }, error)
            .about(&self.name)
    }

    /// Writes a spool, and returns its size.
    fn write_spool(&self, spool: Spool) -> Result<u64> {
        let mut written = 0;
        let result = spool.drain(|bytes| self.write(bytes).map(|()| written += bytes.len() as u64));
        let Err(mut error) = result else { return Ok(written) };
        if error.kind() != ErrorKind::Closed {
            error = error.with_kind(ErrorKind::Output);
        }
        self.state.lock().failure = Some(error.clone());
        Err(error)
    }

    /// Ends the turn of a part of `bytes`, and writes the parts that were waiting for it.
    fn pass_turn(&self, mut bytes: u64) -> Result<()> {
        loop {
            let mut state = self.state.lock();
            state.emitted.parts += 1;
            state.emitted.bytes += bytes;
            let next = state.emitted.parts;
            let Some(spool) = state.parked.remove(&next) else {
                state.is_taken = false;
                return Ok(());
            };
            drop(state);
            bytes = self.write_spool(spool)?;
        }
    }
}

impl State {
    fn take_turn(&mut self, number: u32) -> bool {
        let is_turn = self.emitted.parts == number && !self.is_taken;
        self.is_taken |= is_turn;
        is_turn
    }
}

struct Part {
    output: Arc<OrderedOutput>,
    number: u32,
    /// `None` once the part has its turn.
    spool: Option<SpoolWriter>,
    bytes: u64,
}

impl Write for Part {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let output = &self.output;
        let has_turn = |_: &mut _| output.streams && output.state.lock().take_turn(self.number);
        if let Some(spool) = self.spool.take_if(has_turn) {
            output.write_spool(spool.finish()?)?;
        }
        match &mut self.spool {
            Some(spool) => spool.append(bytes)?,
            None => output.write(bytes)?,
        }
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PartSink for Part {
    fn finish(self: Box<Self>) -> Result<Vec<Checksum>> {
        let Self { output, number, spool, bytes } = *self;
        if let Some(spool) = spool.map(SpoolWriter::finish).transpose()? {
            let mut state = output.state.lock();
            if !state.take_turn(number) {
                // Any other attempt at the part made the same bytes, so only the first is kept.
                if number > state.emitted.parts {
                    state.parked.entry(number).or_insert(spool);
                }
                return Ok(Vec::new());
            }
            drop(state);
            output.write_spool(spool)?;
        }
        output.pass_turn(bytes).map(|()| Vec::new())
    }
}
