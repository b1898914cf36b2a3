//! The tasks of one step.
//!
//! Tasks come in stages: one map task, the Sort tasks of one Map, or the Shuffle tasks that share
//! the same inputs. Edges join stages, never tasks, so the graph does not grow as maps x partitions.

use std::{cmp::Reverse, ops::Range, time::Duration};

use plimsoll_common::{
    ids::{AttemptId, NodeId, RunId, TaskId},
    summary::TaskKind,
    task::{KeyRange, MapOutput, Outcome, RunRef, Sample, ShuffleOutput, Work},
};

use super::{Role, ShuffleRole, State, Task, TaskResult, Turn, cohort::Cohort, lineage::Demand};
use crate::shape::{Cut, Shape};

#[derive(Clone, Debug)]
pub struct StepGraph {
    pub shape: Shape,
    pub(super) tasks: Vec<Task>,
    pub(super) stages: Vec<Stage>,
    pub(super) cohorts: Vec<Cohort>,
    /// The map tasks in input order.
    pub(super) maps: Vec<TaskId>,
    pub(super) input_ended: bool,
    /// Zero until the last map task is done, and the runs are known.
    pub(super) rounds: u32,
    pub(super) wanted: u32,
    pub(super) samples: Vec<Sample>,
    /// `None` until the job's graph has said what is needed of this step.
    pub(super) demand: Option<Demand>,
    /// Whether runs that nothing needs have been dealt with since the last change.
    pub(super) is_tidy: bool,
    /// Restricts the output to this part, for a replay.
    pub only_part: Option<u32>,
    /// Whether each part waits on its node, as a run, until it is [placed](Self::place) in the output.
    pub places_parts: bool,
    /// How many parts wait so.
    pub(super) unplaced: u32,
    pub(super) changes: Vec<Change>,
}

#[derive(Clone, Debug)]
pub(super) struct Stage {
    pub tasks: Range<u32>,
    /// In input order.
    pub inputs: Vec<u32>,
    pub consumer: Option<u32>,
}

/// What the scheduler must act on.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The task may have become runnable, or have ceased to be.
    Touched(TaskId),
    /// Attempts that are running would give a result that is not wanted.
    Obsolete(TaskId),
    /// The task has a new result, or has lost the one it had.
    Recorded(TaskId),
    Released(NodeId, Vec<RunId>),
    /// Nothing will read these runs, but a job that is changed and resumed might.
    Shelved(NodeId, Vec<RunId>),
    /// The step's result is no longer what other steps may have read.
    Invalidated,
}

