//! Prepares a command's text so that the shell's exit status hides no failure.
//!
//! A pipeline's status does not tell which stage it came from, nor whether a SIGPIPE came from the
//! next stage or from some other pipe. So such stages are judged where they end, inside the shell:
//!
//! ```text
//! sort | head    becomes    ( trap 'status 141, and output unread? exit 0' EXIT; ( sort ) ) | head
//! ```
//!
//! The outer subshell keeps the pipe open while it asks, so the next stage cannot have left
//! because its input ended. Whatever status then reaches Plimsoll is not excused by a later stage.

mod pipelines;
pub(super) mod plain;

use std::{
    ffi::{OsStr, OsString},
    io,
    ops::Range,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use bstr::ByteSlice;

use self::pipelines::Pipelines;
use super::status::{self, CUT_SHORT, NOTHING_FOUND_OR_CRASH};
use crate::executable_for_children;

/// Makes a guard process a mere probe, which succeeds if nobody reads its standard output any more.
pub(super) const PROBE_ARGUMENT: &str = "--task-guard-probe";

/// Programs whose status 1 is an answer, and which give another for an error.
const SEARCH_TOOLS: &[&str] = &[
    "grep",
    "egrep",
    "fgrep",
    "ggrep",
    "zgrep",
    "bzgrep",
    "xzgrep",
    "zstdgrep",
    "pcregrep",
    "pcre2grep",
    "rg",
    "ugrep",
    "diff",
    "cmp",
];

/// The arguments that have a shell run `text`.
pub(super) fn arguments(is_bash: bool, text: &OsStr, ok_exit: &[i32]) -> io::Result<Vec<OsString>> {
    // FreeBSD's `sh` would run a `--` after `-c`, so a blank keeps the text from being an option.
    let mut script = b" ".to_vec();
    if is_bash && !ok_exit.is_empty() && text.as_bytes().contains(&b'|') {
        script.extend(worst_status_trap(ok_exit).into_bytes());
    }
    script.extend(with_judged_stages(text.as_bytes(), ok_exit)?);
    // Under sshd, bash would read `.bashrc`, and whatever that prints would become records.
    let options = is_bash.then_some("--norc").into_iter().chain(["-o", "pipefail", "-c"]);
    Ok(options.map(OsString::from).chain([OsString::from_vec(script)]).collect())
}

/// Whether the text ends in a pipeline with a search, whose status 1 is accepted inside the shell.
pub(super) fn ends_in_search(text: &OsStr) -> bool {
    let text = text.as_bytes();
    pipelines::find(text).is_some_and(|found| !searches(text, &found.last).is_empty())
}

/// `pipefail` gives the last status that is not 0, so an accepted one would hide those before it.
/// This exits with the first that is not accepted, or else with a 1, which needs a closer look.
fn worst_status_trap(ok_exit: &[i32]) -> String {
    let accepted = ok_exit.iter().filter(|&&code| !status::is_crash(code));
    let accepted: String = accepted.map(|code| format!("|{code}")).collect();
    format!(
        "trap 'set -- $? \"${{PIPESTATUS[@]}}\"; [ $1 = 0 ] || {{ \
         for s; do case $s in 0{accepted}) ;; *) exit $s;; esac; done; \
         for s; do [ $s != 1 ] || exit 1; done; }}' EXIT\n"
    )
}

fn with_judged_stages(text: &[u8], ok_exit: &[i32]) -> io::Result<Vec<u8>> {
    let Some(Pipelines { last, others }) = pipelines::find(text) else { return Ok(text.into()) };
    // Elsewhere the text may act on what a search found, as in `grep -q x && ...`.
    let accepts_nothing_found = ok_exit.contains(&NOTHING_FOUND_OR_CRASH);
    let searches = if accepts_nothing_found { searches(text, &last) } else { Vec::new() };
    let mut insertions = Vec::new();
    for pipeline in others.iter().chain([&last]) {
        for (index, stage) in pipeline.iter().enumerate() {
            let is_piped = index + 1 < pipeline.len() && !reads_shell_state(&text[stage.clone()]);
            let is_search = searches.contains(stage);
            if is_piped || is_search {
                let opening = opening(&text[stage.clone()], &judge(is_piped, is_search)?)?;
                insertions.push((stage.start, opening));
                insertions.push((stage.end, b" ) )".to_vec()));
            }
        }
    }
    insertions.sort_by_key(|(place, _)| *place);
    let (mut judged, mut copied) = (Vec::new(), 0);
    for (place, insertion) in insertions {
        judged.extend_from_slice(&text[copied..place]);
        judged.extend(insertion);
        copied = place;
    }
    judged.extend_from_slice(&text[copied..]);
    Ok(judged)
}

/// What stands before a stage that `judge` looks at when it ends.
fn opening(stage: &[u8], judge: &[u8]) -> io::Result<Vec<u8>> {
    // Setting a trap would clear the status of the command before. The `&&` is for `set -e`.
    let (save, restore) = if stage.contains_str("$?") || stage.contains_str("${?") {
        ("plimsoll_status=$?; ", "(exit $plimsoll_status) && :; ")
    } else {
        ("", "")
    };
    let (before, after) = (format!("( {save}trap "), format!(" EXIT; ( {restore}"));
    Ok([before.into_bytes(), quoted(judge)?, after.into_bytes()].concat())
}

/// Shell text that turns the statuses which are no failure of a stage into 0.
fn judge(is_piped: bool, is_search: bool) -> io::Result<Vec<u8>> {
    let mut text = b"case $? in ".to_vec();
    if is_piped {
        text.extend(format!("{CUT_SHORT}) ").into_bytes());
        text.extend(quoted(executable_for_children()?.as_os_str().as_bytes())?);
        text.extend(format!(" {} && exit 0;; ", PROBE_ARGUMENT).into_bytes());
    }
    if is_search {
        text.extend(format!("{NOTHING_FOUND_OR_CRASH}) exit 0;; ").into_bytes());
    }
    text.extend(b"esac");
    Ok(text)
}

fn quoted(word: &[u8]) -> io::Result<Vec<u8>> {
    Ok(shlex::bytes::try_quote(word).map_err(io::Error::other)?.into_owned())
}

/// A judged stage would see the statuses and jobs of its own subshell instead.
fn reads_shell_state(stage: &[u8]) -> bool {
    stage.contains_str("PIPESTATUS") || stage == b"jobs" || stage.starts_with(b"jobs ")
}

/// The stages that run a search tool. There are none if one of them has a redirection that can
/// fail, since the shell gives 1 for that too.
fn searches(text: &[u8], pipeline: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut searches = Vec::new();
    for stage in pipeline {
        let command = text[stage.clone()].replace("2>/dev/null", "").replace("2>&1", "");
        let words = shlex::bytes::split(&command).unwrap_or_default();
        let Some(program) = words.iter().find(|word| !word.contains(&b'=')) else { continue };
        let name = Path::new(OsStr::from_bytes(program)).file_name().unwrap_or_default();
        if SEARCH_TOOLS.iter().any(|tool| name == *tool) {
            if has_redirection(&command) {
                return Vec::new();
            }
            searches.push(stage.clone());
        }
    }
    searches
}

fn has_redirection(command: &[u8]) -> bool {
    let mut quote = None;
    for &byte in command {
        match (quote, byte) {
            (None, b'<' | b'>') => return true,
            (None, b'\'' | b'"') => quote = Some(byte),
            (Some(open), _) if byte == open => quote = None,
            _ => {}
        }
    }
    false
}
