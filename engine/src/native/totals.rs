//! The map side of `count`, `@count`, `@sum`, `@min` and `@max`.
//!
//! What leaves here is `label TAB number`, with the partial total of a key.

use plimsoll_common::{
    Result,
    keys::{Fields, KeySpec, Ordering, Span},
    step::{ShuffleSpec, Ties},
    totals::TotalKind,
};
use plimsoll_format::text::Text;

use super::table::{Fold, Table};
use crate::{
    batch::Batch,
    context::TaskContext,
    decimal::{Decimal, Small},
    keyer::Keyer,
    keys::{Column, NumberField, PlainKey},
    operator::BatchKeyer,
    record::{Keyed, RecordSink},
};

pub(super) struct Totals<'a, S> {
    task: &'a TaskContext<'a>,
    table: Table<Partials<'a, S>>,
    keyer: Keyer,
    table_key: TableKey,
    value_field: Option<NumberField>,
    /// What an empty cell adds, if that is a number.
    empty_value: Option<Small>,
    key: Vec<u8>,
    label: Vec<u8>,
    records: u64,
}

/// What the table holds of a key. The less that is done for each record, the better.
#[derive(Clone, Copy)]
enum TableKey {
    /// A slice of the record, which lacks only its partition.
    Plain(PlainKey),
    /// A column of CSV with its quotes. It is encoded when it leaves the table. Equal values print
    /// alike however they were quoted, and the reducer folds them together.
    Spelt(Column),
    /// The encoded key, with its label.
    Encoded,
}

impl TableKey {
    fn of(shuffle: &ShuffleSpec, keyer: &Keyer) -> Self {
        if let Some(key) = keyer.plain() {
            return Self::Plain(key);
        }
        if let KeySpec { fields: fields @ Fields::Csv(_), keys, .. } = &shuffle.keys
            && let [key] = &keys[..]
            && let Some(column) = Column::of(fields, &key.span)
            && key.ordering == Ordering::default()
            && shuffle.ties == Ties::InputOrder
            && shuffle.partitioning.key.is_none()
        {
            return Self::Spelt(column);
        }
        Self::Encoded
    }
}

struct Partials<'a, S> {
    kind: TotalKind,
    table_key: TableKey,
    /// Keys what the table holds.
    keyer: Keyer,
    sink: &'a mut S,
    label: Vec<u8>,
    /// What follows the label.
    number: Vec<u8>,
}

impl<'a, S: RecordSink> Totals<'a, S> {
    pub fn new(
        task: &'a TaskContext<'a>,
        shuffle: &ShuffleSpec,
        kind: TotalKind,
        field: Option<&KeySpec>,
        sink: &'a mut S,
    ) -> Result<Self> {
        let keyer = Keyer::new(shuffle, task.step.hash_partitions);
        let table_key = TableKey::of(shuffle, &keyer);
        let mut held = shuffle.clone();
        if let TableKey::Spelt(_) = table_key {
            // By itself, the column is a row of one.
            held.keys.keys[0].span = Span::fields(0, 0);
        }
        let held_keyer = Keyer::new(&held, task.step.hash_partitions);
        let partials = Partials {
            kind,
            table_key,
            keyer: held_keyer,
            sink,
            label: Vec::new(),
            number: Vec::new(),
        };
        Ok(Self {
            task,
            table: Table::new(partials, &task.budget, task.sizes.table_bytes)?,
            keyer,
            table_key,
            value_field: field.map(NumberField::new),
            empty_value: (kind == TotalKind::Sum).then(Small::default),
            key: Vec::new(),
            label: Vec::new(),
            records: 0,
        })
    }

    #[inline(always)]
    fn value(&mut self, text: Text<'_>) -> Option<Small> {
        let Some(field) = &mut self.value_field else { return Some(Small::from_count(1)) };
        if let Some(number) = field.read_usual(text) {
            return Some(number);
        }
        match field.read(text) {
            Some(number) => Small::parse(number),
            None => self.empty_value,
        }
    }

