//! The `PLIMSOLL_*` variables.

use std::{env, ffi::OsString};

use clap::{Args, Command, FromArgMatches};
use plimsoll_common::{Error, Result};

use super::values::complaint;

/// The flags of `A` as `flags` and the `PLIMSOLL_*` variables set them, for a caller whose
/// arguments are not ours.
pub fn from_environment<A: Args + FromArgMatches>(flags: Vec<OsString>) -> Result<A> {
    let origin = if flags.is_empty() { "in the environment" } else { "in the session's settings" };
    let command = A::augment_args(Command::new("plimsoll").no_binary_name(true));
    let args = command.try_get_matches_from(flags).and_then(|flags| A::from_arg_matches(&flags));
    args.map_err(|error| Error::usage(complaint(&error)).about(origin))
}

/// Whether a setting may have come from this variable, which is meant for every command alike.
pub fn is_in_environment(variable: &str) -> bool {
    env::var_os(variable).is_some()
}
