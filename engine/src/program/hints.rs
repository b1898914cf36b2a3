//! The usual first mistakes with a command, which the system's own messages hide.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use bstr::ByteSlice;
use plimsoll_common::job::Command;

use super::{
    Program,
    command::{describe, is_executable},
};

const NOT_FOUND: i32 = 127;
const BUILT_INS: [&str; 7] = ["words", "identity", "first", "count", "sum", "min", "max"];

/// `code` is the program's exit status, if it had one.
pub(super) fn hint(program: &Program<'_>, code: Option<i32>) -> Option<String> {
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
        _ if code == Some(1) && has("grep") => {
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
