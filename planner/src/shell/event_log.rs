//! Keeps what has happened to a job's nodes and attempts, for its summary and its report.
//!
//! It is kept for every job, so nothing here may grow without bound.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    ops::Range,
    time::Duration,
};

use plimsoll_common::{
    Error, ErrorKind, Result,
    history::Sample,
    ids::{AttemptId, NodeId, ShortId, StepId, TaskRef},
    status::WaitReason,
    summary::{
        AttemptResult, AttemptSummary, Failure, JobSummary, LostNode, NodeSummary, StepSummary,
        StepUsage, TaskKind, TaskName,
    },
    task::Outcome,
};
use plimsoll_wire::session::Report;

use super::step_summary::step_summary;
use crate::{
    graph::{JobGraph, State},
    plan::Plan,
    record::REPORTED,
};

/// The nodes share this many samples, within the limits for one node.
const SAMPLES: usize = 4000;
const SAMPLES_PER_NODE: Range<usize> = 8..300;
/// Beyond these, an attempt extends a like one that ended just before it on its node.
const SEPARATE_ATTEMPTS: usize = 4000;
/// "Just before" is this fraction of the time so far, which is about a pixel of the report.
const ATTEMPT_GAP_DIVISOR: u32 = 500;
const MAX_FAILURES: usize = 200;
const MAX_LOST_NODES: usize = 200;
/// Further failures that are retried are only counted.
const MAX_SHOWN_RETRIES: u32 = 5;

pub(super) struct Running {
    pub task: TaskRef,
    pub name: TaskName,
    /// The parts of the output that it writes.
    pub parts: Range<u32>,
    pub node: NodeId,
    pub start: Duration,
    pub read_bytes: u64,
    /// Whether a report of its node has named it.
    pub is_reported: bool,
}

/// What is kept for a node's present session.
#[derive(Default)]
struct Session {
    /// Its place in the summary. A server that came back keeps its place.
    place: usize,
    is_lost: bool,
    last_report: Option<Duration>,
    waiting: Option<WaitReason>,
    /// The step whose task it last handed back.
    refused: Option<StepId>,
    /// The places of its latest attempts in the summary.
    recent_attempts: VecDeque<usize>,
}

#[derive(Default)]
pub(super) struct EventLog {
    summary: JobSummary,
    usage: Vec<StepUsage>,
    sessions: HashMap<NodeId, Session>,
    running: HashMap<AttemptId, Running>,
    /// A program's latest `reporter:status:` line.
    pub status: Option<String>,
    shown_warnings: HashSet<String>,
    retries: u32,
}

impl EventLog {
    pub fn new(id: ShortId, steps: usize) -> Self {
        let summary = JobSummary { id, ..JobSummary::default() };
        Self { summary, usage: vec![StepUsage::default(); steps], ..Self::default() }
    }

    pub fn note_resumed(&mut self, graph: &JobGraph) {
        let tasks = graph.step_ids().flat_map(|step| graph.step(step).tasks());
        let done = tasks.filter(|(_, task)| task.result.is_some() && task.state != State::Wanted);
        self.summary.resumed_tasks = done.count() as u64;
        tracing::warn!(
            target: REPORTED,
            "resuming the interrupted job: {} already done",
            plimsoll_common::text::count(self.summary.resumed_tasks, "task")
        );
    }

    /// Counts a retry, and tells whether to show it.
    pub fn shows_retry(&mut self) -> bool {
        self.retries += 1;
        self.retries <= MAX_SHOWN_RETRIES
    }

    pub fn node_up(&mut self, node: NodeId, name: &str) {
        let nodes = &mut self.summary.nodes;
        let place = nodes.iter().position(|known| known.name == name).unwrap_or_else(|| {
            nodes.push(NodeSummary { name: name.into(), ..NodeSummary::default() });
            nodes.len() - 1
        });
        self.sessions.insert(node, Session { place, ..Session::default() });
    }

