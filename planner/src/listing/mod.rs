//! The files that each step depends on, as they are when the job starts.

mod commands;
mod identities;

use plimsoll_common::{
    Result,
    location::InputFile,
    pipeline::{Pipeline, Step},
    step::Target,
};
use plimsoll_storage::{ListOptions, Storage};
use plimsoll_wire::session::{Shipment, list_shipments};

use crate::identity::Identity;

pub(crate) struct Listing {
    pub steps: Vec<StepFiles>,
    pub identities: Vec<Identity>,
}

pub(crate) struct StepFiles {
    pub inputs: Vec<InputFile>,
    pub indexes: Vec<InputFile>,
    pub shipments: Vec<Shipment>,
}

impl Listing {
    pub fn of(pipeline: &Pipeline, storage: &Storage) -> Result<Self> {
        let mut steps = Vec::new();
        for (_, step) in pipeline.steps() {
            steps.push(StepFiles::of(step, storage).map_err(|error| error.in_step(&step.name))?);
        }
        let identities = identities::of(pipeline, &steps);
        Ok(Self { steps, identities })
    }

    /// Whether a later run could read the same input.
    pub fn is_repeatable(&self) -> bool {
        let mut inputs = self.steps.iter().flat_map(|step| &step.inputs);
        inputs.all(|file| file.size.is_some() && !file.location.is_stdin())
    }
}

impl StepFiles {
    fn of(step: &Step, storage: &Storage) -> Result<Self> {
        let (input, target) = (&step.spec.input, &step.spec.output.target);
        let output = target.location().filter(|_| matches!(target, Target::Folder { .. })).cloned();
        let inputs =
            storage.list(&input.locations, &ListOptions { rules: input.listing, output })?;
        let indexes = input.index.as_ref().map_or(&[][..], |index| &index.locations);
        Ok(Self {
            inputs,
            indexes: storage.list(indexes, &ListOptions::default())?,
            shipments: list_shipments(&step.spec.programs.files)?,
        })
    }
}
