//! Decides what runs where, and what to do when it fails.
//!
//! Like the driver around it, this does no I/O: events and the time go in, and decisions come out.

mod failures;
mod inputs;
mod nodes;
mod placement;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, time::Duration};

use foldhash::{HashMap, HashMapExt};
use plimsoll_common::{
    Error, Result,
    ids::{AttemptId, NodeId, RunId, StepId, TaskId, TaskRef},
    summary::TaskKind,
    task::{Outcome, Work},
};

use self::{failures::FailureRecord, inputs::Splits, nodes::Nodes};
use crate::{
    graph::{Change, JobGraph, Role, Turn},
    splits::PackedSplit,
};

#[derive(Debug)]
pub enum Event {
    /// The step's tasks may start, as far as its settings go.
    StepOpened(StepId),
    /// Splits come in input order. `hosts` store most of the split's bytes.
    Split {
        step: StepId,
        number: u32,
        split: PackedSplit,
        hosts: Vec<String>,
    },
    InputEnded(StepId),
    /// The planner could not read a run of the results that `reader` reads.
    DatasetLost {
        reader: StepId,
        run: RunId,
        error: Error,
    },
    Node(NodeEvent),
    Finished {
        attempt: AttemptId,
        result: Result<Outcome>,
    },
    /// The task's part, which waited on its node, is now in the output.
    PartPlaced(TaskRef),
    /// The run that held such a part cannot be read.
    PartLost {
        task: TaskRef,
        run: RunId,
        error: Error,
    },
    /// A stream has been written up to this task's part.
    StreamAdvanced {
        step: StepId,
        front: TaskId,
    },
    Tick,
}

#[derive(Debug)]
pub enum NodeEvent {
    /// `names` are those by which the hosts of a split may mean this node.
    Up {
        node: NodeId,
        slots: u32,
        names: Vec<String>,
    },
    Resized {
        node: NodeId,
        slots: u32,
    },
    /// Whether the node is cut off from the others, though not from the planner.
    Isolated {
        node: NodeId,
        is_isolated: bool,
    },
    Lost(NodeId),
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// [`Scheduler::work`] says what the task has to do.
    Start {
        node: NodeId,
        task: TaskRef,
        attempt: AttemptId,
    },
    Cancel {
        node: NodeId,
        attempt: AttemptId,
    },
    /// The task has a new result, or has lost the one it had.
    Recorded(TaskRef),
    Release {
        node: NodeId,
        runs: Vec<RunId>,
    },
    Shelve {
        node: NodeId,
        runs: Vec<RunId>,
    },
    /// The map task of this split no longer waits for its chunk of a stream.
    ChunkUsed {
        step: StepId,
        number: u32,
        is_kept: bool,
    },
    /// The step starts again from nothing, as what it reads has changed.
    Reset(StepId),
    /// The same for a step that may have been cut by a wrong guess, and has begun no part yet.
    Recut(StepId),
    /// An attempt has failed, and the task will be tried again.
    Retrying {
        task: TaskRef,
        node: NodeId,
        error: Error,
    },
    SetAside(NodeId),
    Fail(TaskFailure),
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskFailure {
    pub task: TaskRef,
    pub node: NodeId,
    pub attempts: u32,
    pub error: Error,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How often a user's program may fail for one task.
    pub attempts: u32,
    pub reduce_attempts: Option<u32>,
    /// The same for disks, connections and lost runs.
    pub io_attempts: u32,
    /// Whether a slow task gets a second attempt.
    pub backups: bool,
    pub maps_per_node: Option<u32>,
    /// Whether a stream's chunk is kept after its task is done, in case that must run again.
    pub keeps_chunks: bool,
}

struct Attempt {
    task: TaskRef,
    is_map: bool,
    node: NodeId,
    started: Duration,
    /// It still holds its slot, but its result will not count.
    is_cancelled: bool,
}

/// What the scheduler keeps for each step.
struct StepQueue {
    policy: Policy,
    is_open: bool,
    /// Whether the results of other steps that its maps read are there.
    has_sources: bool,
    splits: Splits,
    /// Runnable and not running.
    ready: BTreeSet<Turn>,
    /// The attempts that are not cancelled.
    running: HashMap<TaskId, Vec<AttemptId>>,
    failures: HashMap<TaskId, FailureRecord>,
    /// The count and the total time of finished tasks.
    durations: HashMap<TaskKind, (u32, Duration)>,
    /// Where parts form one stream, the first that is not written. None may start far beyond it.
    stream_front: Option<TaskId>,
}

impl StepQueue {
    fn new(policy: Policy) -> Self {
        Self {
            policy,
            is_open: false,
            has_sources: false,
            splits: Splits::default(),
            ready: BTreeSet::new(),
            running: HashMap::new(),
            failures: HashMap::new(),
            durations: HashMap::new(),
            stream_front: None,
        }
    }
}

pub struct Scheduler {
    graph: JobGraph,
    steps: Vec<StepQueue>,
    nodes: Nodes,
    attempts: HashMap<AttemptId, Attempt>,
    next_attempt: AttemptId,
    decisions: Vec<Decision>,
}

impl Scheduler {
    /// There is one policy for each step.
    pub fn new(graph: JobGraph, policies: Vec<Policy>, first_attempt: AttemptId) -> Self {
        Self {
            graph,
            steps: policies.into_iter().map(StepQueue::new).collect(),
            nodes: Nodes::default(),
            attempts: HashMap::new(),
            next_attempt: first_attempt,
            decisions: Vec::new(),
        }
    }