    #[inline(never)]
    fn key_and_label(&mut self, text: Text<'_>) {
        self.keyer.key(text).copy_key(&mut self.key);
        self.label.clear();
        self.keyer.label(text, &mut self.label);
    }

    /// The table holds no such number, so it goes straight on; unless it is none at all.
    #[cold]
    fn add_large(&mut self, batch: &Batch<'_>, text: Text<'_>) -> Result<()> {
        let mut number = None;
        if let Some(field) = &mut self.value_field
            && let Some(plain) = field.read(text)
        {
            number = Decimal::parse(plain);
            if number.is_none() {
                return Err(field.error(batch.block(), text));
            }
        }
        self.key_and_label(text);
        // A key prints as its first record spells it, so no later record may overtake that one.
        if let TableKey::Encoded = self.table_key {
            self.table.respell(&self.key, &mut self.label)?;
        }
        self.label.push(b'\t');
        if let Some(number) = number {
            number.write(&mut self.label);
        }
        let record = Keyed { head: &self.key, text: (&self.label).into(), key_len: self.key.len() };
        self.table.fold_mut().sink.push(record)
    }
}

impl<S: RecordSink + Send> BatchKeyer for Totals<'_, S> {
    fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        self.table.yield_if_scarce(self.task)?;
        let mut records = 0;
        match self.table_key {
            TableKey::Plain(key) if self.value_field.is_none() => batch.for_each(
                #[inline(always)]
                |text| {
                    records += 1;
                    self.table.add(text.part(key.slice(text)), Small::from_count(1))
                },
            )?,
            table_key => batch.for_each(
                #[inline(always)]
                |text| {
                    records += 1;
                    let Some(value) = self.value(text) else { return self.add_large(batch, text) };
                    let key = match table_key {
                        TableKey::Plain(key) => text.part(key.slice(text)),
                        TableKey::Spelt(column) => column.spelt(text),
                        TableKey::Encoded => {
                            self.key_and_label(text);
                            return self.table.add_labelled(&self.key, &self.label, value);
                        }
                    };
                    self.table.add(key, value)
                },
            )?,
        }
        self.records += records;
        self.keyer.check_numbers(batch)
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.table.finish()?;
        Ok(self.records)
    }
}

#[inline(always)]
pub(super) fn fold_small(kind: TotalKind, total: Small, value: Small) -> Option<Small> {
    match kind {
        TotalKind::Min => Some(if value.compare(&total).is_lt() { value } else { total }),
        TotalKind::Max => Some(if value.compare(&total).is_gt() { value } else { total }),
        _ => total.checked_add(value),
    }
}

#[inline]
pub(super) fn fold_decimal(kind: TotalKind, total: &mut Decimal, value: Decimal) {
    match kind {
        TotalKind::Min if value.compare(total).is_lt() => *total = value,
        TotalKind::Max if value.compare(total).is_gt() => *total = value,
        TotalKind::Min | TotalKind::Max => {}
        _ => total.add(&value),
    }
}

impl<S: RecordSink> Fold for Partials<'_, S> {
    #[inline(always)]
    fn fold(&self, total: Small, value: Small) -> Option<Small> {
        fold_small(self.kind, total, value)
    }

    fn hand_on(&mut self, key: Text<'_>, label: &[u8], total: Small) -> Result<()> {
        let record = match self.table_key {
            TableKey::Plain(_) => self.keyer.key_plain(key),
            TableKey::Spelt(_) => {
                self.label.clear();
                self.keyer.label(key, &mut self.label);
                // All of an encoded key is in the head.
                Keyed { text: (&self.label).into(), ..self.keyer.key(key) }
            }
            TableKey::Encoded => Keyed { head: &key, text: label.into(), key_len: key.len() },
        };
        self.number.clear();
        self.number.push(b'\t');
        total.write(&mut self.number);
        self.sink.push_with_tail(record, &self.number)
    }
}
