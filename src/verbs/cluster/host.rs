//! One host as its shell shows it. Scripts are single lines, which `csh` too can hand to `sh`.

use std::{
    borrow::Cow,
    env, fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
    thread,
};

use nix::sys::utsname::uname;
use plimsoll_common::{
    Context, Error, Result,
    config::{Config, split_address},
};
use xxhash_rust::xxh3::xxh3_64;

use super::agent::{Order, Outcome};
use crate::launch;

const VERSION: &str = concat!("plimsoll ", env!("CARGO_PKG_VERSION"));
const FACTS: &str = "plimsoll-facts";
/// No prompt can be answered for many hosts at once, and a host that vanishes must not hang us.
const OPTIONS: [&str; 4] =
    ["-T", "-oBatchMode=yes", "-oConnectTimeout=15", "-oServerAliveInterval=15"];

pub struct Ssh(Vec<String>);

impl Ssh {
    pub fn parse(command: &str) -> Result<Self> {
        let words = shlex::split(command).filter(|words| !words.is_empty());
        words
            .map(Self)
            .ok_or_else(|| Error::usage(format_args!("--ssh: {command:?} is no command")))
    }

    /// Returns the script's standard output.
    fn run(&self, host: &str, script: &str, input: &[u8]) -> Result<String> {
        let mut ssh = Command::new(&self.0[0]);
        ssh.args(&self.0[1..]).args(OPTIONS).arg(host).arg(format!("sh -c {}", quote(script)?));
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut ssh = ssh.spawn().context(|| format!("cannot run {}", self.0[0]))?;
        let mut stdin = ssh.stdin.take().expect("piped");
        let output = thread::scope(|scope| {
            // A script that fails need not read its input.
            scope.spawn(move || drop(stdin.write_all(input)));
            ssh.wait_with_output()
        })?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        let last_line = complaint.trim().lines().last();
        Err(last_line.map_or_else(|| Error::io(output.status).about(&self.0[0]), Error::io))
    }
}

/// The running program.
pub struct Binary {
    bytes: Vec<u8>,
    hash: String,
    platform: String,
}

impl Binary {
    pub fn this() -> Result<Self> {
        let path = env::current_exe()?;
        let bytes = fs::read(&path).context(|| path.display())?;
        let system = uname().map_err(Error::io)?;
        let platform = format!("{} {}", system.sysname().display(), system.machine().display());
        Ok(Self { hash: format!("{:016x}", xxh3_64(&bytes)), bytes, platform })
    }
}

pub struct Host<'a> {
    ssh: &'a Ssh,
    host: String,
    /// What the host calls itself, which is what `node_overrides` match.
    pub name: String,
    platform: String,
    /// The folders that must be this user's alone, quoted. The last is the server's.
    folders: Vec<String>,
}

impl<'a> Host<'a> {
    pub fn visit(ssh: &'a Ssh, node: &str, config: &Config, tmpdir: Option<&Path>) -> Result<Self> {
        let (host, port) = split_address(node);
        let facts = format!("echo; echo {FACTS}; uname -n; uname -sm; id -u; echo \"$HOME\"");
        let facts = ssh.run(host, &facts, &[])?;
        let facts: Vec<_> = facts.lines().skip_while(|line| *line != FACTS).collect();
        let [_, name, platform, user, home, ..] = facts[..] else {
            return Err(Error::io("its login shell runs no commands"));
        };
        let chosen = tmpdir.map(Path::to_string_lossy);
        let chosen = chosen.as_deref().or_else(|| config.node_text(name, "mr_task_tmpdir"));
        let tmpdir = match chosen {
            Some(path) => Path::new(home).join(path.strip_prefix("~/").unwrap_or(path)),
            None => format!("/var/tmp/plimsoll-{user}").into(),
        };
        // Hosts and users may share a tmpdir.
        let own = tmpdir.join(format!("cluster-{user}-{host}-{port}"));
        let folders = chosen.is_none().then_some(tmpdir).into_iter().chain([own]);
        let folders = folders.map(|path| quote(&path.to_string_lossy()).map(Cow::into_owned));
        let (name, platform) = (name.into(), platform.into());
        Ok(Self {
            ssh,
            host: host.into(),
            name,
            platform,
            folders: folders.collect::<Result<_>>()?,
        })
    }

    /// Runs `script` with the server's folder in `$d`, once that is known to be ours.
    fn run(&self, create: bool, script: &str, input: &[u8]) -> Result<String> {
        let enter = if create {
            r#"(umask 077; mkdir -p "$d") || exit"#
        } else {
            r#"test -d "$d" || exit 0"#
        };
        let ours = r#"if test -h "$d" || test -z "$(find "$d" -prune -user "$(id -u)")"; then echo "$d belongs to another user" >&2; exit 1; fi"#;
        let folders = self.folders.join(" ");
        self.ssh.run(
            &self.host,
            &format!("for d in {folders}; do {enter}; {ours}; done; {script}"),
            input,
        )
    }

    /// Makes sure that the host has a Plimsoll of this version, and returns what tells it from
    /// another build.
    pub fn install(&self, binary: &Binary) -> Result<String> {
        let mut obstacle = format!("it runs {}", self.platform);
        if self.platform == binary.platform {
            match self.copy(binary) {
                Ok(()) => return Ok(binary.hash.clone()),
                // Its C library may be older, or the folder may forbid programs.
                Err(cause) => obstacle = format!("this binary does not work there ({cause})"),
            }
        }
        let script = r#"rm -f "$d/plimsoll" "$d/build"; if p=$(command -v plimsoll); then cksum <"$p"; "$p" --version; fi"#;
        match self.run(true, script, &[])?.lines().collect::<Vec<_>>()[..] {
            [.., checksum, VERSION] => Ok(checksum.into()),
            [.., other] if other.starts_with("plimsoll ") => {
                Err(Error::io(format_args!("{obstacle}, and its PATH has {other}, not {VERSION}")))
            }
            _ => Err(Error::io(format_args!("{obstacle}, and has no plimsoll on its PATH"))),
        }
    }

    fn copy(&self, Binary { bytes, hash, .. }: &Binary) -> Result<()> {
        let installed = self.run(true, r#"test -x "$d/plimsoll" && cat "$d/build"; true"#, &[])?;
        if installed.contains(hash) {
            return Ok(());
        }
        let length = bytes.len();
        let script = format!(
            r#"cd "$d" && n=new.$$ && trap 'rm -f $n' EXIT && cat >$n && test $(wc -c <$n) -eq {length} && chmod 700 $n && ./$n --version && mv -f $n plimsoll && echo {hash} >build"#
        );
        self.run(true, &script, bytes).map(drop)
    }

    pub fn tell(&self, order: &Order) -> Result<Outcome> {
        let script = r#"p=$d/plimsoll; test -x "$p" || p=$(command -v plimsoll) || exit 0; exec "$p" cluster agent "$d""#;
        let output = self.run(false, script, launch::line(order).as_bytes())?;
        output.lines().find_map(launch::parse_answer).unwrap_or(Ok(Outcome::NotRunning))
    }
}

fn quote(word: &str) -> Result<Cow<'_, str>> {
    shlex::try_quote(word).map_err(Error::usage)
}
