//! Workers: guarded processes that outlast their task, and serve the next one.
//!
//! Unlike a program, a worker needs no threads. Its task moves data in both directions from one
//! loop, and hears the guard and standard error there too.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
    sync::Arc,
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use plimsoll_common::{Context, Error, ErrorKind, Result};

use crate::{
    Launcher, Program, Watch,
    launcher::Guard,
    link::{self, Report},
    pipes::LARGE_PIPE_BYTES,
    processes,
    session::Session,
    status,
    stderr::Stderr,
};

/// A worker that no task is talking to. Dropping it kills it, and waits until it is gone.
pub struct IdleWorker {
    guard: Guard,
    group: Pid,
    stdin: File,
    /// `None` once the worker has closed it.
    stdout: Option<File>,
    stderr: Option<File>,
}

impl IdleWorker {
    fn start(launcher: &Launcher, program: &Program) -> Result<Self> {
        let (guard, [stdin, stdout, stderr]) = launcher.start(program)?;
        let group = match link::receive(&guard.socket)? {
            Report::Started { group } => Pid::from_raw(group),
            Report::NotStarted(reason) => return Err(Error::new(ErrorKind::Program, reason)),
            _ => return Err(Error::io("its guard is out of step")),
        };
        let (stdin, stdout) = (unblocked(stdin)?, unblocked(stdout)?);
        processes::enlarge_pipe(&stdin, LARGE_PIPE_BYTES);
        processes::enlarge_pipe(&stdout, LARGE_PIPE_BYTES);
        Ok(Self { guard, group, stdin, stdout: Some(stdout), stderr: Some(unblocked(stderr)?) })
    }

    pub(crate) fn guard(&self) -> Pid {
        self.guard.pid()
    }

    /// The guard says nothing while the worker lives.
    fn is_alive(&self) -> bool {
        let mut socket = [PollFd::new(self.guard.socket.as_fd(), PollFlags::POLLIN)];
        poll(&mut socket, PollTimeout::ZERO) == Ok(0)
    }
}

fn unblocked(end: OwnedFd) -> io::Result<File> {
    fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(end.into())
}

/// A worker in a task. Unless it is [released](Self::release), dropping it kills it.
pub struct Worker<'a> {
    process: Option<IdleWorker>,
    session: Arc<Session>,
    watch: &'a Watch,
    stderr: Stderr<'a>,
    is_new: bool,
}

impl<'a> Worker<'a> {
    /// Takes the worker that `watch` holds, or else starts `program`.
    pub fn engage(launcher: &Launcher, program: &Program<'a>, watch: &'a Watch) -> Result<Self> {
        watch.check()?;
        let held = watch.take_worker().filter(IdleWorker::is_alive);
        let is_new = held.is_none();
        let process = match held {
            Some(process) => process,
            None => IdleWorker::start(launcher, program).context(|| "cannot start a worker")?,
        };
        let session = Arc::new(Session::new(process.guard(), process.guard.socket.clone()));
        watch.add(&session);
        let stderr = Stderr::new(program, watch);
        Ok(Self { process: Some(process), session, watch, stderr, is_new })
    }

    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Waits until the worker has taken some of `outgoing`, which is then shortened, or has written
    /// something. Returns how much of `incoming` that has filled.
    pub fn exchange(&mut self, outgoing: &mut &[u8], incoming: &mut [u8]) -> Result<usize> {
        loop {
            let process = self.process.as_mut().expect("only the end takes it");
            // A worker that has died is noticed through its guard, which knows the cause.
            let written = if outgoing.is_empty() { Ok(0) } else { process.stdin.write(outgoing) };
            let is_stdin_open = !written.as_ref().is_err_and(is_final);
            let written = written.unwrap_or(0);
            *outgoing = &outgoing[written..];
            let read = read_some(&mut process.stdout, incoming);
            if written > 0 || read > 0 {
                return Ok(read);
            }
            self.wait(is_stdin_open && !outgoing.is_empty())?;
        }
    }

    fn wait(&mut self, wants_to_write: bool) -> Result<()> {
        let process = self.process.as_ref().expect("only the end takes it");
        let mut ends = vec![PollFd::new(process.guard.socket.as_fd(), PollFlags::POLLIN)];
        for pipe in process.stdout.iter().chain(&process.stderr) {
            ends.push(PollFd::new(pipe.as_fd(), PollFlags::POLLIN));
        }
        if wants_to_write {
            ends.push(PollFd::new(process.stdin.as_fd(), PollFlags::POLLOUT));
        }
        // An interrupted wait is only a shorter one.
        let _ = poll(&mut ends, PollTimeout::NONE);
        let has_ended = ends[0].any().unwrap_or(true);
        self.hear_stderr()?;
        if has_ended { Err(self.explain_end()) } else { Ok(()) }
    }

    /// Reads no more than a full pipe, since a thread of the user's may print without end.
    fn hear_stderr(&mut self) -> Result<()> {
        let process = self.process.as_mut().expect("only the end takes it");
        let mut batch = [0; 16 << 10];
        for _ in 0..4 {
            match read_some(&mut process.stderr, &mut batch) {
                0 => break,
                count => self.stderr.take(&batch[..count])?,
            }
        }
        Ok(())
    }

    fn explain_end(&mut self) -> Error {
        if let Err(reason) = self.watch.check() {
            return reason;
        }
        let process = self.process.as_ref().expect("only the end takes it");
        let fault = match link::receive(&process.guard.socket) {
            Ok(Report::Exited(0)) => "exited in the middle of its task".into(),
            Ok(Report::Exited(status)) => status::describe(ExitStatus::from_raw(status)),
            _ => {
                let _ = killpg(process.group, Signal::SIGKILL);
                "lost the process that guarded it".into()
            }
        };
        let _ = self.stderr.take(&[]);
        let error = Error::new(ErrorKind::Program, format_args!("the worker {fault}"));
        match self.stderr.tail().join("\n    ") {
            tail if tail.is_empty() => error,
            tail => error.with_note(format_args!("  its output ends:\n    {tail}")),
        }
    }

    /// Leaves the worker with the task's watch, from where the server takes it.
    pub fn release(mut self) -> Result<()> {
        self.hear_stderr()?;
        // From here on, stopping the task no longer kills the worker.
        self.session.end(None);
        if let Some(process) = self.process.take().filter(|_| !self.session.is_killed()) {
            self.watch.hold_worker(process);
        }
        Ok(())
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        if self.process.is_some() {
            let _ = self.hear_stderr();
        }
        let _ = self.stderr.take(&[]);
        // Its memory counts until it is gone.
        self.process = None;
        self.watch.remove(&self.session);
    }
}

fn is_final(error: &io::Error) -> bool {
    !matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

/// Closes the pipe at its end.
fn read_some(pipe: &mut Option<File>, buffer: &mut [u8]) -> usize {
    match pipe.as_mut().map(|pipe| pipe.read(buffer)) {
        Some(Ok(count @ 1..)) => count,
        Some(Err(error)) if !is_final(&error) => 0,
        _ => {
            *pipe = None;
            0
        }
    }
}
