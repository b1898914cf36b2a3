//! The verbs, one module each.

mod cluster;
mod count;
mod generate;
mod plan;
mod probe;
mod run;
mod serve;
mod sort;
mod status;
mod streaming;

use std::{env, ffi::OsString, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser};
use plimsoll_common::Result;

use crate::{
    args::{SharedArgs, job_file, repeats},
    slurm,
    terminal::log,
};

/// A MapReduce engine that stays inside its memory
#[derive(Parser)]
#[command(name = "plimsoll", version, args_override_self = true, max_term_width = 100)]
pub enum Verb {
    /// Run a job: map, sort by key and reduce, with your own programs or built-in ones
    Run(run::RunArgs),
    /// Show the tasks that `run` would make, and why, without running them
    Plan(plan::PlanArgs),
    /// Sort records, with the flags and the output of `LC_ALL=C sort`
    Sort(sort::SortArgs),
    /// Count or sum records by key, as `sort | uniq -c` would
    Count(count::CountArgs),
    /// Run a Hadoop Streaming job, given its own arguments
    Streaming(streaming::StreamingArgs),
    /// Run this node's task server
    Serve(serve::ServeArgs),
    /// Show this machine's cores and memory, and the watermarks it would get
    Probe(probe::ProbeArgs),
    /// Show the cores, pools and tasks of every task node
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

impl Verb {
    /// Exits after `--help`, or with status 2 at a wrong argument.
    pub fn from_command_line() -> Result<Self> {
        let mut arguments: Vec<OsString> = env::args_os().collect();
        let flags = arguments.iter_mut().take_while(|word| *word != "--");
        flags.for_each(keep_equals_as_separator);
        let definition = Self::command();
        let mut command = definition.clone();
        let mut parse = |arguments: &[OsString]| {
            command.try_get_matches_from_mut(arguments).unwrap_or_else(|error| error.exit())
        };
        let mut matches = parse(&arguments);
        if let Some((name @ ("run" | "plan"), given)) = matches.subcommand()
            && let Some(verb) = definition.find_subcommand(name)
        {
            job_file::check_none_among_inputs(verb, given)?;
            if let Some(path) = given.get_one::<PathBuf>("job_file") {
                arguments.splice(2..2, job_file::flags(path, verb, given)?);
                matches = parse(&arguments);
            }
        }
        if let Some(verb) =
            matches.subcommand_name().and_then(|name| definition.find_subcommand(name))
        {
            repeats::check(verb, &arguments[1..])?;
        }
        Ok(Self::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.exit()))
    }

    pub fn run(self) -> Result<ExitCode> {
        if !matches!(self, Self::Serve(_)) {
            log::show_warnings();
        }
        match self {
            Self::Run(args) => run::run(args),
            Self::Plan(args) => plan::run(args),
            Self::Count(args) => count::run(args),
            Self::Sort(args) => sort::run(args),
            Self::Streaming(args) => streaming::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Probe(args) => probe::run(args),
            Self::Status(args) => status::run(args),
            Self::Cluster(args) => cluster::run(args),
            Self::SlurmNode(args) => slurm::run_node(args),
            Self::Generate(args) => generate::run(args),
        }
    }

    /// The exit status of any failure but a wrong argument.
    pub fn failure_status(&self) -> u8 {
        if matches!(self, Self::Sort(_)) { 2 } else { 1 }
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
        Verb::command().debug_assert();
    }
}
