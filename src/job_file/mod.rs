//! Reads a job file into a pipeline. Its keys are the long flags of the verbs and of the job.

mod section;
mod setting;
mod steps;

use std::path::Path;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use plimsoll_common::{Context, Error, Result, config::Document, pipeline::Pipeline, size::MIB};

use self::{
    section::Section,
    setting::{Setting, SettingValue},
    steps::Surroundings,
};
use crate::{
    args::{JobArgs, complaint},
    steps::{Place, Run, VerbEntry},
};

const RUN: VerbEntry = VerbEntry::of::<Run>();

pub struct JobFile {
    pub pipeline: Pipeline,
    /// What the file and the environment say about the whole job.
    pub job: JobArgs,
}

impl JobFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::interpret(path, &Document::read(path)?, Vec::new(), &[])
    }

    /// The flags of `run` that are on the `command_line` win over the file's settings.
    pub(crate) fn read_under(path: &Path, command_line: &ArgMatches) -> Result<Self> {
        let document = Document::read(path).map_err(|error| {
            if is_yaml(path) {
                return error;
            }
            error.with_note("  this was taken for a job file: name inputs with -i, and quote a command that has arguments")
        })?;
        let for_job = Setting::given(&job_flags(), command_line);
        Self::interpret(path, &document, for_job, &Setting::given(&RUN.flags(), command_line))
    }

    /// Whether `path` holds only what a job file could.
    pub(crate) fn is_at(path: &Path) -> bool {
        // A file of data may be huge, or a pipe.
        let is_small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MIB);
        if !is_yaml(path) || !is_small {
            return false;
        }
        let Ok(document) = Document::read(path) else { return false };
        let flags = JobArgs::augment_args(RUN.flags());
        let is_known = |key: &str| key == "steps" || setting::find(&flags, key).is_some();
        !document.entries().is_empty()
            && document.entries().iter().all(|entry| is_known(&entry.key))
    }

    fn interpret(
        path: &Path,
        document: &Document,
        given_to_job: Vec<Setting>,
        given: &[Setting],
    ) -> Result<Self> {
        let (top, job_flags) = (Section::top(document), job_flags());
        let job = job_settings(path, top, given_to_job)?;
        let around = Surroundings { top, job_flags: &job_flags, given, memory: job.shared.memory };
        let pipeline = match top.entry("steps") {
            Some(list) => steps::read(list, &around)?,
            None => single_step(path, &around)?,
        };
        Ok(Self { pipeline, job })
    }
}

fn job_flags() -> Command {
    JobArgs::augment_args(Command::new("job"))
}

fn job_settings(path: &Path, top: Section<'_>, given: Vec<Setting>) -> Result<JobArgs> {
    let flags = job_flags();
    let mut settings = top.settings(&flags)?;
    for flag in given {
        setting::overlay(&mut settings, flag);
    }
    let matches = setting::resolve(flags.clone(), &settings).context(|| path.display())?;
    // No flag says "off", so `false` cannot beat a variable.
    for off in settings.iter().filter(|setting| setting.value == SettingValue::Switch(false)) {
        if let Some(flag) = setting::find(&flags, &off.name)
            && let Some(variable) = flag.get_env()
            && let Some(entry) = top.entry_of_flag(&flags, &off.name)
            && matches.get_flag(flag.get_id().as_str())
        {
            let message = format_args!("is off, but {} turns it on", variable.display());
            return Err(top.error(entry, message));
        }
    }
    JobArgs::from_arg_matches(&matches).map_err(|error| Error::usage(complaint(&error)))
}

/// A file without `steps` is one step of `run`.
fn single_step(path: &Path, around: &Surroundings<'_>) -> Result<Pipeline> {
    let flags = RUN.flags();
    let known = [&flags, around.job_flags];
    for entry in around.top.entries {
        if known.iter().all(|flags| setting::find(flags, &entry.key).is_none()) {
            return Err(around.top.unknown(entry, &known, &["steps"]));
        }
    }
    let mut settings = around.top.settings(&flags)?;
    for flag in around.given {
        setting::overlay(&mut settings, flag.clone());
    }
    let matches = setting::resolve(flags, &settings).context(|| path.display())?;
    let place = Place { memory: around.memory, ..Place::default() };
    Ok(crate::steps::pipeline((RUN.steps)(&matches, &place)?)?)
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}
