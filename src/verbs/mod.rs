//! The command line: each verb turns its arguments into a job or a question, and shows the answer.

mod cluster;
mod generate;
mod job;
mod jobs;
mod plan;
mod probe;
mod serve;
mod sort;
mod status;
mod streaming;

use std::{env, ffi::OsString, process::ExitCode};

use clap::{ArgMatches, Command, Subcommand};
use plimsoll_common::{ErrorKind, Result};

use crate::{
    args::{SharedArgs, repeats},
    signals, slurm,
    steps::{self, Sort, VERBS, Verb},
    terminal::{self, log},
};

/// The verbs that are no steps.
#[derive(Subcommand)]
enum Tool {
    /// Run a Hadoop Streaming job, given its own arguments
    Streaming(streaming::StreamingArgs),
    /// List your jobs, and everyone's on the task nodes: how far each is, or how it ended
    Jobs(jobs::list::JobsArgs),
    /// Show a job's messages, and the standard error of its programs
    Logs(jobs::logs::LogsArgs),
    /// Stop a job as SIGTERM would, keeping its finished work
    Cancel(jobs::cancel::CancelArgs),
    /// Write the report of a job that has run, or still does
    Report(jobs::report::ReportArgs),
    /// Run this node's task server
    Serve(serve::ServeArgs),
    /// Show this machine's cores and memory, and the watermarks it would get
    Probe(probe::ProbeArgs),
    /// Show the cores, pools and tasks of every task node, or serve a page about them
    Status(status::StatusArgs),
    /// Start, stop or reload the task servers of all nodes, through ssh
    Cluster(cluster::ClusterArgs),
    /// The server that --slurm starts on each node
    #[command(hide = true)]
    SlurmNode(SharedArgs),
    /// Write the man pages and shell completions
    #[command(hide = true)]
    Generate(generate::GenerateArgs),
}

/// Runs the `plimsoll` command with this process's arguments.
pub fn command_line() -> ExitCode {
    let mut arguments: Vec<OsString> = env::args_os().collect();
    for word in arguments.iter_mut().take_while(|word| *word != "--") {
        keep_equals_as_separator(word);
    }
    // Defining every verb's flags takes a millisecond, which a small job would notice.
    let definition = match arguments.get(1).and_then(|word| steps::find_verb(word.to_str()?)) {
        Some(verb) => without_verbs().subcommand(job::command(verb)),
        None => definition(),
    };
    // Exits after `--help`, or with status 2 at a wrong argument.
    let matches = definition.clone().get_matches_from(&arguments);
    match run(definition, &arguments, &matches) {
        Ok(status) => status,
        Err(error) if error.kind() == ErrorKind::Closed => ExitCode::SUCCESS,
        Err(error) => {
            terminal::say(format_args!("plimsoll: {error}"));
            signals::die_if_received();
            // As in GNU's sort, 1 means only that `-c` found disorder.
            let is_sort = matches.subcommand_name() == Some(Sort::NAME);
            ExitCode::from(if is_sort || error.kind() == ErrorKind::Usage { 2 } else { 1 })
        }
    }
}

fn without_verbs() -> Command {
    Command::new("plimsoll")
        .version(env!("CARGO_PKG_VERSION"))
        .args_override_self(true)
        .max_term_width(100)
        .subcommand_required(true)
        .arg_required_else_help(true)
}

fn definition() -> Command {
    let command =
        without_verbs().subcommands(VERBS.iter().map(job::command)).subcommand(plan::command());
    Tool::augment_subcommands(command).about(env!("CARGO_PKG_DESCRIPTION")).long_about(None)
}

fn run(definition: Command, arguments: &[OsString], matches: &ArgMatches) -> Result<ExitCode> {
    let (name, flags) = matches.subcommand().expect("the parser requires a verb");
    for warning in repeats::check(&definition, arguments)? {
        terminal::say(format_args!("plimsoll: {warning}"));
    }
    if name != "serve" {
        log::show_warnings();
    }
    if let Some(verb) = steps::find_verb(name) {
        return job::run(verb, flags);
    }
    if name == plan::NAME {
        return plan::run(flags);
    }
    match job::parse(matches)? {
        Tool::Streaming(args) => streaming::run(args),
        Tool::Jobs(args) => jobs::list::run(args),
        Tool::Logs(args) => jobs::logs::run(args),
        Tool::Cancel(args) => jobs::cancel::run(args),
        Tool::Report(args) => jobs::report::run(args),
        Tool::Serve(args) => serve::run(args),
        Tool::Probe(args) => probe::run(args),
        Tool::Status(args) => status::run(args),
        Tool::Cluster(args) => cluster::run(args),
        Tool::SlurmNode(args) => slurm::run_node(args),
        Tool::Generate(args) => generate::run(args, definition),
    }
}

/// `-t=` cuts fields at `=`, but clap takes that sign for syntax unless it is doubled.
fn keep_equals_as_separator(word: &mut OsString) {
    if let [b'-', flags @ .., b't', b'='] = word.as_encoded_bytes()
        && flags.iter().all(|flag| b"bcCdfghiMmnRrsuVz".contains(flag))
    {
        word.push("=");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_clash() {
        definition().debug_assert();
    }
}
