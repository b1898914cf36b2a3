//! From a user's command to a process.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt, process::CommandExt},
    path::{self, Path, PathBuf},
    process, thread,
    time::Duration,
};

use nix::{
    libc,
    unistd::{AccessFlags, Pid, access},
};
use plimsoll_common::step::Command;

use super::{
    link::{Request, Streams},
    shell::{self, plain},
};

/// Linux's `sh` often lacks `pipefail`, and no `sh` gives the status of every stage.
const PREFERRED_SHELL: &str = "bash";
const SYSTEM_SHELL: &str = "/bin/sh";

/// Starts the program as the leader of a new process group.
pub(super) fn start(request: &Request, streams: Streams) -> io::Result<Pid> {
    let spawn = |program: &Path, name: &OsStr, arguments: &[OsString]| {
        let [stdin, stdout, stderr] = &streams;
        let mut command = process::Command::new(program);
        command.arg0(name).args(arguments).envs(request.env.iter().cloned());
        command.envs(corrected_pwd(request).map(|folder| ("PWD", folder)));
        command.stdin(stdin.try_clone()?).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let child = command.current_dir(&request.folder).process_group(0).spawn()?;
        io::Result::Ok(Pid::from_raw(child.id() as i32))
    };
    let words = match &request.command {
        Command::Shell(text) => {
            // The shell judges accepted statuses. And if a program cannot be started, the shell
            // knows another way or says why.
            if request.ok_exit.is_empty()
                && let Some((name, arguments)) = plain::words(text)
                && let Some(program) = find_as_shell_would(name, request)
                && let Ok(leader) = spawn(&program, name, &arguments)
            {
                return Ok(leader);
            }
            let shell = find_on_path(PREFERRED_SHELL.as_ref(), env::var_os("PATH"));
            let shell = shell.unwrap_or_else(|| SYSTEM_SHELL.into());
            let name = shell.file_name().unwrap_or_default();
            let arguments = shell::arguments(name == PREFERRED_SHELL, text, &request.ok_exit)?;
            return spawn(&shell, name, &arguments);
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

/// Looks in the folder, then on the `PATH`. A file that must first be made executable comes last,
/// since it may be data that shares a program's name.
fn find_program(name: &OsStr, request: &Request) -> io::Result<PathBuf> {
    let local = path::absolute(Path::new(&request.folder).join(name))?;
    if is_executable(&local) {
        return Ok(local);
    }
    if let Some(found) = find_on_path(name, variable("PATH", request)) {
        return Ok(found);
    }
    let Some(file) = fs::metadata(&local).ok().filter(fs::Metadata::is_file) else {
        let (name, folder) = (name.display(), request.folder.display());
        return Err(io::Error::other(format!("{name} is neither in {folder} nor on the PATH")));
    };
    fs::set_permissions(&local, fs::Permissions::from_mode(file.permissions().mode() | 0o100))?;
    Ok(local)
}

/// `None` where a shell might run something else.
fn find_as_shell_would(name: &OsStr, request: &Request) -> Option<PathBuf> {
    let mut variables = env::vars_os().chain(request.env.iter().cloned());
    let search = variable("PATH", request)?;
    if variables.any(|(variable, _)| plain::steers_bash(&variable))
        || !env::split_paths(&search).all(|folder| folder.is_absolute())
    {
        return None;
    }
    if name.as_bytes().contains(&b'/') {
        Some(name.into())
    } else {
        find_on_path(name, Some(search))
    }
}

/// What a shell would put in `PWD`, unless that names the program's folder already.
fn corrected_pwd(request: &Request) -> Option<PathBuf> {
    let folder = fs::canonicalize(&request.folder).ok()?;
    let pwd = variable("PWD", request).map(PathBuf::from).filter(|pwd| pwd.is_absolute());
    let is_right = pwd.is_some_and(|pwd| fs::canonicalize(pwd).is_ok_and(|pwd| pwd == folder));
    (!is_right).then_some(folder)
}

/// The value that the program will see.
fn variable(name: &str, request: &Request) -> Option<OsString> {
    let own = request.env.iter().rfind(|(variable, _)| variable == name);
    own.map(|(_, value)| value.clone()).or_else(|| env::var_os(name))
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
