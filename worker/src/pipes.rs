//! Plimsoll's ends of a program's pipes, which move data in large batches.
//!
//! Most programs read and write 4 KiB at a time, and a thread that blocks on the pipe is woken for
//! each of those. So once a stream has proved long, its pipe is enlarged, and the thread naps until
//! the pipe should be half full (or half empty). That pays only with a pipe of the usual size or
//! more: past its quota a Linux user gets pipes of 8 KiB, and a nap would leave the program idle.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, OwnedFd},
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, poll},
};
use plimsoll_common::{Error, ErrorKind};

use super::{
    session::{Flow, Session},
    stragglers::LONG_GRACE,
};
use crate::processes;

const USUAL_PIPE_BYTES: usize = 64 << 10;
/// Linux lets one user's pipes hold 64 MiB, which is two of these on each of 128 cores.
pub(super) const LARGE_PIPE_BYTES: usize = 256 << 10;
/// The stalls after which a stream counts as long.
const LONG_STREAM_STALLS: u32 = 8;
/// A shorter one costs more in timer slack and waking than it saves.
const SHORTEST_NAP: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(4);
/// How soon a thread gives up a pipe that some process outside the program holds open.
const RECHECK_MILLISECONDS: u8 = 100;

/// One end of a pipe that never blocks. A stall is a transfer that found it empty, or full.
pub(super) struct PacedPipe {
    pub file: File,
    /// Known once the stream has proved long, where the system tells.
    capacity_bytes: Option<usize>,
    stalls: u32,
    last_stall: Instant,
    bytes_since_stall: usize,
    nap: Duration,
    resume_at: Option<Instant>,
}

impl PacedPipe {
    pub fn new(end: OwnedFd) -> io::Result<Self> {
        fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self {
            file: end.into(),
            capacity_bytes: None,
            stalls: 0,
            last_stall: Instant::now(),
            bytes_since_stall: 0,
            nap: SHORTEST_NAP / 2,
            resume_at: None,
        })
    }

    /// Makes one attempt to move up to `wanted` bytes, after the nap that is due.
    pub fn transfer(
        &mut self,
        wanted: usize,
        attempt: impl FnOnce(&File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if let Some(resume_at) = self.resume_at.take() {
            thread::sleep(resume_at.saturating_duration_since(Instant::now()));
        }
        let result = attempt(&self.file);
        let moved = *result.as_ref().unwrap_or(&0);
        self.bytes_since_stall += moved;
        if moved < wanted && self.bytes_since_stall > 0 {
            self.plan_nap();
        }
        result
    }

    fn plan_nap(&mut self) {
        let now = Instant::now();
        self.stalls = self.stalls.saturating_add(1);
        if self.stalls == LONG_STREAM_STALLS {
            self.capacity_bytes = processes::enlarge_pipe(&self.file, LARGE_PIPE_BYTES);
        }
        let half_bytes = self.capacity_bytes.unwrap_or(USUAL_PIPE_BYTES) / 2;
        let share_of_half = self.bytes_since_stall as f64 / half_bytes as f64;
        // A few bytes say little, and the program may only have waited for a nap at its other pipe.
        // So the nap moves as far as the bytes warrant, and rises slowly.
        let ideal = (now - self.last_stall).div_f64(share_of_half).min(self.nap * 5 / 4);
        let weight = share_of_half.min(1.0);
        let nap = self.nap.mul_f64(1.0 - weight) + ideal.mul_f64(weight);
        self.nap = nap.clamp(SHORTEST_NAP / 2, LONGEST_NAP);
        let is_roomy = self.capacity_bytes.is_some_and(|bytes| bytes >= USUAL_PIPE_BYTES);
        if is_roomy && self.nap >= SHORTEST_NAP {
            self.resume_at = Some(now + self.nap);
        }
        (self.last_stall, self.bytes_since_stall) = (now, 0);
    }

    /// Moves at least one byte, or none when the program has closed its end. `None` if the program
    /// is gone, and some process outside it holds that end open.
    fn transfer_waiting(
        &mut self,
        session: &Session,
        (flow, ready): (&Flow, PollFlags),
        wanted: usize,
        mut attempt: impl FnMut(&File) -> io::Result<usize>,
    ) -> io::Result<Option<usize>> {
        flow.waiting.store(true, Relaxed);
        let mut last_try = false;
        let moved = loop {
            match self.transfer(wanted, &mut attempt) {
                Ok(moved) => break Some(moved),
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break Some(0),
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) if last_try => break None,
                Err(_) => last_try = session.has_ended(),
            }
            if !last_try && self.resume_at.is_none() {
                // An interrupted wait is only a shorter one.
                let _ = poll(&mut [PollFd::new(self.file.as_fd(), ready)], RECHECK_MILLISECONDS);
            }
        };
        flow.bytes.fetch_add(moved.unwrap_or(0) as u64, Relaxed);
        flow.waiting.store(false, Relaxed);
        Ok(moved)
    }
}

