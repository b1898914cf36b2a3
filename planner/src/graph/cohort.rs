//! Neighbours in a stage that read from the same tasks.
//!
//! A merge may read a thousand tasks, and hundreds of merges read the same thousand. So what depends
//! only on those is counted and listed once, for the whole cohort.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, OnceLock},
};

use foldhash::HashMap;
use plimsoll_common::{
    ids::{NodeId, TaskId},
    task::{Chain, KeyRange},
};

use super::StepGraph;

/// A node that is not among the first few holds too little for its place to matter.
const MAX_HOLDERS: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Cohort {
    pub tasks: Range<u32>,
    /// How many of the tasks that it reads from are not done.
    pub missing_inputs: u32,
    /// How many of its own tasks are wanted.
    pub wanted: u32,
    /// Made on first use, and dropped when an input changes or no task is wanted.
    pub sources: OnceLock<Sources>,
}

/// The runs that a task reads.
#[derive(Clone, Debug)]
pub struct Sources {
    pub chains: Arc<[Chain]>,
    /// The nodes that hold the most of them, in falling order.
    pub holders: Vec<NodeId>,
}

impl StepGraph {
    /// Cuts the new `stage` into cohorts: wherever the readers of some input begin or end.
    pub(super) fn add_cohorts(&mut self, stage: u32, inputs: &[TaskId]) {
        let tasks = self.stages[stage as usize].tasks.clone();
        let mut cuts = BTreeSet::from([tasks.end]);
        for &input in inputs {
            let readers = self.overlapping(stage, self.task(input).range());
            cuts.extend([readers.start, readers.end]);
        }
        let mut start = tasks.start;
        for &end in cuts.range(tasks.start + 1..) {
            for id in start..end {
                self.tasks[id as usize].cohort = self.cohorts.len() as u32;
            }
            self.cohorts.push(Cohort { tasks: start..end, ..Cohort::default() });
            start = end;
        }
    }

    pub(super) fn cohort_of(&self, id: TaskId) -> &Cohort {
        &self.cohorts[self.task(id).cohort as usize]
    }

    /// The cohorts that read from `id`.
    pub(super) fn reading_cohorts(&self, id: TaskId) -> Range<usize> {
        let Some(consumer) = self.stage_of(id).consumer else { return 0..0 };
        let readers = self.overlapping(consumer, self.task(id).range());
        let cohort = |task: u32| self.tasks[task as usize].cohort as usize;
        if readers.is_empty() { 0..0 } else { cohort(readers.start)..cohort(readers.end - 1) + 1 }
    }

    /// The runs that hold some of the keys which `id` reads.
    pub fn sources(&self, id: TaskId) -> &Sources {
        self.cohort_of(id).sources.get_or_init(|| {
            let mut chains = Vec::new();
            for &input in &self.stage_of(id).inputs {
                self.add_chains(input, self.task(id).range(), &mut chains);
            }
            Sources { holders: main_holders(&chains), chains: chains.into() }
        })
    }

    /// A Shuffle stage's runs hold disjoint keys, and read as one. Other runs each stand alone.
    fn add_chains(&self, stage: u32, range: Option<&KeyRange>, chains: &mut Vec<Chain>) {
        let runs = self.overlapping(stage, range).flat_map(|id| self.runs_of(TaskId(id)));
        if self.tasks_of(stage).next().is_some_and(|id| self.task(id).range().is_some()) {
            let chain: Chain = runs.collect();
            if !chain.is_empty() {
                chains.push(chain);
            }
        } else {
            chains.extend(runs.map(|run| vec![run]));
        }
    }
}

fn main_holders(chains: &[Chain]) -> Vec<NodeId> {
    let mut held = HashMap::<NodeId, u64>::default();
    for run in chains.iter().flatten() {
        *held.entry(run.node).or_default() += run.info.text_bytes;
    }
    let mut held: Vec<_> = held.into_iter().collect();
    held.sort_unstable_by_key(|&(node, bytes)| Reverse((bytes, node)));
    held.iter().take(MAX_HOLDERS).map(|&(node, _)| node).collect()
}
