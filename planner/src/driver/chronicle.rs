//! What the user is told: progress while the job runs, its summary, and why a task failed.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
    time::Duration,
};

use plimsoll_common::{
    Error, ErrorKind, Result,
    ids::{AttemptId, NodeId, TaskId},
    input::{Piece, Source},
    summary::{AttemptResult, AttemptSummary, JobSummary, NodeSummary, Progress, TaskKind},
    task::Outcome,
};
use plimsoll_taskserver::session::Report;

use crate::{
    graph::{Graph, Role, State},
    replay::{Replay, Subject},
    scheduler::Scheduler,
};

/// A node's memory samples are thinned to half when there are more.
const MAX_SAMPLES: usize = 2000;
const SHOWN_PIECES: usize = 3;

struct Running {
    task: TaskId,
    kind: TaskKind,
    node: NodeId,
    start: Duration,
    read_bytes: u64,
}

#[derive(Default)]
pub(super) struct Chronicle {
    pub summary: JobSummary,
    keep_history: bool,
    /// A node's place in the summary. A server that came back keeps its place.
    places: HashMap<NodeId, usize>,
    running: HashMap<AttemptId, Running>,
    status: Option<String>,
    shown_warnings: HashSet<String>,
}

impl Chronicle {
    pub fn new(keep_history: bool) -> Self {
        Self { keep_history, ..Self::default() }
    }

    pub fn node_up(&mut self, node: NodeId, name: &str) {
        let nodes = &mut self.summary.nodes;
        let place = nodes.iter().position(|known| known.name == name).unwrap_or_else(|| {
            let (name, samples) = (name.into(), Vec::new());
            nodes.push(NodeSummary { name, cores: 0, memory_bytes: 0, peak_bytes: 0, samples });
            nodes.len() - 1
        });
        self.places.insert(node, place);
    }

    pub fn name(&self, node: NodeId) -> &str {
        &self.summary.nodes[self.places[&node]].name
    }

    fn show_new_warnings(&mut self, warnings: &[String]) {
        for warning in warnings {
            if self.shown_warnings.insert(warning.clone()) {
                tracing::warn!("{warning}");
            }
        }
    }

    pub fn report(&mut self, node: NodeId, report: &Report, now: Duration) {
        self.show_new_warnings(&report.warnings);
        let Some(&place) = self.places.get(&node) else { return };
        let node = &mut self.summary.nodes[place];
        (node.cores, node.memory_bytes) =
            (report.status.cores.total, report.status.memory.total_bytes);
        node.peak_bytes = node.peak_bytes.max(report.peak_bytes);
        if self.keep_history {
            if node.samples.len() >= MAX_SAMPLES {
                node.samples = node.samples.iter().copied().step_by(2).collect();
            }
            node.samples.push((now, report.status.pools));
        }
        for (attempt, bytes) in &report.progress {
            self.running.entry(*attempt).and_modify(|running| running.read_bytes = *bytes);
        }
        self.status = report.message.clone().or(self.status.take());
    }

    pub fn started(
        &mut self,
        attempt: AttemptId,
        task: TaskId,
        kind: TaskKind,
        node: NodeId,
        now: Duration,
    ) {
        self.running.insert(attempt, Running { task, kind, node, start: now, read_bytes: 0 });
    }

    /// Returns the attempt's task.
    pub fn finished(
        &mut self,
        attempt: AttemptId,
        outcome: &Result<Outcome>,
        end: Duration,
    ) -> Option<TaskId> {
        let Running { task, kind, node, start, .. } = self.running.remove(&attempt)?;
        if let Ok(outcome) = outcome {
            self.show_new_warnings(&outcome.warnings);
        }
        let result = match outcome.as_ref().map_err(Error::kind) {
            Ok(_) => AttemptResult::Done,
            Err(ErrorKind::Busy) => return Some(task),
            Err(ErrorKind::Evicted) => AttemptResult::Evicted,
            Err(ErrorKind::Cancelled) => AttemptResult::Cancelled,
            Err(_) => AttemptResult::Failed,
        };
        self.summary.failed_attempts += u64::from(result == AttemptResult::Failed);
        if self.keep_history {
            let spilled_bytes =
                outcome.as_ref().map_or(0, |outcome| outcome.counters.spilled_bytes);
            let node = self.places[&node];
            self.summary.attempts.push(AttemptSummary {
                task,
                kind,
                node,
                start,
                end,
                result,
                spilled_bytes,
            });
        }
        Some(task)
    }