impl StepGraph {
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            tasks: Vec::new(),
            stages: Vec::new(),
            cohorts: Vec::new(),
            maps: Vec::new(),
            input_ended: false,
            rounds: 0,
            wanted: 0,
            samples: Vec::new(),
            demand: None,
            is_tidy: false,
            only_part: None,
            places_parts: false,
            unplaced: 0,
            changes: Vec::new(),
        }
    }

    pub fn task(&self, id: TaskId) -> &Task {
        &self.tasks[id.0 as usize]
    }

    pub fn tasks(&self) -> impl DoubleEndedIterator<Item = (TaskId, &Task)> {
        self.tasks.iter().enumerate().map(|(id, task)| (TaskId(id as u32), task))
    }

    pub fn maps(&self) -> &[TaskId] {
        &self.maps
    }

    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    pub fn has_input_ended(&self) -> bool {
        self.input_ended
    }

    /// Whether the step has all the tasks that it will ever have.
    pub fn is_planned(&self) -> bool {
        self.input_ended && (self.rounds > 0 || self.shape.cut == Cut::BySplit)
    }

    pub fn has_work(&self) -> bool {
        self.is_in_demand() && (self.wanted > 0 || self.unplaced > 0 || !self.is_planned())
    }

    pub fn is_runnable(&self, id: TaskId) -> bool {
        self.task(id).state == State::Wanted && self.cohort_of(id).missing_inputs == 0
    }

    /// The tasks that write the step's parts, in their order, as far as they are known.
    pub fn output_tasks(&self) -> impl ExactSizeIterator<Item = TaskId> + Clone + use<> {
        let tasks = match self.stages.last() {
            // Without a shuffle, the maps are all the tasks there are.
            _ if self.shape.cut == Cut::BySplit => 0..self.tasks.len() as u32,
            Some(last) if self.rounds > 0 => last.tasks.clone(),
            _ => 0..0,
        };
        tasks.map(TaskId)
    }

    /// How many files the step's result has, once it is planned.
    pub(super) fn file_count(&self) -> u32 {
        match self.shape.cut {
            Cut::BySplit if !self.shape.is_one_file() => self.maps.len() as u32,
            Cut::ByHash | Cut::ByRange => self.shape.partitions.unwrap_or(1),
            Cut::BySplit | Cut::Stream => 1,
        }
    }

    /// The run that holds a part for other steps. An empty part has none.
    pub(super) fn part_run(&self, number: u32) -> Option<RunRef> {
        let first = self.output_tasks().next()?.0;
        let ends_before = |task: &Task| match &task.role {
            Role::Map { number: own } => *own < number,
            Role::Shuffle(role) => {
                matches!(&role.output, ShuffleOutput::Parts(parts) if parts.end <= number)
            }
            Role::Sort => true,
        };
        let id = TaskId(first + self.tasks[first as usize..].partition_point(ends_before) as u32);
        let parts = &self.tasks.get(id.0 as usize)?.result.as_ref()?.parts;
        let mut stored = parts.iter().filter(|part| part.output_bytes > 0).zip(self.runs_of(id));
        stored.find(|(part, _)| part.number == number).map(|(_, run)| run)
    }

    pub fn writes_parts(&self, id: TaskId) -> bool {
        match &self.task(id).role {
            Role::Map { .. } => self.shape.cut == Cut::BySplit,
            Role::Sort => false,
            Role::Shuffle(role) => role.output != ShuffleOutput::Run,
        }
    }

    /// Inputs go before what needs them. Within a stage the largest tasks go first, so that none
    /// is left to run alone at the end. On a cluster its cohorts take turns, or all running tasks
    /// would read the same few nodes; but a stream needs its parts in order.
    pub fn turn(&self, task: TaskId) -> Turn {
        let Task { stage, bytes, .. } = *self.task(task);
        let takes_turns = self.shape.keeps_runs && self.shape.cut != Cut::Stream;
        let place_in_cohort =
            if takes_turns { task.0 - self.cohort_of(task).tasks.start } else { 0 };
        Turn { stage, bytes: Reverse(bytes), place_in_cohort, task }
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    /// The task for a split. A resumed graph has it already.
    pub fn add_map(&mut self, number: u32, bytes: u64) -> TaskId {
        if number as usize == self.maps.len() {
            let stage = self.add_stage(Vec::new(), vec![(Role::Map { number }, bytes)]);
            self.reconsider_stage(stage);
        }
        let id = self.maps[number as usize];
        self.changes.push(Change::Touched(id));
        id
    }

    pub fn end_input(&mut self) {
        self.input_ended = true;
        self.plan_when_mapped();
    }

    /// Accepts the outcome of a wanted task.
    pub fn complete(
        &mut self,
        id: TaskId,
        (node, attempt): (NodeId, AttemptId),
        elapsed: Duration,
        outcome: Outcome,
    ) {
        let Outcome { runs, samples, digest, parts, counters, .. } = outcome;
        let is_staged = !self.places_parts;
        let result = TaskResult { attempt, digest, elapsed, counters, parts, is_staged };
        let earlier = self.tasks[id.0 as usize].result.replace(Box::new(result));
        self.changes.push(Change::Recorded(id));
        match earlier {
            Some(earlier) => self.redo_consumers(id, earlier.digest != digest),
            None => self.add_samples(samples),
        }
        let unsorted_bytes = runs.first().map(|run| run.text_bytes + 32 * run.records);
        self.set_state(id, State::Done { node, runs });
        let is_unsorted = self.task(id).is_map() && self.map_output() == MapOutput::Unsorted;
        if let Some(bytes) = unsorted_bytes.filter(|_| is_unsorted)
            && self.stage_of(id).consumer.is_none()
        {
            let slices = bytes.div_ceil(self.shape.slice_bytes.max(64 << 10));
            let sorts = vec![(Role::Sort, bytes / slices); slices as usize];
            let stage = self.add_stage(vec![self.task(id).stage], sorts);
            self.reconsider_stage(stage);
        }
        self.plan_when_mapped();
    }

    /// The part of this task is now in the output.
    pub fn place(&mut self, id: TaskId) {
        if let Some(result) = &mut self.tasks[id.0 as usize].result {
            result.is_staged = true;
        }
        self.set_state(id, State::Idle);
    }

    pub fn add_samples(&mut self, mut samples: Vec<Sample>) {
        if self.rounds > 0 {
            return;
        }
        self.samples.append(&mut samples);
        let most = 2 * self.shape.wanted_samples();
        if self.samples.len() > most {
            Sample::thin(&mut self.samples, most / 2);
        }
    }

    pub fn kind(&self, id: TaskId) -> TaskKind {
        match self.task(id).role {
            Role::Map { .. } => self.map_output().kind(),
            Role::Sort => TaskKind::Sort,
            Role::Shuffle(_) => TaskKind::Shuffle,
        }
    }

    pub fn map_output(&self) -> MapOutput {
        match self.shape.cut {
            Cut::BySplit => MapOutput::Part,
            _ if self.shape.emap => MapOutput::Sorted,
            _ => MapOutput::Unsorted,
        }
    }

    pub fn sort_work(&self, id: TaskId) -> Work {
        let tasks = &self.stage_of(id).tasks;
        let run = self.input_tasks(id).flat_map(|input| self.runs_of(input)).next();
        Work::Sort { run, slice: id.0 - tasks.start, slices: tasks.len() as u32 }
    }

    pub fn shuffle_work(&self, id: TaskId, role: &ShuffleRole) -> Work {
        let (mut range, mut output) = (role.range.clone(), role.output.clone());
        if let (Some(part), ShuffleOutput::Parts(parts)) = (self.only_part, &mut output) {
            *parts = part..part + 1;
            if self.shape.cut == Cut::ByHash {
                range = self.shape.hash_partitions().keys(parts.clone());
            }
        }
        Work::Shuffle { sources: self.sources(id).chains.clone(), range, output }
    }

    /// The tasks of this step whose runs `id` may read.
    pub fn input_tasks(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        self.stage_of(id).inputs.iter().flat_map(|&input| self.tasks_of(input))
    }

    pub fn runs_of(&self, id: TaskId) -> impl Iterator<Item = RunRef> {
        let (node, runs) = match &self.task(id).state {
            State::Done { node, runs } => (*node, &runs[..]),
            _ => (NodeId(0), &[][..]),
        };
        runs.iter().map(move |&info| RunRef { info, node })
    }

    /// The node that holds `run`, if that is one of the task's.
    pub(super) fn holder(&self, id: TaskId, run: RunId) -> Option<NodeId> {
        self.runs_of(id).find(|held| held.info.id == run).map(|held| held.node)
    }

    /// The tasks of `stage` that have keys in common with `range`. `None` is every key.
    pub(super) fn overlapping(&self, stage: u32, range: Option<&KeyRange>) -> Range<u32> {
        let Range { start, end } = self.stages[stage as usize].tasks;
        let tasks = &self.tasks[start as usize..end as usize];
        let Some(range) = range else { return start..end };
        let before =
            tasks.partition_point(|task| task.range().is_some_and(|own| own.precedes(range)));
        let shared = tasks[before..]
            .partition_point(|task| task.range().is_none_or(|own| !range.precedes(own)));
        start + before as u32..start + (before + shared) as u32
    }

    pub(super) fn stage_of(&self, id: TaskId) -> &Stage {
        &self.stages[self.task(id).stage as usize]
    }

    pub(super) fn tasks_of(&self, stage: u32) -> impl Iterator<Item = TaskId> + use<> {
        self.stages[stage as usize].tasks.clone().map(TaskId)
    }

    pub fn stage_count(&self) -> u32 {
        self.stages.len() as u32
    }

    /// A stage as [`Self::add_stage`] was given it.
    pub fn stage(&self, stage: u32) -> (Vec<u32>, Vec<(Role, u64)>) {
        let tasks = self.tasks_of(stage).map(|id| self.task(id));
        let roles = tasks.map(|task| (task.role.clone(), task.bytes)).collect();
        (self.stages[stage as usize].inputs.clone(), roles)
    }

    /// Adds idle tasks, each with its role and about how much it reads.
    pub fn add_stage(&mut self, inputs: Vec<u32>, roles: Vec<(Role, u64)>) -> u32 {
        let (stage, first) = (self.stages.len() as u32, self.tasks.len() as u32);
        for &input in &inputs {
            self.stages[input as usize].consumer = Some(stage);
        }
        let sources: Vec<_> = inputs.iter().flat_map(|&input| self.tasks_of(input)).collect();
        let tasks = first..first + roles.len() as u32;
        self.stages.push(Stage { tasks, inputs, consumer: None });
        for (role, bytes) in roles {
            match &role {
                Role::Map { .. } => self.maps.push(TaskId(self.tasks.len() as u32)),
                Role::Sort => {}
                Role::Shuffle(role) => self.rounds = self.rounds.max(role.round),
            }
            let (state, result) = (State::Idle, None);
            self.tasks.push(Task {
                stage,
                cohort: 0,
                wanted_readers: 0,
                role,
                state,
                bytes,
                result,
            });
        }
        self.add_cohorts(stage, &sources);
        for source in sources {
            if !self.task(source).state.is_done() {
                self.tell_readers(source, false);
            }
        }
        stage
    }

    /// Gives a task what an earlier run of the job left of it. `state` is idle or done.
    pub fn restore(&mut self, id: TaskId, result: TaskResult, state: State) {
        self.tasks[id.0 as usize].result = Some(Box::new(result));
        self.set_state(id, state);
    }
}
