//! The guard: a small process that runs one program at a time and outlives all its descendants.
//!
//! Orphans come to the guard rather than to `init`, so neither `setsid` nor a double fork escapes.
//! A closed socket is the order to kill, which makes Plimsoll's death one more way to give it.

use std::{
    ffi::CStr,
    io::{self, Read},
    mem,
    os::{fd::AsFd, unix::net::UnixStream},
    process, thread,
    time::{Duration, Instant},
};

use nix::{
    libc,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::{SigHandler, Signal, kill, killpg, signal},
    unistd::Pid,
};

use super::{
    command,
    link::{self, Report, Request},
    shell::PROBE_ARGUMENT,
};
use crate::processes;

/// It lacks "plimsoll", so that killing Plimsoll by name leaves the guards to clean up.
pub(super) const NAME: &CStr = c"task-guard";
pub(super) const ARGUMENT: &str = "--task-guard";

/// A process of another user, or one stuck in the kernel, does not die when told.
const KILL_PATIENCE: Duration = Duration::from_secs(10);

/// Whether this process was started to be a guard, and must call [`guard_main`].
pub fn is_guard() -> bool {
    was_started_with(ARGUMENT) || was_started_with(PROBE_ARGUMENT)
}

fn was_started_with(argument: &str) -> bool {
    std::env::args_os().nth(1).is_some_and(|first| first == argument)
}

pub fn guard_main() -> ! {
    if was_started_with(PROBE_ARGUMENT) {
        process::exit(if is_output_unread() { 0 } else { 1 });
    }
    // Every way out is an error on the socket, and there is nobody left to tell.
    let _ = serve();
    process::exit(0)
}

/// Linux shows a pipe without readers as an error, and the BSDs as a hang-up.
fn is_output_unread() -> bool {
    let stdout = io::stdout();
    let mut ends = [PollFd::new(stdout.as_fd(), PollFlags::POLLOUT)];
    let closed = PollFlags::POLLERR | PollFlags::POLLHUP;
    poll(&mut ends, PollTimeout::ZERO).is_ok()
        && ends[0].revents().is_some_and(|events| events.intersects(closed))
}

fn serve() -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    processes::become_reaper(NAME);
    let signals = catch_signals()?;
    loop {
        let streams = link::receive_streams(&socket)?;
        let request: Request = link::receive(&socket)?;
        let largest_resident_bytes = match command::start(&request, streams) {
            Ok(leader) => Family::of(leader).attend(&socket, &signals)?,
            Err(error) => {
                link::send(&socket, &Report::NotStarted(error.to_string())).map(|()| 0)?
            }
        };
        link::send(&socket, &Report::Cleared { largest_resident_bytes })?;
    }
}

/// Returns a socket that is readable after a signal. None of them ends the guard, since a service
/// manager sends them to every process at once.
fn catch_signals() -> io::Result<UnixStream> {
    let (signals, sender) = UnixStream::pair()?;
    for number in [libc::SIGCHLD, libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        signal_hook::low_level::pipe::register(number, sender.try_clone()?)?;
    }
    // Programs inherit this: one that asks the terminal for a password fails instead of stopping.
    for background in [Signal::SIGTTIN, Signal::SIGTTOU] {
        // SAFETY: ignoring a signal installs no code.
        unsafe { signal(background, SigHandler::SigIgn) }?;
    }
    Ok(signals)
}

/// A program and its descendants. They are killed when this is dropped.
struct Family {
    /// The first process, which also names the process group.
    leader: Pid,
    leader_status: Option<i32>,
    largest_resident_bytes: u64,
    gone: bool,
}

impl Family {
    fn of(leader: Pid) -> Self {
        Self { leader, leader_status: None, largest_resident_bytes: 0, gone: false }
    }

    /// Reports on the family until it is gone, and returns the peak of its largest process.
    fn attend(mut self, socket: &UnixStream, mut signals: &UnixStream) -> io::Result<u64> {
        link::send(socket, &Report::Started { group: self.leader.as_raw() })?;
        let mut timeout = PollTimeout::NONE;
        while !self.gone {
            let mut ready =
                [socket, signals].map(|end| PollFd::new(end.as_fd(), PollFlags::POLLIN));
            if poll(&mut ready, timeout).is_err() {
                continue;
            }
            let [closed, signalled] = ready.map(|end| end.any().unwrap_or(true));
            if signalled {
                let _count = signals.read(&mut [0; 256])?;
            }
            self.reap();
            if let Some(status) = self.leader_status.take() {
                link::send(socket, &Report::Exited(status))?;
                // Where orphans do not come to the guard, no signal tells of their end.
                timeout = PollTimeout::from(20_u8);
            }
            if closed {
                self.kill();
            }
        }
        Ok(self.largest_resident_bytes)
    }

    fn reap(&mut self) {
        loop {
            let mut status = 0;
            // SAFETY: `rusage` is plain integers, and both pointers are valid for the call.
            let (child, usage) = unsafe {
                let mut usage: libc::rusage = mem::zeroed();
                (libc::wait4(-1, &mut status, libc::WNOHANG, &mut usage), usage)
            };
            if child <= 0 {
                self.gone = child < 0 && killpg(self.leader, None).is_err();
                return;
            }
            let resident_bytes = usage.ru_maxrss as u64 * processes::MAXRSS_UNIT_BYTES;
            self.largest_resident_bytes = self.largest_resident_bytes.max(resident_bytes);
            if child == self.leader.as_raw() {
                self.leader_status = Some(status);
            }
        }
    }

    fn kill(&mut self) {
        let start = Instant::now();
        while !self.gone && start.elapsed() < KILL_PATIENCE {
            let _ = killpg(self.leader, Signal::SIGKILL);
            for descendant in processes::descendants(Pid::this()) {
                let _ = kill(descendant, Signal::SIGKILL);
            }
            thread::sleep(Duration::from_millis(1));
            self.reap();
        }
        self.gone = true;
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.kill();
    }
}
