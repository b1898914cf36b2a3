//! Tells everyone who may be watching how the job goes: its caller, its record, its nodes and its log.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use plimsoll_common::{
    Error, Result,
    ids::{AttemptId, NodeId},
    progress::{JobState, JobStatus, JobWait, StepProgress, StepState},
    size::Size,
    status::WaitReason,
    step::Target,
    summary::{AttemptResult, Failure, Progress},
    task::Outcome,
    text::{count, time},
};
use plimsoll_wire::session::Report;
use tracing::{debug, info};

use super::{
    Shell,
    event_log::Running,
    progress::{self, Pace},
};

/// How often the nodes are told how far the job is.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(250);
/// How often the record gets the figures of a report: a tenth of the time so far, within these.
const SHORTEST_SNAPSHOT_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_SNAPSHOT_INTERVAL: Duration = Duration::from_secs(60);
/// Making those figures may take one part in this many of the planner's time.
const SNAPSHOT_COST_DIVISOR: u32 = 100;
/// A shorter wait is not worth a line in the log.
const LOGGED_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Watching {
    pace: Pace,
    next_publish: Duration,
    next_snapshot: Duration,
    is_output_full: bool,
    /// As the log last gave them.
    step_states: Vec<StepState>,
    /// The present wait, and when it began if the log has not yet named it.
    wait: Option<(JobWait, Option<Duration>)>,
}

impl Shell {
    pub(super) fn begin_watching(&mut self) {
        let (job, nodes) = (self.surroundings.recorder.id(), &self.surroundings.options.nodes);
        match nodes.len() {
            0 => info!(%job, "starting on this machine"),
            nodes => info!(%job, "starting on {}", count(nodes as u64, "node")),
        }
        for step in &self.plan.steps {
            for (what, why) in &step.reasons {
                info!(%job, "{}{what}: {why}", step_prefix(&step.name));
            }
        }
        self.watch();
        self.surroundings.recorder.begin();
    }

    /// Passes the latest progress on, and returns it.
    pub(super) fn watch(&mut self) -> Progress {
        let (status, now) = (self.status(), self.now());
        self.log_changes(&status, now);
        if now >= self.watching.next_publish {
            self.watching.next_publish = now + PUBLISH_INTERVAL;
            self.host.news.set_status(status.clone());
        }
        self.surroundings.recorder.set_status(status.clone());
        if now >= self.watching.next_snapshot {
            let start = Instant::now();
            let summary = self.log.summary(&self.plan, self.driver.graph(), now);
            self.surroundings.recorder.set_summary(summary.brief());
            let interval = (now / 10).clamp(SHORTEST_SNAPSHOT_INTERVAL, LONGEST_SNAPSHOT_INTERVAL);
            self.watching.next_snapshot =
                now + interval.max(start.elapsed() * SNAPSHOT_COST_DIVISOR);
        }
        Progress { job: status, status: self.log.status.clone() }
    }

    /// Has the nodes told how the job ended, with their last poll.
    pub(super) fn end_watching(&mut self, state: JobState) {
        let mut status = JobStatus { waiting: None, ..self.status() };
        self.log_changes(&status, self.now());
        self.surroundings.recorder.set_status(status.clone());
        status.end(state);
        status.elapsed_ms = self.surroundings.recorder.stop_clock().as_millis() as u64;
        self.host.news.set_status(status);
    }

    fn status(&mut self) -> JobStatus {
        let read: HashMap<_, _> = self.log.running().map(|it| (it.task, it.read_bytes)).collect();
        let of_step = |step| progress::of_step(&self.plan, step, self.driver.graph(), &read);
        let steps: Vec<_> = self.plan.steps.iter().map(of_step).collect();
        let (done, now) = (progress::of_job(&self.plan, &steps), self.now());
        let has_started = self.log.has_started();
        let left =
            done.filter(|_| has_started).and_then(|done| self.watching.pace.time_left(done, now));
        JobStatus {
            // The commit is still to come.
            percent: done.map(|done| ((done * 100.0) as u8).min(99)),
            left_ms: left.map(|left| left.as_millis() as u64),
            waiting: self.wait(&steps),
            running_tasks: self.log.admitted() as u32,
            failed_attempts: self.log.failed_attempts(),
            steps,
            ..self.surroundings.recorder.status()
        }
    }

    fn wait(&self, steps: &[StepProgress]) -> Option<JobWait> {
        if self.nodes.is_stranded() {
            return Some(JobWait::Nodes);
        }
        let is_idle = self.log.admitted() == 0;
        // One node that drains holds nothing up while the others work.
        let waits = self.log.waits().filter(|&reason| is_idle || reason != WaitReason::Draining);
        if let Some(reason) = waits.min_by_key(|reason| reason.name()) {
            return Some(reason.into());
        }
        let plans = || self.plan.steps.iter();
        if self.watching.is_output_full && plans().any(|it| it.spec.output.target == Target::Stdout)
        {
            return Some(JobWait::Reader);
        }
        let is_reading = plans().zip(steps).any(|(step, it)| progress::is_reading_stream(step, it));
        (is_idle && is_reading).then_some(JobWait::Input)
    }

