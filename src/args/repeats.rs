//! Looks for the values that the parser would let pass unused: an empty one, and the first of two.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command, parser::ValueSource};
use plimsoll_common::{Error, Result};

use super::values::complaint;

/// These cannot change a result, so a script may override its own defaults by repeating them.
const LAST_WINS: [&str; 24] = [
    "attempts",
    "config",
    "cores",
    "listen",
    "log-format",
    "map-tasks",
    "max-record-size",
    "memory",
    "merge-limit",
    "name",
    "node-timeout",
    "pid-file",
    "report",
    "secret-file",
    "split-limit",
    "split-size",
    "ssh",
    "status-listen",
    "summary",
    "svg",
    "task-memory",
    "task-timeout",
    "tmpdir",
    "work-dir",
];

/// Returns the warnings. `arguments` start with the name of `verb`, which has accepted them already.
pub fn check(verb: &Command, arguments: &[OsString]) -> Result<Vec<String>> {
    // As in `cluster start`, the flags may belong to a verb within the verb.
    if let Some(inner) = arguments.get(1).and_then(|word| verb.find_subcommand(word)) {
        return check(inner, &arguments[1..]);
    }
    let keep_every_value =
        |flag: Arg| if is_single(&flag) { flag.action(ArgAction::Append) } else { flag };
    let parser = verb.clone().args_override_self(true).mut_args(keep_every_value);
    let matches =
        parser.try_get_matches_from(arguments).map_err(|e| Error::usage(complaint(&e)))?;
    let mut warnings = Vec::new();
    for flag in verb.get_arguments() {
        let (id, Some(name)) = (flag.get_id().as_str(), flag.get_long()) else { continue };
        if matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let values: Vec<_> = matches.get_raw(id).into_iter().flatten().collect();
        if values.iter().any(|value| value.is_empty()) {
            return Err(Error::usage(format_args!("--{name} is empty")));
        }
        let Some(last) = values.last().filter(|_| is_single(flag)) else { continue };
        let Some(other) = values.iter().find(|value| *value != last) else { continue };
        let repeat = format!("--{name} is given twice, as {other:?} and {last:?}");
        if !LAST_WINS.contains(&name) {
            return Err(Error::usage(format_args!("{repeat}; it takes one value")));
        }
        warnings.push(format!("{repeat}; the last one counts"));
    }
    Ok(warnings)
}

fn is_single(flag: &Arg) -> bool {
    !flag.is_positional() && matches!(flag.get_action(), ArgAction::Set)
}
