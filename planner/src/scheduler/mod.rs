//! Decides what runs where, and what to do when it fails.
//!
//! This is a state machine without I/O: events and the time go in, and instructions come out. The
//! driver, the tests and the simulator all run this same code.

mod failures;
mod nodes;
mod placement;
#[cfg(test)]
pub(crate) mod tests;

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use foldhash::{HashMap, HashMapExt};
use nodes::Nodes;
use plimsoll_common::{
    Error, Result,
    ids::{AttemptId, NodeId, RunId, TaskId},
    input::Split,
    summary::TaskKind,
    task::{Outcome, Work},
};

use crate::graph::{Change, Graph, Role, State, Turn};

#[derive(Debug)]
pub enum Event {
    /// Splits come in input order. `hosts` store most of the split's bytes.
    Split {
        split: Split,
        hosts: Vec<String>,
    },
    InputEnded,
    /// `names` are those by which `hosts` may mean this node.
    NodeUp {
        node: NodeId,
        slots: u32,
        names: Vec<String>,
    },
    NodeResized {
        node: NodeId,
        slots: u32,
    },
    NodeLost(NodeId),
    Finished {
        attempt: AttemptId,
        result: Result<Outcome>,
    },
    Tick,
}

#[derive(Debug, PartialEq)]
pub enum Instruction {
    /// [`Scheduler::work`] says what the task has to do.
    Start {
        node: NodeId,
        task: TaskId,
        attempt: AttemptId,
    },
    Cancel {
        node: NodeId,
        attempt: AttemptId,
    },
    Release {
        node: NodeId,
        runs: Vec<RunId>,
    },
    /// An attempt has failed, and the task will be tried again.
    Retrying {
        task: TaskId,
        node: NodeId,
        error: Error,
    },
    SetAside(NodeId),
    Fail {
        task: TaskId,
        node: NodeId,
        attempts: u32,
        error: Error,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How often a user's program may fail for one task.
    pub attempts: u32,
    pub reduce_attempts: Option<u32>,
    /// The same for disks, connections and lost runs.
    pub mishaps: u32,
    pub backups: bool,
    pub maps_per_node: Option<u32>,
    /// Parts form one stream, so none may start far ahead of those before it.
    pub ordered: bool,
    pub first_attempt: AttemptId,
}

struct Attempt {
    task: TaskId,
    node: NodeId,
    started: Duration,
    /// It still holds its slot, but its result will not count.
    cancelled: bool,
}

/// What has gone wrong with one task so far.
#[derive(Default)]
struct Troubles {
    failures: u32,
    mishaps: u32,
    /// It goes to these only if there is no other.
    avoid: Vec<NodeId>,
    /// These can never hold it.
    too_small: Vec<NodeId>,
}

pub struct Scheduler {
    graph: Graph,
    policy: Policy,
    splits: Vec<Split>,
    nodes: Nodes,
    /// Runnable and not running.
    ready: BTreeSet<Turn>,
    attempts: HashMap<AttemptId, Attempt>,
    /// The attempts that are not cancelled.
    running: HashMap<TaskId, Vec<AttemptId>>,
    troubles: HashMap<TaskId, Troubles>,
    /// Where a task's input is stored, and the same from the other side.
    hosts: HashMap<TaskId, Vec<String>>,
    hosted: HashMap<String, VecDeque<TaskId>>,
    /// The count and the total time of finished tasks.
    durations: HashMap<TaskKind, (u32, Duration)>,
    next_attempt: AttemptId,
    instructions: Vec<Instruction>,
}

impl Scheduler {
    pub fn new(mut graph: Graph, policy: Policy) -> Self {
        let changes = graph.take_changes();
        let known: Vec<_> = graph.tasks().map(|(id, _)| Change::Touched(id)).collect();
        let mut scheduler = Self {
            graph,
            policy,
            splits: Vec::new(),
            nodes: Nodes::default(),
            ready: BTreeSet::new(),
            attempts: HashMap::new(),
            running: HashMap::new(),
            troubles: HashMap::new(),
            hosts: HashMap::new(),
            hosted: HashMap::new(),
            durations: HashMap::new(),
            next_attempt: policy.first_attempt,
            instructions: Vec::new(),
        };
        changes.into_iter().chain(known).for_each(|change| scheduler.follow(change));
        scheduler
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn splits(&self) -> &[Split] {
        &self.splits
    }

    /// Holds until the next event. It is made on request, as a merge's list of runs is long and
    /// thousands of merges may start at once.
    pub fn work(&self, task: TaskId) -> Work {
        self.graph.work(task, &self.splits)
    }

    pub fn has_queue(&self) -> bool {
        !self.ready.is_empty()
    }

    /// When a [`Event::Tick`] would let a node that was busy be tried again.
    pub fn next_wakeup(&self) -> Option<Duration> {
        self.nodes.next_wakeup()
    }

    pub fn handle(&mut self, event: Event, now: Duration) -> Vec<Instruction> {
        let is_tick = matches!(event, Event::Tick);
        match event {
            Event::Split { split, hosts } => self.on_split(split, hosts),
            Event::InputEnded => self.graph.end_input(),
            Event::NodeUp { node, slots, names } => self.nodes.add(node, slots, names),
            Event::NodeResized { node, slots } => self.nodes.resize(node, slots),
            Event::NodeLost(node) => self.on_node_lost(node),
            Event::Finished { attempt, result } => self.on_finished(attempt, result, now),
            Event::Tick => {}
        }
        self.graph.take_changes().into_iter().for_each(|change| self.follow(change));
        self.nodes.wake(now);
        self.place_ready_tasks(now);
        if is_tick && self.policy.backups && self.ready.is_empty() {
            self.back_up_stragglers(now);
        }
        std::mem::take(&mut self.instructions)
    }

    fn on_split(&mut self, split: Split, hosts: Vec<String>) {
        let task = self.graph.add_map(self.splits.len() as u32, split.bytes());
        self.splits.push(split);
        for host in &hosts {
            self.hosted.entry(host.clone()).or_default().push_back(task);
        }
        self.hosts.extend((!hosts.is_empty()).then_some((task, hosts)));
    }

    fn on_node_lost(&mut self, node: NodeId) {
        self.nodes.remove(node);
        let lost: Vec<_> = self.attempts.extract_if(|_, attempt| attempt.node == node).collect();
        for (id, attempt) in lost {
            self.end_attempt(id, attempt.task);
        }
        self.graph.lose_node(node);
    }

    fn on_finished(&mut self, id: AttemptId, result: Result<Outcome>, now: Duration) {
        let Some(attempt) = self.attempts.remove(&id) else { return };
        let Attempt { task, node, started, cancelled } = attempt;
        self.nodes.vacate(node, self.is_map(task));
        self.end_attempt(id, task);
        match result {
            Ok(outcome) if cancelled => {
                self.follow(Change::Released(
                    node,
                    outcome.runs.iter().map(|run| run.id).collect(),
                ));
            }
            Ok(outcome) => {
                self.nodes.credit(node);
                let (count, total) = self.durations.entry(self.graph.kind(task)).or_default();
                (*count, *total) = (*count + 1, *total + (now - started));
                self.graph.complete(task, node, id, outcome);
            }
            Err(_) if cancelled => {}
            Err(error) => self.on_failure(id, &attempt, error, now),
        }
    }

    fn end_attempt(&mut self, id: AttemptId, task: TaskId) {
        if let Some(running) = self.running.get_mut(&task) {
            running.retain(|&attempt| attempt != id);
            if running.is_empty() {
                self.running.remove(&task);
            }
        }
        self.follow(Change::Touched(task));
    }

    fn follow(&mut self, change: Change) {
        match change {
            Change::Touched(task) => {
                // A resumed job knows its map tasks before their splits have been read again.
                let has_input = match self.graph.task(task).role {
                    Role::Map { number } => (number as usize) < self.splits.len(),
                    _ => true,
                };
                if has_input && self.graph.is_runnable(task) && !self.running.contains_key(&task) {
                    self.ready.insert(self.graph.turn(task));
                } else {
                    self.ready.remove(&self.graph.turn(task));
                }
            }
            Change::Obsolete(task) => {
                for id in self.running.remove(&task).unwrap_or_default() {
                    let attempt = self.attempts.get_mut(&id).expect("it is running");
                    attempt.cancelled = true;
                    self.instructions.push(Instruction::Cancel { node: attempt.node, attempt: id });
                }
                self.follow(Change::Touched(task));
            }
            Change::Released(node, runs) => {
                if self.nodes.is_up(node) && !runs.is_empty() {
                    self.instructions.push(Instruction::Release { node, runs });
                }
            }
        }
    }

    fn is_map(&self, task: TaskId) -> bool {
        matches!(self.graph.task(task).role, Role::Map { .. })
    }

    /// The task among the inputs of `consumer` that now holds `run`.
    fn producer(&self, consumer: TaskId, run: RunId) -> Option<(TaskId, NodeId)> {
        self.graph.input_tasks(consumer).find_map(|task| match &self.graph.task(task).state {
            State::Done { node, runs } if runs.iter().any(|held| held.id == run) => {
                Some((task, *node))
            }
            _ => None,
        })
    }
}
