//! The commands that run a job: each verb of the library, and `run` with a job file.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};
use plimsoll_common::{Error, Result, pipeline::Pipeline};

use super::sort;
use crate::{
    args::{JobArgs, complaint},
    execute::execute_pipeline,
    job_file::JobFile,
    steps::{self, Place, Run, Sort, Verb, VerbEntry},
};

const JOB_FILE: &str = "job_file";

pub fn command(verb: &VerbEntry) -> Command {
    let command = match verb.name {
        Run::NAME => add_run_flags(Command::new(verb.name)),
        _ => JobArgs::augment_args(verb.flags()),
    };
    command.about(verb.about).long_about(None)
}

pub fn add_run_flags(command: Command) -> Command {
    let job_file = Arg::new(JOB_FILE)
        .value_name("JOB.yaml")
        .value_parser(value_parser!(PathBuf))
        .help("A file with the same settings as these flags, or with several steps; flags win");
    JobArgs::augment_args(Run::augment_args(command.arg(job_file)))
}

pub fn run(verb: &VerbEntry, matches: &ArgMatches) -> Result<ExitCode> {
    let (pipeline, job) = match verb.name {
        Sort::NAME => return sort::run(parse(matches)?, parse(matches)?),
        Run::NAME => read_run(matches)?,
        _ => read_flags(verb, matches)?,
    };
    execute_pipeline(pipeline, &JobArgs { verb: Some(verb.name.into()), ..job })
}

/// The job that the arguments of `run` describe.
pub fn read_run(matches: &ArgMatches) -> Result<(Pipeline, JobArgs)> {
    check_no_job_file_among_inputs(matches)?;
    match matches.get_one::<PathBuf>(JOB_FILE) {
        Some(path) => JobFile::read_under(path, matches).map(|file| (file.pipeline, file.job)),
        None => read_flags(&VerbEntry::of::<Run>(), matches),
    }
}

pub fn parse<A: FromArgMatches>(matches: &ArgMatches) -> Result<A> {
    A::from_arg_matches(matches).map_err(|error| Error::usage(complaint(&error)))
}

fn read_flags(verb: &VerbEntry, matches: &ArgMatches) -> Result<(Pipeline, JobArgs)> {
    let job: JobArgs = parse(matches)?;
    let place = Place { memory: job.shared.memory, ..Place::default() };
    Ok((steps::pipeline((verb.steps)(matches, &place)?)?, job))
}

/// `-i` takes every word after it, so in `-i logs job.yaml` the job file would be read as data.
fn check_no_job_file_among_inputs(matches: &ArgMatches) -> Result<()> {
    for words in matches.get_occurrences::<OsString>("inputs").into_iter().flatten() {
        if let Some(path) = words.skip(1).last().map(Path::new)
            && JobFile::is_at(path)
        {
            return Err(Error::usage(format_args!(
                "{} is a job file, but stands among the inputs; \
                 put it before -i, or give it a -i of its own to read it as data",
                path.display()
            )));
        }
    }
    Ok(())
}
