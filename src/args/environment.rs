//! The `PLIMSOLL_*` variables.

use std::env;

use clap::{Args, Command, FromArgMatches};
use plimsoll_common::{Error, Result};

use super::values::complaint;

/// The flags of `A` as the `PLIMSOLL_*` variables set them, for a verb whose arguments are not ours.
pub fn from_environment<A: Args + FromArgMatches>() -> Result<A> {
    let matches = A::augment_args(Command::new("plimsoll")).try_get_matches_from(["plimsoll"]);
    let args = matches.and_then(|matches| A::from_arg_matches(&matches));
    args.map_err(|error| Error::usage(complaint(&error)).about("in the environment"))
}

/// Whether a setting may have come from this variable, which is meant for every command alike.
pub fn is_in_environment(variable: &str) -> bool {
    env::var_os(variable).is_some()
}
