//! The inner steps of the verbs that take several. See [`plimsoll_common::keyed`].

use plimsoll_common::{
    ids::inner_name,
    input::InputSpec,
    keyed::{KeyedAction, KeyedMap, Payload},
    keys::KeySpec,
    pipeline::Step,
    step::{
        Layout, Mapper, OutputSpec, Partitioning, ProgramSettings, Reducer, ShuffleSpec, StepSpec,
        Target, Ties, Tuning,
    },
};

use super::verb::Place;
use crate::args::StepArgs;

/// A stable sort into ranges.
pub(crate) fn sorted_by(keys: KeySpec, reducer: Reducer) -> ShuffleSpec {
    ShuffleSpec {
        keys,
        ties: Ties::InputOrder,
        partitioning: Partitioning { partitions: None, key: None, total_order: true },
        combiner: None,
        reducer,
        presorted: false,
    }
}

/// What reads the user's input. It has the verb's output, so that the record flags can check and
/// change that, until [`storing_step`] takes it off.
pub(super) fn storing_spec(
    input: InputSpec,
    keys: KeySpec,
    payload: Payload,
    output: OutputSpec,
    settings: &StepArgs,
) -> StepSpec {
    StepSpec {
        input,
        mapper: Mapper::Identity,
        shuffle: Some(sorted_by(keys, Reducer::Deferred(payload))),
        output,
        programs: ProgramSettings::default(),
        tuning: settings.tuning(),
        hadoop: None,
    }
}

/// Returns the step, and the output that is left for the verb's last step.
pub(super) fn storing_step(place: &Place, role: &str, mut spec: StepSpec) -> (Step, OutputSpec) {
    let output = std::mem::replace(&mut spec.output, unwritten(Layout::Parts));
    (Step { name: inner_name(&place.name, role), from: place.from.clone(), spec }, output)
}

/// What reads keyed parts. Without a `reducer` it is map-only.
pub(super) fn loading_spec(
    action: KeyedAction,
    reducer: Option<Reducer>,
    output: OutputSpec,
    settings: &StepArgs,
) -> StepSpec {
    StepSpec {
        input: InputSpec::default(),
        mapper: Mapper::Keyed(KeyedMap {
            action,
            first_numbers: Vec::new(),
            longest_frame: 0,
            key_sets: None,
        }),
        shuffle: reducer.map(|reducer| sorted_by(KeySpec::whole_record(), reducer)),
        output,
        programs: ProgramSettings::default(),
        tuning: Tuning { map_tasks: None, split_bytes: None, ..settings.tuning() },
        hadoop: None,
    }
}

pub(crate) fn unwritten(layout: Layout) -> OutputSpec {
    StepArgs::default().output(Target::Unwritten(layout))
}

pub(super) fn step(name: String, sources: &[&Step], spec: StepSpec) -> Step {
    Step { name, from: sources.iter().map(|source| source.name.clone()).collect(), spec }
}
