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
use plimsoll_common::{Error, ErrorKind};

use super::{
    Program, Watch, command,
    hints::hint,
    link::{self, Report},
    pipes::PacedPipe,
    session::Session,
    stderr::Stderr,
};
use crate::platform::processes;

const TICK: Duration = Duration::from_millis(50);
const STDERR_BATCH_BYTES: usize = 16 << 10;
/// How long descendants may sit idle after the program has exited, while they hold its output.
const GRACE_WITH_OUTPUT: Duration = Duration::from_secs(2);
/// The same once they can no longer add to it.
const GRACE_WITHOUT_OUTPUT: Duration = Duration::from_millis(200);
/// How long busy descendants that cannot add to the output may go on.
const LONGEST_ERRAND: Duration = Duration::from_secs(10);

pub(super) struct Supervisor<'a> {
    program: &'a Program<'a>,
    watch: &'a Watch,
    session: &'a Session,
    stderr_pipe: Option<PacedPipe>,
    stderr: Stderr<'a>,
    group: Option<Pid>,
    /// What the program did wrong, as the predicate of a sentence.
    fault: Option<String>,
    exit_code: Option<i32>,
    stragglers: Option<Stragglers>,
    progress: u64,
    last_progress: Instant,
}

/// The descendants that a successful program left running. They may be `tee >(sort)` or
/// `sleep 300 &`, and only watching them tells which.
struct Stragglers {
    since: Instant,
    /// Grows while they rest and shrinks faster while they work, so a heartbeat is not work.
    idle: Duration,
    cpu_time: u64,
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
            stragglers: None,
            progress: 0,
            last_progress: Instant::now(),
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
        if command::is_accepted(status, self.program.settings) {
            let since = Instant::now();
            self.stragglers = Some(Stragglers { since, idle: Duration::ZERO, cpu_time: 0 });
        } else {
            self.exit_code = status.code();
            self.blame(command::describe_status(status));
        }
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
            (self.progress, self.last_progress) = (progress, Instant::now());
        }
        let settings = self.program.settings;
        if let Some(limit) = settings.timeout.filter(|&limit| self.watch.age() > limit) {
            self.blame(format!("timed out after {}", format_duration(limit)));
        } else if let Some(limit) = settings.idle_timeout
            && self.last_progress.elapsed() > limit
        {
            let limit = format_duration(limit);
            self.blame(format!("timed out: it read, wrote and reported nothing for {limit}"));
        } else {
            self.check_stragglers(progressed);
        }
    }

    fn check_stragglers(&mut self, progressed: bool) {
        let Some(stragglers) = &mut self.stragglers else { return };
        let descendants = processes::descendants(self.session.guard);
        let loads: Vec<_> = descendants.into_iter().filter_map(processes::load).collect();
        let cpu_time = loads.iter().map(|load| load.cpu_time).sum();
        let working = cpu_time > stragglers.cpu_time || loads.iter().any(|load| load.is_running);
        stragglers.cpu_time = cpu_time;
        stragglers.idle = match (progressed, working) {
            (true, _) => Duration::ZERO,
            (false, true) => stragglers.idle.saturating_sub(2 * TICK),
            (false, false) => stragglers.idle + TICK,
        };
        if self.session.stdout.finished.load(Relaxed) {
            if stragglers.idle >= GRACE_WITHOUT_OUTPUT
                || stragglers.since.elapsed() > LONGEST_ERRAND
            {
                self.session.kill();
            }
        } else if stragglers.idle >= GRACE_WITH_OUTPUT {
            self.watch.warn(format!(
                "the {} `{}` exited and left idle processes that held its output; they were \
                 killed. If their output matters, end the command with `wait`",
                self.program.role,
                command::describe(self.program.command),
            ));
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
