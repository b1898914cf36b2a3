//! What the threads around one running program share: its verdict, and whether data still moves.

use std::{
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use nix::unistd::Pid;
use parking_lot::{Condvar, Mutex};
use plimsoll_common::{Error, Result};

pub(super) struct Session {
    pub guard: Pid,
    pub socket: Arc<UnixStream>,
    pub stdin: Flow,
    pub stdout: Flow,
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    /// The first failure. Later ones are its consequences.
    failure: Option<Error>,
    /// Whether that failure is the program's own.
    blamed: bool,
    killed: bool,
    ended: bool,
}

/// Plimsoll's end of one pipe, as the supervisor sees it.
#[derive(Default)]
pub(super) struct Flow {
    pub bytes: AtomicU64,
    pub waiting: AtomicBool,
    pub finished: AtomicBool,
}

impl Session {
    pub fn new(guard: Pid, socket: Arc<UnixStream>) -> Self {
        let (stdin, stdout, state, ended) = Default::default();
        Self { guard, socket, stdin, stdout, state, ended }
    }

    /// Has the guard kill every process of the program, and then leave.
    pub fn kill(&self) {
        let mut state = self.state.lock();
        // After the end, the guard may have another program.
        if !state.ended {
            state.killed = true;
            let _ = self.socket.shutdown(Shutdown::Write);
        }
    }

    pub fn fail(&self, error: Error) {
        self.state.lock().failure.get_or_insert(error);
        self.kill();
    }

    /// Records that no process of the program is left.
    pub fn end(&self, failure: Option<Error>) {
        let mut state = self.state.lock();
        state.blamed = failure.is_some();
        state.failure = failure.or(state.failure.take());
        state.ended = true;
        self.ended.notify_all();
    }

    pub fn await_end(&self) -> Result<()> {
        self.ended.wait_while(&mut self.state.lock(), |state| !state.ended);
        self.result()
    }

    pub fn result(&self) -> Result<()> {
        self.state.lock().failure.clone().map_or(Ok(()), Err)
    }

    pub fn is_blamed(&self) -> bool {
        self.state.lock().blamed
    }

    pub fn is_killed(&self) -> bool {
        self.state.lock().killed
    }

    pub fn has_ended(&self) -> bool {
        self.state.lock().ended
    }

    pub fn bytes_moved(&self) -> u64 {
        self.stdin.bytes.load(Relaxed) + self.stdout.bytes.load(Relaxed)
    }

    /// False while Plimsoll is the slow side: fetching input, or sorting output.
    pub fn waits_for_program(&self) -> bool {
        let waits = |flow: &&Flow| flow.waiting.load(Relaxed) || flow.finished.load(Relaxed);
        [&self.stdin, &self.stdout].iter().all(waits)
    }
}
