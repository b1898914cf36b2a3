//! What follows when a task is done, or its runs are lost, or come out differently the next time.
//!
//! One rule holds throughout: a task is done or wanted while something needs it. A task that writes
//! parts is needed by the step's [`Demand`], and any other by the wanted tasks that read its keys.

use plimsoll_common::{
    ids::{NodeId, TaskId},
    summary::TaskKind,
    task::ShuffleOutput,
};

use super::{Change, Role, State, StepGraph};

/// What the job needs of a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// Its parts must be in the output's staging.
    pub output: bool,
    /// Its parts must be on the nodes, for other steps to read.
    pub dataset: bool,
}

impl StepGraph {
    pub(super) fn set_demand(&mut self, demand: Demand) {
        if self.demand.replace(demand) != Some(demand) {
            self.is_tidy = false;
            // From the last stage back, so that each knows what its consumer needs.
            for stage in (0..self.stage_count()).rev() {
                self.reconsider_stage(stage);
            }
            self.plan_when_mapped();
        }
        self.tidy();
    }

    pub(super) fn is_in_demand(&self) -> bool {
        self.demand.is_some_and(|demand| demand.output || demand.dataset)
    }

    pub(super) fn is_dataset_wanted(&self) -> bool {
        self.demand.is_some_and(|demand| demand.dataset)
    }

    /// Whether the step's output is to have this task's parts.
    pub fn is_in_output(&self, id: TaskId) -> bool {
        let is_chosen = match (self.only_part, &self.task(id).role) {
            (Some(part), Role::Shuffle(role)) => {
                matches!(&role.output, ShuffleOutput::Parts(parts) if parts.contains(&part))
            }
            _ => true,
        };
        is_chosen && self.demand.is_some_and(|demand| demand.output)
    }

    fn is_needed(&self, id: TaskId) -> bool {
        if self.writes_parts(id) {
            return self.is_dataset_wanted() || self.is_in_output(id) && !self.task(id).is_staged();
        }
        match self.stage_of(id).consumer {
            Some(_) => self.task(id).wanted_readers > 0,
            // The merges that will read it are not planned yet.
            None => self.is_in_demand(),
        }
    }

    pub(super) fn reconsider_stage(&mut self, stage: u32) {
        for id in self.tasks_of(stage) {
            self.reconsider(id);
        }
    }

    /// Restores the rule for one task.
    fn reconsider(&mut self, id: TaskId) {
        match (&self.task(id).state, self.is_needed(id)) {
            (State::Idle, true) => self.set_state(id, State::Wanted),
            (State::Wanted, false) => self.set_state(id, State::Idle),
            (State::Done { .. }, false) if self.is_released_at_once(id) => {
                self.set_state(id, State::Idle);
            }
            _ => {}
        }
    }

    /// Gives up the runs of a task, and wants it again if they are still needed.
    pub fn redo(&mut self, id: TaskId) {
        self.set_state(id, if self.is_needed(id) { State::Wanted } else { State::Idle });
    }

    /// Gives up every run that was on `lost`.
    pub fn lose_node(&mut self, lost: NodeId) {
        for id in (0..self.tasks.len() as u32).map(TaskId) {
            if self.runs_of(id).next().is_some_and(|run| run.node == lost) {
                self.redo(id);
            }
        }
    }

    /// Forgets every task, as what the step reads has changed.
    pub fn reset(&mut self) {
        let mut fresh = Self::new(self.shape.clone());
        (fresh.only_part, fresh.places_parts) = (self.only_part, self.places_parts);
        fresh.changes = self.take_changes();
        fresh.changes.retain(|change| matches!(change, Change::Released(..)));
        for task in &self.tasks {
            fresh.changes.extend(release(&task.state));
        }
        *self = fresh;
    }

