//! The tasks of a job and what each was made from. This is what the journal stores.
//!
//! Tasks come in stages: one map task, the Sort tasks of one Map, or the Shuffle tasks that share
//! the same inputs. Edges join stages, never tasks, so the graph does not grow as maps x partitions.
//! It knows what is wanted and what is done, but not what is running.

mod lineage;
mod ranges;
mod rounds;

use std::{cmp::Reverse, ops::Range};

use plimsoll_common::{
    ids::{AttemptId, NodeId, RunId, TaskId},
    input::Split,
    summary::{Counters, PartSummary, TaskKind},
    task::{Chain, KeyRange, MapOutput, Outcome, RunInfo, RunRef, Sample, ShuffleOutput, Work},
};
use serde::{Deserialize, Serialize};

use crate::shape::{Cut, Shape};

/// Samples are thinned to half when there are more than this, or than four for each partition.
const MAX_SAMPLES: usize = 8192;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Graph {
    pub shape: Shape,
    tasks: Vec<Task>,
    stages: Vec<Stage>,
    /// The map tasks in input order.
    maps: Vec<TaskId>,
    input_ended: bool,
    /// Zero until the last map task is done, and the runs are known.
    rounds: u32,
    wanted: u32,
    samples: Vec<Sample>,
    /// Restricts the last round to the task that writes this part.
    #[serde(skip)]
    pub only_part: Option<u32>,
    #[serde(skip)]
    changes: Vec<Change>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    stage: u32,
    /// How many of the tasks that it reads from are not done.
    missing_inputs: u32,
    pub role: Role,
    pub state: State,
    /// About how much it reads.
    pub bytes: u64,
    /// From the last attempt that was accepted.
    pub result: Option<Box<TaskResult>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Role {
    Map { number: u32 },
    Sort,
    Shuffle(Box<ShuffleRole>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShuffleRole {
    pub round: u32,
    pub range: KeyRange,
    pub output: ShuffleOutput,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    Wanted,
    Done {
        node: NodeId,
        runs: Vec<RunInfo>,
    },
    /// Its runs have been used and released.
    Spent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskResult {
    pub attempt: AttemptId,
    digest: u64,
    pub counters: Counters,
    pub parts: Vec<PartSummary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Stage {
    tasks: Range<u32>,
    /// In input order.
    inputs: Vec<u32>,
    consumer: Option<u32>,
    wanted: u32,
}

/// A task's place in the order of starting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    stage: u32,
    bytes: Reverse<u64>,
    pub task: TaskId,
}

/// What the scheduler must act on.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The task may have become runnable, or have ceased to be.
    Touched(TaskId),
    /// Attempts that are running would give a result that is not wanted.
    Obsolete(TaskId),
    Released(NodeId, Vec<RunId>),
}

impl Graph {
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            tasks: Vec::new(),
            stages: Vec::new(),
            maps: Vec::new(),
            input_ended: false,
            rounds: 0,
            wanted: 0,
            samples: Vec::new(),
            only_part: None,
            changes: Vec::new(),
        }
    }

    pub fn task(&self, id: TaskId) -> &Task {
        &self.tasks[id.0 as usize]
    }

    pub fn tasks(&self) -> impl Iterator<Item = (TaskId, &Task)> {
        (0..).map(TaskId).zip(&self.tasks)
    }

    pub fn maps(&self) -> &[TaskId] {
        &self.maps
    }

    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    pub fn has_input_ended(&self) -> bool {
        self.input_ended
    }

    pub fn is_complete(&self) -> bool {
        self.input_ended && self.wanted == 0
    }

    pub fn is_runnable(&self, id: TaskId) -> bool {
        self.task(id).state == State::Wanted && self.task(id).missing_inputs == 0
    }

    /// Inputs go before what needs them. Within a stage the largest tasks go first, so that none
    /// is left to run alone at the end.
    pub fn turn(&self, task: TaskId) -> Turn {
        let Task { stage, bytes, .. } = *self.task(task);
        Turn { stage, bytes: Reverse(bytes), task }
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    /// The task for a split. A resumed graph has it already.
    pub fn add_map(&mut self, number: u32, bytes: u64) -> TaskId {
        if number as usize == self.maps.len() {
            self.maps.push(TaskId(self.tasks.len() as u32));
            self.add_stage(Vec::new(), vec![(Role::Map { number }, bytes)]);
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
    pub fn complete(&mut self, id: TaskId, node: NodeId, attempt: AttemptId, outcome: Outcome) {
        let Outcome { runs, mut samples, digest, parts, counters, .. } = outcome;
        let result = Box::new(TaskResult { attempt, digest, counters, parts });
        match self.tasks[id.0 as usize].result.replace(result) {
            Some(earlier) => self.redo_consumers(id, earlier.digest != digest),
            None => self.samples.append(&mut samples),
        }
        let most = MAX_SAMPLES.max(4 * self.shape.partitions.unwrap_or(0).min(1 << 14) as usize);
        if self.samples.len() > most {
            Sample::thin(&mut self.samples, most / 2);
        }
        let unsorted_bytes = runs.first().map(|run| run.text_bytes + 32 * run.records);
        self.set_state(id, State::Done { node, runs });
        if let Some(bytes) = unsorted_bytes.filter(|_| self.kind(id) == TaskKind::Map)
            && self.stage_of(id).consumer.is_none()
        {
            let slices = bytes.div_ceil(self.shape.slice_bytes.max(64 << 10));
            let sorts = vec![(Role::Sort, bytes / slices); slices as usize];
            self.add_stage(vec![self.task(id).stage], sorts);
        }
        self.plan_when_mapped();
    }

    pub fn kind(&self, id: TaskId) -> TaskKind {
        match self.task(id).role {
            Role::Map { .. } => self.map_output().kind(),
            Role::Sort => TaskKind::Sort,
            Role::Shuffle(_) => TaskKind::Shuffle,
        }
    }

    fn map_output(&self) -> MapOutput {
        match self.shape.cut {
            Cut::BySplit => MapOutput::Part,
            _ if self.shape.emap => MapOutput::Sorted,
            _ => MapOutput::Unsorted,
        }
    }

    /// What a runnable task has to do, given where its inputs are now.
    pub fn work(&self, id: TaskId, splits: &[Split]) -> Work {
        match &self.task(id).role {
            &Role::Map { number } => Work::Map {
                number,
                split: splits[number as usize].clone(),
                output: self.map_output(),
            },
            Role::Sort => {
                let tasks = &self.stage_of(id).tasks;
                let run = self.input_tasks(id).flat_map(|input| self.runs_of(input)).next();
                Work::Sort { run, slice: id.0 - tasks.start, slices: tasks.len() as u32 }
            }
            Role::Shuffle(role) => {
                let inputs = &self.stage_of(id).inputs;
                let mut sources = Vec::with_capacity(inputs.len());
                inputs.iter().for_each(|&input| self.add_chains(input, &role.range, &mut sources));
                Work::Shuffle { sources, range: role.range.clone(), output: role.output.clone() }
            }
        }
    }

    /// The tasks whose runs `id` may read.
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

    /// A Shuffle stage's runs hold disjoint keys, and read as one. Other runs each stand alone.
    fn add_chains(&self, stage: u32, range: &KeyRange, chains: &mut Vec<Chain>) {
        let tasks = self.overlapping(stage, Some(range));
        let runs = tasks.clone().flat_map(|id| self.runs_of(TaskId(id)));
        if self.tasks_of(stage).next().is_some_and(|id| self.task(id).range().is_some()) {
            let mut chain = Chain::with_capacity(tasks.len());
            chain.extend(runs);
            chains.extend((!chain.is_empty()).then_some(chain));
        } else {
            chains.extend(runs.map(|run| vec![run]));
        }
    }

    /// The tasks of `stage` that have keys in common with `range`. `None` is every key.
    fn overlapping(&self, stage: u32, range: Option<&KeyRange>) -> Range<u32> {
        let Range { start, end } = self.stages[stage as usize].tasks;
        let tasks = &self.tasks[start as usize..end as usize];
        let Some(range) = range else { return start..end };
        let before =
            tasks.partition_point(|task| task.range().is_some_and(|own| own.precedes(range)));
        let shared = tasks[before..]
            .iter()
            .take_while(|task| task.range().is_none_or(|own| !range.precedes(own)));
        start + before as u32..start + (before + shared.count()) as u32
    }

    fn stage_of(&self, id: TaskId) -> &Stage {
        &self.stages[self.task(id).stage as usize]
    }

    fn tasks_of(&self, stage: u32) -> impl Iterator<Item = TaskId> + use<> {
        self.stages[stage as usize].tasks.clone().map(TaskId)
    }

    fn add_stage(&mut self, inputs: Vec<u32>, roles: Vec<(Role, u64)>) -> u32 {
        let (stage, first, count) =
            (self.stages.len() as u32, self.tasks.len() as u32, roles.len() as u32);
        let tasks = first..first + count;
        self.changes.extend(tasks.clone().map(|id| Change::Touched(TaskId(id))));
        inputs.iter().for_each(|&input| self.stages[input as usize].consumer = Some(stage));
        let sources: Vec<_> = inputs.iter().flat_map(|&input| self.tasks_of(input)).collect();
        self.stages.push(Stage { tasks, inputs, consumer: None, wanted: count });
        let task = |(role, bytes)| Task {
            stage,
            missing_inputs: 0,
            role,
            state: State::Wanted,
            bytes,
            result: None,
        };
        self.tasks.extend(roles.into_iter().map(task));
        self.wanted += count;
        for source in sources {
            if !self.task(source).state.is_done() {
                self.tell_readers(source, false);
            }
        }
        stage
    }
}

impl Task {
    /// The keys of a Shuffle task. The tasks of one stage are in key order.
    fn range(&self) -> Option<&KeyRange> {
        if let Role::Shuffle(role) = &self.role { Some(&role.range) } else { None }
    }
}

impl State {
    fn is_done(&self) -> bool {
        matches!(self, Self::Done { .. })
    }
}