/// A program's standard input.
pub(super) struct Input<'a> {
    pipe: PacedPipe,
    session: &'a Session,
    broken: bool,
}

impl<'a> Input<'a> {
    pub fn new(end: OwnedFd, session: &'a Session) -> io::Result<Self> {
        Ok(Self { pipe: PacedPipe::new(end)?, session, broken: false })
    }

    pub fn is_broken(&self) -> bool {
        self.broken
    }

    /// To be taken just before the pipe is closed, since it counts as a reader.
    pub fn leftover(&self) -> Leftover {
        let written_bytes = self.session.stdin.bytes.load(Relaxed);
        Leftover { written_bytes, read_end: processes::open_read_end(&self.pipe.file) }
    }
}

/// Keeps what a program leaves unread in its input pipe, where the system allows.
pub(super) struct Leftover {
    written_bytes: u64,
    read_end: Option<File>,
}

impl Leftover {
    /// How much the program read. It must have ended.
    pub fn read_bytes(&self) -> u64 {
        let mut unread = Vec::new();
        if let Some(mut read_end) = self.read_end.as_ref() {
            // After an error, what was read until then is the best guess.
            let _ = read_end.read_to_end(&mut unread);
        }
        self.written_bytes.saturating_sub(unread.len() as u64)
    }
}

impl Write for Input<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let side = (&self.session.stdin, PollFlags::POLLOUT);
        let write = |mut file: &File| file.write(bytes);
        let written = self.pipe.transfer_waiting(self.session, side, bytes.len(), write)?;
        let written = written.unwrap_or(0);
        if written == 0 && !bytes.is_empty() {
            self.broken = true;
            return Err(Error::new(ErrorKind::Closed, "the program has stopped reading").into());
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Input<'_> {
    fn drop(&mut self) {
        self.session.stdin.finished.store(true, Relaxed);
    }
}

/// A program's standard output. It ends in an error unless the program succeeded.
pub(super) struct Output<'a> {
    pipe: PacedPipe,
    session: &'a Session,
}

impl<'a> Output<'a> {
    pub fn new(end: OwnedFd, session: &'a Session) -> io::Result<Self> {
        Ok(Self { pipe: PacedPipe::new(end)?, session })
    }

    /// Gives a process that the guard cannot see its time to write, or to close the pipe.
    fn await_outsider(&self) -> io::Result<()> {
        self.session.result()?;
        let patience = LONG_GRACE.as_millis() as u16;
        if poll(&mut [PollFd::new(self.pipe.file.as_fd(), PollFlags::POLLIN)], patience) == Ok(0) {
            let fault = "a program has ended, but a process outside it still holds its output";
            return Err(Error::new(ErrorKind::Program, fault).into());
        }
        Ok(())
    }
}

impl Read for Output<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (side, wanted) = ((&self.session.stdout, PollFlags::POLLIN), buffer.len());
        let mut read = |mut file: &File| file.read(buffer);
        let count = loop {
            match self.pipe.transfer_waiting(self.session, side, wanted, &mut read)? {
                Some(count) => break count,
                None => self.await_outsider()?,
            }
        };
        if count == 0 && wanted > 0 {
            self.session.stdout.finished.store(true, Relaxed);
            self.session.await_end()?;
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a nap follows many slow stalls on a pipe of this size.
    fn naps(capacity_bytes: Option<usize>) -> bool {
        let (reader, _writer) = io::pipe().unwrap();
        let mut pipe = PacedPipe::new(reader.into()).unwrap();
        (pipe.stalls, pipe.capacity_bytes) = (LONG_STREAM_STALLS, capacity_bytes);
        for _ in 0..100 {
            pipe.last_stall -= LONGEST_NAP;
            pipe.bytes_since_stall = 8 << 10;
            pipe.plan_nap();
        }
        pipe.resume_at.is_some()
    }

    #[test]
    fn only_a_roomy_pipe_is_left_to_fill() {
        assert!(naps(Some(USUAL_PIPE_BYTES)));
        assert!(!naps(Some(8 << 10)));
        assert!(!naps(None));
    }
}
