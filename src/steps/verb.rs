//! What a verb is, and what it is told about its place in a job.

use std::ffi::OsString;

use clap::{ArgMatches, Args, Command};
use plimsoll_common::{
    Error, Result,
    input::{InputSpec, Splitting},
    location::Location,
    pipeline::{Pipeline, Step},
    step::{Layout, StepSpec, Target},
};

use super::validate;
use crate::args::{StepArgs, complaint};

/// A verb's settings. Its flags are also the keys of a step in a job file.
pub trait Verb: Args {
    const NAME: &str;
    /// One line for `--help`.
    const ABOUT: &str;
    /// The long flags that make no sense in a step.
    const COMMAND_ONLY: &[&str] = &[];

    /// The last of the steps has the name of `place`, and the verb's result.
    fn steps(&self, place: &Place) -> Result<Vec<Step>>;

    /// A job of this verb alone.
    fn pipeline(&self) -> Result<Pipeline> {
        Ok(validate::pipeline(self.steps(&Place::default())?)?)
    }
}

/// A [`Verb`], for whoever knows it only by name.
pub struct VerbEntry {
    pub name: &'static str,
    pub about: &'static str,
    pub command_only: &'static [&'static str],
    pub add_flags: fn(Command) -> Command,
    pub steps: fn(&ArgMatches, &Place) -> Result<Vec<Step>>,
}

impl VerbEntry {
    pub const fn of<V: Verb>() -> Self {
        Self {
            name: V::NAME,
            about: V::ABOUT,
            command_only: V::COMMAND_ONLY,
            add_flags: V::augment_args,
            steps: steps_from_flags::<V>,
        }
    }

    pub fn flags(&self) -> Command {
        (self.add_flags)(Command::new(self.name))
    }
}

fn steps_from_flags<V: Verb>(flags: &ArgMatches, place: &Place) -> Result<Vec<Step>> {
    let settings = V::from_arg_matches(flags).map_err(|error| Error::usage(complaint(&error)))?;
    settings.steps(place)
}

/// Where a verb stands in its job. By default it is all of the job.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// The step's name, or nothing if the verb is all of the job.
    pub name: String,
    /// The steps that it reads.
    pub from: Vec<String>,
    /// Flags such as `--env` that were given to all steps, and need not be of use to this one.
    pub shared_flags: Vec<String>,
    /// The job's limit, for sizes that are given as a share of it.
    pub memory: Option<u64>,
}

impl Place {
    pub fn named(name: &str, from: &[&str]) -> Self {
        let from = from.iter().map(|&source| source.to_owned()).collect();
        Self { name: name.to_owned(), from, ..Self::default() }
    }

    pub fn is_whole_job(&self) -> bool {
        self.name.is_empty()
    }

    /// A command without inputs reads standard input. A step does not.
    pub(super) fn input(&self, names: &[OsString]) -> InputSpec {
        let mut locations: Vec<_> = names.iter().map(Location::from).collect();
        if locations.is_empty() && self.is_whole_job() {
            locations.push(Location::stdin());
        }
        InputSpec { locations, ..InputSpec::default() }
    }

    /// One stream. Without a file, a command writes to standard output, and a step writes nothing.
    pub(super) fn stream(&self, file: Option<&OsString>) -> Target {
        match file {
            Some(file) => Target::File(file.into()),
            None if self.is_whole_job() => Target::Stdout,
            None => Target::Unwritten(Layout::OneFile),
        }
    }

    /// The step that stands here. Warns of the `settings` that it has no use for.
    pub(super) fn step(&self, spec: StepSpec, settings: &StepArgs) -> Step {
        if spec.shuffle.is_none() {
            self.warn_unused(&settings.sorting_flags(), "a job without a reducer is not sorted");
        }
        if spec.input.splitting == Splitting::WholeFiles {
            self.warn_unused(&settings.splitting_flags(), "each file is one split");
        }
        if !spec.output.target.is_written() && !self.is_whole_job() {
            let flags = [
                ("--compress", settings.compress.is_some()),
                ("--part-size", settings.folder.part_size.is_some()),
                ("--output-by", settings.folder.output_by.is_some()),
                ("--suffix", settings.folder.suffix.is_some()),
            ];
            self.warn_unused(&flags, "it has no output");
        }
        Step { name: self.name.clone(), from: self.from.clone(), spec }
    }

    /// Warns of each flag that is marked as given. It is for flags that change no result.
    pub(super) fn warn_unused(&self, flags: &[(&str, bool)], reason: &str) {
        for &(flag, is_given) in flags {
            let long = if flag == "-t" { "--field-separator" } else { flag };
            if is_given && !self.shared_flags.iter().any(|shared| shared == long) {
                let warning = Error::usage(format_args!("{flag} has no effect: {reason}"));
                tracing::warn!("{}", warning.in_step(&self.name));
            }
        }
    }
}