    pub fn progress(&self, graph: &Graph) -> Progress {
        let mut progress = Progress { status: self.status.clone(), ..Progress::default() };
        let read: HashMap<_, _> =
            self.running.values().map(|run| (run.task, run.read_bytes)).collect();
        for (id, task) in graph.tasks() {
            let is_map = matches!(task.role, Role::Map { .. });
            let phase = if is_map { &mut progress.map } else { &mut progress.shuffle };
            let is_done = task.state != State::Wanted;
            phase.total_tasks += 1;
            phase.done_tasks += u64::from(is_done);
            *phase.total_bytes.get_or_insert(0) += task.bytes;
            phase.done_bytes +=
                if is_done { task.bytes } else { task.bytes.min(*read.get(&id).unwrap_or(&0)) };
        }
        progress.map.total_bytes.take_if(|_| !graph.has_input_ended());
        progress
    }

    /// Counters come from the graph, which holds one attempt of each task.
    pub fn into_summary(self, graph: &Graph, elapsed: Duration) -> JobSummary {
        let mut summary = JobSummary { elapsed, ..self.summary };
        (summary.map_tasks, summary.shuffle_rounds) = (graph.maps().len() as u64, graph.rounds());
        for result in graph.tasks().filter_map(|(_, task)| task.result.as_ref()) {
            summary.counters.add(&result.counters);
            summary.parts.extend_from_slice(&result.parts);
        }
        summary
    }
}

/// "map task 3", or "shuffle task 17".
pub(super) fn task_name(graph: &Graph, task: TaskId) -> String {
    match graph.task(task).role {
        Role::Map { number } => format!("map task {number}"),
        Role::Sort => format!("sort task {task}"),
        Role::Shuffle(_) => format!("shuffle task {task}"),
    }
}

/// The lines that say what a failed task read, and how to run it again.
pub(super) fn task_details(
    scheduler: &Scheduler,
    task: TaskId,
    error: &Error,
    command: Option<&str>,
) -> String {
    let graph = scheduler.graph();
    let origin = match graph.task(task).role {
        Role::Sort => graph.input_tasks(task).next().unwrap_or(task),
        _ => task,
    };
    let mut text = String::new();
    let subject = match &graph.task(origin).role {
        &Role::Map { number } => {
            let pieces = &scheduler.splits()[number as usize].pieces;
            pieces.iter().take(SHOWN_PIECES).for_each(|piece| describe(piece, &mut text));
            if let Some(more @ 1..) = pieces.len().checked_sub(SHOWN_PIECES) {
                let _ = write!(text, "\n  input: {more} more files");
            }
            Some(Subject::Map(number))
        }
        _ => error.part().map(|part| {
            let _ = write!(text, "\n  input: partition {part}");
            Subject::Part(part)
        }),
    };
    if let Some((subject, command)) = subject.zip(command) {
        let mut pieces = scheduler.splits().iter().flat_map(|split| &split.pieces);
        let has_chunks = pieces.any(|piece| matches!(piece.source, Source::Chunk { .. }));
        let chunk_bytes = has_chunks.then_some(graph.shape.chunk_bytes);
        let replay = Replay { subject, capacity: Some(graph.shape.capacity), chunk_bytes };
        let _ = write!(text, "\n  replay: {command} --replay {replay}");
    }
    text
}

fn describe(piece: &Piece, text: &mut String) {
    let start = match piece.source {
        Source::File(_) => piece.offset,
        Source::Chunk { bytes_before, .. } => bytes_before,
    };
    let (location, end) = (piece.source.location(), start + piece.length);
    let _ = write!(text, "\n  input: {location}, bytes {start}-{end}");
}
