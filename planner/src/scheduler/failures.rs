//! What each kind of failure costs the task, the node and the job.

use std::time::Duration;

use plimsoll_common::{
    Error, ErrorKind,
    ids::{AttemptId, NodeId, RunId, StepId, TaskRef},
    summary::TaskKind,
};

use super::{Attempt, Decision, Scheduler, TaskFailure};

/// How soon a server that had no room is asked again, unless one of its tasks ends first.
const BUSY_PAUSE: Duration = Duration::from_millis(15);
/// Long enough for the loss of a node to be noticed before it has cost many attempts.
const IO_FAILURE_PAUSE: Duration = Duration::from_millis(500);
/// A lost run is worth making again even where other failures are not.
const MIN_LOST_RUN_ATTEMPTS: u32 = 3;

/// What has gone wrong with one task so far.
#[derive(Default)]
pub(super) struct FailureRecord {
    program_failures: u32,
    io_failures: u32,
    /// It goes to these only if there is no other.
    pub avoid: Vec<NodeId>,
    /// These can never hold it.
    pub too_small: Vec<NodeId>,
    /// Its program failed on these, and it is not yet known whose fault that was.
    suspects: Vec<NodeId>,
}

impl Scheduler {
    pub(super) fn on_failure(
        &mut self,
        id: AttemptId,
        attempt: &Attempt,
        error: Error,
        now: Duration,
    ) {
        let Attempt { task, node, .. } = *attempt;
        match error.kind() {
            ErrorKind::Busy | ErrorKind::Evicted => self.nodes.pause(node, now + BUSY_PAUSE),
            ErrorKind::Usage | ErrorKind::Input | ErrorKind::Output | ErrorKind::Closed => {
                self.decisions.push(Decision::Fail(TaskFailure { task, node, attempts: 1, error }));
            }
            ErrorKind::Memory => self.on_too_small(task, node, error),
            ErrorKind::Program => {
                self.nodes.strike(node);
                self.nodes.note_failed_program(node);
                self.failure_record(task).suspects.push(node);
                self.count_failure(task, node, error);
            }
            ErrorKind::Io | ErrorKind::Cancelled => {
                self.nodes.strike(node);
                self.blame(node);
                self.nodes.pause(node, now + IO_FAILURE_PAUSE);
                self.count_failure(task, node, error);
            }
            ErrorKind::RunLost(run) => match self.graph.producer(task, run) {
                Some((producer, holder)) => self.on_run_lost(producer, holder, error),
                None if run.attempt == id => self.count_failure(task, node, error),
                // The run has been given up already.
                None => {}
            },
        }
    }

    pub(super) fn on_dataset_lost(&mut self, reader: StepId, run: RunId, error: Error) {
        if let Some((producer, holder)) = self.graph.dataset_producer(reader, run) {
            self.on_run_lost(producer, holder, error);
        }
    }

    pub(super) fn on_part_lost(&mut self, task: TaskRef, run: RunId, error: Error) {
        let held = self.graph.step(task.step).runs_of(task.id).find(|held| held.info.id == run);
        if let Some(held) = held {
            self.on_run_lost(task, held.node, error);
        }
    }

    fn on_run_lost(&mut self, producer: TaskRef, holder: NodeId, error: Error) {
        self.graph.step_mut(producer.step).redo(producer.id);
        self.count_failure(producer, holder, error);
    }

    fn on_too_small(&mut self, task: TaskRef, node: NodeId, error: Error) {
        self.failure_record(task).too_small.push(node);
        let too_small = self.failure_record(task).too_small.clone();
        if !self.nodes.has_other(&too_small) {
            self.decisions.push(Decision::Fail(TaskFailure { task, node, attempts: 1, error }));
        } else if !self.nodes.has_good_other(|node| too_small.contains(&node)) {
            self.nodes.pardon();
        }
    }

    /// A task has succeeded on `node`. Where its program failed before, that was the fault of the
    /// machine only if programs never fail here. Otherwise it was the program's own.
    pub(super) fn judge_suspects(&mut self, task: TaskRef, node: NodeId) {
        let Some(record) = self.steps[task.step.index()].failures.get_mut(&task.id) else { return };
        let is_program_sound = !self.nodes.get(node).has_failed_program;
        for suspect in std::mem::take(&mut record.suspects) {
            if is_program_sound {
                self.blame(suspect);
            } else {
                self.nodes.credit(suspect);
            }
        }
    }

    fn blame(&mut self, node: NodeId) {
        if self.nodes.prove_strike(node) {
            self.decisions.push(Decision::SetAside(node));
        }
    }

    fn failure_record(&mut self, task: TaskRef) -> &mut FailureRecord {
        self.steps[task.step.index()].failures.entry(task.id).or_default()
    }

    fn count_failure(&mut self, task: TaskRef, node: NodeId, error: Error) {
        let policy = self.steps[task.step.index()].policy;
        let program_attempts = match self.graph.step(task.step).kind(task.id) {
            TaskKind::Shuffle => policy.reduce_attempts.unwrap_or(policy.attempts),
            _ => policy.attempts,
        };
        let record = self.failure_record(task);
        record.avoid.push(node);
        let (count, limit) = match error.kind() {
            ErrorKind::Program => (&mut record.program_failures, program_attempts),
            ErrorKind::RunLost(_) => {
                (&mut record.io_failures, policy.io_attempts.max(MIN_LOST_RUN_ATTEMPTS))
            }
            _ => (&mut record.io_failures, policy.io_attempts),
        };
        *count += 1;
        let attempts = *count;
        self.decisions.push(if attempts < limit {
            Decision::Retrying { task, node, error }
        } else {
            Decision::Fail(TaskFailure { task, node, attempts, error })
        });
    }
}
