//! The map side: each key is an entry of one hash table, and so is each of its distinct values.
//!
//! An entry's key is its slot and then the encoded keys. For a distinct value, that value and the
//! length of the encoded keys follow. The cells of a key's totals end its label.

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
    partial::{Cell, PartialWriter, RECORDS_SLOT, cell_slots, from_cell, slot_of, to_cell},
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
    /// Without the count of records, which the table keeps.
    cell_slots: Vec<(u8, TotalKind)>,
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
        let mut cell_slots = cell_slots(totals);
        cell_slots.pop();
        let partials = Partials { cell_slots, writer: PartialWriter::new(sink) };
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

        let keys_end = self.entry.len();
        let columns = self.totals.columns.iter().enumerate();
        let with_field = columns.filter(|(_, total)| total.field.is_some());
        for (field, (column, total)) in with_field.enumerate() {
            if total.kind == TotalKind::Distinct {
                self.rows.value(field, block, record, &mut self.entry)?;
                if self.entry.len() > keys_end {
                    self.entry[0] = slot_of(column);
                    self.entry.extend_from_slice(&(keys_end as u32 - 1).to_le_bytes());
                    self.table.add_labelled(&self.entry, &[], one)?;
                    self.entry.truncate(keys_end);
                    self.entry[0] = RECORDS_SLOT;
                }
                continue;
            }
            let number = self.rows.number(field, block, record)?;
            let small = match &number {
                None => None,
                Some(Decimal::Small(small)) => Some(*small),
                Some(large) => {
                    let keys = self.entry[1..].into();
                    self.table.fold_mut().write_alone(keys, slot_of(column), large)?;
                    None
                }
            };
            self.label.extend_from_slice(&to_cell(small));
            if total.kind == TotalKind::Mean {
                self.label.extend_from_slice(&to_cell(number.is_some().then_some(one)));
            }
        }
        self.table.add_labelled(&self.entry, &self.label, one)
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
    /// For a number that no cell can hold.
    #[cold]
    fn write_alone(&mut self, keys: Text<'_>, slot: u8, number: &Decimal) -> Result<()> {
        let mut digits = Vec::new();
        number.write(&mut digits);
        self.writer.write(keys, slot, keys.part(0..0), [&digits, &[]])
    }

    #[inline(always)]
    fn cells_start(&self, label: &[u8]) -> usize {
        label.len() - self.cell_slots.len() * size_of::<Cell>()
    }
}

impl<S: RecordSink> Fold for Partials<'_, S> {
    #[inline(always)]
    fn fold(&self, records: Small, more: Small) -> Option<Small> {
        records.checked_add(more)
    }

    #[inline(always)]
    fn fold_label(&mut self, entry: Text<'_>, held: &mut [u8], added: &[u8]) -> Result<()> {
        if entry[0] != RECORDS_SLOT {
            return Ok(());
        }
        let (held_start, added_start) = (self.cells_start(held), self.cells_start(added));
        let cells = held[held_start..].as_chunks_mut().0.iter_mut();
        for (number, (held, added)) in cells.zip(added[added_start..].as_chunks().0).enumerate() {
            let (slot, kind) = self.cell_slots[number];
            *held = match (from_cell(held), from_cell(added)) {
                (_, None) => continue,
                (None, _) => *added,
                (Some(total), Some(value)) => match fold_small(kind, total, value) {
                    Some(total) => to_cell(Some(total)),
                    None => {
                        self.write_alone(entry.part(1..entry.len()), slot, &total.into())?;
                        *added
                    }
                },
            };
        }
        Ok(())
    }

    fn hand_on(&mut self, entry: Text<'_>, label: &[u8], records: Small) -> Result<()> {
        let (slot, keys) = (entry[0], entry.part(1..entry.len()));
        if slot == RECORDS_SLOT {
            return self.writer.write(
                keys,
                slot,
                keys.part(0..0),
                [label, &to_cell(Some(records))],
            );
        }
        let (both, keys_len) =
            keys.split_last_chunk().expect("a distinct value ends with a length");
        let keys_len = u32::from_le_bytes(*keys_len) as usize;
        self.writer.write(keys.part(0..keys_len), slot, keys.part(keys_len..both.len()), [&[], &[]])
    }
}
