//! The order in which parts that are made side by side join one stream.
//!
//! Each part is first *emitted*, which names the attempt whose bytes it will be, and later
//! *written*. A part is emitted when its attempt has been accepted and all before it are emitted.
//! Where attempts rarely fail it is emitted as soon as its attempt starts, which saves a copy, and
//! is withdrawn if that attempt fails after all.
//!
//! In a *placed* stream the parts stay on their nodes, and are emitted one at a time.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_common::{
    Error,
    ids::{AttemptId, RunId, StepId, TaskId},
};

use super::{Driver, Instruction, Sink};
use crate::{
    graph::{State, StepGraph, Task},
    journal::Streamed,
    scheduler::Event,
};

/// Indices count the parts that this run of the job writes.
pub(super) struct StreamOrder {
    emits_early: bool,
    /// What an earlier run wrote.
    start: Position,
    emitted: Vec<AttemptId>,
    /// The length of the stream after each part that is written.
    ends: Vec<u64>,
    /// The parts that were emitted early, and whose attempt has not been accepted yet.
    unaccepted: BTreeSet<usize>,
    /// Accepted, and not yet emitted.
    waiting: BTreeMap<usize, AttemptId>,
    last_accepted: Option<AttemptId>,
    /// What the scheduler was last told.
    front: Option<TaskId>,
}

/// How much of a stream is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    pub parts: u32,
    pub bytes: u64,
}

impl StreamOrder {
    pub fn of(sink: Sink, streamed: Option<Streamed>) -> Option<Self> {
        if !sink.is_stream() {
            return None;
        }
        let emits_early = matches!(sink, Sink::Stream { emits_early: true, .. });
        let start = streamed.map(|it| Position { parts: it.parts, bytes: it.checksum.bytes });
        Some(Self {
            emits_early,
            start: start.unwrap_or_default(),
            emitted: Vec::new(),
            ends: Vec::new(),
            unaccepted: BTreeSet::new(),
            waiting: BTreeMap::new(),
            last_accepted: None,
            front: None,
        })
    }

    /// The end of the parts that are both written and accepted.
    pub fn position(&self) -> Position {
        let count = self.ends.len().min(self.unaccepted.first().copied().unwrap_or(usize::MAX));
        let bytes = self.ends[..count].last().copied().unwrap_or(self.start.bytes);
        Position { parts: self.start.parts + count as u32, bytes }
    }

    /// Whether the attempt that has just finished is the one whose part the stream gets.
    pub fn has_accepted(&self, attempt: AttemptId) -> bool {
        self.last_accepted == Some(attempt)
    }

    pub fn on_recorded(&mut self, graph: &StepGraph, task: TaskId) {
        let Some(result) = graph.task(task).result.as_ref().filter(|_| !graph.places_parts) else {
            return;
        };
        let Some(index) = self.index_of(graph, task) else { return };
        if self.unaccepted.contains(&index) && self.emitted[index] == result.attempt {
            self.unaccepted.remove(&index);
        } else if self.has_part(index) {
            // The task was done again for the steps that read it.
            return;
        } else {
            self.waiting.insert(index, result.attempt);
        }
        self.last_accepted = Some(result.attempt);
    }

    fn has_part(&self, index: usize) -> bool {
        let is_emitted = index < self.emitted.len() && !self.unaccepted.contains(&index);
        is_emitted || self.waiting.contains_key(&index)
    }

    fn index_of(&self, graph: &StepGraph, task: TaskId) -> Option<usize> {
        let tasks = part_tasks(graph);
        let index = task.0.checked_sub(tasks.start + self.start.parts)?;
        tasks.contains(&task.0).then_some(index as usize)
    }

    fn task_at(&self, graph: &StepGraph, index: usize) -> Option<TaskId> {
        part_tasks(graph).nth(self.start.parts as usize + index).map(TaskId)
    }

    /// Takes back the part at `index` and all after it. Returns the attempt that it named.
    fn withdraw(&mut self, index: usize) -> AttemptId {
        let withdrawn = self.emitted.split_off(index);
        let unaccepted = self.unaccepted.split_off(&index);
        self.ends.truncate(index);
        for (index, &attempt) in (index..).zip(&withdrawn) {
            if !unaccepted.contains(&index) {
                self.waiting.insert(index, attempt);
            }
        }
        withdrawn[0]
    }
}