    /// A task has been done again. If its program wrote something else this time, whatever was made
    /// from the first output must go, or some records would be there twice and others not at all.
    pub(super) fn redo_consumers(&mut self, id: TaskId, differs: bool) {
        if differs {
            self.changes.push(Change::Invalidated);
        }
        // Sort tasks take slices by position, which holds for one copy of a Map's run only.
        let levels = if differs { usize::MAX } else { usize::from(self.kind(id) == TaskKind::Map) };
        let consumer = |&stage: &u32| self.stages[stage as usize].consumer;
        let stages: Vec<_> =
            std::iter::successors(self.stage_of(id).consumer, consumer).take(levels).collect();
        for stage in stages.into_iter().rev() {
            for consumer in self.tasks_of(stage) {
                self.tasks[consumer.0 as usize].result = None;
                self.changes.extend([Change::Obsolete(consumer), Change::Recorded(consumer)]);
                self.redo(consumer);
            }
        }
    }

    pub(super) fn set_state(&mut self, id: TaskId, state: State) {
        let (is_wanted, is_done) = (state == State::Wanted, state.is_done());
        let task = &mut self.tasks[id.0 as usize];
        let earlier = std::mem::replace(&mut task.state, state);
        let (was_wanted, was_done) = (earlier == State::Wanted, earlier.is_done());
        self.wanted = self.wanted + u32::from(is_wanted) - u32::from(was_wanted);
        if self.places_parts && self.writes_parts(id) {
            self.unplaced = self.unplaced + u32::from(is_done) - u32::from(was_done);
        }
        self.is_tidy = false;

        self.changes.push(Change::Touched(id));
        self.changes.extend(release(&earlier));
        if was_wanted && !is_wanted {
            self.changes.push(Change::Obsolete(id));
        }
        if was_done {
            self.tell_readers(id, false);
        }
        if is_done {
            self.tell_readers(id, true);
        }
        if is_wanted != was_wanted {
            self.tell_inputs(id, is_wanted);
        }
    }

    /// Only the tasks that share keys with `id` are needed for it, so a loss redoes no others.
    fn tell_inputs(&mut self, id: TaskId, is_wanted: bool) {
        let cohort = &mut self.cohorts[self.tasks[id.0 as usize].cohort as usize];
        cohort.wanted = if is_wanted { cohort.wanted + 1 } else { cohort.wanted - 1 };
        if cohort.wanted != u32::from(is_wanted) {
            return;
        }
        cohort.sources.take();
        let stage = self.task(id).stage as usize;
        for position in 0..self.stages[stage].inputs.len() {
            let input_stage = self.stages[stage].inputs[position];
            for input in self.overlapping(input_stage, self.task(id).range()) {
                let readers = &mut self.tasks[input as usize].wanted_readers;
                *readers = if is_wanted { *readers + 1 } else { *readers - 1 };
                if *readers == u32::from(is_wanted) {
                    self.reconsider(TaskId(input));
                }
            }
        }
    }

    /// Only the tasks that share keys with `id` wait for it, so a loss holds up no others.
    pub(super) fn tell_readers(&mut self, id: TaskId, is_done: bool) {
        for number in self.reading_cohorts(id) {
            let cohort = &mut self.cohorts[number];
            cohort.sources.take();
            let missing = &mut cohort.missing_inputs;
            *missing = if is_done { *missing - 1 } else { *missing + 1 };
            if *missing == u32::from(!is_done) {
                self.changes.extend(cohort.tasks.clone().map(TaskId).map(Change::Touched));
            }
        }
    }

    /// Panics unless the rule holds, and every count is right.
    #[cfg(test)]
    pub fn sanity_check(&self) {
        let wanted = self.tasks().filter(|(_, task)| task.state == State::Wanted).count();
        assert_eq!(self.wanted as usize, wanted);
        for (id, task) in self.tasks() {
            let stages = self.stage_of(id).inputs.iter();
            let inputs = stages.flat_map(|&stage| self.overlapping(stage, task.range()));
            let missing = inputs.filter(|&input| !self.task(TaskId(input)).state.is_done());
            assert_eq!(self.cohort_of(id).missing_inputs as usize, missing.count());
            match task.state {
                State::Idle => assert!(!self.is_needed(id), "task {id} is needed and idle"),
                State::Wanted => assert!(self.is_needed(id), "task {id} is wanted for nothing"),
                State::Done { .. } => assert!(task.result.is_some()),
            }
        }
    }
}

fn release(state: &State) -> Option<Change> {
    match state {
        State::Done { node, runs } if !runs.is_empty() => {
            Some(Change::Released(*node, runs.iter().map(|run| run.id).collect()))
        }
        _ => None,
    }
}
