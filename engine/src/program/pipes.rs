//! Plimsoll's ends of a program's pipes, which move data in large batches.
//!
//! Most programs read and write 4 KiB at a time, and a thread that blocks on the pipe is woken for
//! each of those. So once a stream has proved long, its pipe is enlarged, and the thread naps until
//! the pipe should be half full (or half empty).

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

use super::session::{Flow, Session};
use crate::platform::processes;

const USUAL_PIPE_BYTES: usize = 64 << 10;
/// Linux lets one user's pipes hold 64 MiB, which is two of these on each of 128 cores.
const LARGE_PIPE_BYTES: usize = 256 << 10;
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
    capacity_bytes: usize,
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
            capacity_bytes: USUAL_PIPE_BYTES,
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
        if self.stalls == LONG_STREAM_STALLS && processes::resize_pipe(&self.file, LARGE_PIPE_BYTES)
        {
            self.capacity_bytes = LARGE_PIPE_BYTES;
        }
        let share_of_half = self.bytes_since_stall as f64 / (self.capacity_bytes / 2) as f64;
        // A few bytes say little, and the program may only have waited for a nap at its other pipe.
        // So the nap moves as far as the bytes warrant, and rises slowly.
        let ideal = (now - self.last_stall).div_f64(share_of_half).min(self.nap * 5 / 4);
        let weight = share_of_half.min(1.0);
        let nap = self.nap.mul_f64(1.0 - weight) + ideal.mul_f64(weight);
        self.nap = nap.clamp(SHORTEST_NAP / 2, LONGEST_NAP);
        if self.stalls >= LONG_STREAM_STALLS && self.nap >= SHORTEST_NAP {
            self.resume_at = Some(now + self.nap);
        }
        (self.last_stall, self.bytes_since_stall) = (now, 0);
    }

    /// Moves at least one byte, or none when the program has closed its end or is gone.
    fn transfer_waiting(
        &mut self,
        session: &Session,
        (flow, ready): (&Flow, PollFlags),
        wanted: usize,
        mut attempt: impl FnMut(&File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        flow.waiting.store(true, Relaxed);
        let mut last_try = false;
        let moved = loop {
            match self.transfer(wanted, &mut attempt) {
                Ok(moved) => break moved,
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break 0,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) if last_try => break 0,
                Err(_) => last_try = session.has_ended(),
            }
            if !last_try && self.resume_at.is_none() {
                // An interrupted wait is only a shorter one.
                let _ = poll(&mut [PollFd::new(self.file.as_fd(), ready)], RECHECK_MILLISECONDS);
            }
        };
        flow.bytes.fetch_add(moved as u64, Relaxed);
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
}

impl Write for Input<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let side = (&self.session.stdin, PollFlags::POLLOUT);
        let write = |mut file: &File| file.write(bytes);
        let written = self.pipe.transfer_waiting(self.session, side, bytes.len(), write)?;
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
}

impl Read for Output<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (side, wanted) = ((&self.session.stdout, PollFlags::POLLIN), buffer.len());
        let read = |mut file: &File| file.read(buffer);
        let count = self.pipe.transfer_waiting(self.session, side, wanted, read)?;
        if count == 0 && wanted > 0 {
            self.session.stdout.finished.store(true, Relaxed);
            self.session.await_end()?;
        }
        Ok(count)
    }
}
