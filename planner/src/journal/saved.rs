//! The state that a journal's records add up to, and how much of it a changed job can still use.

use std::collections::BTreeMap;

use plimsoll_common::{
    checksum::Checksummer,
    ids::{AttemptId, JobId, TaskId},
    io::ReadAt,
    parallel,
    summary::{PartFile, PartSummary},
    task::{RunInfo, Sample},
};

use super::{Record, SavedResult, Streamed};
use crate::{
    graph::Role,
    identity::{Difference, Identity},
    shape::Shape,
};

#[derive(Clone, Debug, PartialEq)]
pub struct SavedJob {
    pub id: JobId,
    pub steps: Vec<SavedStep>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SavedStep {
    pub name: String,
    pub identity: Identity,
    pub shape: Shape,
    pub stages: Vec<SavedStage>,
    pub input_ended: bool,
    pub samples: Vec<Sample>,
    pub results: BTreeMap<TaskId, SavedResult>,
    pub streamed: Option<Streamed>,
}

/// The stages that a stage reads, and the role and size of each of its tasks.
type SavedStage = (Vec<u32>, Vec<(Role, u64)>);

/// How much a journal names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SavedWork {
    pub tasks: u64,
    pub bytes: u64,
}

impl SavedWork {
    pub fn add_task(&mut self, runs: &[RunInfo], staged_parts: Option<&Vec<PartSummary>>) {
        let parts = staged_parts.map_or(&[][..], Vec::as_slice);
        let files = parts.iter().flat_map(|part| &part.files);
        self.tasks += u64::from(!runs.is_empty() || !parts.is_empty());
        self.bytes += runs.iter().map(RunInfo::stored_bytes).sum::<u64>();
        self.bytes += files.map(|file| file.checksum.bytes).sum::<u64>();
    }

    pub fn add_stream(&mut self, streamed: Option<Streamed>) {
        if let Some(Streamed { parts, checksum, .. }) = streamed {
            self.tasks += u64::from(parts);
            self.bytes += checksum.bytes;
        }
    }

    pub fn add_step(&mut self, step: &SavedStep) {
        for result in step.results.values() {
            let runs = result.runs.as_deref().unwrap_or_default();
            self.add_task(runs, result.is_staged.then_some(&result.parts));
        }
        self.add_stream(step.streamed);
    }
}

impl SavedJob {
    /// `None` if the record does not fit those before it.
    pub(super) fn apply(job: &mut Option<Self>, record: Record) -> Option<()> {
        if let Record::Job(id) = record {
            *job = Some(Self { id, steps: Vec::new() });
        }
        let steps = &mut job.as_mut()?.steps;
        match record {
            Record::Job(_) => {}
            Record::Step { step, name, identity, shape } => {
                let fresh = SavedStep::new(name, *identity, shape);
                if step.index() == steps.len() {
                    steps.push(fresh);
                } else {
                    *steps.get_mut(step.index())? = fresh;
                }
            }
            Record::Stage { step, inputs, tasks } => {
                steps.get_mut(step.index())?.stages.push((inputs, tasks));
            }
            Record::InputEnded(step) => steps.get_mut(step.index())?.input_ended = true,
            Record::Samples { step, samples } => steps.get_mut(step.index())?.samples = samples,
            Record::Task { step, task, result } => {
                let results = &mut steps.get_mut(step.index())?.results;
                match result {
                    Some(result) => results.insert(task, *result),
                    None => results.remove(&task),
                };
            }
            Record::Streamed { step, streamed } => {
                steps.get_mut(step.index())?.streamed = Some(streamed);
            }
        }
        Some(())
    }

    pub fn runs(&self) -> impl Iterator<Item = &RunInfo> {
        self.steps.iter().flat_map(SavedStep::runs)
    }

    /// What is still right of the step of this name, and what has changed about it.
    pub fn reuse(
        &self,
        name: &str,
        identity: &Identity,
    ) -> (Option<SavedStep>, Option<Difference>) {
        let Some(saved) = self.steps.iter().find(|step| step.name == name) else {
            return (None, None);
        };
        let difference = identity.difference_from(&saved.identity);
        let mut step = saved.clone();
        match &difference {
            None => {}
            Some(Difference::Maps(_)) => return (None, difference),
            Some(Difference::Reducers(_)) => {
                step.results.retain(|_, result| result.parts.is_empty());
                step.streamed = None;
            }
            Some(Difference::Output) => step.forget_staged_parts(),
        }
        (Some(step), difference)
    }
}

impl SavedStep {
    fn new(name: String, identity: Identity, shape: Shape) -> Self {
        Self {
            name,
            identity,
            shape,
            stages: Vec::new(),
            input_ended: false,
            samples: Vec::new(),
            results: BTreeMap::new(),
            streamed: None,
        }
    }

    pub fn runs(&self) -> impl Iterator<Item = &RunInfo> {
        self.results.values().flat_map(|result| result.runs.iter().flatten())
    }

    /// Forgets the staged stream unless `staged` starts with its very bytes: another job may have
    /// written there since. Returns the checksummer of what is kept.
    pub fn verify_stream(&mut self, staged: &dyn ReadAt) -> Checksummer {
        let verified = self.streamed.and_then(|it| Checksummer::verify(staged, it.checksum));
        if verified.is_none() {
            self.streamed = None;
        }
        verified.unwrap_or_default()
    }

    /// Forgets each staged part for which `is_intact` is false.
    pub fn verify_parts(
        &mut self,
        threads: usize,
        is_intact: impl Fn(AttemptId, &PartFile) -> bool + Sync,
    ) {
        let verify = |result: &mut SavedResult| {
            let mut files = result.parts.iter().flat_map(|part| &part.files);
            result.is_staged = files.all(|file| is_intact(result.attempt, file));
        };
        let staged: Vec<_> = self.results.values_mut().filter(|result| result.is_staged).collect();
        parallel::map(staged, threads, verify);
    }

    pub fn forget_staged_parts(&mut self) {
        for result in self.results.values_mut() {
            result.is_staged = false;
        }
        self.streamed = None;
    }
}
