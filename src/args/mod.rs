//! Flags that several verbs share, and their translation into settings.

mod job;
pub mod job_file;
mod keys;
mod records;
pub mod repeats;
mod shared;

use std::{env, net::TcpListener, time::Duration};

use clap::{Args, Command, FromArgMatches};
pub use job::JobArgs;
pub use keys::KeyArgs;
use plimsoll_common::{
    Context, Error, Result, config::parse_address, input::RecordForm, step::StepSpec,
};
pub use records::unescape;
pub use shared::{NodeArgs, SharedArgs};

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

/// Warns of each flag that is marked as given. It is for flags that change no result.
pub fn warn_unused(flags: &[(&str, bool)], reason: &str) {
    for &(flag, is_given) in flags {
        if is_given {
            tracing::warn!("{flag} has no effect: {reason}");
        }
    }
}

/// For a job that cuts no keys from its records, though `-t` may still describe its input.
pub fn warn_of_unused_separator(keys: &KeyArgs, spec: &StepSpec, reason: &str) {
    let describes_input = spec.input.form != RecordForm::Lines || spec.input.header.first_record;
    warn_unused(&[("-t", keys.field_separator.is_some() && !describes_input)], reason);
}

/// Opens `HOST`, `HOST:PORT`, or a bare `PORT` on loopback.
pub fn listen(what: &str, address: &str, default_port: u16) -> Result<TcpListener> {
    let address = match address.trim_start_matches(':').parse::<u16>() {
        Ok(port) if !address.starts_with("::") => format!("127.0.0.1:{port}"),
        _ => parse_address(address, default_port).context(|| what)?,
    };
    TcpListener::bind(&address).context(|| format!("{what}: cannot listen on {address}"))
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| Error::usage("write a time above zero, such as 90s, 10m or 2h"))
}

/// What clap found wrong, without its heading and usage.
fn complaint(error: &clap::Error) -> String {
    let text = error.to_string();
    let first = text.split("\n\n").next().unwrap_or_default();
    first.trim_start_matches("error: ").split_whitespace().collect::<Vec<_>>().join(" ")
}
