//! Keys records by their fields.

use plimsoll_common::{
    Result,
    step::{Aggregate, Mapper, Reducer, ShuffleSpec},
};

use super::{
    columns::ColumnTotals,
    json_totals::{self, JsonTotals},
    separator::SeparatorCheck,
    totals::Totals,
};
use crate::{
    batch::Batch,
    context::TaskContext,
    key_sampler,
    keyer::Keyer,
    operator::{BatchKeyer, Key, Labeller, Operator, Sink},
    record::{Keyed, RecordSink},
};

pub(super) fn operator(shuffle: &ShuffleSpec) -> Box<dyn Key + '_> {
    match &shuffle.reducer {
        Reducer::Calls(reduce) => Box::new(super::calls::ByEntries(&reduce.grouping)),
        _ => Box::new(ByFields(shuffle)),
    }
}

struct ByFields<'a>(&'a ShuffleSpec);

impl Operator for ByFields<'_> {}

impl Key for ByFields<'_> {
    fn start<'a>(
        &'a self,
        task: &'a TaskContext<'a>,
        sink: Sink<'a, '_>,
    ) -> Result<Box<dyn BatchKeyer + 'a>> {
        let keyer = match sink {
            Sink::Sorted(sorter) => start(task, self.0, sorter)?,
            Sink::Unsorted(run) => start(task, self.0, run)?,
        };
        Ok(match SeparatorCheck::new(&task.step.spec, self.0) {
            Some(separator) => Box::new(Checked { separator, keyer }),
            None => keyer,
        })
    }

    fn labeller<'a>(&'a self, task: &'a TaskContext<'a>) -> Option<Labeller<'a>> {
        // The step before has sampled such records, while they were still text.
        let is_keyed = matches!(task.step.spec.mapper, Mapper::Keyed(_));
        (!is_keyed).then(|| key_sampler::by_fields(&self.0.keys))
    }

    fn table_bytes(&self, sort_limit: usize) -> usize {
        if matches!(self.0.reducer, Reducer::Aggregate(_)) { sort_limit } else { 0 }
    }
}

fn start<'a>(
    task: &'a TaskContext<'a>,
    shuffle: &'a ShuffleSpec,
    sink: &'a mut (impl RecordSink + Send),
) -> Result<Box<dyn BatchKeyer + 'a>> {
    if let Reducer::Aggregate(aggregate) = &shuffle.reducer
        && let Some((kind, field)) = aggregate.single()
    {
        if json_totals::suits(task, shuffle) {
            return Ok(Box::new(JsonTotals::new(task, shuffle, kind, field, sink)?));
        }
        return Ok(Box::new(Totals::new(task, shuffle, kind, field, sink)?));
    }
    if let Reducer::Aggregate(Aggregate::Table(totals)) = &shuffle.reducer {
        return Ok(Box::new(ColumnTotals::new(task, shuffle, totals, sink)?));
    }
    let keyer = Keyer::new(shuffle, task.step.hash_partitions);
    let assumed_order = shuffle.presorted.then(AssumedOrder::default);
    Ok(Box::new(EachRecord { keyer, assumed_order, sink, records: 0 }))
}

/// Checks each batch's separator before it is keyed.
struct Checked<'a> {
    separator: SeparatorCheck<'a>,
    keyer: Box<dyn BatchKeyer + 'a>,
}

impl BatchKeyer for Checked<'_> {
    fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        if let Batch::Records(block) = batch {
            self.separator.check(block)?;
        }
        self.keyer.add(batch)
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.keyer.finish()
    }
}

/// Sends every record on, with its key.
struct EachRecord<'a, S> {
    keyer: Keyer,
    assumed_order: Option<AssumedOrder>,
    sink: &'a mut S,
    records: u64,
}

impl<S: RecordSink + Send> BatchKeyer for EachRecord<'_, S> {
    fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        let (keyer, sink) = (&mut self.keyer, &mut *self.sink);
        if let Some(order) = &mut self.assumed_order {
            batch.for_each(|text| {
                self.records += 1;
                sink.push(order.keep(batch.block().piece(), keyer.key(text)))
            })?;
        } else {
            self.records += keyer.push_all(batch, sink)?;
        }
        keyer.check_numbers(batch)
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        Ok(self.records)
    }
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
