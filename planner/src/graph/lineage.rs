//! What follows when a task is done, or its runs are lost, or come out differently the next time.
//!
//! One rule holds throughout: a task's runs are there, or wanted, while the stage that consumes
//! them has a wanted task. After that they are released, unless the job keeps them.

use plimsoll_common::{
    ids::{NodeId, TaskId},
    summary::TaskKind,
};

use super::{Change, Graph, State};

impl Graph {
    /// Gives up what a done task made, and wants it again if that is still needed.
    pub fn redo(&mut self, id: TaskId) {
        let consumer = self.stage_of(id).consumer.map(|stage| &self.stages[stage as usize]);
        let is_needed = consumer.is_none_or(|consumer| consumer.wanted > 0);
        self.set_state(id, if is_needed { State::Wanted } else { State::Spent });
    }

    /// Wants again every task whose runs were on `lost`.
    pub fn lose_node(&mut self, lost: NodeId) {
        let is_lost = |id: &TaskId| self.runs_of(*id).next().is_some_and(|run| run.node == lost);
        let tasks: Vec<_> = (0..self.tasks.len() as u32).map(TaskId).filter(is_lost).collect();
        tasks.into_iter().for_each(|id| self.redo(id));
    }

    /// Notes where a resumed job has found a task's runs.
    pub fn relocate(&mut self, id: TaskId, holder: NodeId) {
        if let State::Done { node, .. } = &mut self.tasks[id.0 as usize].state {
            *node = holder;
        }
    }

    /// A task has been done again. If its mapper wrote something else this time, whatever was made
    /// from the first output must go, or some records would be there twice and others not at all.
    pub(super) fn redo_consumers(&mut self, id: TaskId, differs: bool) {
        // Sort tasks take slices by position, which holds for one copy of a Map's run only.
        let levels = if differs { usize::MAX } else { usize::from(self.kind(id) == TaskKind::Map) };
        let consumer = |&stage: &u32| self.stages[stage as usize].consumer;
        let stages: Vec<_> =
            std::iter::successors(self.stage_of(id).consumer, consumer).take(levels).collect();
        for id in stages.into_iter().flat_map(|stage| self.tasks_of(stage)).collect::<Vec<_>>() {
            self.changes.push(Change::Obsolete(id));
            self.set_state(id, State::Wanted);
        }
    }

    pub(super) fn set_state(&mut self, id: TaskId, state: State) {
        let counts = |state: &State| {
            (u32::from(*state == State::Wanted), u32::from(!matches!(state, State::Done { .. })))
        };
        let (wanted, not_done) = counts(&state);
        let task = &mut self.tasks[id.0 as usize];
        let earlier = std::mem::replace(&mut task.state, state);
        let (was_wanted, was_not_done) = counts(&earlier);
        let number = task.stage;
        self.changes.push(Change::Touched(id));
        match earlier {
            State::Done { node, runs } if !runs.is_empty() => {
                self.changes.push(Change::Released(node, runs.iter().map(|run| run.id).collect()));
            }
            State::Wanted if wanted == 0 => self.changes.push(Change::Obsolete(id)),
            _ => {}
        }

        self.wanted = self.wanted + wanted - was_wanted;
        let stage = &mut self.stages[number as usize];
        let before = (stage.wanted > 0, stage.not_done > 0);
        stage.wanted = stage.wanted + wanted - was_wanted;
        stage.not_done = stage.not_done + not_done - was_not_done;
        let (needs_inputs, is_missing) = (stage.wanted > 0, stage.not_done > 0);
        if let Some(consumer) = stage.consumer.filter(|_| is_missing != before.1) {
            self.count_missing_input(consumer, is_missing);
        }
        if needs_inputs != before.0 {
            for input in self.input_tasks(id).collect::<Vec<_>>() {
                match &self.task(input).state {
                    State::Spent if needs_inputs => self.set_state(input, State::Wanted),
                    // A task that made no runs can lose none, and so need never run again.
                    State::Done { runs, .. } if runs.is_empty() || self.shape.keeps_runs => {}
                    _ if !needs_inputs => self.set_state(input, State::Spent),
                    _ => {}
                }
            }
        }
    }

    fn count_missing_input(&mut self, consumer: u32, is_missing: bool) {
        let stage = &mut self.stages[consumer as usize];
        stage.missing_inputs =
            if is_missing { stage.missing_inputs + 1 } else { stage.missing_inputs - 1 };
        if stage.missing_inputs == u32::from(is_missing) && stage.wanted > 0 {
            self.changes.extend(stage.tasks.clone().map(|id| Change::Touched(TaskId(id))));
        }
    }
}
