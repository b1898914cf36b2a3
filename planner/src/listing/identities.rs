//! Works out which part of which step depends on each setting and file.

use std::ffi::OsStr;

use plimsoll_common::{
    pipeline::Pipeline,
    step::{Command, Mapper, Reducer, StepSpec, Target},
};

use super::{StepFiles, commands};
use crate::identity::{Identity, Subject, hash};

/// With more inputs than this, a message cannot say which has changed.
const MAX_NAMED_INPUTS: usize = 1000;

pub(super) fn of(pipeline: &Pipeline, files: &[StepFiles], folder: &OsStr) -> Vec<Identity> {
    let mut identities: Vec<Identity> = Vec::new();
    for (id, step) in pipeline.steps() {
        let (spec, files) = (&*step.spec.without_code(), &files[id.index()]);
        let mut maps = vec![(Subject::Settings, hash_map_settings(spec, folder))];
        for &source in pipeline.sources(id) {
            let name = pipeline.step(source).name.clone();
            maps.push((Subject::Step(name), identities[source.index()].of_result()));
        }
        maps.extend(input_subjects(files));
        maps.extend(program_subjects(spec, files, &map_commands(spec)));

        let reducer = spec.shuffle.as_ref().map(|shuffle| &shuffle.reducer);
        let mut reducers = vec![(Subject::Reducer, hash(&reducer))];
        reducers.extend(program_subjects(spec, files, &reduce_commands(spec)));

        let mut output = spec.output.clone();
        if let Target::Folder { overwrite, .. } = &mut output.target {
            *overwrite = false;
        }
        identities.push(Identity { maps, reducers, output: hash(&output) });
    }
    identities
}

/// All that decides what map tasks make, apart from their programs and inputs.
fn hash_map_settings(spec: &StepSpec, folder: &OsStr) -> u128 {
    let mut shuffle = spec.shuffle.clone();
    // Only totals and keyed parts begin on the map side.
    if let Some(shuffle) = &mut shuffle
        && !matches!(shuffle.reducer, Reducer::Aggregate(_) | Reducer::Deferred(_))
    {
        shuffle.reducer = Reducer::Identity;
    }
    // The splits decide which records a mapper sees together.
    let splits = (spec.tuning.map_tasks, spec.tuning.split_bytes, spec.programs.per_file);
    // A shaped output has a header on each part, which the steps that read it see.
    let feeding = (spec.programs.with_filename, spec.output.shape.is_given());
    let form = (spec.output.target.layout(), spec.writes_input_records());
    // A file of the same name, size and time in another folder is another file.
    let is_relative = spec.input.locations.iter().any(|it| it.as_path().is_relative());
    let input = (&spec.input, is_relative.then_some(folder));
    hash(&(input, &spec.mapper, shuffle, &spec.hadoop, splits, form, feeding))
}

fn input_subjects(files: &StepFiles) -> Vec<(Subject, u128)> {
    let mut subjects = Vec::new();
    let are_named = files.inputs.len() + files.indexes.len() <= MAX_NAMED_INPUTS;
    let mut of_all = hash(&files.inputs.len());
    for file in files.inputs.iter().chain(files.indexes.iter().cloned()) {
        let own = hash(&file);
        of_all = hash(&(of_all, own));
        if are_named {
            subjects.push((Subject::Input(file.location.to_string()), own));
        }
    }
    subjects.push((Subject::Inputs, of_all));
    subjects
}

/// A shipped file belongs to those of its step's commands that name it, or else to all of them.
fn program_subjects(
    spec: &StepSpec,
    files: &StepFiles,
    own_commands: &[&Command],
) -> Vec<(Subject, u128)> {
    let mut subjects =
        vec![(Subject::Settings, hash(&(&spec.programs.env, &spec.programs.ok_exit)))];
    if own_commands.is_empty() {
        return if matches!(spec.mapper, Mapper::Calls(_)) { subjects } else { Vec::new() };
    }
    let own_names = commands::names(own_commands);
    let all_names = commands::names(&[map_commands(spec), reduce_commands(spec)].concat());
    for file in &spec.programs.files {
        if own_names.contains(&file.name) || !all_names.contains(&file.name) {
            let shipments = files.shipments.iter().filter(|shipment| shipment.is_under(&file.name));
            let contents: Vec<_> = shipments.map(|shipment| shipment.content()).collect();
            subjects.push((Subject::ShippedFile(file.name.display().to_string()), hash(&contents)));
        }
    }
    for (path, content) in own_commands.iter().flat_map(|command| commands::scripts(command, spec))
    {
        subjects.push((Subject::Script(path), content));
    }
    subjects
}

fn map_commands(spec: &StepSpec) -> Vec<&Command> {
    let mut commands = Vec::new();
    if let Mapper::Program(command) = &spec.mapper {
        commands.push(command);
    }
    commands.extend(spec.shuffle.as_ref().and_then(|shuffle| shuffle.combiner.as_ref()));
    commands
}

fn reduce_commands(spec: &StepSpec) -> Vec<&Command> {
    match spec.shuffle.as_ref().map(|shuffle| &shuffle.reducer) {
        Some(Reducer::Program(command)) => vec![command],
        _ => Vec::new(),
    }
}
