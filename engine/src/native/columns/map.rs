//! The map side: each slot of each key is an entry of one hash table.
//!
//! An entry's key is its slot and then the encoded keys. For a distinct value, that value and the
//! length of the encoded keys follow.

use plimsoll_common::{
    Error, Result,
    step::ShuffleSpec,
    totals::{MAX_TOTALS, TotalKind, Totals},
};
use plimsoll_format::{input::Block, text::Text};

use super::{
    layout::Layout,
    row::{self, RowReader},
};
use crate::{
    batch::Batch,
    context::TaskContext,
    decimal::{Decimal, Small},
    native::{
        table::{Fold, Table},
        totals::fold_small,
    },
    operator::BatchKeyer,
    partial::{PartialWriter, RECORDS_SLOT, column_of, slot_of},
    record::RecordSink,
};

pub(in crate::native) struct ColumnTotals<'a, S> {
    task: &'a TaskContext<'a>,
    totals: &'a Totals,
    rows: Box<dyn RowReader>,
    table: Table<Partials<'a, S>>,
    entry: Vec<u8>,
    label: Vec<u8>,
    records: u64,
}

struct Partials<'a, S> {
    totals: &'a Totals,
    writer: PartialWriter<'a, S>,
}

impl<'a, S: RecordSink> ColumnTotals<'a, S> {
    pub fn new(
        task: &'a TaskContext<'a>,
        shuffle: &ShuffleSpec,
        totals: &'a Totals,
        sink: &'a mut S,
    ) -> Result<Self> {
        if task.step.hash_partitions.0 > 1 || !(1..=MAX_TOTALS).contains(&totals.columns.len()) {
            return Err(Error::usage(format_args!(
                "a table has 1 to {MAX_TOTALS} totals, and is cut by key range"
            )));
        }
        let partials = Partials { totals, writer: PartialWriter::new(sink) };
        Ok(Self {
            task,
            totals,
            rows: row::reader(&shuffle.keys, totals, Layout::new(&task.step.spec, totals)),
            table: Table::new(partials, &task.budget, task.sizes.table_bytes)?,
            entry: Vec::new(),
            label: Vec::new(),
            records: 0,
        })
    }

    fn add_record(&mut self, block: &Block<'_>, record: Text<'_>) -> Result<()> {
        let one = Small::from_count(1);
        self.entry.clear();
        self.entry.push(RECORDS_SLOT);
        self.rows.key(block, record, &mut self.entry)?;
        self.label.clear();
        self.rows.label(block, record, &mut self.label)?;
        self.table.add_labelled(&self.entry, &self.label, one)?;

        let keys_end = self.entry.len();
        let columns = self.totals.columns.iter().enumerate();
        let with_field = columns.filter(|(_, total)| total.field.is_some());
        for (field, (column, total)) in with_field.enumerate() {
            self.entry[0] = slot_of(column);
            if total.kind == TotalKind::Distinct {
                self.rows.value(field, block, record, &mut self.entry)?;
                if self.entry.len() > keys_end {
                    self.entry.extend_from_slice(&(keys_end as u32 - 1).to_le_bytes());
                    self.table.add((&self.entry).into(), one)?;
                    self.entry.truncate(keys_end);
                }
                continue;
            }
            match self.rows.number(field, block, record)? {
                None => continue,
                Some(Decimal::Small(number)) => self.table.add((&self.entry).into(), number)?,
                Some(large) => self.table.fold_mut().write(&self.entry, &[], &large)?,
            }
            if total.kind == TotalKind::Mean {
                self.entry[0] += 1;
                self.table.add((&self.entry).into(), one)?;
            }
        }
        Ok(())
    }
}

impl<S: RecordSink + Send> BatchKeyer for ColumnTotals<'_, S> {
    fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        self.table.yield_if_scarce(self.task)?;
        batch.for_each(|record| {
            self.records += 1;
            self.add_record(batch.block(), record)
        })?;
        self.rows.check(batch)
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.table.finish()?;
        Ok(self.records)
    }
}

impl<S: RecordSink> Partials<'_, S> {
    #[inline]
    fn kind(&self, slot: u8) -> TotalKind {
        column_of(slot).map_or(TotalKind::Count, |column| self.totals.columns[column].kind)
    }

    fn write(&mut self, entry: &[u8], label: &[u8], number: &Decimal) -> Result<()> {
        let (slot, mut keys, mut value) = (entry[0], &entry[1..], &[][..]);
        if self.kind(slot) == TotalKind::Distinct
            && let Some((both, keys_len)) = keys.split_last_chunk()
        {
            (keys, value) = both.split_at(u32::from_le_bytes(*keys_len) as usize);
        }
        self.writer.write(keys, slot, value, label, number)
    }
}

impl<S: RecordSink> Fold for Partials<'_, S> {
    #[inline(always)]
    fn fold(&self, total: Small, value: Small, first_byte: impl Fn() -> u8) -> Option<Small> {
        fold_small(self.kind(first_byte()), total, value)
    }

    fn hand_on(&mut self, key: Text<'_>, label: &[u8], total: Small) -> Result<()> {
        self.write(&key, label, &total.into())
    }
}
