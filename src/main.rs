//! The command line: each verb turns its arguments into a job or a question, and shows the answer.

mod args;
mod compression;
mod execute;
mod launch;
mod pid_file;
mod report;
mod side_file;
mod signals;
mod slurm;
mod terminal;
mod verbs;

use std::process::ExitCode;

use plimsoll_common::ErrorKind;

fn main() -> ExitCode {
    if plimsoll_worker::is_guard() {
        plimsoll_worker::guard_main();
    }
    let (outcome, failure) = match verbs::Verb::from_command_line() {
        Ok(verb) => {
            let failure = verb.failure_status();
            (verb.run(), failure)
        }
        Err(error) => (Err(error), 2),
    };
    match outcome {
        Ok(status) => status,
        Err(error) if error.kind() == ErrorKind::Closed => ExitCode::SUCCESS,
        Err(error) => {
            terminal::say(format_args!("plimsoll: {error}"));
            signals::die_if_received();
            ExitCode::from(if error.kind() == ErrorKind::Usage { 2 } else { failure })
        }
    }
}