    pub fn graph(&self) -> &JobGraph {
        &self.graph
    }

    /// What a task that has just been started has to do. It is made on request, as a merge's list
    /// of runs is long and thousands of merges may start at once.
    pub fn work(&self, task: TaskRef) -> Work {
        let graph = self.graph.step(task.step);
        match &graph.task(task.id).role {
            &Role::Map { number } => self.map_work(task.step, number),
            Role::Sort => graph.sort_work(task.id),
            Role::Shuffle(role) => graph.shuffle_work(task.id, role),
        }
    }

    /// The attempts at a task whose results would count, the oldest first.
    pub fn running(&self, task: TaskRef) -> &[AttemptId] {
        self.steps[task.step.index()].running.get(&task.id).map_or(&[], Vec::as_slice)
    }

    pub fn has_queue(&self) -> bool {
        self.steps.iter().any(|step| !step.ready.is_empty())
    }

    /// When a [`Event::Tick`] would let a node that was busy be tried again.
    pub fn next_wakeup(&self) -> Option<Duration> {
        self.nodes.next_wakeup()
    }

    /// Takes in an event, and starts nothing. [`Self::place`] does that.
    pub fn handle(&mut self, event: Event, now: Duration) -> Vec<Decision> {
        match event {
            Event::StepOpened(step) => self.on_step_opened(step),
            Event::Split { step, number, split, hosts } => {
                self.on_split(step, number, split, hosts);
            }
            Event::InputEnded(step) => self.graph.step_mut(step).end_input(),
            Event::DatasetLost { reader, run, error } => self.on_dataset_lost(reader, run, error),
            Event::Node(event) => self.on_node_event(event),
            Event::Finished { attempt, result } => self.on_finished(attempt, result, now),
            Event::PartPlaced(task) => self.graph.step_mut(task.step).place(task.id),
            Event::PartLost { task, run, error } => self.on_part_lost(task, run, error),
            Event::StreamAdvanced { step, front } => {
                self.steps[step.index()].stream_front = Some(front);
            }
            Event::Tick => self.nodes.wake(now),
        }
        self.follow_graph();
        std::mem::take(&mut self.decisions)
    }

    /// Gives ready tasks to free nodes. With `backs_up`, idle nodes also double slow tasks.
    pub fn place(&mut self, now: Duration, backs_up: bool) -> Vec<Decision> {
        self.nodes.wake(now);
        self.place_ready_tasks(now);
        if backs_up && !self.has_queue() {
            self.back_up_stragglers(now);
        }
        std::mem::take(&mut self.decisions)
    }

    /// Stops every attempt, as the job is ending.
    pub fn cancel_all(&mut self) -> Vec<Decision> {
        for step in self.graph.step_ids() {
            self.cancel_step(step);
        }
        std::mem::take(&mut self.decisions)
    }

    fn on_step_opened(&mut self, step: StepId) {
        self.steps[step.index()].is_open = true;
        for id in (0..self.graph.step(step).tasks().count() as u32).map(TaskId) {
            self.requeue(step.task(id));
        }
    }

    fn on_node_event(&mut self, event: NodeEvent) {
        match event {
            NodeEvent::Up { node, slots, names } => self.nodes.add(node, slots, names),
            NodeEvent::Resized { node, slots } => self.nodes.resize(node, slots),
            NodeEvent::Isolated { node, is_isolated } => self.nodes.isolate(node, is_isolated),
            NodeEvent::Lost(node) => self.on_node_lost(node),
        }
    }

