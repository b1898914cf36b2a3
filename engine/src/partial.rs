//! One share of a key's several totals, on its way to the reducer.
//!
//! ```text
//! usual            key  [encoded keys][0]            text  [label][cells][length of the keys]
//! a large number   key  [encoded keys][slot]         text  [its digits][length of the keys]
//! a distinct value key  [encoded keys][slot][value]  text  [length of the keys]
//! ```
//!
//! A slot is one number that is folded: slot 0 counts records, and each total has two more. So all
//! shares of a key are neighbours in the order, its label comes first, and its distinct values are
//! counted as they pass, however many there are.

use plimsoll_common::{
    Error, Result,
    totals::{TotalKind, Totals},
};
use plimsoll_format::text::Text;

use crate::{
    bytes::{PaddedText, append_text, array_at},
    decimal::Small,
    record::{Keyed, Record, RecordSink},
};

pub(crate) const RECORDS_SLOT: u8 = 0;

/// The slot of a total's own number. The next one counts the terms of a mean.
pub(crate) fn slot_of(column: usize) -> u8 {
    (1 + 2 * column) as u8
}

/// How the numbers in `slot` are folded.
pub(crate) fn kind_of(slot: u8, totals: &Totals) -> TotalKind {
    match totals.columns.get(usize::from(slot / 2)) {
        Some(total) if slot % 2 == 1 => total.kind,
        _ => TotalKind::Count,
    }
}

/// The slot of each cell, and how it is folded. The count of records comes last.
pub(crate) fn cell_slots(totals: &Totals) -> Vec<(u8, TotalKind)> {
    let mut slots = Vec::new();
    for (column, total) in totals.columns.iter().enumerate() {
        match total.kind {
            TotalKind::Count | TotalKind::Distinct => {}
            TotalKind::Mean => slots.extend([slot_of(column), slot_of(column) + 1]),
            TotalKind::Sum | TotalKind::Min | TotalKind::Max => slots.push(slot_of(column)),
        }
    }
    slots.push(RECORDS_SLOT);
    slots.into_iter().map(|slot| (slot, kind_of(slot, totals))).collect()
}

/// The units of a small number, and its scale.
pub(crate) type Cell = [u8; 9];
const EMPTY_SCALE: u8 = u8::MAX;

#[inline(always)]
pub(crate) fn to_cell(number: Option<Small>) -> Cell {
    let mut cell = [number.map_or(EMPTY_SCALE, |number| number.scale as u8); 9];
    cell[..8].copy_from_slice(&number.unwrap_or_default().units.to_le_bytes());
    cell
}

#[inline(always)]
pub(crate) fn from_cell(cell: &Cell) -> Option<Small> {
    let units = i64::from_le_bytes(array_at(cell, 0));
    (cell[8] != EMPTY_SCALE).then_some(Small { units, scale: cell[8].into() })
}

pub(crate) struct Partial<'a> {
    pub keys: &'a [u8],
    pub slot: u8,
    /// The text before the length.
    pub body: Text<'a>,
}

impl<'a> Partial<'a> {
    #[inline(always)]
    pub fn read(record: &Record<'a>) -> Result<Self> {
        Self::parse(record).ok_or_else(unreadable)
    }

    #[inline(always)]
    fn parse(record: &Record<'a>) -> Option<Self> {
        let text = record.text();
        let (body, keys_len) = text.split_last_chunk()?;
        let (keys, rest) = record.key().split_at_checked(u32::from_le_bytes(*keys_len) as usize)?;
        Some(Self { keys, slot: *rest.first()?, body: text.part(0..body.len()) })
    }
}

#[cold]
pub(crate) fn unreadable() -> Error {
    Error::io("a run holds a total that cannot be read")
}

pub(crate) struct PartialWriter<'a, S> {
    sink: &'a mut S,
    key: Vec<u8>,
    text: PaddedText,
}

impl<'a, S: RecordSink> PartialWriter<'a, S> {
    pub fn new(sink: &'a mut S) -> Self {
        Self { sink, key: Vec::new(), text: PaddedText::default() }
    }

    /// Writes a share of `slot`, whose text is the two parts of `body`.
    #[inline(always)]
    pub fn write(
        &mut self,
        keys: Text<'_>,
        slot: u8,
        value: Text<'_>,
        body: [&[u8]; 2],
    ) -> Result<()> {
        self.key.clear();
        append_text(&mut self.key, keys);
        self.key.push(slot);
        append_text(&mut self.key, value);
        self.text.truncate(0);
        self.text.append(body[0]);
        self.text.append(body[1]);
        self.text.append(&(keys.len() as u32).to_le_bytes());
        self.sink.push(Keyed { head: &self.key, text: self.text.text(), key_len: self.key.len() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Bytes(Vec<u8>);

    impl RecordSink for Bytes {
        fn push_with_tail(&mut self, record: Keyed<'_>, tail: &[u8]) -> Result<()> {
            self.0.extend([record.head, &record.text, tail].concat());
            Ok(())
        }
    }

    #[test]
    fn the_layout_changes_only_with_the_versions() {
        let mut written = Bytes(Vec::new());
        let cells = [to_cell(Some(Small { units: 7, scale: 2 })), to_cell(None)].concat();
        let (keys, no_value) = (b"key".as_slice().into(), b"".as_slice().into());
        let mut writer = PartialWriter::new(&mut written);
        writer.write(keys, RECORDS_SLOT, no_value, [b"label", &cells]).unwrap();
        let expected: [&[u8]; 4] =
            [b"key\0label", b"\x07\0\0\0\0\0\0\0\x02", b"\0\0\0\0\0\0\0\0\xff", b"\x03\0\0\0"];
        assert_eq!(written.0, expected.concat(), "raise the journal's and the wire's version");
    }
}
