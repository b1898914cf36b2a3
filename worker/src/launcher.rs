//! The pool of guards, and the run of one program from its start to its verdict.

use std::{
    env,
    ffi::OsStr,
    io::{self, BufWriter, Read, Write},
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, net::UnixStream, process::CommandExt},
    },
    panic,
    process::{Child, Command, Stdio},
    sync::Arc,
    thread,
};

use nix::unistd::Pid;
use parking_lot::Mutex;
use plimsoll_common::{Context, Error, ErrorKind, Result};

use super::{
    Program, Trail, Watch, guard,
    link::{self, Request, Streams},
    pipes::{Input, Leftover, Output},
    session::Session,
    supervisor::Supervisor,
};
use crate::executable::executable;

const FEED_BUFFER_BYTES: usize = 32 << 10;

/// Starts programs. Clones share their idle guards.
#[derive(Clone, Default)]
pub struct Launcher {
    idle: Arc<Mutex<Vec<Guard>>>,
}

impl Launcher {
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the guards that have no program.
    pub fn release_idle(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        // All are told before any is waited for.
        for guard in idle.iter() {
            guard.dismiss();
        }
    }

    /// Runs a program until it and all its descendants have ended.
    ///
    /// `feed` writes its input, on this thread, and `drain` reads its output on another. An error
    /// from either kills the program. When the program stops reading, writes fail with
    /// [`ErrorKind::Closed`], which `feed` should pass on and which is no failure. `drain` meets
    /// the end of the output only once the program has succeeded.
    pub fn run(
        &self,
        program: &Program,
        watch: &Watch,
        feed: impl FnOnce(&mut dyn Write) -> Result<()>,
        drain: impl FnOnce(&mut dyn Read) -> Result<()> + Send,
    ) -> Result<()> {
        watch.check()?;
        let starting = || format!("cannot start the {}", program.role);
        let (guard, [stdin, stdout, stderr]) = self.start(program).context(starting)?;
        let session = Arc::new(Session::new(guard.pid(), guard.socket.clone()));
        let supervisor = Supervisor::new(program, watch, &session, stderr).context(starting)?;
        let input = Input::new(stdin, &session).context(starting)?;
        let output = Output::new(stdout, &session).context(starting)?;

        watch.add(&session);
        let threads = thread::scope(|scope| {
            let _unwinding = FailOnPanic(&session);
            let named = |name: &str| thread::Builder::new().name(name.into());
            let supervising = named("supervisor").spawn_scoped(scope, || supervisor.run())?;
            let draining = named("drain")
                .spawn_scoped(scope, || drain_output(output, drain, program.role, &session))
                .inspect_err(|error| session.fail(Error::io(error).about(starting())))?;
            let input = feed_input(input, feed, &session);
            let leftover = program.trail.map(|_| input.leftover());
            drop(input);
            for thread in [draining, supervising] {
                thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
            }
            io::Result::Ok(leftover)
        });
        watch.remove(&session);
        if threads.is_ok() && !session.is_killed() {
            self.idle.lock().push(guard);
        }
        let leftover = threads.context(starting)?;
        watch.check()?;
        session.result().map_err(|error| match program.trail.zip(leftover) {
            Some((trail, leftover)) if session.is_blamed() => with_place(error, trail, &leftover),
            _ => error,
        })
    }

    /// Hands the program to a guard, and returns Plimsoll's ends of its pipes.
    pub(crate) fn start(&self, program: &Program) -> io::Result<(Guard, Streams)> {
        let variables = program.settings.env.iter().chain(program.env);
        let request = Request {
            command: program.command.clone(),
            folder: program.folder.into(),
            env: variables.filter(|(name, _)| !is_secret(name)).cloned().collect(),
            ok_exit: program.settings.ok_exit.clone(),
        };
        loop {
            let idle = self.idle.lock().pop();
            let is_new = idle.is_none();
            let guard = idle.map_or_else(Guard::spawn, Ok)?;
            let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
            let theirs = [stdin.0.into(), stdout.1.into(), stderr.1.into()];
            let sent = link::send_streams(&guard.socket, &theirs);
            match sent.and_then(|()| link::send(&guard.socket, &request)) {
                Ok(()) => return Ok((guard, [stdin.1.into(), stdout.0.into(), stderr.0.into()])),
                Err(error) if is_new => return Err(error),
                // Someone has killed the idle guard.
                Err(_) => {}
            }
        }
    }
}

fn with_place(error: Error, trail: &Trail, leftover: &Leftover) -> Error {
    match trail.place(leftover.read_bytes()) {
        Some(place) => error.with_note(format_args!("  had read to: {place}")),
        None => error,
    }
}

/// Returns the pipe, still open.
fn feed_input<'a>(
    input: Input<'a>,
    feed: impl FnOnce(&mut dyn Write) -> Result<()>,
    session: &Session,
) -> Input<'a> {
    let mut writer = BufWriter::with_capacity(FEED_BUFFER_BYTES, input);
    let fed = feed(&mut writer).and_then(|()| Ok(writer.flush()?));
    let (input, _unwritten) = writer.into_parts();
    match fed {
        Err(error) if error.kind() == ErrorKind::Closed && input.is_broken() => {}
        Err(error) => {
            session.fail(error);
            // The program must not mistake a part of its input for the whole.
            let _ = session.await_end();
        }
        Ok(()) => {}
    }
    input
}

fn drain_output(
    mut output: Output,
    drain: impl FnOnce(&mut dyn Read) -> Result<()>,
    role: &str,
    session: &Session,
) {
    let _unwinding = FailOnPanic(session);
    let drained = drain(&mut output).and_then(|()| Ok(io::copy(&mut output, &mut io::sink())?));
    let Err(error) = drained else { return };
    let subject = format_args!("the {role}'s output");
    session.fail(match error.kind() {
        ErrorKind::Input => error.about(subject).with_kind(ErrorKind::Program),
        ErrorKind::Memory => error.about(subject),
        _ => error,
    });
}

/// Without it, the other threads of a run would wait for ever.
struct FailOnPanic<'a>(&'a Session);

impl Drop for FailOnPanic<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.fail(Error::cancelled());
        }
    }
}

pub fn is_secret(variable: &OsStr) -> bool {
    variable.as_bytes().starts_with(b"PLIMSOLL_SECRET")
}

pub(crate) struct Guard {
    process: Child,
    pub socket: Arc<UnixStream>,
}

impl Guard {
    /// These settings keep to `posix_spawn`: a fork would copy the page tables of every buffer.
    fn spawn() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = Command::new(executable()?);
        command.arg0(OsStr::from_bytes(guard::NAME.to_bytes())).arg(guard::ARGUMENT);
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        for (name, _) in env::vars_os().filter(|(name, _)| is_secret(name)) {
            command.env_remove(name);
        }
        // Docker images set this for their logs. It would cost a program a system call for each
        // record, and Python's standard error is prompt without it. `--env` can still set it.
        command.env_remove("PYTHONUNBUFFERED");
        Ok(Self { process: command.process_group(0).spawn()?, socket: Arc::new(socket) })
    }

    fn dismiss(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id() as i32)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.dismiss();
        let _ = self.process.wait();
    }
}
