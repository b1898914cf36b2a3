//! Frees a step's runs while they are merged, rather than at its end.
//!
//! The output's page cache then takes the pages that the runs give up, which halves what a large
//! sort touches. A trimmed run cannot be saved, so this is done only while the step is on course to
//! end before the job's first checkpoint.

use std::time::Duration;

use super::Instruction;
use crate::graph::{Role, State, StepGraph};

/// Each trim reads every run's index, so there is one for each such share of the merge.
const STEP: f64 = 1.0 / 24.0;

#[derive(Default)]
pub(super) struct Trimmer {
    /// When the merge was first seen, and what share of it was done then.
    first_seen: Option<(Duration, f64)>,
    trimmed_share: f64,
}

impl Trimmer {
    /// The step's runs must all be on one node.
    pub fn next(
        &mut self,
        graph: &StepGraph,
        now: Duration,
        deadline: Duration,
    ) -> Option<Instruction> {
        if graph.rounds() == 0 || !graph.has_work() {
            return None;
        }
        let is_wanted = |(_, task): &(usize, _)| graph.task(*task).state == State::Wanted;
        let (done, front) = graph.output_tasks().enumerate().find(is_wanted)?;
        let share = done as f64 / graph.output_tasks().len() as f64;
        let (began, first_share) = *self.first_seen.get_or_insert((now, share));
        if share < self.trimmed_share.max(first_share) + STEP {
            return None;
        }
        let time_left = (now - began).mul_f64((1.0 - share) / (share - first_share));
        if now + time_left >= deadline {
            return None;
        }
        self.trimmed_share = share;
        let Role::Shuffle(role) = &graph.task(front).role else { return None };
        let runs: Vec<_> = graph.input_tasks(front).flat_map(|task| graph.runs_of(task)).collect();
        Some(Instruction::Trim {
            node: runs.first()?.node,
            runs: runs.iter().map(|run| run.info).collect(),
            key: role.range.start.clone(),
        })
    }
}
