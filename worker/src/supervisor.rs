//! Follows one program to its verdict: the guard's reports, standard error and the clocks.

use std::{
    fmt::Write as _,
    fs::File,
    io::{self, Read},
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use humantime::format_duration;
use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use plimsoll_common::{Error, ErrorKind, clock::Stopwatch, step::Command};

use super::{
    Program, Watch, command,
    hints::hint,
    link::{self, Report},
    pipes::PacedPipe,
    session::Session,
    shell,
    status::{self, NOTHING_FOUND_OR_CRASH},
    stderr::Stderr,
    stragglers::Stragglers,
};

const TICK: Duration = Duration::from_millis(50);
const STDERR_BATCH_BYTES: usize = 16 << 10;

pub(super) struct Supervisor<'a> {
    program: &'a Program<'a>,
    watch: &'a Watch,
    session: &'a Session,
    stderr_pipe: Option<PacedPipe>,
    stderr: Stderr<'a>,
    group: Option<Pid>,
    /// What the program did wrong, as the predicate of a sentence.
    fault: Option<String>,
    /// The status that the program failed with.
    exit_code: Option<i32>,
    /// A status other than 0 that the user accepts.
    listed_status: Option<ExitStatus>,
    stragglers: Option<Stragglers>,
    progress: u64,
    since_progress: Stopwatch,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        program: &'a Program<'a>,
        watch: &'a Watch,
        session: &'a Session,
        stderr_pipe: OwnedFd,
    ) -> io::Result<Self> {
        Ok(Self {
            program,
            watch,
            session,
            stderr_pipe: Some(PacedPipe::new(stderr_pipe)?),
            stderr: Stderr::new(program, watch),
            group: None,
            fault: None,
            exit_code: None,
            listed_status: None,
            stragglers: None,
            progress: 0,
            since_progress: Stopwatch::start(),
        })
    }

    pub fn run(mut self) {
        let mut last_tick = Instant::now();
        loop {
            let (has_report, has_stderr) = self.wait(TICK.saturating_sub(last_tick.elapsed()));
            if has_stderr {
                self.read_stderr();
            }
            if has_report && self.read_report() {
                break;
            }
            if last_tick.elapsed() >= TICK {
                self.on_tick();
                last_tick = Instant::now();
            }
        }
        while self.read_stderr() {}
        self.take_stderr(&[]);
        self.judge_listed_status();
        let failure = self.fault.take().map(|fault| self.explain(&fault));
        self.session.end(failure);
    }

    fn wait(&self, longest: Duration) -> (bool, bool) {
        let stderr = self.stderr_pipe.as_ref().map(|pipe| pipe.file.as_fd());
        let ends = [self.session.socket.as_fd()].into_iter().chain(stderr);
        let mut ends: Vec<_> = ends.map(|end| PollFd::new(end, PollFlags::POLLIN)).collect();
        // An interrupted wait is only a shorter one.
        let _ = poll(&mut ends, longest.as_millis() as u16 + 1);
        let is_ready = |index| ends.get(index).and_then(PollFd::any).unwrap_or(false);
        (is_ready(0), is_ready(1))
    }

    /// Returns whether there was anything to read.
    fn read_stderr(&mut self) -> bool {
        let Some(pipe) = &mut self.stderr_pipe else { return false };
        let mut batch = [0; STDERR_BATCH_BYTES];
        match pipe.transfer(batch.len(), |mut file: &File| file.read(&mut batch)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
            Ok(0) | Err(_) => self.stderr_pipe = None,
            Ok(count) => self.take_stderr(&batch[..count]),
        }
        self.stderr_pipe.is_some()
    }

    fn take_stderr(&mut self, bytes: &[u8]) {
        if let Err(error) = self.stderr.take(bytes) {
            self.blame(error.to_string());
        }
    }

    /// Returns whether the program is over.
    fn read_report(&mut self) -> bool {
        match link::receive(&self.session.socket) {
            Ok(Report::Started { group }) => self.group = Some(Pid::from_raw(group)),
            Ok(Report::NotStarted(reason)) => self.blame(format!("could not start: {reason}")),
            Ok(Report::Exited(status)) => self.on_exit(ExitStatus::from_raw(status)),
            Ok(Report::Cleared { largest_resident_bytes }) => {
                self.watch.note_resident_peak(largest_resident_bytes);
                return true;
            }
            Err(_) => {
                self.group.map(|group| killpg(group, Signal::SIGKILL));
                self.blame("lost the process that guarded it".into());
                return true;
            }
        }
        false
    }

    fn on_exit(&mut self, status: ExitStatus) {
        let code = status::code(status);
        if self.program.settings.ok_exit.contains(&code) && !status::is_crash(code) && code != 0 {
            self.listed_status = Some(status);
        } else if code != 0 {
            return self.blame_status(status);
        }
        self.stragglers = Some(Stragglers::of(self.program.command));
    }

    /// Tells an answer from a crash with the same status, which takes all of standard error.
    fn judge_listed_status(&mut self) {
        let Some(status) = self.listed_status else { return };
        let code = status::code(status);
        if code == NOTHING_FOUND_OR_CRASH {
            // The shell has already accepted the search's own status, so this is another stage's.
            let is_not_the_search =
                matches!(self.program.command, Command::Shell(text) if shell::ends_in_search(text));
            if is_not_the_search || self.stderr.has_text() {
                self.blame_status(status);
            }
        } else if self.stderr.has_text() {
            self.warn(&format!("printed a message and ended with the accepted status {code}"));
        }
    }

    fn blame_status(&mut self, status: ExitStatus) {
        self.exit_code = Some(status::code(status));
        self.blame(status::describe(status));
    }

    fn warn(&self, predicate: &str) {
        let Program { command, role, .. } = self.program;
        self.watch.warn(format!("the {role} `{}` {predicate}", command::describe(command)));
    }

    /// Fails the program, unless it is already being killed for something else.
    fn blame(&mut self, fault: String) {
        if self.session.result().is_ok() {
            self.fault.get_or_insert(fault);
        }
        self.session.kill();
    }

    fn on_tick(&mut self) {
        if self.session.is_killed() {
            return;
        }
        // Reports keep a program alive, but not the heartbeat that it forgot to stop.
        let reports = if self.stragglers.is_none() { self.stderr.reports } else { 0 };
        let progress = self.session.bytes_moved() + reports;
        let progressed = progress != self.progress || !self.session.waits_for_program();
        if progressed {
            (self.progress, self.since_progress) = (progress, Stopwatch::start());
        }
        let settings = self.program.settings;
        if let Some(limit) = settings.timeout.filter(|&limit| self.watch.age() > limit) {
            self.blame(format!("timed out after {}", format_duration(limit)));
        } else if let Some(limit) = settings.idle_timeout
            && self.since_progress.elapsed() > limit
        {
            let limit = format_duration(limit);
            self.blame(format!("timed out: it read, wrote and reported nothing for {limit}"));
        } else {
            self.check_stragglers(progressed);
        }
    }

    fn check_stragglers(&mut self, progressed: bool) {
        let Some(stragglers) = &mut self.stragglers else { return };
        stragglers.observe(self.session.guard, TICK, progressed);
        let hold_output = !self.session.stdout.finished.load(Relaxed);
        if !stragglers.are_overdue(hold_output) {
            return;
        }
        if hold_output {
            self.blame(
                "left idle background processes that still held its output, so they were killed \
                 and the output may be incomplete\n  hint: `wait` for them if their output \
                 matters; if not, kill them or send it to /dev/null"
                    .into(),
            );
        } else {
            self.warn(
                "left background processes, which were killed; `wait` for any that must finish",
            );
            self.session.kill();
        }
    }

    fn explain(&mut self, fault: &str) -> Error {
        let Program { command, role, .. } = self.program;
        let mut message = format!("the {role} {fault}\n  command: {}", command::describe(command));
        if let Some(hint) = hint(self.program, self.exit_code) {
            let _ = write!(message, "\n  hint: {hint}");
        }
        let tail = self.stderr.tail();
        if !tail.is_empty() {
            let _ = write!(message, "\n  its standard error ends:\n    {}", tail.join("\n    "));
        }
        Error::new(ErrorKind::Program, message)
    }
}