    fn on_node_lost(&mut self, node: NodeId) {
        self.nodes.remove(node);
        let mut lost: Vec<_> = self.attempts.extract_if(|_, it| it.node == node).collect();
        lost.sort_by_key(|(id, _)| *id);
        for (id, attempt) in lost {
            self.end_attempt(id, &attempt);
        }
        for step in self.graph.step_ids() {
            self.graph.step_mut(step).lose_node(node);
        }
    }

    fn on_finished(&mut self, id: AttemptId, result: Result<Outcome>, now: Duration) {
        let Some(attempt) = self.attempts.remove(&id) else { return };
        let Attempt { task, node, started, is_cancelled, is_map } = attempt;
        self.nodes.vacate(node, is_map);
        self.end_attempt(id, &attempt);
        match result {
            Ok(outcome) if is_cancelled => {
                self.release(node, outcome.runs.iter().map(|run| run.id).collect());
            }
            Ok(outcome) => {
                self.nodes.credit(node);
                self.judge_suspects(task, node);
                let (graph, elapsed) = (self.graph.step_mut(task.step), now - started);
                let durations = &mut self.steps[task.step.index()].durations;
                let (count, total) = durations.entry(graph.kind(task.id)).or_default();
                (*count, *total) = (*count + 1, *total + elapsed);
                graph.complete(task.id, (node, id), elapsed, outcome);
            }
            Err(_) if is_cancelled => {}
            Err(error) if self.may_follow_from_guess(task.step, &error) => self.recut(task.step),
            Err(error) => self.on_failure(id, &attempt, error, now),
        }
    }

    fn end_attempt(&mut self, id: AttemptId, attempt: &Attempt) {
        if attempt.is_cancelled {
            return;
        }
        let running = &mut self.steps[attempt.task.step.index()].running;
        if let Some(attempts) = running.get_mut(&attempt.task.id) {
            attempts.retain(|&other| other != id);
            if attempts.is_empty() {
                running.remove(&attempt.task.id);
            }
        }
        self.requeue(attempt.task);
    }

    /// Acts on what has changed in the graph.
    fn follow_graph(&mut self) {
        // Readers of a changed result start again, and must do so before it is released as unread.
        for step in self.graph.step_ids() {
            self.follow_step(step);
        }
        self.graph.settle();
        for step in self.graph.step_ids() {
            self.follow_step(step);
            self.follow_sources(step);
        }
    }

    fn follow_step(&mut self, step: StepId) {
        for change in self.graph.step_mut(step).take_changes() {
            match change {
                Change::Touched(id) => self.requeue(step.task(id)),
                Change::Obsolete(id) => self.cancel(step.task(id)),
                Change::Recorded(id) => self.decisions.push(Decision::Recorded(step.task(id))),
                Change::Released(node, runs) => self.release(node, runs),
                Change::Shelved(node, runs) => self.decisions.push(Decision::Shelve { node, runs }),
                Change::Invalidated => self.reset_readers(step),
            }
        }
    }

    fn reset_readers(&mut self, changed: StepId) {
        for step in self.graph.descendants(changed) {
            self.forget_tasks(step);
            self.decisions.push(Decision::Reset(step));
        }
    }

    fn forget_tasks(&mut self, step: StepId) {
        self.cancel_step(step);
        self.graph.step_mut(step).reset();
        let queue = &mut self.steps[step.index()];
        *queue = StepQueue::new(queue.policy);
    }

    /// Puts a task in the queue or takes it out, whichever its state calls for.
    fn requeue(&mut self, task: TaskRef) {
        let has_input = self.has_input(task);
        let (graph, queue) = (self.graph.step(task.step), &mut self.steps[task.step.index()]);
        let is_free = queue.is_open && !queue.running.contains_key(&task.id);
        if is_free && has_input && graph.is_runnable(task.id) {
            queue.ready.insert(graph.turn(task.id));
        } else {
            queue.ready.remove(&graph.turn(task.id));
        }
    }

    fn cancel(&mut self, task: TaskRef) {
        for id in self.steps[task.step.index()].running.remove(&task.id).unwrap_or_default() {
            let attempt = self.attempts.get_mut(&id).expect("it is running");
            attempt.is_cancelled = true;
            self.decisions.push(Decision::Cancel { node: attempt.node, attempt: id });
        }
        self.requeue(task);
    }

    fn cancel_step(&mut self, step: StepId) {
        let mut running: Vec<_> = self.steps[step.index()].running.keys().copied().collect();
        running.sort();
        for id in running {
            self.cancel(step.task(id));
        }
    }

    fn release(&mut self, node: NodeId, runs: Vec<RunId>) {
        if !runs.is_empty() {
            self.decisions.push(Decision::Release { node, runs });
        }
    }
}
