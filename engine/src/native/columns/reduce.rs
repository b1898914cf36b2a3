//! The reduce side: folds the shares of each key into one row.

use plimsoll_common::{
    Result,
    totals::{TotalKind, Totals},
};

use super::layout::Layout;
use crate::{
    bytes::append_text,
    context::TaskContext,
    decimal::{Decimal, Small},
    native::{top::RowWriter, totals::fold_decimal},
    operator::{Operator, Part, Partition, Reduce},
    partial::{Cell, Partial, RECORDS_SLOT, cell_slots, from_cell, kind_of, slot_of, unreadable},
};

pub(in crate::native) struct FoldColumns<'a>(pub &'a Totals);

impl Operator for FoldColumns<'_> {}

impl Reduce for FoldColumns<'_> {
    fn reads_text(&self) -> bool {
        false
    }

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
            cell_slots: cell_slots(self.0),
            text: Vec::new(),
            slots: vec![None; slot_of(self.0.columns.len()).into()],
            results: Vec::new(),
        };
        records.for_each(
            #[inline(always)]
            |record, repeats| {
                let partial = Partial::read(&record)?;
                if partial.slot != RECORDS_SLOT {
                    return row.add_alone(&partial, repeats);
                }
                let cell_bytes = row.cell_slots.len() * size_of::<Cell>();
                let label_len =
                    partial.body.len().checked_sub(cell_bytes).ok_or_else(unreadable)?;
                if !repeats {
                    row.finish(&mut writer)?;
                    row.text.clear();
                    append_text(&mut row.text, partial.body.part(0..label_len));
                }
                row.add_cells(partial.body[label_len..].as_chunks().0);
                Ok(())
            },
        )?;
        row.finish(&mut writer)?;
        writer.finish()
    }
}

/// The key whose shares are passing.
struct Row<'a> {
    totals: &'a Totals,
    layout: Layout,
    cell_slots: Vec<(u8, TotalKind)>,
    text: Vec<u8>,
    slots: Vec<Option<Decimal>>,
    results: Vec<Option<Decimal>>,
}

impl Row<'_> {
    #[inline(always)]
    fn add_cells(&mut self, cells: &[Cell]) {
        for (cell, &(slot, kind)) in cells.iter().zip(&self.cell_slots) {
            if let Some(number) = from_cell(cell) {
                fold(kind, &mut self.slots[usize::from(slot)], number.into());
            }
        }
    }

    /// Adds a distinct value, or a large number.
    #[inline(always)]
    fn add_alone(&mut self, partial: &Partial<'_>, repeats: bool) -> Result<()> {
        let kind = kind_of(partial.slot, self.totals);
        let number = match kind {
            TotalKind::Distinct => Small::from_count((!repeats).into()).into(),
            _ => Decimal::parse_total(&partial.body).ok_or_else(unreadable)?,
        };
        fold(kind, self.slots.get_mut(usize::from(partial.slot)).ok_or_else(unreadable)?, number);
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

#[inline(always)]
fn fold(kind: TotalKind, total: &mut Option<Decimal>, number: Decimal) {
    match total {
        Some(total) => fold_decimal(kind, total, number),
        None => *total = Some(number),
    }
}
