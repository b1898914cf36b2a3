//! The map side of `count`, `@count`, `@sum`, `@min` and `@max`.
//!
//! What leaves here is `label TAB number`, with the partial total of a key.

use plimsoll_common::{Result, keys::KeySpec, totals::TotalKind};
use plimsoll_format::text::Text;

use super::table::{Fold, Table};
use crate::{
    batch::Batch,
    bytes::PADDING,
    context::TaskContext,
    decimal::{Decimal, Small},
    keyer::Keyer,
    keys::NumberField,
    operator::BatchKeyer,
    record::{Keyed, RecordSink},
};

pub(super) struct Totals<'a, S> {
    task: &'a TaskContext<'a>,
    table: Table<Partials<'a, S>>,
    keyer: Keyer,
    value_field: Option<NumberField>,
    /// What an empty cell adds, if that is a number.
    empty_value: Option<Small>,
    key: Vec<u8>,
    label: Vec<u8>,
    records: u64,
}

struct Partials<'a, S> {
    kind: TotalKind,
    /// Present where table keys are plain, and so still need their partition.
    plain_keyer: Option<Keyer>,
    sink: &'a mut S,
    text: Vec<u8>,
}

impl<'a, S: RecordSink> Totals<'a, S> {
    pub fn new(
        task: &'a TaskContext<'a>,
        kind: TotalKind,
        field: Option<&KeySpec>,
        keyer: Keyer,
        sink: &'a mut S,
    ) -> Result<Self> {
        let plain_keyer = keyer.plain().map(|_| keyer.clone());
        let partials = Partials { kind, plain_keyer, sink, text: Vec::new() };
        Ok(Self {
            task,
            table: Table::new(partials, &task.budget, task.sizes.table_bytes)?,
            keyer,
            value_field: field.map(NumberField::new),
            empty_value: (kind == TotalKind::Sum).then(Small::default),
            key: Vec::new(),
            label: Vec::new(),
            records: 0,
        })
    }

    #[inline]
    fn value(&mut self, text: Text<'_>) -> Option<Small> {
        let Some(field) = &mut self.value_field else { return Some(Small::from_count(1)) };
        match field.read(text) {
            Some(number) => Small::parse(number),
            None => self.empty_value,
        }
    }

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
        if self.keyer.plain().is_none() {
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
        match self.keyer.plain() {
            Some(key) if self.value_field.is_none() => batch.for_each(
                #[inline(always)]
                |text| {
                    records += 1;
                    self.table.add(text.part(key.slice(text)), Small::from_count(1))
                },
            )?,
            plain => batch.for_each(|text| {
                records += 1;
                let Some(value) = self.value(text) else { return self.add_large(batch, text) };
                if let Some(key) = plain {
                    return self.table.add(text.part(key.slice(text)), value);
                }
                self.key_and_label(text);
                self.table.add_labelled(&self.key, &self.label, value)
            })?,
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
    fn fold(&self, total: Small, value: Small, _: impl Fn() -> u8) -> Option<Small> {
        fold_small(self.kind, total, value)
    }

    fn hand_on(&mut self, key: &[u8], label: &[u8], total: Small) -> Result<()> {
        self.text.clear();
        self.text.extend_from_slice(if self.plain_keyer.is_some() { key } else { label });
        self.text.push(b'\t');
        total.write(&mut self.text);
        let len = self.text.len();
        self.text.extend_from_slice(&[0; PADDING]);
        let text = Text::within(&self.text, 0..len);
        self.sink.push(match &mut self.plain_keyer {
            Some(keyer) => keyer.key_prefix(text, key.len()),
            None => Keyed { head: key, text, key_len: key.len() },
        })
    }
}