/// The tasks whose parts form the stream, as far as they are known. Each writes one.
fn part_tasks(graph: &StepGraph) -> std::ops::Range<u32> {
    let mut tasks = graph.output_tasks();
    let count = if graph.only_part.is_some() { 1 } else { tasks.len() as u32 };
    match tasks.find(|&task| graph.is_in_output(task)) {
        Some(first) => first.0..first.0 + count,
        None => 0..0,
    }
}

impl Driver {
    pub(super) fn on_emitted(&mut self, step: StepId, attempt: AttemptId, bytes: u64) {
        let Some(stream) = &mut self.steps[step.index()].stream else { return };
        let (graph, index) = (self.scheduler.graph().step(step), stream.ends.len());
        if stream.emitted.get(index) != Some(&attempt) {
            return;
        }
        stream.ends.push(bytes);
        if let Some(task) = stream.task_at(graph, index).filter(|_| graph.places_parts) {
            self.schedule(Event::PartPlaced(step.task(task)));
        }
    }

    pub(super) fn on_not_placed(&mut self, step: StepId, run: RunId, error: Error) {
        let Some(stream) = &mut self.steps[step.index()].stream else { return };
        let (graph, index) = (self.scheduler.graph().step(step), stream.ends.len());
        if stream.emitted.get(index) == Some(&run.attempt)
            && let Some(task) = stream.task_at(graph, index)
        {
            stream.emitted.pop();
            self.schedule(Event::PartLost { task: step.task(task), run, error });
        }
    }

    pub(super) fn advance_stream(&mut self, step: StepId) {
        if self.graph().step(step).places_parts {
            self.place_next_part(step);
        } else {
            self.emit_parts(step);
        }
        let Some(stream) = &mut self.steps[step.index()].stream else { return };
        let tasks = part_tasks(self.scheduler.graph().step(step));
        let front = TaskId(tasks.start + stream.position().parts);
        if !tasks.is_empty() && stream.front.replace(front) != Some(front) {
            self.schedule(Event::StreamAdvanced { step, front });
        }
    }

    fn place_next_part(&mut self, step: StepId) {
        let Some(stream) = &mut self.steps[step.index()].stream else { return };
        let (graph, index) = (self.scheduler.graph().step(step), stream.ends.len());
        if stream.emitted.len() == index
            && let Some(task) = stream.task_at(graph, index)
            && let Task { state: State::Done { .. }, result: Some(result), .. } = graph.task(task)
        {
            let (attempt, run) = (result.attempt, graph.runs_of(task).next());
            stream.emitted.push(attempt);
            self.instructions.push(Instruction::Place { step, attempt, run });
        }
    }

    fn emit_parts(&mut self, step: StepId) {
        let Some(stream) = &mut self.steps[step.index()].stream else { return };
        let graph = self.scheduler.graph().step(step);
        let running = |stream: &StreamOrder, index| match stream.task_at(graph, index) {
            Some(task) => self.scheduler.running(step.task(task)),
            None => &[],
        };

        let has_ended = |&&index: &&usize| !running(stream, index).contains(&stream.emitted[index]);
        if let Some(&index) = stream.unaccepted.iter().find(has_ended) {
            let attempt = stream.withdraw(index);
            self.instructions.push(Instruction::Withdraw { step, attempt });
        }

        loop {
            let index = stream.emitted.len();
            let attempt = match (stream.waiting.remove(&index), running(stream, index)) {
                (Some(accepted), _) => accepted,
                (None, &[early, ..]) if stream.emits_early => {
                    stream.unaccepted.insert(index);
                    early
                }
                (None, _) => break,
            };
            stream.emitted.push(attempt);
            self.instructions.push(Instruction::Emit { step, attempt });
        }
    }

    /// True for a step that has no stream.
    pub(super) fn is_stream_written(&self, step: StepId) -> bool {
        let parts = part_tasks(self.graph().step(step)).len() as u32;
        let stream = self.steps[step.index()].stream.as_ref();
        stream.is_none_or(|stream| stream.position().parts == parts)
    }
}
