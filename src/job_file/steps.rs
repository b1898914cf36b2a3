//! The `steps` of a job file.

use clap::Command;
use plimsoll_common::{
    Error, Result,
    config::Entry,
    pipeline::{Pipeline, Step, StepError},
};

use super::{
    section::Section,
    setting::{self, Setting, SettingValue},
};
use crate::steps::{self, Place, Run, VERBS, VerbEntry};

/// The keys of a step that are no flags.
const STEP_KEYS: [&str; 2] = ["verb", "from"];
/// What cannot be the same for all steps.
const NEVER_SHARED: [&str; 2] = ["input", "output"];

/// What reaches every step from outside it.
pub(super) struct Surroundings<'a> {
    pub top: Section<'a>,
    /// The flags about the whole job.
    pub job_flags: &'a Command,
    /// The flags of steps that are on the command line.
    pub given: &'a [Setting],
    pub memory: Option<u64>,
}

/// A step as it is written.
struct Draft<'a> {
    heading: &'a Entry,
    section: Section<'a>,
    verb: &'static VerbEntry,
    flags: Command,
}

pub(super) fn read(list: &Entry, around: &Surroundings<'_>) -> Result<Pipeline> {
    let top = around.top;
    let headings = list.value.entries().unwrap_or_default();
    if headings.is_empty() {
        return Err(top.error(list, "expected a line `NAME:` for each step, indented below it"));
    }
    let drafts = headings.iter().map(|heading| Draft::new(heading, top));
    let drafts = drafts.collect::<Result<Vec<_>>>()?;
    check_shared(&drafts, around)?;

    let mut all = Vec::new();
    for draft in &drafts {
        draft.check_keys(around.job_flags)?;
        all.extend(draft.steps(around)?);
    }
    let locate = |error: StepError| match drafts.iter().find(|it| it.heading.key == error.step) {
        Some(draft) => draft.locate(error),
        None => top.document.locate(list, error.into()),
    };
    let pipeline = steps::pipeline(all).map_err(locate)?;
    check_shared_header(&pipeline, &drafts).map_err(locate)?;
    for step in pipeline.dead_ends() {
        let warning = StepError::new(step, None, "it has no output, and no step reads it");
        tracing::warn!("{}", locate(warning));
    }
    Ok(pipeline)
}

/// Only its author knows whether a program writes a header, so the step that reads it must say.
fn check_shared_header(pipeline: &Pipeline, drafts: &[Draft<'_>]) -> Result<(), StepError> {
    for (id, step) in pipeline.steps().filter(|(_, step)| step.spec.input.header.first_record) {
        let mut sources = pipeline.sources(id).iter().map(|&source| pipeline.step(source));
        let says_so = |draft: &Draft<'_>| {
            let has = |name| draft.section.entry_of_flag(&draft.flags, name).is_some();
            draft.heading.key == step.outer_name() && (has("header") || has("header-to-mappers"))
        };
        if let Some(source) = sources.find(|source| source.spec.runs_programs())
            && !drafts.iter().any(says_so)
        {
            let message = format!(
                "a program writes the records of {}; set header: true in this step if it starts \
                 each part with a header, and header: false if not",
                source.name
            );
            return Err(StepError::new(step, Some("from"), message));
        }
    }
    Ok(())
}

