//! The four kinds of task, each from its inputs to its outcome.

mod map;
mod needs;
mod part;
mod paths;
mod shuffle;
mod slices;

use plimsoll_common::{
    Error, Result,
    step::ShuffleSpec,
    task::{MapOutput, Outcome, Work},
};

use self::map::MapTask;
pub use self::needs::{Limits, Needs};
pub use self::paths::PathWatch;
use crate::{
    context::TaskContext,
    operator::{Operators, ShuffleOperators, Sink, Sorter},
    record::RecordSink,
    run::RunWriter,
};

pub fn execute(task: &TaskContext<'_>, operators: &Operators<'_>, work: &Work) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    match work {
        Work::Map { number, split, output, .. } => {
            outcome.counters.input_bytes = split.bytes();
            let map = MapTask { task, mapper: &*operators.map, number: *number, split };
            match output {
                MapOutput::Part => map.write_part(&mut outcome)?,
                MapOutput::Unsorted => {
                    let (_, shuffle) = shuffle_of(task, operators)?;
                    let mut run = RunWriter::new(task.scratch, &task.budget)?;
                    map.collect(&*shuffle.key, Sink::Unsorted(&mut run), &mut outcome)?;
                    outcome.runs.extend(run.finish()?);
                }
                MapOutput::Sorted => {
                    let (spec, shuffle) = shuffle_of(task, operators)?;
                    let mut sorter = Sorter::new(task, spec, shuffle.combine.as_deref())?;
                    map.collect(&*shuffle.key, Sink::Sorted(&mut sorter), &mut outcome)?;
                    (outcome.runs, outcome.samples) = sorter.finish()?;
                }
            }
        }
        Work::Sort { run, slice, slices } => {
            let (spec, shuffle) = shuffle_of(task, operators)?;
            let mut sorter = Sorter::new(task, spec, shuffle.combine.as_deref())?;
            if let Some(run) = run {
                task.read_run(run, (*slice, *slices), |record| sorter.push(record.keyed()))?;
            }
            (outcome.runs, outcome.samples) = sorter.finish()?;
        }
        Work::Shuffle { sources, range, output } => {
            let (_, shuffle) = shuffle_of(task, operators)?;
            shuffle::run(task, &*shuffle.reduce, sources, range, output, &mut outcome)?;
        }
    }
    if outcome.parts.is_empty() {
        outcome.counters.runs = outcome.runs.len() as u64;
        outcome.counters.run_bytes = outcome.runs.iter().map(|run| run.stored_bytes()).sum();
    }
    outcome.counters.output_bytes = outcome.parts.iter().map(|part| part.output_bytes).sum();
    outcome.counters.user = task.watch.take_counters();
    outcome.counters.rejects = task.watch.take_rejects();
    outcome.warnings.extend(task.watch.take_warnings());
    Ok(outcome)
}

fn shuffle_of<'a>(
    task: &TaskContext<'a>,
    operators: &'a Operators<'a>,
) -> Result<(&'a ShuffleSpec, &'a ShuffleOperators<'a>)> {
    let shuffle = task.step.spec.shuffle.as_ref().zip(operators.shuffle.as_ref());
    shuffle.ok_or_else(|| Error::usage("no shuffle"))
}
