//! Builds the graph from what an earlier run of the job left.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use plimsoll_common::{
    ids::{NodeId, RunId, StepId, TaskId},
    task::RunInfo,
};

use super::{Instruction, Settings, Sink, StepSettings};
use crate::{
    graph::{JobGraph, State, StepGraph, StepNode, TaskResult},
    journal::{SavedResult, SavedStep, Streamed},
};

/// The saved work that a job goes on from.
#[derive(Clone, Debug, Default)]
pub struct Resumed {
    /// For each step, what is still right. Parts count as staged only if they have been verified.
    pub steps: Vec<Option<SavedStep>>,
    /// The nodes that have each saved run, also of steps that have changed.
    pub holders: HashMap<RunId, Vec<NodeId>>,
}

impl Resumed {
    pub(super) fn steps(&self) -> impl Iterator<Item = (StepId, &SavedStep)> {
        (0..).map(StepId).zip(&self.steps).filter_map(|(id, step)| Some((id, step.as_ref()?)))
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.holders.values().flatten().copied()
    }

    pub(super) fn streamed(&self, step: StepId) -> Option<Streamed> {
        self.steps[step.index()].as_ref()?.streamed
    }

    pub(super) fn release_of_unused_runs(&self) -> Vec<Instruction> {
        let used: HashSet<_> =
            self.steps().flat_map(|(_, step)| step.runs()).map(|run| run.id).collect();
        let mut unused = BTreeMap::<NodeId, Vec<RunId>>::new();
        for (run, holders) in self.holders.iter().filter(|(run, _)| !used.contains(run)) {
            for &node in holders {
                unused.entry(node).or_default().push(*run);
            }
        }
        unused.into_iter().map(|(node, runs)| Instruction::Release { node, runs }).collect()
    }

    /// On shared storage every node has every run, and they take turns.
    fn holder(&self, task: TaskId, runs: &[RunInfo]) -> Option<NodeId> {
        let Some(first) = runs.first() else { return Some(NodeId::default()) };
        let has_all = |node: &NodeId| {
            runs.iter().all(|run| self.holders.get(&run.id).is_some_and(|it| it.contains(node)))
        };
        let nodes: Vec<_> = self.holders.get(&first.id)?.iter().copied().filter(has_all).collect();
        nodes.get(task.0 as usize % nodes.len().max(1)).copied()
    }
}

pub(super) fn restore(settings: &Settings, resumed: Option<&Resumed>) -> JobGraph {
    let mut nodes = Vec::new();
    for (id, step) in (0..).map(StepId).zip(&settings.steps) {
        let mut graph = StepGraph::new(step.shape.clone());
        (graph.only_part, graph.places_parts) = (step.only_part, step.sink == Sink::PlacedStream);
        if let Some(resumed) = resumed
            && let Some(saved) = &resumed.steps[id.index()]
        {
            let is_read = settings.steps.iter().any(|other| other.sources.contains(&id));
            restore_step(&mut graph, step, is_read, saved, resumed);
        }
        let wants_output = step.sink != Sink::None;
        nodes.push(StepNode { graph, sources: step.sources.clone(), wants_output });
    }
    JobGraph::new(nodes)
}

fn restore_step(
    graph: &mut StepGraph,
    step: &StepSettings,
    is_read: bool,
    saved: &SavedStep,
    resumed: &Resumed,
) {
    for (inputs, tasks) in &saved.stages {
        graph.add_stage(inputs.clone(), tasks.clone());
    }
    graph.add_samples(saved.samples.clone());
    if saved.input_ended {
        graph.end_input();
    }
    let first_part = graph.output_tasks().next().unwrap_or_default();
    let streamed_parts = saved.streamed.map_or(0, |streamed| streamed.parts);
    for (&id, result) in &saved.results {
        let writes_parts = graph.writes_parts(id);
        let mut is_staged = result.is_staged;
        if step.sink.is_stream() {
            is_staged = writes_parts && id.0 < first_part.0 + streamed_parts;
        }
        let has_lost_parts = writes_parts && step.sink != Sink::None && !is_staged;
        let lacks_dataset = writes_parts && is_read && !has_dataset(result);
        let is_placed = writes_parts && graph.places_parts;
        let runs = result.runs.as_ref().filter(|_| !has_lost_parts && !lacks_dataset && !is_placed);
        let state = match runs.and_then(|runs| Some((resumed.holder(id, runs)?, runs.clone()))) {
            Some((node, runs)) => State::Done { node, runs },
            None => State::Idle,
        };
        let SavedResult { attempt, digest, elapsed, counters, parts, .. } = result.clone();
        graph.restore(
            id,
            TaskResult { attempt, digest, elapsed, counters, parts, is_staged },
            state,
        );
    }
}

/// False if the task ran while no step read its parts.
fn has_dataset(result: &SavedResult) -> bool {
    let stored_parts = result.parts.iter().filter(|part| part.output_bytes > 0).count();
    result.runs.as_ref().is_some_and(|runs| runs.len() == stored_parts)
}
