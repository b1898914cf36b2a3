//! Refuses the values that the parser would let pass unused: an empty one, and the first of two.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command, parser::ValueSource};
use plimsoll_common::{Error, Result};

/// `arguments` start with the name of `verb`, which has accepted them already.
pub fn check(verb: &Command, arguments: &[OsString]) -> Result<()> {
    // As in `cluster start`, the flags may belong to a verb within the verb.
    if let Some(inner) = arguments.get(1).and_then(|word| verb.find_subcommand(word)) {
        return check(inner, &arguments[1..]);
    }
    let keep_every_value =
        |flag: Arg| if is_single(&flag) { flag.action(ArgAction::Append) } else { flag };
    let parser = verb.clone().args_override_self(true).mut_args(keep_every_value);
    let matches =
        parser.try_get_matches_from(arguments).map_err(|e| Error::usage(super::complaint(&e)))?;
    for flag in verb.get_arguments() {
        let (id, Some(name)) = (flag.get_id().as_str(), flag.get_long()) else { continue };
        if matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let values: Vec<_> = matches.get_raw(id).into_iter().flatten().collect();
        if values.iter().any(|value| value.is_empty()) {
            return Err(Error::usage(format_args!("--{name} is empty")));
        }
        if is_single(flag)
            && let Some(other) = values.iter().find(|value| **value != values[0])
        {
            return Err(Error::usage(format_args!(
                "--{name} is given twice, as {:?} and {other:?}; it takes one value",
                values[0]
            )));
        }
    }
    Ok(())
}

fn is_single(flag: &Arg) -> bool {
    !flag.is_positional() && matches!(flag.get_action(), ArgAction::Set)
}
