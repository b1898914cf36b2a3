//! How long runs stay once nothing needs them.
//!
//! Most go at once. Two kinds stay longer:
//!
//! - Where nodes can be lost, a step keeps what its maps have sorted while it or its readers have
//!   work. A node holds a piece of every merge, so without those its loss would cost every map.
//! - Data that was slow to make, for its size, stays until the job ends. If a later step fails and
//!   the user then changes this one's reducer or its reader, the work before that is still there.

use plimsoll_common::{ids::TaskId, size::MIB, summary::TaskKind};

use super::{Change, State, StepGraph, Task, step::Stage};

/// Data is slow to make if one core made less than this of it in a second.
const SLOW_BYTES_PER_SECOND: f64 = 32.0 * MIB as f64;

impl StepGraph {
    /// False for the runs that [`Self::tidy`] decides on.
    pub(super) fn is_released_at_once(&self, id: TaskId) -> bool {
        // A task that made no runs can lose none, and so need never run again.
        let has_runs = !self.task(id).runs().is_empty();
        let is_sorted_by_map = matches!(self.kind(id), TaskKind::Emap | TaskKind::Sort);
        let is_kept_for_losses = self.shape.keeps_runs && is_sorted_by_map;
        has_runs && !is_kept_for_losses && !self.writes_parts(id) && !self.feeds_output(id)
    }

    /// Whether the tasks that write the parts read this one's runs.
    fn feeds_output(&self, id: TaskId) -> bool {
        self.rounds > 0 && self.stage_of(id).consumer == Some(self.stage_count() - 1)
    }

    /// Whether a task's runs are used up too soon to be worth saving: it merges for another merge,
    /// or its part only waits to be placed. Saving them would also multiply the scratch space.
    pub fn is_transient(&self, id: TaskId) -> bool {
        if self.writes_parts(id) {
            return self.places_parts;
        }
        self.kind(id) == TaskKind::Shuffle && !self.feeds_output(id)
    }

    /// Whether a merge could be made again from saved runs alone. If a mapper had to run again it
    /// might write something else, which would undo all the saved work that follows from it.
    pub fn follows_from_saved(&self, id: TaskId, is_saved: &impl Fn(&Task) -> bool) -> bool {
        self.stage_follows_from_saved(self.stage_of(id), is_saved)
    }

    fn stage_follows_from_saved(&self, stage: &Stage, is_saved: &impl Fn(&Task) -> bool) -> bool {
        let is_at_hand = |&input: &u32| {
            self.tasks_of(input).all(|id| is_saved(self.task(id)))
                || self.stage_follows_from_saved(&self.stages[input as usize], is_saved)
        };
        !stage.inputs.is_empty() && stage.inputs.iter().all(is_at_hand)
    }

    /// Whether the step's work now lies in merges that are not saved.
    pub fn has_transient_merges(&self) -> bool {
        let is_transient_merge = |id| !self.writes_parts(id) && self.is_transient(id);
        self.rounds > 2
            && self.tasks().any(|(id, it)| it.state != State::Idle && is_transient_merge(id))
    }

    /// Releases or shelves the runs of a step that has nothing left to do.
    pub(super) fn tidy(&mut self) {
        if self.is_tidy || self.has_work() {
            return;
        }
        let is_read = self.is_dataset_wanted();
        if !is_read {
            self.release_unless_slow(Self::writes_parts);
        }
        if !(is_read && self.shape.keeps_runs) {
            self.release_unless_slow(Self::feeds_output);
            let is_early = |graph: &Self, id| !graph.writes_parts(id) && !graph.feeds_output(id);
            for id in self.holders_among(is_early) {
                self.set_state(id, State::Idle);
            }
        }
        self.is_tidy = true;
    }

    fn release_unless_slow(&mut self, is_chosen: fn(&Self, TaskId) -> bool) {
        let holders = self.holders_among(is_chosen);
        let runs = holders.iter().flat_map(|&id| self.task(id).runs());
        let bytes: u64 = runs.map(|run| run.stored_bytes()).sum();
        let results = self.tasks.iter().filter_map(|task| task.result.as_ref());
        let seconds: f64 = results.map(|result| result.elapsed.as_secs_f64()).sum();
        let was_slow = (bytes as f64) < seconds * SLOW_BYTES_PER_SECOND;
        for id in holders {
            match &self.task(id).state {
                State::Done { node, runs } if was_slow => {
                    let runs = runs.iter().map(|run| run.id).collect();
                    self.changes.push(Change::Shelved(*node, runs));
                }
                _ => self.set_state(id, State::Idle),
            }
        }
    }

    fn holders_among(&self, is_chosen: fn(&Self, TaskId) -> bool) -> Vec<TaskId> {
        let holders = self.tasks().filter(|(_, task)| !task.runs().is_empty());
        holders.map(|(id, _)| id).filter(|&id| is_chosen(self, id)).collect()
    }
}
