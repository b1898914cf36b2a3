//! Frees the runs of a job on one machine while they are merged, rather than at its end.
//!
//! The output's page cache then takes the pages that the runs give up, which halves what a large
//! sort touches. A trimmed run cannot be saved, so a job that may yet be journalled keeps its own.

use std::time::Duration;

use plimsoll_taskserver::session::Control;

use crate::graph::{Graph, Role};

/// Each trim reads every run's index, so there are few.
const STEP: f64 = 1.0 / 24.0;

#[derive(Default)]
pub(super) struct Trimmer {
    /// When the merge was first seen, and how far it was then.
    first_seen: Option<(Duration, f64)>,
    trimmed_share: f64,
}

impl Trimmer {
    /// What to free now, unless the job is on course to last until `first_checkpoint`.
    pub fn next(
        &mut self,
        graph: &Graph,
        now: Duration,
        first_checkpoint: Duration,
    ) -> Option<Control> {
        let (front, share) = graph.merge_front()?;
        let (began, first_share) = *self.first_seen.get_or_insert((now, share));
        if share < self.trimmed_share.max(first_share) + STEP
            || now + (now - began).mul_f64((1.0 - share) / (share - first_share))
                >= first_checkpoint
        {
            return None;
        }
        self.trimmed_share = share;
        let Role::Shuffle(role) = &graph.task(front).role else { return None };
        let runs = graph.input_tasks(front).flat_map(|task| graph.runs_of(task));
        Some(Control::Trim {
            runs: runs.map(|run| run.info).collect(),
            key: role.range.start.clone(),
        })
    }
}
