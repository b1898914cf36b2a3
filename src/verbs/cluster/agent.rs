//! The part of `cluster` that runs on a host. It keeps one server's files in one private folder.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::Write,
    path::Path,
    process::{Command, ExitCode, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, setsid},
};
use plimsoll_common::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use crate::{
    launch::{self, Shipment},
    pid_file::PidFile,
};

const CONFIG: &str = "config.yaml";
const SECRET: &str = "secret";
const LOG: &str = "log";
/// The build and the arguments of the running server.
const STARTED_AS: &str = "started-as";

const ANSWER_LIMIT: Duration = Duration::from_secs(30);
const DRAIN_LIMIT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub enum Order {
    Start { shipment: Shipment, build: String, arguments: Vec<OsString> },
    Reload { config: String },
    Stop,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Outcome {
    Started,
    Restarted,
    AlreadyRunning,
    Reloaded,
    Stopped,
    NotRunning,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Restarted => "restarted",
            Self::AlreadyRunning => "already running",
            Self::Reloaded => "reloaded",
            Self::Stopped => "stopped",
            Self::NotRunning => "not running",
        }
    }
}

pub fn run(folder: &Path) -> Result<ExitCode> {
    let agent = Agent { folder, pid_file: PidFile::at(folder.join("pid")) };
    launch::answer(&agent.obey(launch::read_order()?))?;
    Ok(ExitCode::SUCCESS)
}

struct Agent<'a> {
    folder: &'a Path,
    pid_file: PidFile,
}

impl Agent<'_> {
    fn obey(&self, order: Order) -> Result<Outcome> {
        let turn = File::create(self.folder.join("lock"))?;
        turn.lock()?;
        match (order, self.pid_file.holder()?) {
            (Order::Start { shipment, build, arguments }, running) => {
                let started_as = launch::line(&(build, &arguments));
                if let Some(pid) = running {
                    if self.holds(STARTED_AS, &started_as) && self.holds(SECRET, &shipment.secret) {
                        let is_current = self.holds(CONFIG, &shipment.config);
                        return if is_current {
                            Ok(Outcome::AlreadyRunning)
                        } else {
                            self.reload(pid, &shipment.config)
                        };
                    }
                    self.stop(pid)?;
                }
                self.write(CONFIG, &shipment.config)?;
                self.write(SECRET, &shipment.secret)?;
                self.write(STARTED_AS, &started_as)?;
                self.start(&arguments)?;
                Ok(if running.is_some() { Outcome::Restarted } else { Outcome::Started })
            }
            (Order::Reload { config }, Some(pid)) => self.reload(pid, &config),
            (Order::Stop, Some(pid)) => self.stop(pid).map(|()| Outcome::Stopped),
            (_, None) => Ok(Outcome::NotRunning),
        }
    }

    fn holds(&self, name: &str, bytes: impl AsRef<[u8]>) -> bool {
        fs::read(self.folder.join(name)).is_ok_and(|content| content == bytes.as_ref())
    }

    /// In one step, and for this user alone.
    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let path = self.folder.join(name);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(self.folder)?;
            file.write_all(bytes.as_ref())?;
            file.persist(&path).map(drop).map_err(|failure| failure.error)
        };
        write().context(|| path.display())
    }

    fn start(&self, arguments: &[OsString]) -> Result<()> {
        let log = self.folder.join(LOG);
        // The server is born outside ssh's session. This fails only if we lead one of our own.
        let _ = setsid();
        let _ = fs::rename(&log, log.with_extension("old"));
        self.pid_file.forget_outcome();
        let mut serve = Command::new(env::current_exe()?);
        serve.arg("serve").args(arguments).arg("--pid-file").arg(self.pid_file.path());
        serve.arg("--config").arg(self.folder.join(CONFIG));
        serve.arg("--secret-file").arg(self.folder.join(SECRET));
        serve.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let mut server = serve.spawn()?;
        let outcome = poll(ANSWER_LIMIT, || {
            let ended = server.try_wait().ok().flatten();
            self.pid_file.outcome().or(ended.map(|status| Err(Error::io(status))))
        });
        let outcome = outcome.unwrap_or_else(|| Err(Error::io("no answer")));
        outcome.context(|| format!("its server did not start (see {})", log.display()))
    }

    fn reload(&self, pid: Pid, config: &str) -> Result<Outcome> {
        let earlier = fs::read(self.folder.join(CONFIG))?;
        self.write(CONFIG, config)?;
        self.pid_file.forget_outcome();
        kill(pid, Signal::SIGHUP).map_err(Error::io)?;
        match poll(ANSWER_LIMIT, || self.pid_file.outcome()) {
            Some(Ok(())) => Ok(Outcome::Reloaded),
            failure => {
                self.write(CONFIG, earlier)?;
                let cause = failure.and_then(Result::err).unwrap_or_else(|| Error::io("no answer"));
                Err(cause.about("its server kept the old config"))
            }
        }
    }

    fn stop(&self, pid: Pid) -> Result<()> {
        for (signal, limit) in [(Signal::SIGTERM, DRAIN_LIMIT), (Signal::SIGKILL, ANSWER_LIMIT)] {
            // It may have ended by itself just now.
            let _ = kill(pid, signal);
            if poll(limit, || (self.pid_file.holder() == Ok(None)).then_some(())).is_some() {
                return Ok(fs::remove_file(self.folder.join(SECRET))?);
            }
        }
        Err(Error::io(format_args!("process {pid} does not end")))
    }
}

fn poll<T>(limit: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match look() {
            None if start.elapsed() < limit => thread::sleep(Duration::from_millis(10)),
            found => return found,
        }
    }
}
