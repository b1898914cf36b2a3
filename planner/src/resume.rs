//! Finds what earlier runs of a job have left, and decides how much of it this run may use.

use std::path::Path;

use plimsoll_common::{
    Context, Error, Result,
    ids::{JobId, StepId},
    pipeline::Pipeline,
    size::Size,
    step::Mapper,
    task::RunInfo,
};
use plimsoll_storage::Storage;
use plimsoll_wire::session::run_folder;

use crate::{
    driver::JournalUse,
    identity::{Difference, Identity, hash},
    journal::{self, JournalFile, SavedJob, SavedStep, SavedWork},
    listing::Listing,
    options::{JobOptions, SavedWorkUse},
    receipt::{Receipt, output_key},
    replay::{Replay, Subject},
};

#[derive(Default)]
pub(crate) struct EarlierRun {
    /// `None` for a job that could never resume.
    pub journal: Option<JournalFile>,
    pub saved: Option<Reusable>,
    /// An interrupted job whose work is of no more use.
    pub replaces: Option<JobId>,
    /// What to tell the user, once the outputs are claimed.
    pub messages: Vec<String>,
}

pub(crate) struct Reusable {
    pub job: JobId,
    /// For each step of the pipeline, what is still right.
    pub steps: Vec<Option<SavedStep>>,
    /// Every run that the journal names, also of steps that have changed.
    pub runs: Vec<RunInfo>,
}

impl EarlierRun {
    /// Changes nothing: until the outputs are claimed, the journal may be that of a running job.
    pub fn find(
        pipeline: &Pipeline,
        listing: &Listing,
        options: &JobOptions,
        storage: &Storage,
        tmpdir: &Path,
    ) -> Result<Self> {
        if let Some(folder) = &options.work_dir {
            std::fs::create_dir_all(folder).map_err(Error::usage).context(|| folder.display())?;
            plimsoll_memory::sweep(folder);
        }
        if options.inputs_are_temporary || !listing.is_repeatable() {
            return Ok(Self::default());
        }
        let root = options.work_dir.as_deref().unwrap_or(tmpdir);
        let keys = job_keys(pipeline, listing, storage);
        let mut journals = keys.iter().map(|&key| JournalFile::new(root, key));
        let found = journals.find(JournalFile::exists);
        let mut journal = found.unwrap_or_else(|| JournalFile::new(root, keys[0]));
        let bytes = journal.read();
        let mut earlier = Self { journal: Some(journal), ..Self::default() };
        let Some(bytes) = bytes else { return Ok(earlier) };
        match journal::decode(&bytes) {
            Ok(saved) if options.saved_work == SavedWorkUse::Discard => {
                earlier.replaces = Some(saved.id);
            }
            Ok(saved) => earlier.reuse(&saved, pipeline, listing, options)?,
            Err(unreadable) => {
                earlier.start_afresh(journal::job_of_first_format(&bytes), unreadable)
            }
        }
        Ok(earlier)
    }

    /// A replay writes its task's output anew, and runs a map task from its input.
    pub fn narrow_to(&mut self, pipeline: &Pipeline, replay: &Replay) {
        (self.replaces, self.messages) = (None, Vec::new());
        let Some(saved) = &mut self.saved else { return };
        for ((_, step), saved) in pipeline.steps().zip(&mut saved.steps) {
            if step.name == replay.step && matches!(replay.subject, Subject::Map(_)) {
                *saved = None;
            } else if let Some(saved) = saved {
                saved.forget_staged_parts();
            }
        }
    }

    /// Once the outputs are claimed: clears away a journal that will not be used, and says why.
    pub fn settle(&mut self, is_replay: bool) -> JournalUse {
        for message in &self.messages {
            tracing::warn!("{message}");
        }
        match &mut self.journal {
            None => JournalUse::None,
            Some(_) if is_replay => JournalUse::ReadOnly,
            Some(journal) => {
                if self.saved.is_none() {
                    journal.remove();
                }
                JournalUse::ReadWrite
            }
        }
    }

    /// Removes the journal, and the runs that this machine sees.
    pub fn remove_all(&mut self, options: &JobOptions, tmpdir: &Path) {
        if let Some(job) = self.saved.as_ref().map(|saved| saved.job).or(self.replaces) {
            run_folder(options.work_dir.as_deref().unwrap_or(tmpdir), job).discard();
        }
        if let Some(journal) = &mut self.journal {
            journal.remove();
        }
    }

    fn start_afresh(&mut self, job: Option<JobId>, reason: impl std::fmt::Display) {
        (self.saved, self.replaces) = (None, job);
        self.messages =
            vec![format!("starting afresh rather than resuming the interrupted job: {reason}")];
    }

