//! One step as the summary gives it: what it was asked to do, and what its tasks have done.

use plimsoll_common::{
    files::parse_slice_name,
    step::{Aggregate, Mapper, Reducer},
    summary::{PartFile, PartSummary, StepOutline, StepSummary},
};
use plimsoll_worker::describe;

use crate::{
    graph::JobGraph,
    plan::{Plan, StepPlan},
    shape::Cut,
};

const LISTED_INPUTS: usize = 10;

pub(super) fn step_summary(plan: &Plan, step: &StepPlan, job: &JobGraph) -> StepSummary {
    let graph = job.step(step.id);
    let mut summary = StepSummary {
        name: step.name.clone(),
        output: step.spec.output.target.location().cloned(),
        map_tasks: graph.maps().len() as u64,
        shuffle_rounds: graph.rounds(),
        outline: outline(plan, step),
        ..StepSummary::default()
    };
    for result in graph.tasks().filter_map(|(_, task)| task.result.as_ref()) {
        summary.counters.add(&result.counters);
        summary.parts.extend_from_slice(&result.parts);
    }
    summary.part_count = count_parts(&summary.parts);
    summary.bad_records = summary.counters.rejects.len() as u64;
    summary
}

/// An indexed part is two files, and a sliced one counts as each of its slices.
fn count_parts(parts: &[PartSummary]) -> u64 {
    let is_slice =
        |file: &PartFile| file.name.rsplit('/').next().and_then(parse_slice_name).is_some();
    let files = || parts.iter().flat_map(|part| &part.files);
    let count = if files().all(is_slice) { files().count() } else { parts.len() };
    count as u64
}

fn outline(plan: &Plan, step: &StepPlan) -> StepOutline {
    let (spec, shuffle) = (&step.spec, step.spec.shuffle.as_ref());
    let opened = plan.opened[step.id.index()].as_ref();
    StepOutline {
        description: description(step),
        from: step.sources.iter().map(|&source| plan.step(source).name.clone()).collect(),
        reads_files: !step.files.is_empty(),
        is_written: spec.output.target.is_written(),
        has_shuffle: shuffle.is_some() && !spec.writes_keyed_parts(),
        maps_by_program: matches!(spec.mapper, Mapper::Program(_)),
        reduces_by_program: shuffle.is_some_and(|it| matches!(it.reducer, Reducer::Program(_))),
        has_combiner: shuffle.is_some_and(|it| it.combiner.is_some()),
        is_divisible: opened.is_some_and(|open| open.splits.is_divisible()),
        partitions: step
            .shape
            .partitions
            .filter(|_| matches!(step.shape.cut, Cut::ByHash | Cut::ByRange)),
        task_memory: spec.programs.memory_bytes,
        tuning: spec.tuning.clone(),
    }
}

fn description(step: &StepPlan) -> Vec<(String, String)> {
    let mut rows = Vec::new();
    let mut row = |name: &str, text: String| rows.push((name.to_owned(), text));
    for file in step.files.iter().take(LISTED_INPUTS) {
        row("Input", file.location.to_string());
    }
    if step.files.len() > LISTED_INPUTS {
        row("Input", format!("and {} more", step.files.len() - LISTED_INPUTS));
    }
    match &step.spec.mapper {
        Mapper::Identity | Mapper::Keyed(_) => {}
        Mapper::Calls(_) => row("Mapper", "a chain of calls".into()),
        Mapper::Words => row("Mapper", "@words".into()),
        Mapper::Program(command) => row("Mapper", describe(command)),
    }
    if let Some(shuffle) = &step.spec.shuffle {
        if let Some(command) = &shuffle.combiner {
            row("Combiner", describe(command));
        }
        if let Some(reducer) = describe_reducer(&shuffle.reducer) {
            row("Reducer", reducer);
        }
    }
    rows
}

fn describe_reducer(reducer: &Reducer) -> Option<String> {
    Some(match reducer {
        Reducer::Identity | Reducer::Deferred(_) | Reducer::Repeats | Reducer::Join(_) => {
            return None;
        }
        Reducer::Calls(_) => "a chain of calls".into(),
        Reducer::First => "@first".into(),
        Reducer::Aggregate(Aggregate::Count) => "@count".into(),
        Reducer::Aggregate(Aggregate::Sum(_)) => "@sum".into(),
        Reducer::Aggregate(Aggregate::Min(_)) => "@min".into(),
        Reducer::Aggregate(Aggregate::Max(_)) => "@max".into(),
        Reducer::Aggregate(Aggregate::Table(totals)) => {
            let names = totals.columns.iter().map(|total| format!("@{}", total.kind.name()));
            names.collect::<Vec<_>>().join(", ")
        }
        Reducer::Program(command) => describe(command),
    })
}
