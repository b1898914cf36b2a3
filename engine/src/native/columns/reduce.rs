//! The reduce side: folds the shares of each key into one row.

use plimsoll_common::{
    Error, Result,
    totals::{TotalKind, Totals},
};

use super::layout::Layout;
use crate::{
    context::TaskContext,
    decimal::{Decimal, Small},
    native::{top::RowWriter, totals::fold_decimal},
    operator::{Operator, Part, Partition, Reduce},
    partial::{Partial, RECORDS_SLOT, column_of, slot_of},
};

pub(in crate::native) struct FoldColumns<'a>(pub &'a Totals);

impl Operator for FoldColumns<'_> {}

impl Reduce for FoldColumns<'_> {
    fn reduce(
        &self,
        task: &TaskContext<'_>,
        records: &mut Partition<'_, '_>,
        part: &mut Part<'_>,
    ) -> Result<()> {
        let mut writer = RowWriter::new(task, part, self.0.top)?;
        let mut row = Row {
            totals: self.0,
            layout: Layout::new(&task.step.spec, self.0),
            text: Vec::new(),
            slots: vec![None; slot_of(self.0.columns.len()).into()],
            results: Vec::new(),
        };
        records.for_each(|record, repeats| {
            let partial = Partial::read(&record)?;
            if partial.slot == RECORDS_SLOT && !repeats {
                row.finish(&mut writer)?;
                partial.label.clone_into(&mut row.text);
            }
            row.add(&partial, repeats)
        })?;
        row.finish(&mut writer)?;
        writer.finish()
    }
}

/// The key whose shares are passing.
struct Row<'a> {
    totals: &'a Totals,
    layout: Layout,
    text: Vec<u8>,
    slots: Vec<Option<Decimal>>,
    results: Vec<Option<Decimal>>,
}

impl Row<'_> {
    fn add(&mut self, partial: &Partial<'_>, repeats: bool) -> Result<()> {
        let column = column_of(partial.slot).and_then(|column| self.totals.columns.get(column));
        let kind = column.map_or(TotalKind::Count, |total| total.kind);
        let number = match kind {
            TotalKind::Distinct if repeats => return Ok(()),
            TotalKind::Distinct => Some(Small::from_count(1).into()),
            _ => Decimal::parse_total(partial.number),
        };
        match (self.slots.get_mut(usize::from(partial.slot)), number) {
            (Some(Some(total)), Some(number)) => fold_decimal(kind, total, number),
            (Some(empty), Some(number)) => *empty = Some(number),
            _ => return Err(Error::io("a run holds a total that is no number")),
        }
        Ok(())
    }

    /// Writes the row, if there is one, and empties it.
    fn finish(&mut self, writer: &mut RowWriter<'_>) -> Result<()> {
        let Some(records) = self.slots[usize::from(RECORDS_SLOT)].take() else { return Ok(()) };
        self.results.clear();
        for (column, total) in self.totals.columns.iter().enumerate() {
            let slot = usize::from(slot_of(column));
            let (number, terms) = (self.slots[slot].take(), self.slots[slot + 1].take());
            self.results.push(match total.kind {
                TotalKind::Count => Some(records.clone()),
                TotalKind::Sum | TotalKind::Distinct => Some(number.unwrap_or_default()),
                TotalKind::Min | TotalKind::Max => number,
                TotalKind::Mean => number.zip(terms).and_then(|(sum, terms)| sum.divide(&terms)),
            });
        }
        self.layout.write_totals(&self.results, &mut self.text);
        writer.write((&self.text).into(), || Ok(self.results[0].clone()))
    }
}
