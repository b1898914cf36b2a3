//! One share of one of a key's several totals, on its way to the reducer.
//!
//! ```text
//! key    [encoded keys][slot][a distinct value]
//! text   label TAB number TAB the length of the encoded keys
//! ```
//!
//! A slot is one number that is folded: slot 0 counts records and alone has a label, and each total
//! has two more. So all shares of a key are neighbours in the order, its label comes first, and its
//! distinct values are counted as they pass, however many there are.

use bstr::ByteSlice;
use plimsoll_common::{Error, Result};

use crate::{
    decimal::Decimal,
    record::{Keyed, Record, RecordSink},
};

pub(crate) const RECORDS_SLOT: u8 = 0;

/// The slot of a total's own number. The next one counts the terms of a mean.
pub(crate) fn slot_of(column: usize) -> u8 {
    (1 + 2 * column) as u8
}

/// The total whose own number is in this slot, if it is not one that counts.
pub(crate) fn column_of(slot: u8) -> Option<usize> {
    (slot % 2 == 1).then_some(usize::from(slot / 2))
}

pub(crate) struct Partial<'a> {
    pub keys: &'a [u8],
    pub slot: u8,
    pub label: &'a [u8],
    pub number: &'a [u8],
}

impl<'a> Partial<'a> {
    pub fn read(record: &Record<'a>) -> Result<Self> {
        Self::parse(record).ok_or_else(|| Error::io("a run holds a total that cannot be read"))
    }

    fn parse(record: &Record<'a>) -> Option<Self> {
        let mut fields = record.text().bytes().rsplitn(3, |&byte| byte == b'\t');
        let keys_len = fields.next()?.to_str().ok()?.parse().ok()?;
        let (keys, rest) = record.key().split_at_checked(keys_len)?;
        Some(Self { keys, slot: *rest.first()?, number: fields.next()?, label: fields.next()? })
    }
}

pub(crate) struct PartialWriter<'a, S> {
    sink: &'a mut S,
    key: Vec<u8>,
    text: Vec<u8>,
}

impl<'a, S: RecordSink> PartialWriter<'a, S> {
    pub fn new(sink: &'a mut S) -> Self {
        Self { sink, key: Vec::new(), text: Vec::new() }
    }

    pub fn write(
        &mut self,
        keys: &[u8],
        slot: u8,
        value: &[u8],
        label: &[u8],
        number: &Decimal,
    ) -> Result<()> {
        self.key.clear();
        self.key.extend_from_slice(keys);
        self.key.push(slot);
        self.key.extend_from_slice(value);
        label.clone_into(&mut self.text);
        self.text.push(b'\t');
        number.write(&mut self.text);
        self.text.push(b'\t');
        self.text.extend_from_slice(itoa::Buffer::new().format(keys.len()).as_bytes());
        self.sink.push(Keyed {
            head: &self.key,
            text: (&self.text).into(),
            key_len: self.key.len(),
        })
    }
}
