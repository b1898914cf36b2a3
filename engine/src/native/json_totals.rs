//! The map side of one total over JSON Lines, in one pass over each line.
//!
//! The table holds keys as their lines spell them, which costs no encoding for each record. Equal
//! values print alike however they were spelt, and the reducer folds them together.

use plimsoll_common::{
    Error, Result,
    keys::{Fields, Key, KeySpec, Ordering},
    step::ShuffleSpec,
    totals::TotalKind,
};
use plimsoll_format::{json::Value, text::Text};

use super::{
    table::{Fold, Table},
    totals::fold_small,
};
use crate::{
    batch::Batch,
    context::TaskContext,
    decimal::{Decimal, Small},
    keys::{JsonKeys, KeyFault},
    operator::BatchKeyer,
    record::{Keyed, RecordSink},
};

/// Stands between the values of several keys. No line holds it.
const BETWEEN_KEYS: u8 = b'\n';

pub(super) struct JsonTotals<'a, S> {
    task: &'a TaskContext<'a>,
    kind: TotalKind,
    table: Table<Partials<'a, S>>,
    keys: JsonKeys,
    joined: Vec<u8>,
    records: u64,
}

struct Partials<'a, S> {
    kind: TotalKind,
    keys: JsonKeys,
    sink: &'a mut S,
    key: Vec<u8>,
    text: Vec<u8>,
}

/// Whether keys need no hash partition, and are equal only where they print alike.
pub(super) fn suits(task: &TaskContext<'_>, shuffle: &ShuffleSpec) -> bool {
    let is_exact = |key: &Key| Ordering { reverse: false, ..key.ordering } == Ordering::default();
    shuffle.keys.fields == Fields::Json
        && task.step.hash_partitions.0 == 1
        && shuffle.partitioning.key.is_none()
        && shuffle.keys.keys.iter().all(is_exact)
}

impl<'a, S: RecordSink> JsonTotals<'a, S> {
    pub fn new(
        task: &'a TaskContext<'a>,
        shuffle: &ShuffleSpec,
        kind: TotalKind,
        field: Option<&KeySpec>,
        sink: &'a mut S,
    ) -> Result<Self> {
        let keys = JsonKeys::new(&shuffle.keys, field.as_slice());
        let partials =
            Partials { kind, keys: keys.clone(), sink, key: Vec::new(), text: Vec::new() };
        Ok(Self {
            task,
            kind,
            table: Table::new(partials, &task.budget, task.sizes.table_bytes)?,
            keys,
            joined: Vec::new(),
            records: 0,
        })
    }

    #[inline(always)]
    fn add_record(&mut self, batch: &Batch<'_>, record: Text<'_>) -> Result<()> {
        let refuse = |fault: KeyFault| fault.error(batch.block(), &record);
        let key_count = self.keys.key_count();
        self.keys.scan(record).map_err(refuse)?;
        self.joined.clear();
        if self.keys.scanner.has_rare_number() {
            // Later, the line of a key that cannot be encoded would be unknown.
            self.keys.encode(key_count, record, &mut Vec::new()).map_err(refuse)?;
        }
        let mut key = self.keys.scanner.get(record, 0).text();
        if key_count > 1 {
            for number in 0..key_count {
                self.joined.extend_from_slice(&self.keys.scanner.get(record, number).text());
                self.joined.push(BETWEEN_KEYS);
            }
            self.joined.pop();
            key = (&self.joined).into();
        }
        if self.kind == TotalKind::Count {
            return self.table.add(key, Small::from_count(1));
        }
        match self.keys.number(record, key_count).map_err(refuse)? {
            Some(Decimal::Small(number)) => self.table.add(key, number),
            Some(large) => self.table.fold_mut().push(&key, Some(large)),
            None if self.kind == TotalKind::Sum => self.table.add(key, Small::default()),
            None => self.table.fold_mut().push(&key, None),
        }
    }
}

impl<S: RecordSink + Send> BatchKeyer for JsonTotals<'_, S> {
    fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        self.table.yield_if_scarce(self.task)?;
        batch.block().for_each_record(|record| {
            self.records += 1;
            self.add_record(batch, record)
        })
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.table.finish()?;
        Ok(self.records)
    }
}

impl<S: RecordSink> Partials<'_, S> {
    /// Writes `label TAB number`, as the reducer of every total reads it.
    fn push(&mut self, spelt: &[u8], total: Option<Decimal>) -> Result<()> {
        self.key.clear();
        self.text.clear();
        for (number, text) in spelt.split(|&byte| byte == BETWEEN_KEYS).enumerate() {
            let value = Value::from_checked(text.into());
            let encoded = self.keys.encode_key(number, value, &mut self.key);
            encoded.map_err(|_| Error::io("a table holds a key that cannot be encoded"))?;
            self.keys.label_value(value, &mut self.text);
            self.text.push(b'\t');
        }
        if let Some(total) = total {
            total.write(&mut self.text);
        }
        self.sink.push(Keyed {
            head: &self.key,
            text: (&self.text).into(),
            key_len: self.key.len(),
        })
    }
}

impl<S: RecordSink> Fold for Partials<'_, S> {
    #[inline(always)]
    fn fold(&self, total: Small, value: Small) -> Option<Small> {
        fold_small(self.kind, total, value)
    }

    fn hand_on(&mut self, key: Text<'_>, _: &[u8], total: Small) -> Result<()> {
        self.push(&key, Some(total.into()))
    }
}