    fn reuse(
        &mut self,
        saved: &SavedJob,
        pipeline: &Pipeline,
        listing: &Listing,
        options: &JobOptions,
    ) -> Result<()> {
        let (mut steps, mut work, mut first_change) = (Vec::new(), SavedWork::default(), None);
        for (id, step) in pipeline.steps() {
            let (reusable, difference) = saved.reuse(&step.name, &listing.identities[id.index()]);
            if let Some(reusable) = &reusable {
                work.add_step(reusable);
            }
            steps.push(reusable);
            let (change, consequence) = match difference {
                None => continue,
                Some(Difference::Maps(subject)) => (subject.to_string(), "all its tasks"),
                Some(Difference::Reducers(subject)) => (subject.to_string(), "the reduce tasks"),
                Some(Difference::Output) => ("the output has changed".into(), "its last tasks"),
            };
            let change = Error::usage(change).in_step(&step.name);
            self.messages.push(format!("{change}, so {consequence} run again"));
            first_change.get_or_insert(change.to_string());
        }
        if work.tasks == 0 {
            self.start_afresh(
                Some(saved.id),
                first_change.unwrap_or("its steps have changed".into()),
            );
            return Ok(());
        }
        let is_asked = options.saved_work == SavedWorkUse::Resume || options.replay.is_some();
        if pipeline.runs_programs() && !is_asked {
            let (go_on, discard) = match options.command_line {
                Some(_) => ("add --resume", "--fresh"),
                None => ("set the session's resume to true", "to false"),
            };
            return Err(Error::usage(format_args!(
                "an earlier run of this job has saved {}: {go_on} to go on from there, or \
                 {discard} to discard that and start again",
                describe(work)
            )));
        }
        self.saved = Some(Reusable { job: saved.id, steps, runs: saved.runs().copied().collect() });
        Ok(())
    }
}

/// "6 finished tasks (1.2 GiB)".
pub(crate) fn describe(work: SavedWork) -> String {
    let plural = if work.tasks == 1 { "" } else { "s" };
    format!("{} finished task{plural} ({})", work.tasks, Size(work.bytes))
}

/// A job is known by any of its outputs, so that it may gain one before it resumes. One that writes
/// to standard output is known by its command.
fn job_keys(pipeline: &Pipeline, listing: &Listing, storage: &Storage) -> Vec<u128> {
    let outputs = pipeline.steps().filter_map(|(_, step)| step.spec.output.target.location());
    let mut keys: Vec<_> = outputs.map(|location| output_key(storage, location)).collect();
    if keys.is_empty() {
        let Identity { maps, reducers, output } = &listing.identities[0];
        // A chain of calls is known by its start, so that its later functions can be mended.
        let is_chain = matches!(pipeline.step(StepId(0)).spec.mapper, Mapper::Calls(_));
        let rest = (!is_chain).then_some((reducers, output));
        keys.push(hash(&(&storage.settings().folder, &maps[0], rest)));
    }
    keys
}

/// What `--resume` makes of an output that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OutputState {
    /// It is not there, or is not what its step would write now.
    Stale,
    /// It stays as it is.
    Current,
    /// It is current, but is replaced all the same. It comes from a step that may run again for
    /// another output, and might write something else this time.
    Entangled,
}

pub(crate) fn output_states(
    pipeline: &Pipeline,
    listing: &Listing,
    options: &JobOptions,
    storage: &Storage,
) -> Vec<OutputState> {
    let mut states = vec![OutputState::Stale; listing.steps.len()];
    let is_asked = options.saved_work == SavedWorkUse::Resume && options.replay.is_none();
    if !is_asked || options.inputs_are_temporary || !listing.is_repeatable() {
        return states;
    }
    let mut outputs = Vec::new();
    for (id, step) in pipeline.steps().filter(|(_, step)| step.spec.output.target.is_written()) {
        let receipt =
            Receipt::of(storage, &step.spec.output.target, &listing.identities[id.index()]);
        if receipt.is_some_and(|receipt| receipt.is_current(storage)) {
            states[id.index()] = OutputState::Current;
        }
        outputs.push((id, unrepeatable_steps_behind(pipeline, id)));
    }
    // Replacing one output may entangle the next.
    loop {
        let remade = outputs.iter().filter(|(id, _)| states[id.index()] != OutputState::Current);
        let rerun: Vec<_> = remade.flat_map(|(_, programs)| programs).collect();
        let is_entangled = |(id, programs): &&(StepId, Vec<StepId>)| {
            states[id.index()] == OutputState::Current
                && programs.iter().any(|it| rerun.contains(&it))
        };
        match outputs.iter().find(is_entangled) {
            Some((id, _)) => states[id.index()] = OutputState::Entangled,
            None => return states,
        }
    }
}

/// The steps that may give another result each time, among `id` and all that it reads, directly or not.
fn unrepeatable_steps_behind(pipeline: &Pipeline, id: StepId) -> Vec<StepId> {
    let mut behind = vec![id];
    for step in (0..=id.0).rev().map(StepId) {
        if behind.contains(&step) {
            behind.extend(pipeline.sources(step));
        }
    }
    behind.retain(|&step| pipeline.step(step).spec.is_unrepeatable());
    behind
}
