//! The four kinds of task, each from its inputs to its outcome.

mod context;
mod part;
mod shuffle;
mod sizes;

use std::io::Write;

pub use context::{ProgramHome, TaskContext};
use plimsoll_common::{
    Error, Result,
    input::Split,
    step::ShuffleSpec,
    summary::PartSummary,
    task::{MapOutput, Outcome, Work},
};
pub use sizes::{Limits, Needs, Sizes};

use self::part::PartWriter;
use crate::{
    hadoop,
    map::{Batch, Sorter, collect, mapper_for},
    output::RecordWriter,
    record::RecordSink,
    run::{RunReader, RunWriter},
};

pub fn execute(task: &TaskContext<'_>, work: &Work) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    let shuffle = || task.step.spec.shuffle.as_ref().ok_or_else(|| Error::usage("no shuffle"));
    match work {
        Work::Map { number, split, output, .. } => {
            outcome.counters.input_bytes = split.bytes();
            match output {
                MapOutput::Part => map_only(task, *number, split, &mut outcome)?,
                MapOutput::Unsorted => map(task, shuffle()?, (*number, split), &mut outcome)?,
                MapOutput::Sorted => emap(task, shuffle()?, (*number, split), &mut outcome)?,
            }
        }
        Work::Sort { run, slice, slices } => {
            let mut sorter = Sorter::new(task, shuffle()?)?;
            if let Some(run) = run {
                RunReader::for_each(task, run, (*slice, *slices), |record| {
                    sorter.push(record.keyed())
                })?;
            }
            (outcome.runs, outcome.samples) = sorter.finish()?;
        }
        Work::Shuffle { sources, range, output } => {
            shuffle::run(task, shuffle()?, sources, range, output, &mut outcome)?;
        }
    }
    if outcome.parts.is_empty() {
        outcome.counters.runs = outcome.runs.len() as u64;
        outcome.counters.run_bytes = outcome.runs.iter().map(|run| run.stored_bytes()).sum();
    }
    outcome.counters.output_bytes = outcome.parts.iter().map(|part| part.output_bytes).sum();
    outcome.counters.user = task.watch.take_counters();
    outcome.warnings.extend(task.watch.take_warnings());
    Ok(outcome)
}

fn map_only(
    task: &TaskContext<'_>,
    number: u32,
    split: &Split,
    outcome: &mut Outcome,
) -> Result<()> {
    let mut part = PartWriter::create(task, number)?;
    if let Some(spec) = &task.step.spec.hadoop {
        hadoop::map_only(task, spec, (number, &split.pieces), &mut part)?;
    } else {
        mapper_for(&task.step.spec.mapper).map(task, &split.pieces, &mut |batch| match batch {
            Batch::Records(block) => Ok(part.write_all(block.bytes())?),
            Batch::Words(_) => {
                let mut writer = RecordWriter::new(task, &mut part)?;
                batch.for_each(|word| writer.write(word))?;
                writer.finish()
            }
        })?;
    }
    part.finish(
        PartSummary { number, input_bytes: split.bytes(), ..PartSummary::default() },
        outcome,
    )
}

fn map(
    task: &TaskContext<'_>,
    shuffle: &ShuffleSpec,
    split: (u32, &Split),
    outcome: &mut Outcome,
) -> Result<()> {
    let mut writer = RunWriter::new(task.scratch, &task.budget)?;
    collect(task, shuffle, split, &mut writer, outcome)?;
    outcome.runs.extend(writer.finish()?);
    Ok(())
}

fn emap(
    task: &TaskContext<'_>,
    shuffle: &ShuffleSpec,
    split: (u32, &Split),
    outcome: &mut Outcome,
) -> Result<()> {
    let mut sorter = Sorter::new(task, shuffle)?;
    collect(task, shuffle, split, &mut sorter, outcome)?;
    (outcome.runs, outcome.samples) = sorter.finish()?;
    Ok(())
}