    pub fn node_lost(&mut self, node: NodeId, cause: &Error, at: Duration) {
        let Some(session) = self.sessions.get_mut(&node) else { return };
        (session.is_lost, session.waiting) = (true, None);
        if self.summary.lost_nodes.len() < MAX_LOST_NODES {
            let (name, cause) = (self.name(node).to_owned(), cause.to_string());
            self.summary.lost_nodes.push(LostNode { name, at, cause });
        }
    }

    pub fn name(&self, node: NodeId) -> &str {
        self.sessions.get(&node).map_or("a node", |it| &self.summary.nodes[it.place].name)
    }

    pub fn report(&mut self, node: NodeId, report: &Report, now: Duration) {
        self.show_new_warnings(&report.warnings);
        let Some(session) = self.sessions.get_mut(&node) else { return };
        let since = session.last_report.replace(now).unwrap_or(now);
        session.waiting = report.waiting;
        if let (Some(WaitReason::Memory), Some(step)) = (report.waiting, session.refused) {
            self.usage[step.index()].memory_wait += now - since;
        }
        let wanted_samples = (SAMPLES / self.summary.nodes.len())
            .clamp(SAMPLES_PER_NODE.start, SAMPLES_PER_NODE.end);
        let node = &mut self.summary.nodes[session.place];
        node.cores = report.status.cores.total;
        node.memory.clone_from(&report.status.memory);
        node.machine_bytes = report.machine_bytes;
        node.peak_bytes = node.peak_bytes.max(report.status.measured.peak_bytes);
        let sample = Sample::of(&report.status, since.as_millis() as u64, now.as_millis() as u64);
        add_sample(&mut node.samples, sample, wanted_samples);
        for (attempt, bytes) in &report.progress {
            if let Some(running) = self.running.get_mut(attempt) {
                (running.read_bytes, running.is_reported) = (*bytes, true);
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

    pub fn started(&mut self, attempt: AttemptId, running: Running) {
        self.running.insert(attempt, running);
    }

    /// Takes the sampled keys out of `outcome`, and returns what the attempt was.
    pub fn finished(
        &mut self,
        attempt: AttemptId,
        outcome: &mut Result<Outcome>,
        end: Duration,
    ) -> Option<(Running, Option<AttemptResult>)> {
        let running = self.running.remove(&attempt)?;
        let session = self.sessions.get_mut(&running.node)?;
        let result = match outcome.as_ref().map_err(Error::kind) {
            Ok(_) => AttemptResult::Done,
            Err(ErrorKind::Busy) => {
                session.refused = Some(running.task.step);
                return Some((running, None));
            }
            Err(ErrorKind::Evicted) => AttemptResult::Evicted,
            Err(ErrorKind::Cancelled) if session.is_lost => AttemptResult::Lost,
            Err(ErrorKind::Cancelled | ErrorKind::Closed) => AttemptResult::Cancelled,
            Err(_) => AttemptResult::Failed,
        };
        let mut attempt = running.summary(session.place, end, result);
        let (usage, took) = (&mut self.usage[running.task.step.index()], end - running.start);
        if let Ok(outcome) = outcome {
            attempt.spilled_bytes = outcome.counters.spilled_bytes;
            add_usage(usage, running.name.kind, took, outcome);
            self.show_new_warnings(&outcome.warnings);
        } else if result == AttemptResult::Evicted {
            usage.evictions += 1;
            usage.evicted_time += took;
        }
        self.add_attempt(running.node, attempt);
        Some((running, Some(result)))
    }

    fn add_attempt(&mut self, node: NodeId, new: AttemptSummary) {
        let Some(session) = self.sessions.get_mut(&node) else { return };
        let (attempts, recent) = (&mut self.summary.attempts, &mut session.recent_attempts);
        self.summary.attempt_count += 1;
        if attempts.len() < SEPARATE_ATTEMPTS {
            return attempts.push(new);
        }
        let precedes = |old: &AttemptSummary| {
            (old.task.step, old.task.kind, old.result) == (new.task.step, new.task.kind, new.result)
                && (old.end..=old.end + new.end / ATTEMPT_GAP_DIVISOR).contains(&new.start)
        };
        match recent.iter().find(|&&place| precedes(&attempts[place])) {
            Some(&place) => {
                let old = &mut attempts[place];
                (old.end, old.count) = (new.end, old.count + 1);
                old.spilled_bytes += new.spilled_bytes;
            }
            None => {
                recent.push_front(attempts.len());
                recent.truncate(4 * self.summary.nodes[session.place].cores as usize);
                attempts.push(new);
            }
        }
    }

    /// Past the limit the latest replaces the one before, as it may be what ends the job.
    pub fn add_failure(&mut self, failure: Failure) {
        self.summary.failed_attempts += 1;
        self.summary.failures.truncate(MAX_FAILURES - 1);
        self.summary.failures.push(failure);
    }

    pub fn has_started(&self) -> bool {
        self.summary.attempt_count > 0 || self.admitted() > 0
    }

    pub fn failed_attempts(&self) -> u64 {
        self.summary.failed_attempts
    }

    pub fn running(&self) -> impl Iterator<Item = &Running> {
        self.running.values()
    }

    /// The attempts that run, without those that a node which has no room is about to hand back.
    pub fn admitted(&self) -> usize {
        let is_waiting = |node| self.sessions.get(node).is_some_and(|it| it.waiting.is_some());
        self.running.values().filter(|it| it.is_reported || !is_waiting(&it.node)).count()
    }

    /// Why each node that has handed a task back did so.
    pub fn waits(&self) -> impl Iterator<Item = WaitReason> {
        self.sessions.values().filter_map(|session| session.waiting)
    }

    /// Counters come from the graph, which holds one attempt of each task.
    pub fn summary(&self, plan: &Plan, graph: &JobGraph, elapsed: Duration) -> JobSummary {
        let steps = plan.steps.iter().zip(&self.usage).map(|(step, usage)| StepSummary {
            usage: usage.clone(),
            ..step_summary(plan, step, graph)
        });
        let mut summary = JobSummary { elapsed, steps: steps.collect(), ..self.summary.clone() };
        for running in self.running.values() {
            let Some(session) = self.sessions.get(&running.node) else { continue };
            summary.attempt_count += 1;
            summary.attempts.push(running.summary(
                session.place,
                elapsed,
                AttemptResult::Unfinished,
            ));
        }
        summary
    }
}

impl Running {
    fn summary(&self, node: usize, end: Duration, result: AttemptResult) -> AttemptSummary {
        let (task, start) = (self.name, self.start);
        AttemptSummary { task, count: 1, node, start, end, result, spilled_bytes: 0 }
    }
}

fn add_usage(usage: &mut StepUsage, kind: TaskKind, took: Duration, outcome: &mut Outcome) {
    if let Some(keys) = outcome.counters.hot_keys.take() {
        usage.hot_keys.add(&keys);
    }
    usage.program_bytes = usage.program_bytes.max(outcome.program_bytes);
    match kind {
        TaskKind::Map | TaskKind::Emap => usage.longest_map = usage.longest_map.max(took),
        TaskKind::Shuffle => usage.longest_shuffle = usage.longest_shuffle.max(took),
        TaskKind::Sort => usage.sort_time += took,
    }
}

/// Once there are twice as many samples as are wanted, neighbours are joined.
fn add_sample(samples: &mut Vec<Sample>, new: Sample, wanted: usize) {
    if samples.len() >= 2 * wanted {
        let span_ms = 2 * new.end_ms / wanted as u64;
        samples.dedup_by(|next, kept| {
            let joins = kept.touches(next) && next.end_ms - kept.start_ms <= span_ms;
            if joins {
                kept.absorb(next);
            }
            joins
        });
    }
    samples.push(new);
}
