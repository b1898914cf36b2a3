//! From a user's command to a process, and from its end to words.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        fs::PermissionsExt,
        process::{CommandExt, ExitStatusExt},
    },
    path::{self, Path, PathBuf},
    process::{self, ExitStatus},
    thread,
    time::Duration,
};

use nix::{
    libc,
    sys::signal::Signal,
    unistd::{AccessFlags, Pid, access},
};
use plimsoll_common::job::{Command, ProgramSettings};

use super::link::{Request, Streams};
use crate::platform::processes::SHELL;

/// A shell gives this plus the signal's number as the status of a process that a signal ended.
const SIGNAL_BASE: i32 = 128;
const SYSTEM_SHELL: &str = "/bin/sh";

/// The statuses that count as success. A stage that `head` cut short has not failed.
pub(super) fn accepted_statuses(settings: &ProgramSettings) -> Vec<i32> {
    [&[0, SIGNAL_BASE + libc::SIGPIPE], &settings.ok_exit[..]].concat()
}

pub(super) fn is_accepted(status: ExitStatus, settings: &ProgramSettings) -> bool {
    let code = status.code().or(status.signal().map(|signal| SIGNAL_BASE + signal));
    code.is_some_and(|code| accepted_statuses(settings).contains(&code))
}

/// Starts the program as the leader of a new process group.
pub(super) fn start(request: &Request, streams: Streams) -> io::Result<Pid> {
    let spawn = |program: &Path, name: &OsStr, arguments: &[OsString]| {
        let [stdin, stdout, stderr] = &streams;
        let mut command = process::Command::new(program);
        command.arg0(name).args(arguments).envs(request.env.iter().cloned());
        command.stdin(stdin.try_clone()?).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let child = command.current_dir(&request.folder).process_group(0).spawn()?;
        io::Result::Ok(Pid::from_raw(child.id() as i32))
    };
    let words = match &request.command {
        Command::Shell(text) => {
            let shell = find_on_path(SHELL.as_ref(), env::var_os("PATH"));
            let shell = shell.unwrap_or_else(|| SYSTEM_SHELL.into());
            let name = shell.file_name().unwrap_or_default();
            return spawn(&shell, name, &shell_arguments(name == "bash", text, &request.accepted));
        }
        Command::Arguments(words) => words,
    };
    let (name, arguments) = words.split_first().ok_or(io::Error::other("the command is empty"))?;
    let program = find_program(name, request)?;
    let mut busy_pauses = (0..10).map(|step| Duration::from_millis(1 << step));
    loop {
        let error = match spawn(&program, name, arguments) {
            Ok(leader) => return Ok(leader),
            Err(error) => error,
        };
        match (error.raw_os_error(), busy_pauses.next()) {
            // A process that forked while a shipped file was written holds it open for a moment.
            (Some(libc::ETXTBSY), Some(pause)) => thread::sleep(pause),
            (Some(libc::ENOEXEC), _) => {
                let arguments = [&[program.into()], arguments].concat();
                return spawn(SYSTEM_SHELL.as_ref(), "sh".as_ref(), &arguments);
            }
            (Some(libc::ENOENT), _) => return Err(io::Error::other("its interpreter is missing")),
            _ => return Err(error),
        }
    }
}

fn shell_arguments(is_bash: bool, text: &OsStr, accepted: &[i32]) -> Vec<OsString> {
    let mut script = OsString::new();
    if is_bash && text.as_bytes().contains(&b'|') {
        // `pipefail` gives the last status that is not 0, so in `crash | grep x` an accepted 1
        // would hide the crash.
        let accepted = accepted.iter().map(i32::to_string).collect::<Vec<_>>().join("|");
        script.push(format!(
            "trap 'set -- $? \"${{PIPESTATUS[@]}}\"; [ $1 = 0 ] || \
             for s; do case $s in {accepted}) ;; *) exit $s;; esac; done' EXIT\n"
        ));
    }
    script.push(text);
    // Under sshd, bash would read `.bashrc`, and whatever that prints would become records.
    let options = is_bash.then_some("--norc").into_iter().chain(["-o", "pipefail", "-c", "--"]);
    options.map(OsString::from).chain([script]).collect()
}

/// Looks in the folder, then on the `PATH`. A file that must first be made executable comes last,
/// since it may be data that shares a program's name.
fn find_program(name: &OsStr, request: &Request) -> io::Result<PathBuf> {
    let local = path::absolute(Path::new(&request.folder).join(name))?;
    if is_executable(&local) {
        return Ok(local);
    }
    let own_path = request.env.iter().rfind(|(variable, _)| variable == "PATH");
    let search = own_path.map(|(_, value)| value.clone()).or_else(|| env::var_os("PATH"));
    if let Some(found) = find_on_path(name, search) {
        return Ok(found);
    }
    let Some(file) = fs::metadata(&local).ok().filter(fs::Metadata::is_file) else {
        let (name, folder) = (name.display(), request.folder.display());
        return Err(io::Error::other(format!("{name} is neither in {folder} nor on the PATH")));
    };
    fs::set_permissions(&local, fs::Permissions::from_mode(file.permissions().mode() | 0o100))?;
    Ok(local)
}

fn find_on_path(name: &OsStr, search: Option<OsString>) -> Option<PathBuf> {
    let search = search.filter(|_| !name.as_bytes().contains(&b'/'))?;
    let mut candidates = env::split_paths(&search).map(|folder| folder.join(name));
    candidates.find(|path| path.is_absolute() && is_executable(path))
}

pub(super) fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

/// A command as one would type it.
pub fn describe(command: &Command) -> String {
    match command {
        Command::Shell(text) => text.display().to_string(),
        Command::Arguments(words) => {
            let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
            shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_else(|_| words.join(" "))
        }
    }
}

pub(super) fn describe_status(status: ExitStatus) -> String {
    let name = |number: i32| Signal::try_from(number).ok();
    match (status.code(), status.signal().and_then(name)) {
        (Some(code), _) => match name(code - SIGNAL_BASE) {
            Some(signal) => format!("failed with exit status {code} ({signal})"),
            None => format!("failed with exit status {code}"),
        },
        (None, Some(signal)) => format!("was killed by {signal}"),
        (None, None) => format!("ended with {status}"),
    }
}
