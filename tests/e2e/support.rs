//! A private folder to run Plimsoll in, references to compare it with, and seeded data.

mod server;

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{Read, Write},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use bstr::ByteSlice;
use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use rand::{Rng, SeedableRng, rngs::SmallRng};
pub use server::{Server, http_get, nodes};
use tempfile::{NamedTempFile, TempDir};

pub const BINARY: &str = env!("CARGO_BIN_EXE_plimsoll");

/// Turns a hang into a failure. It is no speed target.
const PATIENCE: Duration = Duration::from_secs(120);

/// A current folder, a home and a scratch folder that nothing else uses.
pub struct Sandbox {
    root: TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        // The build folder is on disk, where `/tmp` may be memory.
        let root = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        for folder in ["work", "home", "tmp"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self { root }
    }

    /// A path in the folder where commands run.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    /// What `TMPDIR` names.
    pub fn tmpdir(&self) -> PathBuf {
        self.root.path().join("tmp")
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    pub fn script(&self, name: impl AsRef<Path>, text: &str) -> PathBuf {
        let path = self.write(name, text);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The names in a folder, hidden ones too, in order.
    #[track_caller]
    pub fn names(&self, folder: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }

    /// The contents of each part of a finished output, in order.
    #[track_caller]
    pub fn parts(&self, folder: impl AsRef<Path>) -> Vec<Vec<u8>> {
        let folder = folder.as_ref();
        let names = self.names(folder);
        assert!(names.iter().any(|name| name == "_SUCCESS"), "no _SUCCESS among {names:?}");
        let parts = names.iter().filter(|name| name.starts_with("part-"));
        parts.map(|name| self.read(folder.join(name))).collect()
    }

    /// The parts of a finished output, one after another.
    #[track_caller]
    pub fn joined(&self, folder: impl AsRef<Path>) -> Vec<u8> {
        self.parts(folder).concat()
    }

    /// Every file under the scratch folder.
    pub fn scratch_files(&self) -> Vec<PathBuf> {
        files_under(&self.tmpdir())
    }

    /// Plimsoll with these arguments, which are split as a shell would split them.
    pub fn plimsoll(&self, arguments: &str) -> Invocation {
        self.command(BINARY).args(shlex::split(arguments).expect("balanced quotes"))
    }

    /// Text for `bash -o pipefail`, with `plimsoll` on the `PATH`.
    pub fn shell(&self, text: &str) -> Invocation {
        self.command("bash").args(["-o", "pipefail", "-c", text])
    }

    /// What `LC_ALL=C sort` prints for these arguments.
    #[track_caller]
    pub fn gnu_sort(&self, arguments: &str) -> Vec<u8> {
        self.command("sort")
            .args(shlex::split(arguments).expect("balanced quotes"))
            .succeeds()
            .stdout
    }

    /// Any program, in a process group of its own and with none of the caller's settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Invocation {
        let mut path = OsString::from(Path::new(BINARY).parent().unwrap());
        path.push(":");
        path.push(std::env::var_os("PATH").unwrap_or_default());
        let mut command = Command::new(program);
        command.current_dir(self.path("")).process_group(0).env_clear();
        command.env("PATH", path).env("LC_ALL", "C");
        command.env("HOME", self.home()).env("TMPDIR", self.tmpdir());
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        Invocation { command, input: None }
    }
}

#[must_use]
pub struct Invocation {
    command: Command,
    input: Option<Vec<u8>>,
}

impl Invocation {
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Feeds these bytes through a pipe.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.command.stdin(Stdio::piped());
        self.input = Some(bytes.into());
        self
    }

    pub fn spawn(mut self) -> Running {
        let stderr = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let appender = File::options().append(true).open(stderr.path()).unwrap();
        let mut child = self.command.stderr(appender).spawn().unwrap();
        if let (Some(mut pipe), Some(input)) = (child.stdin.take(), self.input) {
            // A command may fail before it has read everything.
            thread::spawn(move || drop(pipe.write_all(&input)));
        }
        let mut pipe = child.stdout.take().unwrap();
        let stdout = thread::spawn(move || {
            let mut bytes = Vec::new();
            pipe.read_to_end(&mut bytes).unwrap();
            bytes
        });
        let arguments = self.command.get_args().collect::<Vec<_>>();
        let description = format!("{:?} {arguments:?}", self.command.get_program());
        Running { child, stdout: Some(stdout), stderr, description }
    }

    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        self.run().exited(0)
    }

    /// Expects this exit status, and each phrase on standard error.
    #[track_caller]
    pub fn fails(self, status: i32, phrases: &[&str]) -> Outcome {
        self.run().exited(status).says(phrases)
    }
}

