//! What map tasks read: their splits, the chunks of streams, and the results of other steps.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use plimsoll_common::{
    Error, ErrorKind,
    ids::{NodeId, StepId, TaskId, TaskRef},
    task::{DatasetRuns, Work},
};

use super::{Decision, Scheduler};
use crate::{
    graph::{Role, State},
    splits::PackedSplit,
};

#[derive(Default)]
pub(super) struct Splits {
    /// By number. A resumed job knows its map tasks before their splits, and a split whose chunk
    /// has been let go is forgotten.
    known: Vec<Option<PackedSplit>>,
    /// The splits whose chunk still holds the reading of its stream back.
    unused_chunks: HashSet<u32>,
    /// The map tasks that are wanted and have no split.
    starved: HashSet<TaskId>,
    /// The hosts that store a task's input, and the same from the other side.
    pub hosts: HashMap<TaskId, Vec<String>>,
    pub hosted: HashMap<String, VecDeque<TaskId>>,
}

impl Scheduler {
    pub fn split(&self, step: StepId, number: u32) -> Option<&PackedSplit> {
        self.steps[step.index()].splits.known.get(number as usize)?.as_ref()
    }

    /// Whether a step has to read its list of splits, for the first time or again.
    pub fn needs_splits(&self, step: StepId) -> bool {
        !self.graph.step(step).has_input_ended()
            || !self.steps[step.index()].splits.starved.is_empty()
    }

    pub(super) fn on_split(
        &mut self,
        step: StepId,
        number: u32,
        split: PackedSplit,
        hosts: Vec<String>,
    ) {
        let task = self.graph.step_mut(step).add_map(number, split.bytes());
        let splits = &mut self.steps[step.index()].splits;
        if split.is_chunk() {
            splits.unused_chunks.insert(number);
        }
        if splits.known.len() <= number as usize {
            splits.known.resize(number as usize + 1, None);
        }
        splits.known[number as usize] = Some(split);
        for host in &hosts {
            splits.hosted.entry(host.clone()).or_default().push_back(task);
        }
        if !hosts.is_empty() {
            splits.hosts.insert(task, hosts);
        }
    }

    /// A task that starts inside a row may find bad rows that are not there, or one too long to
    /// hold. Only once every map task has succeeded are all starts known to be right.
    pub(super) fn may_follow_from_guess(&self, step: StepId, error: &Error) -> bool {
        let graph = self.graph.step(step);
        let is_unproven = |&map: &TaskId| graph.task(map).result.is_none();
        graph.shape.guesses_cuts
            && matches!(error.kind(), ErrorKind::Input | ErrorKind::Memory)
            && (!graph.has_input_ended() || graph.maps().iter().any(is_unproven))
    }

    /// Starts a step again with exact cuts. An error that was real then comes again.
    pub(super) fn recut(&mut self, step: StepId) {
        self.graph.step_mut(step).shape.guesses_cuts = false;
        self.forget_tasks(step);
        self.decisions.push(Decision::Recut(step));
    }

    /// Whether a task has what it reads from outside its step. Notes what a map task lacks, and
    /// lets go of a chunk that it no longer needs.
    pub(super) fn has_input(&mut self, task: TaskRef) -> bool {
        let Role::Map { number } = self.graph.task(task).role else { return true };
        let is_wanted = self.graph.task(task).state == State::Wanted;
        let is_known = self.split(task.step, number).is_some();
        let queue = &mut self.steps[task.step.index()];
        if is_wanted && !is_known {
            queue.splits.starved.insert(task.id);
        } else {
            queue.splits.starved.remove(&task.id);
        }
        if !is_wanted && queue.splits.unused_chunks.remove(&number) {
            let is_kept = queue.policy.keeps_chunks;
            if !is_kept {
                queue.splits.known[number as usize] = None;
            }
            self.decisions.push(Decision::ChunkUsed { step: task.step, number, is_kept });
        }
        is_known && queue.has_sources
    }

    /// A step's maps wait while any result that it reads is being made, or made again.
    pub(super) fn follow_sources(&mut self, step: StepId) {
        let has_sources = self.graph.has_sources(step);
        if std::mem::replace(&mut self.steps[step.index()].has_sources, has_sources) != has_sources
        {
            for id in self.graph.step(step).maps().to_vec() {
                self.requeue(step.task(id));
            }
        }
    }

    pub(super) fn map_work(&self, step: StepId, number: u32) -> Work {
        let split = self.split(step, number).expect("a map task starts with its split").unpack();
        let mut datasets: Vec<DatasetRuns> = Vec::new();
        for file in split.pieces.iter().filter_map(|piece| piece.source.dataset_file()) {
            datasets.push(DatasetRuns { file, runs: self.graph.dataset_runs(file) });
        }
        Work::Map { number, split, datasets, output: self.graph.step(step).map_output() }
    }

    /// The free node that holds most of what a task reads.
    pub(super) fn input_holder(&self, task: TaskRef) -> Option<NodeId> {
        let graph = self.graph.step(task.step);
        match graph.task(task.id).role {
            Role::Sort | Role::Shuffle(_) => {
                let mut holders = graph.sources(task.id).holders.iter().copied();
                holders.find(|&node| self.nodes.is_free(node))
            }
            Role::Map { number } if !self.graph.sources(task.step).is_empty() => {
                let largest = self.split(task.step, number)?.largest_piece()?;
                let (middle, mut end) = (largest.offset + largest.length / 2, 0);
                for run in self.graph.dataset_runs(largest.source.dataset_file()?) {
                    end += run.info.block_bytes;
                    if middle < end {
                        return Some(run.node);
                    }
                }
                None
            }
            _ => None,
        }
    }
}
