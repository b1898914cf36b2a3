//! Hands the entries that chains have made to the sorter, and folds totals on the way.

use plimsoll_common::{Result, calls::Grouping};
use plimsoll_format::text::Text;
use plimsoll_functions::{entry, key, sum::Share, value::Value};

use crate::{
    batch::Batch,
    context::TaskContext,
    decimal::Small,
    native::table::{Fold, Table},
    operator::{BatchKeyer, Key, Labeller, Operator, Sink},
    record::{Keyed, RecordSink},
};

pub(in crate::native) struct ByEntries<'a>(pub &'a Grouping);

impl Operator for ByEntries<'_> {}

impl Key for ByEntries<'_> {
    fn start<'a>(
        &'a self,
        task: &'a TaskContext<'a>,
        sink: Sink<'a, '_>,
    ) -> Result<Box<dyn BatchKeyer + 'a>> {
        match sink {
            Sink::Sorted(sorter) => self.start_into(task, sorter),
            Sink::Unsorted(run) => self.start_into(task, run),
        }
    }

    fn labeller<'a>(&'a self, _: &'a TaskContext<'a>) -> Option<Labeller<'a>> {
        match self.0 {
            Grouping::Total => Some(Box::new(|value, label| {
                label.extend_from_slice(Value::read(&value).excerpt().as_bytes());
            })),
            Grouping::Function(_) | Grouping::Join { .. } => {
                Some(Box::new(|bytes, label| key::describe(&bytes, label)))
            }
            // These keys are mere places in an order, or their records are folded already.
            Grouping::Each | Grouping::First | Grouping::Fold(_) => None,
        }
    }

    fn table_bytes(&self, sort_limit: usize) -> usize {
        if *self.0 == Grouping::Total { sort_limit } else { 0 }
    }
}

impl ByEntries<'_> {
    fn start_into<'a>(
        &self,
        task: &'a TaskContext<'a>,
        sink: &'a mut (impl RecordSink + Send),
    ) -> Result<Box<dyn BatchKeyer + 'a>> {
        if *self.0 != Grouping::Total {
            return Ok(Box::new(EachEntry { sink, entries: 0 }));
        }
        let fold = AddShares { sink, key: Vec::new(), payload: Vec::new() };
        let table = Table::new(fold, &task.budget, task.sizes.table_bytes)?;
        Ok(Box::new(Totals { task, table, entries: 0 }))
    }
}

/// Calls `take` with the key and the payload of each entry, and returns how many there were.
#[inline(always)]
fn for_each_entry(
    batch: &Batch<'_>,
    mut take: impl FnMut(Text<'_>, Text<'_>) -> Result<()>,
) -> Result<u64> {
    let (mut rest, mut count) = (batch.block().bytes(), 0);
    while !rest.is_empty() {
        let (key_bytes, payload_bytes) = entry::take_lengths(&mut rest);
        let end = key_bytes + payload_bytes;
        take(Text::within(rest, 0..key_bytes), Text::within(rest, key_bytes..end))?;
        (rest, count) = (&rest[end..], count + 1);
    }
    Ok(count)
}

struct EachEntry<'a, S> {
    sink: &'a mut S,
    entries: u64,
}

impl<S: RecordSink + Send> BatchKeyer for EachEntry<'_, S> {
    fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        self.entries += for_each_entry(batch, |key, payload| {
            self.sink.push(Keyed { head: &key, text: payload, key_len: key.len() })
        })?;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        Ok(self.entries)
    }
}

/// An entry's key is still a value here, and its payload is a number, or nothing for 1.
struct Totals<'a, S> {
    task: &'a TaskContext<'a>,
    table: Table<AddShares<'a, S>>,
    entries: u64,
}

impl<S: RecordSink + Send> BatchKeyer for Totals<'_, S> {
    fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        self.entries += for_each_entry(batch, |label, number| {
            let share =
                if number.is_empty() { Some(Share::ONE) } else { Share::of(Value::read(&number)) };
            match share {
                Some(share) => self.table.add(label, pack(share)),
                None => self.table.fold_mut().push(&label, |out| out.extend_from_slice(&number)),
            }
        })?;
        self.table.yield_if_scarce(self.task)
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.table.finish()?;
        Ok(self.entries)
    }
}

/// The table never looks into its totals, so a [`Share`] can take the bits of a [`Small`].
#[inline(always)]
fn pack(share: Share) -> Small {
    Small { units: share.low as i64, scale: share.high as u32 }
}

#[inline(always)]
fn unpack(total: Small) -> Share {
    Share { low: total.units as u64, high: total.scale as i32 }
}

struct AddShares<'a, S> {
    sink: &'a mut S,
    key: Vec<u8>,
    payload: Vec<u8>,
}

impl<S: RecordSink> AddShares<'_, S> {
    #[inline]
    fn push(&mut self, label: &[u8], write_number: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.key.clear();
        key::write(Value::read(label), &mut self.key)?;
        self.payload.clear();
        self.payload.extend_from_slice(label);
        write_number(&mut self.payload);
        self.sink.push(Keyed {
            head: &self.key,
            text: (&self.payload).into(),
            key_len: self.key.len(),
        })
    }
}

impl<S: RecordSink> Fold for AddShares<'_, S> {
    #[inline(always)]
    fn fold(&self, total: Small, value: Small) -> Option<Small> {
        unpack(total).checked_add(unpack(value)).map(pack)
    }

    fn hand_on(&mut self, label: Text<'_>, _: &[u8], total: Small) -> Result<()> {
        self.push(&label, |out| unpack(total).write(out))
    }
}
