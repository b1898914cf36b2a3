//! The tasks of a job, and what each is made from.
//!
//! The graph knows what is wanted and what is done, but not what is running. Each step has a
//! [`StepGraph`] of its own, and the [`JobGraph`] joins them by one rule: a step's result is wanted
//! for as long as any step that reads it has work to do.

mod cohort;
mod lineage;
mod ranges;
mod retention;
mod rounds;
mod step;
mod task;

use plimsoll_common::{
    ids::{NodeId, RunId, StepId, TaskRef},
    location::DatasetFile,
    task::{DatasetRuns, RunRef},
};

use self::lineage::Demand;
pub use step::{Change, StepGraph};
pub use task::{Role, ShuffleRole, State, Task, TaskResult, Turn};

/// One step as the job's graph is given it.
pub struct StepNode {
    pub graph: StepGraph,
    /// The steps that it reads. They come before it.
    pub sources: Vec<StepId>,
    /// Whether its parts are wanted for their own sake, and not only by other steps.
    pub wants_output: bool,
}

pub struct JobGraph {
    steps: Vec<StepNode>,
    readers: Vec<Vec<StepId>>,
}

impl JobGraph {
    pub fn new(steps: Vec<StepNode>) -> Self {
        let mut readers = vec![Vec::new(); steps.len()];
        for (reader, step) in (0..).map(StepId).zip(&steps) {
            for source in &step.sources {
                readers[source.index()].push(reader);
            }
        }
        let mut graph = Self { steps, readers };
        graph.settle();
        graph
    }

    pub fn step_ids(&self) -> impl DoubleEndedIterator<Item = StepId> + use<> {
        (0..self.steps.len() as u32).map(StepId)
    }

    pub fn step(&self, id: StepId) -> &StepGraph {
        &self.steps[id.index()].graph
    }

    /// Call [`Self::settle`] after a change.
    pub fn step_mut(&mut self, id: StepId) -> &mut StepGraph {
        &mut self.steps[id.index()].graph
    }

    pub fn task(&self, task: TaskRef) -> &Task {
        self.step(task.step).task(task.id)
    }

    pub fn sources(&self, id: StepId) -> &[StepId] {
        &self.steps[id.index()].sources
    }

    pub fn is_read(&self, id: StepId) -> bool {
        !self.readers[id.index()].is_empty()
    }

    pub fn is_complete(&self) -> bool {
        !self.steps.iter().any(|step| step.graph.has_work())
    }

    /// Whether the results that a step with work to do reads are all there.
    pub fn has_sources(&self, id: StepId) -> bool {
        !self.sources(id).iter().any(|&source| self.step(source).has_work())
    }

    /// Passes what each step needs on to the steps that it reads.
    pub fn settle(&mut self) {
        for id in self.step_ids().rev() {
            let dataset = self.readers[id.index()].iter().any(|&it| self.step(it).has_work());
            let step = &mut self.steps[id.index()];
            step.graph.set_demand(Demand { output: step.wants_output, dataset });
        }
    }

    /// Every step that reads `id`, directly or through others.
    pub fn descendants(&self, id: StepId) -> Vec<StepId> {
        let mut found = Vec::new();
        for step in self.step_ids().skip(id.index() + 1) {
            if self.sources(step).iter().any(|source| *source == id || found.contains(source)) {
                found.push(step);
            }
        }
        found
    }

    /// The files of the results that a step reads, in order. It must [have](Self::has_sources) them.
    pub fn datasets(&self, reader: StepId) -> Vec<DatasetRuns> {
        let mut files = Vec::new();
        for &step in self.sources(reader) {
            for number in 0..self.step(step).file_count() {
                let file = DatasetFile { step, number };
                files.push(DatasetRuns { file, runs: self.dataset_runs(file) });
            }
        }
        files
    }

    /// The runs that make up one file of a step's result.
    pub fn dataset_runs(&self, file: DatasetFile) -> Vec<RunRef> {
        let graph = self.step(file.step);
        if graph.shape.is_one_file() {
            return graph.output_tasks().flat_map(|id| graph.runs_of(id)).collect();
        }
        Vec::from_iter(graph.part_run(file.number))
    }

    /// The task that made a run which `reader` reads, and the node that holds it.
    pub fn producer(&self, reader: TaskRef, run: RunId) -> Option<(TaskRef, NodeId)> {
        let graph = self.step(reader.step);
        let mut inputs = graph.input_tasks(reader.id);
        let own = inputs.find_map(|id| Some((reader.step.task(id), graph.holder(id, run)?)));
        own.or_else(|| self.dataset_producer(reader.step, run))
    }

    /// The same for a run of the results that the step `reader` reads.
    pub fn dataset_producer(&self, reader: StepId, run: RunId) -> Option<(TaskRef, NodeId)> {
        self.sources(reader).iter().find_map(|&source| {
            let graph = self.step(source);
            graph.output_tasks().find_map(|id| Some((source.task(id), graph.holder(id, run)?)))
        })
    }
}