/// Checks the settings that stand beside `steps` or on the command line.
fn check_shared(drafts: &[Draft<'_>], around: &Surroundings<'_>) -> Result<()> {
    let top = around.top;
    let is_used = |key: &str| drafts.iter().any(|it| setting::find(&it.flags, key).is_some());
    let verbs: Vec<_> = VERBS.iter().map(VerbEntry::flags).collect();
    for entry in top.entries {
        if entry.key == "steps" || setting::find(around.job_flags, &entry.key).is_some() {
            continue;
        }
        let flag = verbs.iter().find_map(|flags| setting::find(flags, &entry.key));
        let name = flag.and_then(setting::name_of).unwrap_or(&entry.key);
        if NEVER_SHARED.contains(&name) || STEP_KEYS.contains(&name) {
            return Err(top.error(entry, "it cannot apply to all steps; move it into one"));
        }
        if flag.is_none() {
            let known: Vec<_> = verbs.iter().chain([around.job_flags]).collect();
            return Err(top.unknown(entry, &known, &[]));
        }
        if !is_used(&entry.key) {
            tracing::warn!("{}", top.error(entry, "has no effect: no step's verb takes it"));
        }
    }
    for Setting { name, .. } in around.given {
        if NEVER_SHARED.contains(&name.as_str()) {
            return Err(Error::usage(format_args!(
                "--{name} cannot apply to all steps; set it in a step of the job file"
            )));
        }
        if !is_used(name) {
            tracing::warn!("--{name} has no effect: no step's verb takes it");
        }
    }
    Ok(())
}

impl<'a> Draft<'a> {
    fn new(heading: &'a Entry, top: Section<'a>) -> Result<Self> {
        if heading.key.is_empty() {
            return Err(top.document.locate(heading, Error::usage("a step needs a name")));
        }
        let entries = heading.value.entries();
        let entries =
            entries.map_err(|error| top.document.locate(heading, error.in_step(&heading.key)))?;
        let section = Section { entries, step: &heading.key, ..top };
        let verb = match section.entry("verb") {
            Some(entry) => read_verb(entry).map_err(|error| section.error(entry, error))?,
            None => &const { VerbEntry::of::<Run>() },
        };
        Ok(Self { heading, section, verb, flags: verb.flags() })
    }

    fn check_keys(&self, job_flags: &Command) -> Result<()> {
        let (section, verb) = (self.section, self.verb.name);
        for entry in section.entries {
            let is_among = |flags: &Command| setting::find(flags, &entry.key).is_some();
            if is_among(&self.flags) || STEP_KEYS.contains(&entry.key.as_str()) {
                continue;
            }
            if is_among(job_flags) {
                return Err(section.error(entry, "it is about the whole job; put it beside steps"));
            }
            if let Some(other) = VERBS.iter().find(|other| is_among(&other.flags())) {
                let other = other.name;
                let message =
                    format_args!("it is a setting of {other}, and this step's verb is {verb}");
                return Err(section.error(entry, message));
            }
            return Err(section.unknown(entry, &[&self.flags], &STEP_KEYS));
        }
        Ok(())
    }

    fn steps(&self, around: &Surroundings<'_>) -> Result<Vec<Step>> {
        for name in self.verb.command_only {
            for section in [self.section, around.top] {
                if let Some(entry) = section.entry_of_flag(&self.flags, name) {
                    let verb = self.verb.name;
                    let message = format_args!("it is for the command {verb}, and not for a step");
                    return Err(section.error(entry, message));
                }
            }
        }
        let shared = around.top.settings(&self.flags)?;
        let own = self.section.settings(&self.flags)?;
        let mut given = around.given.to_vec();
        given.retain(|setting| setting::find(&self.flags, &setting.name).is_some());
        let place = Place {
            name: self.heading.key.clone(),
            from: self.sources()?,
            shared_flags: shared.iter().chain(&given).map(|it| format!("--{}", it.name)).collect(),
            memory: around.memory,
        };
        let settings = merge([shared, own, given]);
        let steps = setting::resolve(self.flags.clone(), &settings)
            .and_then(|matches| (self.verb.steps)(&matches, &place));
        steps
            .map_err(|error| self.section.document.locate(self.heading, error.in_step(&place.name)))
    }

    fn sources(&self) -> Result<Vec<String>> {
        let Some(entry) = self.section.entry("from") else { return Ok(Vec::new()) };
        let names = entry.value.texts().map_err(|error| self.section.error(entry, error))?;
        if names.is_empty() {
            return Err(self.section.error(entry, "it names no step"));
        }
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    /// Adds the line of the setting that is wrong, or else that of the step.
    fn locate(&self, error: StepError) -> Error {
        let entry = error.setting.and_then(|name| {
            self.section.entry(name).or_else(|| self.section.entry_of_flag(&self.flags, name))
        });
        match entry {
            Some(entry) => self.section.error(entry, error.message),
            None => self.section.document.locate(self.heading, error.into()),
        }
    }
}

fn read_verb(entry: &Entry) -> Result<&'static VerbEntry> {
    let name = entry.value.text()?;
    steps::find_verb(name).ok_or_else(|| {
        let names: Vec<_> = VERBS.iter().map(|verb| verb.name).collect();
        Error::usage(format_args!("{name:?} is unknown; a step takes one of {}", names.join(", ")))
    })
}

/// Each layer wins over those before it, but a step gets the shipped files of all.
fn merge(layers: [Vec<Setting>; 3]) -> Vec<Setting> {
    let (mut settings, mut files) = (Vec::new(), Vec::new());
    for mut new in layers.into_iter().flatten() {
        if new.name == "file" {
            files.retain(|file| !new.texts().contains(file));
            files.extend_from_slice(new.texts());
            new.value = SettingValue::Texts(files.clone());
        }
        setting::overlay(&mut settings, new);
    }
    settings
}
