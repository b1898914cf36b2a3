//! The files that each step depends on, as they are when the job starts.

mod commands;
mod identities;

use plimsoll_common::{
    Result,
    file_list::FileList,
    location::{InputFile, Location},
    pipeline::{Pipeline, Step},
    step::Target,
};
use plimsoll_storage::{ListOptions, Storage, TooManyFiles};
use plimsoll_wire::session::{Shipment, list_shipments};

use crate::{
    identity::Identity,
    plan_memory::{Held, PlanMemory},
    splits,
};

pub(crate) struct Listing {
    pub steps: Vec<StepFiles>,
    pub identities: Vec<Identity>,
}

pub(crate) struct StepFiles {
    pub inputs: FileList,
    pub indexes: Vec<InputFile>,
    pub shipments: Vec<Shipment>,
    pub memory: Held,
}

impl Listing {
    pub fn of(pipeline: &Pipeline, storage: &Storage, memory: &PlanMemory) -> Result<Self> {
        let mut steps = Vec::new();
        for (_, step) in pipeline.steps() {
            steps.push(
                StepFiles::of(step, &pipeline.outer(step).spec.output.target, storage, memory)
                    .map_err(|error| error.in_step(&step.name))?,
            );
        }
        let identities = identities::of(pipeline, &steps, storage.settings().folder.as_ref());
        Ok(Self { steps, identities })
    }

    /// Whether a later run could read the same input.
    pub fn is_repeatable(&self) -> bool {
        let mut inputs = self.steps.iter().flat_map(|step| &step.inputs);
        inputs.all(|file| file.size.is_some() && !file.location.is_stdin())
    }
}

impl StepFiles {
    fn of(step: &Step, target: &Target, storage: &Storage, memory: &PlanMemory) -> Result<Self> {
        let input = &step.spec.input;
        let output = target.location().filter(|_| matches!(target, Target::Folder { .. })).cloned();
        let options = ListOptions { rules: input.listing, output };
        let named_bytes = input.locations.iter().map(location_bytes).sum();
        let most_bytes = memory.room().saturating_sub(named_bytes) / 2;
        let inputs = match storage.list_within(&input.locations, &options, most_bytes)? {
            Ok(inputs) => inputs,
            Err(TooManyFiles { files, memory_bytes }) => {
                let bytes = named_bytes + 2 * memory_bytes + splits::expected_memory(files);
                return Err(memory.refusal(bytes, format_args!("{files} input files")));
            }
        };
        let subject = format_args!("{} input files", inputs.len());
        let held = memory.hold(named_bytes + inputs.memory_bytes(), subject)?;
        let indexes = input.index.as_ref().map_or(&[][..], |index| &index.locations);
        Ok(Self {
            inputs,
            memory: held,
            indexes: storage.list(indexes, &ListOptions::default())?,
            shipments: list_shipments(&step.spec.programs.files)?,
        })
    }
}

/// What a name that the user gave takes, in the pipeline and wherever it was read from.
fn location_bytes(location: &Location) -> u64 {
    const ALLOCATOR_BYTES: usize = 16;
    2 * (size_of::<Location>() + ALLOCATOR_BYTES + location.0.len()) as u64
}
