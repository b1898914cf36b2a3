//! What each kind of failure costs the task, the node and the job.

use std::time::Duration;

use plimsoll_common::{
    Error, ErrorKind,
    ids::{AttemptId, NodeId, TaskId},
    summary::TaskKind,
};

use super::{Attempt, Instruction, Scheduler};

/// How soon a server that had no room is asked again, unless one of its tasks ends first.
const BUSY_PAUSE: Duration = Duration::from_millis(15);
/// Long enough for the loss of a node to be noticed before it has cost many attempts.
const MISHAP_PAUSE: Duration = Duration::from_millis(500);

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
                self.instructions.push(Instruction::Fail { task, node, attempts: 1, error });
            }
            ErrorKind::Memory => {
                let too_small = &mut self.troubles.entry(task).or_default().too_small;
                too_small.push(node);
                if !self.nodes.has_other(too_small) {
                    self.instructions.push(Instruction::Fail { task, node, attempts: 1, error });
                } else if !self.nodes.has_good_other(|node| too_small.contains(&node)) {
                    self.nodes.pardon();
                }
            }
            ErrorKind::Program => {
                self.strike(node);
                self.count_failure(task, node, error);
            }
            ErrorKind::Io | ErrorKind::Cancelled => {
                self.strike(node);
                self.nodes.pause(node, now + MISHAP_PAUSE);
                self.count_failure(task, node, error);
            }
            ErrorKind::RunLost(run) => match self.producer(task, run) {
                Some((producer, holder)) => {
                    self.graph.redo(producer);
                    self.count_failure(producer, holder, error);
                }
                None if run.attempt == id => self.count_failure(task, node, error),
                // The run has been given up already.
                None => {}
            },
        }
    }

    fn strike(&mut self, node: NodeId) {
        if self.nodes.strike(node) {
            self.instructions.push(Instruction::SetAside(node));
        }
    }

    fn count_failure(&mut self, task: TaskId, node: NodeId, error: Error) {
        let attempts = match (self.graph.kind(task), self.policy.reduce_attempts) {
            (TaskKind::Shuffle, Some(attempts)) => attempts,
            _ => self.policy.attempts,
        };
        let troubles = self.troubles.entry(task).or_default();
        troubles.avoid.push(node);
        let (count, limit) = match error.kind() {
            ErrorKind::Program => (&mut troubles.failures, attempts),
            ErrorKind::RunLost(_) => (&mut troubles.mishaps, self.policy.mishaps.max(3)),
            _ => (&mut troubles.mishaps, self.policy.mishaps),
        };
        *count += 1;
        self.instructions.push(match *count < limit {
            true => Instruction::Retrying { task, node, error },
            false => Instruction::Fail { task, node, attempts: *count, error },
        });
    }
}
