//! Runs a mapper and turns its output into keyed records.

use plimsoll_common::{
    Result,
    input::{Piece, Split},
    step::{self, Reducer, ShuffleSpec},
    task::Outcome,
};
use xxhash_rust::xxh3::Xxh3;

use super::{Batch, mapper_for, separator::SeparatorCheck, totals::Totals};
use crate::{
    hadoop,
    keyer::Keyer,
    record::{Keyed, RecordSink},
    task::TaskContext,
};

/// Notes the count of records, and the mapper's digest, in `outcome`.
pub(crate) fn collect<S: RecordSink + Send>(
    task: &TaskContext<'_>,
    shuffle: &ShuffleSpec,
    (number, Split { pieces }): (u32, &Split),
    sink: &mut S,
    outcome: &mut Outcome,
) -> Result<()> {
    if let Some(spec) = &task.step.spec.hadoop {
        return hadoop::collect(task, spec, (number, pieces), sink, outcome);
    }
    let mut keyer = Keyer::new(shuffle, task.step.hash_partitions);
    let mut records = 0;
    outcome.digest = if let Reducer::Aggregate(aggregate) = &shuffle.reducer {
        let mut totals = Totals::new(task, aggregate, keyer, sink)?;
        let digest = run_mapper(task, shuffle, pieces, |batch| totals.add(batch))?;
        records = totals.finish()?;
        digest
    } else if shuffle.presorted {
        let mut order = AssumedOrder::default();
        run_mapper(task, shuffle, pieces, |batch| {
            batch.for_each(|text| {
                records += 1;
                sink.push(order.keep(batch.block().piece(), keyer.key(text)))
            })?;
            keyer.check_numbers(batch)
        })?
    } else {
        run_mapper(task, shuffle, pieces, |batch| {
            batch.for_each(|text| {
                records += 1;
                sink.push(keyer.key(text))
            })?;
            keyer.check_numbers(batch)
        })?
    };
    outcome.counters.mapped_records = records;
    Ok(())
}

/// Returns the digest of the output. Built-in mappers are repeatable, so theirs is not taken.
fn run_mapper(
    task: &TaskContext<'_>,
    shuffle: &ShuffleSpec,
    pieces: &[Piece],
    mut take: impl FnMut(&Batch<'_>) -> Result<()> + Send,
) -> Result<u64> {
    let mapper = &task.step.spec.mapper;
    let mut digest = matches!(mapper, step::Mapper::Program(_)).then(Xxh3::new);
    let separator = SeparatorCheck::new(&task.step.spec, shuffle);
    mapper_for(mapper).map(task, pieces, &mut |batch| {
        if let (Some(separator), Batch::Records(block)) = (&separator, batch) {
            separator.check(block)?;
        }
        if let Some(digest) = &mut digest {
            digest.update(batch.block().bytes());
        }
        take(batch)
    })?;
    Ok(digest.map_or(0, |digest| digest.digest()))
}

/// Makes a stable sort act as `sort -m` does, also on a file that is not in order: a record that
/// is out of order takes the greatest key before it, and so stays behind that record.
#[derive(Default)]
struct AssumedOrder {
    piece: usize,
    greatest: Vec<u8>,
    key: Vec<u8>,
}

impl AssumedOrder {
    fn keep<'a>(&'a mut self, piece: usize, record: Keyed<'a>) -> Keyed<'a> {
        if std::mem::replace(&mut self.piece, piece) != piece {
            self.greatest.clear();
        }
        record.copy_key(&mut self.key);
        if self.key < self.greatest {
            return Keyed { head: &self.greatest, text: record.text, key_len: self.greatest.len() };
        }
        std::mem::swap(&mut self.key, &mut self.greatest);
        record
    }
}
