//! The usual first mistakes with a command, which the system's own messages hide.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use bstr::ByteSlice;
use plimsoll_common::step::Command;

use super::{
    Program,
    command::{describe, is_executable},
    status::{self, CUT_SHORT, NOT_FOUND, NOTHING_FOUND_OR_CRASH},
};

const BUILT_INS: [&str; 7] = ["words", "identity", "first", "count", "sum", "min", "max"];

/// `code` is the exit status that the program failed with, if that is how it failed.
pub(super) fn hint(program: &Program<'_>, code: Option<i32>) -> Option<String> {
    command_hint(program, code).or_else(|| status_hint(program, code?))
}

/// Why a status that looks harmless is a failure.
fn status_hint(program: &Program<'_>, code: i32) -> Option<String> {
    let is_listed = program.settings.ok_exit.contains(&code);
    let hint = match code {
        CUT_SHORT => {
            "it wrote to a pipe whose reader had gone, such as a helper that died. If a script \
             cuts its own pipeline short with `head`, have it exit with 0"
        }
        NOTHING_FOUND_OR_CRASH if is_listed => {
            "status 1 is also how programs crash, so it is accepted only from a search such as \
             grep, or from a command without one that prints no message"
        }
        _ if is_listed && status::is_crash(code) => {
            "no setting accepts a program that was killed or could not be run"
        }
        _ => return None,
    };
    Some(hint.into())
}

fn command_hint(program: &Program<'_>, code: Option<i32>) -> Option<String> {
    let words = shlex::split(&describe(program.command))?;
    let first_line = |word: &String| first_line(&program.folder.join(word));
    let has_crlf = |word: &&String| {
        first_line(word).is_some_and(|line| line.contains_str("#!") && line.ends_with(b"\r\n"))
    };
    if let Some(script) = words.iter().find(has_crlf) {
        return Some(format!("{script} has Windows line endings (CRLF); save it with LF"));
    }
    let has = |word: &str| words.iter().any(|other| other == word);
    if let Command::Arguments(_) = program.command {
        return has("|").then(|| "no shell runs this command; for a pipeline, use bash -c".into());
    }
    let name = words.first()?;
    let (is_missing, is_path) = (code == Some(NOT_FOUND), name.contains('/'));
    Some(match first_line(name) {
        Some(_) if is_missing && !is_path => {
            format!("to run the file in this folder, write ./{name}")
        }
        Some(_) if is_path && !is_executable(&program.folder.join(name)) => {
            format!("make it executable: chmod +x {name}")
        }
        Some(line) if is_path && name.ends_with(".py") && !line.starts_with(b"#!") => {
            format!("{name} lacks a first line such as #!/usr/bin/env python3")
        }
        None if is_missing && BUILT_INS.contains(&name.as_str()) => {
            format!("did you mean @{name}?")
        }
        None if is_missing && !program.settings.files.is_empty() => {
            "with --file, programs see only the shipped files; ship this one too".into()
        }
        _ if code == Some(1) && has("grep") && !program.settings.ok_exit.contains(&1) => {
            "grep gives 1 when nothing matches; --ok-exit 1 accepts that".into()
        }
        _ => return None,
    })
}

fn first_line(path: &Path) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let file = path.is_file().then(|| File::open(path).ok())??;
    BufReader::new(file.take(256)).read_until(b'\n', &mut line).ok()?;
    Some(line)
}
