//! Keeps what the user is shown: progress while the job runs, and its summary at the end.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use plimsoll_common::{
    Error, ErrorKind, Result,
    ids::{AttemptId, NodeId, TaskRef},
    summary::{
        AttemptResult, AttemptSummary, JobSummary, NodeSummary, Progress, StepProgress, StepState,
        StepSummary, TaskKind,
    },
    task::Outcome,
};
use plimsoll_wire::session::Report;

use crate::{
    graph::{JobGraph, State},
    plan::{Plan, StepPlan},
};

/// A node's memory samples are thinned to half when there are more.
const MAX_SAMPLES: usize = 2000;
/// Further failures that are retried are only counted.
const MAX_SHOWN_RETRIES: u32 = 5;

struct Running {
    task: TaskRef,
    kind: TaskKind,
    node: NodeId,
    start: Duration,
    read_bytes: u64,
}

#[derive(Default)]
pub(super) struct EventLog {
    summary: JobSummary,
    keep_history: bool,
    /// A node's place in the summary. A server that came back keeps its place.
    places: HashMap<NodeId, usize>,
    running: HashMap<AttemptId, Running>,
    status: Option<String>,
    shown_warnings: HashSet<String>,
    retries: u32,
}

impl EventLog {
    pub fn new(keep_history: bool) -> Self {
        Self { keep_history, ..Self::default() }
    }

    pub fn note_resumed(&mut self, graph: &JobGraph) {
        let tasks = graph.step_ids().flat_map(|step| graph.step(step).tasks());
        let done = tasks.filter(|(_, task)| task.result.is_some() && task.state != State::Wanted);
        self.summary.resumed_tasks = done.count() as u64;
        tracing::warn!(
            "resuming the interrupted job: {} tasks are done",
            self.summary.resumed_tasks
        );
    }

    /// Counts a retry, and tells whether to show it.
    pub fn shows_retry(&mut self) -> bool {
        self.retries += 1;
        self.retries <= MAX_SHOWN_RETRIES
    }

    pub fn node_up(&mut self, node: NodeId, name: &str, report: &Report, now: Duration) {
        let nodes = &mut self.summary.nodes;
        let place = nodes.iter().position(|known| known.name == name).unwrap_or_else(|| {
            let (name, samples) = (name.into(), Vec::new());
            nodes.push(NodeSummary { name, cores: 0, memory_bytes: 0, peak_bytes: 0, samples });
            nodes.len() - 1
        });
        self.places.insert(node, place);
        self.report(node, report, now);
    }

    pub fn name(&self, node: NodeId) -> &str {
        self.places.get(&node).map_or("a node", |&place| &self.summary.nodes[place].name)
    }

    pub fn report(&mut self, node: NodeId, report: &Report, now: Duration) {
        self.show_new_warnings(&report.warnings);
        let Some(&place) = self.places.get(&node) else { return };
        let node = &mut self.summary.nodes[place];
        node.cores = report.status.cores.total;
        node.memory_bytes = report.status.memory.total_bytes;
        node.peak_bytes = node.peak_bytes.max(report.peak_bytes);
        if self.keep_history {
            if node.samples.len() >= MAX_SAMPLES {
                node.samples = node.samples.iter().copied().step_by(2).collect();
            }
            node.samples.push((now, report.status.pools));
        }
        for (attempt, bytes) in &report.progress {
            if let Some(running) = self.running.get_mut(attempt) {
                running.read_bytes = *bytes;
            }
        }
        if report.message.is_some() {
            self.status = report.message.clone();
        }
    }

    fn show_new_warnings(&mut self, warnings: &[String]) {
        for warning in warnings {
            if self.shown_warnings.insert(warning.clone()) {
                tracing::warn!("{warning}");
            }
        }
    }

    pub fn started(
        &mut self,
        attempt: AttemptId,
        task: TaskRef,
        kind: TaskKind,
        node: NodeId,
        now: Duration,
    ) {
        self.running.insert(attempt, Running { task, kind, node, start: now, read_bytes: 0 });
    }

    pub fn finished(&mut self, attempt: AttemptId, outcome: &Result<Outcome>, end: Duration) {
        let Some(Running { task, kind, node, start, .. }) = self.running.remove(&attempt) else {
            return;
        };
        let mut spilled_bytes = 0;
        if let Ok(outcome) = outcome {
            self.show_new_warnings(&outcome.warnings);
            spilled_bytes = outcome.counters.spilled_bytes;
        }
        let result = match outcome.as_ref().map_err(Error::kind) {
            Ok(_) => AttemptResult::Done,
            Err(ErrorKind::Busy) => return,
            Err(ErrorKind::Evicted) => AttemptResult::Evicted,
            Err(ErrorKind::Cancelled) => AttemptResult::Cancelled,
            Err(_) => AttemptResult::Failed,
        };
        self.summary.failed_attempts += u64::from(result == AttemptResult::Failed);
        if self.keep_history {
            let node = self.places[&node];
            let attempt = AttemptSummary { task, kind, node, start, end, result, spilled_bytes };
            self.summary.attempts.push(attempt);
        }
    }

    pub fn progress(&self, plan: &Plan, graph: &JobGraph) -> Progress {
        let read: HashMap<_, _> =
            self.running.values().map(|it| (it.task, it.read_bytes)).collect();
        let steps = plan.steps.iter().map(|step| step_progress(step, graph, &read));
        Progress { steps: steps.collect(), status: self.status.clone() }
    }

    /// Counters come from the graph, which holds one attempt of each task.
    pub fn summary(&self, plan: &Plan, graph: &JobGraph, elapsed: Duration) -> JobSummary {
        let steps = plan.steps.iter().map(|step| step_summary(step, graph)).collect();
        JobSummary { elapsed, steps, ..self.summary.clone() }
    }
}

fn step_progress(step: &StepPlan, job: &JobGraph, read: &HashMap<TaskRef, u64>) -> StepProgress {
    let graph = job.step(step.id);
    let state = match (graph.has_work(), job.has_sources(step.id)) {
        (false, _) => StepState::Done,
        (true, true) => StepState::Running,
        (true, false) => StepState::Waiting,
    };
    let mut progress = StepProgress { name: step.name.clone(), state, ..StepProgress::default() };
    for (id, task) in graph.tasks() {
        let phase = if task.is_map() { &mut progress.map } else { &mut progress.shuffle };
        let is_done = task.state != State::Wanted;
        let read_bytes = read.get(&step.id.task(id)).copied().unwrap_or(0);
        phase.total_tasks += 1;
        phase.done_tasks += u64::from(is_done);
        *phase.total_bytes.get_or_insert(0) += task.bytes;
        phase.done_bytes += if is_done { task.bytes } else { task.bytes.min(read_bytes) };
    }
    if !graph.has_input_ended() {
        progress.map.total_bytes = None;
    }
    progress
}

fn step_summary(step: &StepPlan, job: &JobGraph) -> StepSummary {
    let graph = job.step(step.id);
    let mut summary = StepSummary {
        name: step.name.clone(),
        output: step.spec.output.target.location().cloned(),
        map_tasks: graph.maps().len() as u64,
        shuffle_rounds: graph.rounds(),
        ..StepSummary::default()
    };
    for result in graph.tasks().filter_map(|(_, task)| task.result.as_ref()) {
        summary.counters.add(&result.counters);
        summary.parts.extend_from_slice(&result.parts);
    }
    summary
}
