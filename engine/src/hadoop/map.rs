//! The map side of a Hadoop job: from input records to pairs.

use std::io::Write;

use plimsoll_common::{
    Result,
    hadoop::{HadoopSpec, InputKey},
    input::{Piece, RecordForm},
    step::Mapper,
    task::Outcome,
};
use plimsoll_format::input::Block;
use plimsoll_worker::Trail;
use xxhash_rust::xxh3::Xxh3;

use super::{
    keyer::PairKeyer,
    pairs::{Pair, PairWriter, Splitter},
    program::{Role, Run, warn_of_lone_cr},
    selection::Selector,
};
use crate::{map::read, record::RecordSink, task::TaskContext};

/// Sends the pairs of split `number` to the shuffle.
pub(crate) fn collect<S: RecordSink + Send>(
    task: &TaskContext<'_>,
    spec: &HadoopSpec,
    (number, pieces): (u32, &[Piece]),
    sink: &mut S,
    outcome: &mut Outcome,
) -> Result<()> {
    let mut keyer = PairKeyer::new(spec, task.step.hash_partitions);
    outcome.digest = map(task, spec, (number, pieces), &spec.reduce_input_separator, |pair| {
        outcome.counters.mapped_records += 1;
        sink.push(keyer.key(pair)?)
    })?;
    Ok(())
}

pub(crate) fn map_only(
    task: &TaskContext<'_>,
    spec: &HadoopSpec,
    split: (u32, &[Piece]),
    part: &mut (dyn Write + Send),
) -> Result<()> {
    let mut writer = PairWriter::new(part, &spec.output_separator);
    map(task, spec, split, &spec.output_separator, |pair| writer.write(pair))?;
    writer.finish()
}

/// Returns the digest of what a user's mapper wrote.
fn map(
    task: &TaskContext<'_>,
    spec: &HadoopSpec,
    (number, pieces): (u32, &[Piece]),
    next_separator: &[u8],
    mut emit: impl FnMut(Pair<'_>) -> Result<()> + Send,
) -> Result<u64> {
    let Mapper::Program(command) = &task.step.spec.mapper else {
        let mut selector = spec.map_selection.as_ref().map(Selector::new);
        for_each_input(task, spec, pieces, None, |key, value| match &mut selector {
            Some(selector) => emit(Pair::new(selector.select(key, value))),
            None => emit(Pair::new((key.unwrap_or_default(), value))),
        })?;
        return Ok(0);
    };
    let splitter = Splitter::new(&spec.map_output, next_separator);
    let mut digest = Xxh3::new();
    for piece in pieces {
        let pieces = std::slice::from_ref(piece);
        let trail = Trail::new(pieces);
        let run = Run { task, spec, role: Role::Mapper(piece, &trail), number };
        let take = |block: Block<'_>| {
            digest.update(block.bytes());
            block.for_each_record(|line| emit(splitter.split(line)))
        };
        run.pipe(command, |input| feed(task, spec, pieces, &trail, input), take)?;
    }
    Ok(digest.digest())
}

fn feed(
    task: &TaskContext<'_>,
    spec: &HadoopSpec,
    pieces: &[Piece],
    trail: &Trail<'_>,
    input: &mut dyn Write,
) -> Result<()> {
    if spec.input_key == InputKey::None && task.step.spec.input.form == RecordForm::Lines {
        return read(task, pieces, |block| {
            warn_of_lone_cr(task, &block)?;
            trail.note(&block);
            Ok(input.write_all(block.bytes())?)
        });
    }
    let mut writer = PairWriter::new(input, &spec.map_input_separator);
    // Where lines gain or lose their keys, a count of the bytes fed says nothing about the file.
    let keeps_length = match spec.input_key {
        InputKey::None => true,
        InputKey::Before(_) => !spec.hides_input_key,
        InputKey::Offset => false,
    };
    let trail = keeps_length.then_some(trail);
    for_each_input(task, spec, pieces, trail, |key, value| {
        match key.filter(|_| !spec.hides_input_key) {
            Some(key) => writer.write(Pair::new((key, value))),
            None => writer.write(Pair::whole(value.into())),
        }
    })?;
    writer.finish()
}

fn for_each_input(
    task: &TaskContext<'_>,
    spec: &HadoopSpec,
    pieces: &[Piece],
    trail: Option<&Trail<'_>>,
    mut take: impl FnMut(Option<&[u8]>, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut digits = itoa::Buffer::new();
    read(task, pieces, |block| {
        warn_of_lone_cr(task, &block)?;
        if let Some(trail) = trail {
            trail.note(&block);
        }
        block.for_each_record(|record| match spec.input_key {
            InputKey::None => take(None, &record),
            InputKey::Offset => {
                take(Some(digits.format(block.offset_of(&record)).as_bytes()), &record)
            }
            InputKey::Before(separator) => {
                let (key, rest) = record.split_at(record.field_end(0, [separator]));
                take(Some(key), rest.get(1..).unwrap_or_default())
            }
        })
    })
}
