//! The outputs of all steps, which appear together or not at all.

use std::sync::Arc;

use plimsoll_common::{Result, ids::StepId};
use plimsoll_storage::Storage;

use super::{
    destination::{Claim, Destination, PartFiles},
    host::PartTarget,
    placed_file::PlacedFile,
    stream::Stream,
};
use crate::{
    driver::Sink,
    graph::JobGraph,
    journal::SavedStep,
    plan::{Plan, StepPlan},
    receipt::Receipt,
};

pub(super) struct Outputs {
    /// One for each step.
    destinations: Vec<Option<Arc<Destination>>>,
    /// The receipts that can be written only once their output has its name.
    late_receipts: Vec<Receipt>,
    /// Whether what is staged stays when this is dropped.
    pub are_kept: bool,
}

impl Outputs {
    /// Claims every output. `saved` has an entry for each step, or none at all.
    pub fn begin(plan: &Plan, saved: &mut [Option<SavedStep>], claim: &Claim<'_>) -> Result<Self> {
        let are_kept = !saved.is_empty();
        let mut outputs = Self { destinations: Vec::new(), late_receipts: Vec::new(), are_kept };
        for step in &plan.steps {
            let saved = saved.get_mut(step.id.index()).and_then(Option::as_mut);
            let destination = Destination::begin(step, saved, claim);
            let destination = destination.map_err(|error| error.in_step(&step.name))?;
            outputs.destinations.push(destination.map(Arc::new));
        }
        Ok(outputs)
    }

    pub fn destination(&self, step: StepId) -> &Arc<Destination> {
        self.destinations[step.index()].as_ref().expect("the driver knows each step's sink")
    }

    pub fn stream(&self, step: StepId) -> &Arc<Stream> {
        self.destination(step).stream().expect("the driver knows each step's sink")
    }

    pub fn placed_file(&self, step: StepId) -> &PlacedFile {
        self.destination(step).placed_file().expect("the driver knows each step's sink")
    }

    pub fn part_targets(&self) -> Vec<Option<PartTarget>> {
        self.destinations.iter().map(|it| it.as_ref()?.part_target()).collect()
    }

    /// `loses_attempts` is true where attempts are lost or doubled as a matter of course.
    pub fn sinks(&self, plan: &Plan, loses_attempts: bool) -> Vec<Sink> {
        let sink = |(step, destination): (&StepPlan, &Option<Arc<Destination>>)| match destination {
            None if step.is_wanted => Sink::Discard,
            None => Sink::None,
            Some(destination) if destination.placed_file().is_some() => Sink::PlacedStream,
            Some(destination) => match destination.stream() {
                None => Sink::Folder,
                Some(_) => Sink::Stream {
                    is_staged: destination.outlives_the_process(),
                    // Only a replay of a program is never tried again.
                    emits_early: !loses_attempts
                        && (step.replay.is_some() || !step.spec.runs_programs()),
                },
            },
        };
        plan.steps.iter().zip(&self.destinations).map(sink).collect()
    }

    /// `receipt` gives the receipt of a step's output, if it is to have one.
    pub fn seal(
        &mut self,
        plan: &Plan,
        graph: &JobGraph,
        storage: &Storage,
        receipt: impl Fn(&StepPlan) -> Option<Receipt>,
    ) -> Result<()> {
        for (step, destination) in plan.steps.iter().zip(&self.destinations) {
            let Some(destination) = destination else { continue };
            let sealed = destination.seal(&accepted_files(step, graph))?;
            // A receipt that is written ahead leaves no moment at which an output lacks one.
            match (receipt(step), sealed) {
                (Some(receipt), Some(sealed)) => receipt.write(storage, Some(&sealed)),
                (Some(receipt), None) => self.late_receipts.push(receipt),
                (None, _) => {}
            }
        }
        Ok(())
    }

    pub fn publish(&self, plan: &Plan, graph: &JobGraph, storage: &Storage) -> Result<()> {
        for (step, destination) in plan.steps.iter().zip(&self.destinations) {
            if let Some(destination) = destination {
                destination.publish(&accepted_files(step, graph))?;
            }
        }
        for receipt in &self.late_receipts {
            receipt.write(storage, None);
        }
        Ok(())
    }
}

impl Drop for Outputs {
    fn drop(&mut self) {
        if self.are_kept {
            for destination in self.destinations.drain(..).flatten().filter_map(Arc::into_inner) {
                destination.keep();
            }
        }
    }
}

/// The files that a step's accepted attempts have staged.
fn accepted_files(step: &StepPlan, graph: &JobGraph) -> PartFiles {
    let (graph, mut files) = (graph.step(step.id), PartFiles::new());
    for result in graph.output_tasks().filter_map(|task| graph.task(task).result.as_ref()) {
        for part in result.parts.iter().filter(|part| step.publishes_part(part.output_bytes)) {
            files.extend(part.files.iter().map(|file| (result.attempt, file.name.clone())));
        }
    }
    files
}