    fn log_changes(&mut self, status: &JobStatus, now: Duration) {
        let (job, watching) = (&status.id, &mut self.watching);
        watching.step_states.resize(status.steps.len(), StepState::Waiting);
        for (step, logged) in status.steps.iter().zip(&mut watching.step_states) {
            if std::mem::replace(logged, step.state) == step.state || status.steps.len() == 1 {
                continue;
            }
            match step.state {
                StepState::Waiting => {
                    info!(%job, "{}waits for lost input", step_prefix(&step.name))
                }
                StepState::Running => info!(%job, "{}running", step_prefix(&step.name)),
                StepState::Done => info!(%job, "{}done", step_prefix(&step.name)),
            }
        }
        if watching.wait.map(|(wait, _)| wait) != status.waiting {
            watching.wait = status.waiting.map(|wait| (wait, Some(now)));
        }
        if let Some((wait, since)) = &mut watching.wait
            && since.take_if(|since| now > *since + LOGGED_WAIT).is_some()
        {
            info!(%job, "waiting for {}", wait.subject());
        }
    }

    pub(super) fn take_report(&mut self, node: NodeId, report: &Report) {
        self.log.report(node, report, self.now());
        self.watching.is_output_full = report.is_output_full && self.abilities.shares_process;
        let recorder = &self.surroundings.recorder;
        for chunk in &report.stderr {
            let Some(step) = self.plan.steps.get(chunk.task.step.index()) else { continue };
            let task = chunk.task.in_step(&step.name);
            recorder.add_stderr(&task, chunk.attempt, self.log.name(node), &chunk.text);
        }
        if !report.stderr.is_empty() {
            self.host.news.set_stderr_room(recorder.stderr_room());
        }
        if let Some(by) = &report.cancelled_by {
            recorder.cancel(by);
        }
    }

    pub(super) fn note_joined(&mut self, node: NodeId, name: &str, report: &Report) {
        let (job, status) = (self.surroundings.recorder.id(), &report.status);
        let (cores, ram) =
            (count(status.cores.total.into(), "core"), Size(status.memory.total_bytes));
        info!(%job, "using {name}: {cores} and {ram}");
        self.log.node_up(node, name);
        self.take_report(node, report);
    }

    pub(super) fn note_started(&mut self, attempt: AttemptId, running: Running) {
        let (job, node) = (self.surroundings.recorder.id(), self.log.name(running.node));
        debug!(%job, %attempt, "{} goes to {node}", self.task_name(&running));
        self.log.started(attempt, running);
    }

    pub(super) fn note_finished(&mut self, attempt: AttemptId, outcome: &mut Result<Outcome>) {
        let now = self.now();
        let Some((running, result)) = self.log.finished(attempt, outcome, now) else { return };
        let (job, node) = (self.surroundings.recorder.id(), self.log.name(running.node));
        let task = || self.task_name(&running);
        match (&*outcome, result) {
            (Ok(_), _) => {
                debug!(%job, %attempt, "{} is done after {}", task(), time(now - running.start))
            }
            (Err(error), Some(AttemptResult::Failed)) => {
                info!(%job, %attempt, "{} failed on {node}: {error}", task());
                let failure = self.failure(&running, error, now);
                self.log.add_failure(failure);
            }
            (Err(error), Some(AttemptResult::Evicted)) => {
                info!(%job, %attempt, "{} was evicted from {node}, and will run again: {error}", task());
            }
            (Err(error), _) => debug!(%job, %attempt, "{} came back from {node}: {error}", task()),
        }
    }

    fn task_name(&self, running: &Running) -> String {
        running.name.in_step(&self.plan.step(running.task.step).name)
    }

    fn failure(&self, running: &Running, error: &Error, at: Duration) -> Failure {
        let Running { name, parts, .. } = running;
        let inputs = match error.part() {
            _ if name.is_map() => self.split_inputs(name.step, name.number),
            Some(part) => vec![format!("partition {part}")],
            None if parts.len() == 1 => vec![format!("partition {}", parts.start)],
            None if parts.is_empty() => vec!["the runs of earlier tasks".into()],
            None => vec![format!("partitions {} to {}", parts.start, parts.end - 1)],
        };
        let (task, node) = (self.task_name(running), self.log.name(running.node).to_owned());
        Failure { task, node, at, inputs, cause: error.to_string() }
    }
}

fn step_prefix(name: &str) -> String {
    if name.is_empty() { String::new() } else { format!("step {name}: ") }
}
