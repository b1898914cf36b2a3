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
        let traits = |state: &State| (u32::from(*state == State::Wanted), state.is_done());
        let (wanted, is_done) = traits(&state);
        let task = &mut self.tasks[id.0 as usize];
        let earlier = std::mem::replace(&mut task.state, state);
        let (was_wanted, was_done) = traits(&earlier);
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
        let needed_inputs = stage.wanted > 0;
        stage.wanted = stage.wanted + wanted - was_wanted;
        let needs_inputs = stage.wanted > 0;
        if is_done != was_done {
            self.tell_readers(id, is_done);
        }
        if needs_inputs != needed_inputs {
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

    /// Only the tasks that share keys with `id` wait for it, so a loss holds up no others.
    pub(super) fn tell_readers(&mut self, id: TaskId, is_done: bool) {
        let Some(consumer) = self.stage_of(id).consumer else { return };
        for reader in self.overlapping(consumer, self.task(id).range()) {
            let missing = &mut self.tasks[reader as usize].missing_inputs;
            *missing = if is_done { *missing - 1 } else { *missing + 1 };
            if *missing == u32::from(!is_done) {
                self.changes.push(Change::Touched(TaskId(reader)));
            }
        }
    }
}
