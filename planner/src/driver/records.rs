//! Turns what has changed in the graph into the journal's records.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use plimsoll_common::{
    ids::{AttemptId, StepId, TaskId},
    task::RunInfo,
};

use super::{Settings, Sink, StepSettings};
use crate::{
    graph::{JobGraph, StepGraph, Task},
    journal::{Record, SavedResult, SavedStep, SavedWork, Streamed},
};

/// What is known to be on disk.
#[derive(Default)]
pub(super) struct Durable {
    pub runs: HashMap<AttemptId, Vec<RunInfo>>,
    /// The attempts whose parts of a folder are synced.
    pub parts: HashSet<AttemptId>,
    /// The attempts whose work can never be saved.
    pub hopeless: HashSet<AttemptId>,
}

/// How far the journal is behind one step.
#[derive(Default)]
pub(super) struct StepRecords {
    /// The tasks whose result is not yet recorded in full.
    pub changed: BTreeSet<TaskId>,
    /// How much of the step's stream is synced.
    pub streamed: Option<Streamed>,
    pub has_failed_sync: bool,
    /// `None` until the step has its first record.
    recorded: Option<Recorded>,
}

#[derive(Default)]
struct Recorded {
    stages: u32,
    input_ended: bool,
    sample_weight: u64,
    streamed: Option<Streamed>,
}

impl Durable {
    /// Runs that no node has offered stay named: their node may be back for the next run.
    pub fn adopt(&mut self, saved: &SavedStep) {
        for result in saved.results.values() {
            if let Some(runs) = result.runs.as_ref().filter(|runs| !runs.is_empty()) {
                self.runs.insert(result.attempt, runs.clone());
            }
            if result.is_staged && !result.parts.is_empty() {
                self.parts.insert(result.attempt);
            }
        }
    }

    /// Tells of any task of `graph` whether it has runs that should be saved and are not.
    pub fn lacks_runs(&self, graph: &StepGraph) -> impl FnMut(TaskId) -> bool {
        // The answer takes a walk over all inputs, and is the same for a whole stage.
        let mut stages_from_saved = HashMap::default();
        move |id| {
            let task = graph.task(id);
            let Some(result) = &task.result else { return false };
            let follows_from_saved = || graph.follows_from_saved(id, &|it| self.has_runs_of(it));
            let mut can_go_unsaved = || {
                graph.is_transient(id)
                    && (graph.writes_parts(id)
                        || *stages_from_saved.entry(task.stage).or_insert_with(follows_from_saved))
            };
            !task.runs().is_empty()
                && !self.runs.contains_key(&result.attempt)
                && !self.hopeless.contains(&result.attempt)
                && !can_go_unsaved()
        }
    }

    fn has_runs_of(&self, task: &Task) -> bool {
        let made_none = task.state.is_done() && task.runs().is_empty();
        made_none || task.result.as_ref().is_some_and(|it| self.runs.contains_key(&it.attempt))
    }

    pub fn lacks_parts(&self, task: &Task) -> bool {
        let Some(result) = task.result.as_ref().filter(|result| result.is_staged) else {
            return false;
        };
        !result.parts.is_empty()
            && !self.parts.contains(&result.attempt)
            && !self.hopeless.contains(&result.attempt)
    }

    /// The records that bring the journal up to date, or with `is_whole`, that make a new one.
    pub fn records(
        &self,
        settings: &Settings,
        graph: &JobGraph,
        steps: &mut [StepRecords],
        is_whole: bool,
    ) -> Vec<Record> {
        let mut records = Vec::new();
        if is_whole {
            records.push(Record::Job(settings.job));
        }
        for (id, behind) in graph.step_ids().zip(steps) {
            let (step, graph) = (&settings.steps[id.index()], graph.step(id));
            if is_whole {
                behind.recorded = None;
                let finished = graph.tasks().filter(|(_, task)| task.result.is_some());
                behind.changed.extend(finished.map(|(task, _)| task));
            }
            record_structure(id, step, graph, behind, &mut records);
            for &task in &behind.changed {
                let result = self.saved_result(graph.task(task), step.sink);
                records.push(Record::Task { step: id, task, result });
            }
            let mut lacks_runs = self.lacks_runs(graph);
            behind.changed.retain(|&task| {
                lacks_runs(task) || step.sink == Sink::Folder && self.lacks_parts(graph.task(task))
            });
        }
        records
    }

    fn saved_result(&self, task: &Task, sink: Sink) -> Option<Box<SavedResult>> {
        let result = task.result.as_ref()?;
        let runs = match self.runs.get(&result.attempt) {
            Some(runs) => Some(runs.clone()),
            None if task.state.is_done() && task.runs().is_empty() => Some(Vec::new()),
            None => None,
        };
        Some(Box::new(SavedResult {
            attempt: result.attempt,
            digest: result.digest,
            elapsed: result.elapsed,
            counters: result.counters.clone(),
            parts: result.parts.clone(),
            runs,
            is_staged: sink == Sink::Discard || self.parts.contains(&result.attempt),
        }))
    }

    pub fn saved_work(&self, graph: &JobGraph, steps: &[StepRecords]) -> SavedWork {
        let mut work = SavedWork::default();
        for (id, behind) in graph.step_ids().zip(steps) {
            for result in graph.step(id).tasks().filter_map(|(_, task)| task.result.as_ref()) {
                let runs = self.runs.get(&result.attempt).map_or(&[][..], Vec::as_slice);
                let is_staged = self.parts.contains(&result.attempt);
                work.add_task(runs, is_staged.then_some(&result.parts));
            }
            work.add_stream(behind.streamed);
        }
        work
    }
}

/// Records the step itself, its new stages, and how far its input and its stream have come.
fn record_structure(
    step: StepId,
    settings: &StepSettings,
    graph: &StepGraph,
    behind: &mut StepRecords,
    records: &mut Vec<Record>,
) {
    let recorded = behind.recorded.get_or_insert_with(|| {
        let (name, identity) = (settings.name.clone(), Box::new(settings.identity.clone()));
        records.push(Record::Step { step, name, identity, shape: graph.shape.clone() });
        Recorded::default()
    });
    for stage in recorded.stages..graph.stage_count() {
        let (inputs, tasks) = graph.stage(stage);
        records.push(Record::Stage { step, inputs, tasks });
    }
    recorded.stages = graph.stage_count();
    if graph.has_input_ended() && !recorded.input_ended {
        recorded.input_ended = true;
        records.push(Record::InputEnded(step));
    }
    // Samples only choose key ranges, so it is enough that they stand for most of the data.
    let weight: u64 = graph.samples().iter().map(|sample| sample.weight).sum();
    if weight > recorded.sample_weight + recorded.sample_weight / 16 {
        recorded.sample_weight = weight;
        records.push(Record::Samples { step, samples: graph.samples().to_vec() });
    }
    if let Some(streamed) = behind.streamed.filter(|_| behind.streamed != recorded.streamed) {
        recorded.streamed = Some(streamed);
        records.push(Record::Streamed { step, streamed });
    }
}