/// A process that is killed, with its group, when dropped.
pub struct Running {
    child: Child,
    stdout: Option<JoinHandle<Vec<u8>>>,
    stderr: NamedTempFile,
    description: String,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Signals the whole process group, as a terminal does on Ctrl-C.
    pub fn signal_group(&self, signal: Signal) {
        killpg(self.pid(), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.stderr.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let stdout = self.stdout.take().unwrap();
        let ended = eventually(|| self.has_ended() && stdout.is_finished());
        assert!(ended, "{} hangs, having said:\n{}", self.description, self.stderr());
        Outcome {
            status: self.child.wait().unwrap(),
            stdout: stdout.join().unwrap(),
            stderr: self.stderr(),
            description: std::mem::take(&mut self.description),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.has_ended() {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
    description: String,
}

impl Outcome {
    #[track_caller]
    pub fn exited(self, status: i32) -> Self {
        assert_eq!(self.status.code(), Some(status), "{}:\n{}", self.description, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        let Self { description, stderr, .. } = &self;
        for phrase in phrases {
            assert!(stderr.contains(phrase), "{description} does not say {phrase:?}:\n{stderr}");
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }
}

fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep((start.elapsed() / 8).min(Duration::from_millis(20)));
    }
    true
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(eventually(condition), "gave up waiting until {what}");
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Shows the first line that differs, where `assert_eq!` would print megabytes.
#[track_caller]
pub fn assert_same(actual: impl AsRef<[u8]>, expected: impl AsRef<[u8]>, case: &str) {
    let mut actual = actual.as_ref().lines_with_terminator().map(ByteSlice::as_bstr);
    let mut expected = expected.as_ref().lines_with_terminator().map(ByteSlice::as_bstr);
    for number in 1.. {
        match (actual.next(), expected.next()) {
            (None, None) => break,
            (actual, expected) => assert_eq!(actual, expected, "line {number} of {case}"),
        }
    }
}

/// The same lines in byte order, for outputs whose order is free.
pub fn sorted_lines(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut lines: Vec<_> = text.as_ref().lines_with_terminator().collect();
    lines.sort_by_key(|line| line.strip_suffix(b"\n").unwrap_or(line));
    lines.concat()
}

pub fn seeded(seed: u64) -> SmallRng {
    SmallRng::seed_from_u64(seed)
}

/// One of `distinct` words; those that come first are more frequent.
pub fn word(rng: &mut SmallRng, distinct: u32) -> String {
    let rank = (f64::from(distinct) * rng.random::<f64>().powi(3)) as u64;
    format!("{:x}", rank.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (rank % 12 * 4))
}

/// Lines of up to twelve words.
pub fn prose(rng: &mut SmallRng, lines: usize, distinct: u32) -> String {
    let mut line = || {
        let words: Vec<_> = (0..rng.random_range(0..=12)).map(|_| word(rng, distinct)).collect();
        words.join(" ") + "\n"
    };
    (0..lines).map(|_| line()).collect()
}

/// Lines of `word TAB integer TAB line number`.
pub fn table(rng: &mut SmallRng, lines: usize, distinct: u32) -> String {
    let mut line = |id| format!("{}\t{}\t{id}\n", word(rng, distinct), rng.random_range(-999..999));
    (0..lines).map(&mut line).collect()
}

/// Flags that must not change any result: splits, memory, cores, task kinds and merge limits.
pub fn tuning(rng: &mut SmallRng) -> String {
    let small_buffers = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/small-buffers.yaml");
    let mut flags = vec![
        match rng.random() {
            true => format!("--split-size {}", rng.random_range(8_000..100_000)),
            false => format!("--map-tasks {}", rng.random_range(1..20)),
        },
        format!("--cores {}", rng.random_range(1..=5)),
        format!("--memory {}M", rng.random_range(48..200)),
        format!("--merge-limit {}", rng.random_range(2..6)),
        format!("--split-limit {}", rng.random_range(1..5)),
        "--no-emap".into(),
        format!("--config {}", shlex::try_quote(small_buffers).unwrap()),
    ];
    flags.retain(|_| rng.random_bool(0.6));
    flags.join(" ")
}
