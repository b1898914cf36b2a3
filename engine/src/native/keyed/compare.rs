//! The map side of the step in which `dedup` compares keys.

use plimsoll_common::{Result, keyed::KeyedMap};
use plimsoll_format::text::Text;

use super::{
    copies::Copies,
    key_set::{KeyShare, Outlet},
    numbered::Numberer,
    part::{first_number, for_each_record},
};
use crate::{
    batch::Batch,
    context::TaskContext,
    keys::{JsonKeys, KeyEncoder, PlainKey},
    operator::BatchKeyer,
    record::{Keyed, RecordSink},
};

pub(super) struct Comparer<'a, S> {
    task: &'a TaskContext<'a>,
    map: &'a KeyedMap,
    /// One of these finds the keys of records that were left in their files.
    plain: Option<PlainKey>,
    json: Option<JsonKeys>,
    copies: Copies,
    share: Option<KeyShare>,
    /// What the task still holds for the share's set.
    set_bytes: usize,
    numberer: Numberer<'a, S>,
    records: u64,
}

impl<'a, S: RecordSink> Comparer<'a, S> {
    pub fn new(task: &'a TaskContext<'a>, map: &'a KeyedMap, sink: &'a mut S) -> Result<Self> {
        let keys = task.step.spec.shuffle.as_ref().map(|shuffle| &shuffle.keys);
        let all_records = map.first_numbers.last().copied().unwrap_or(0);
        let share = map.key_sets.map(|sets| {
            KeyShare::new(sets.count, all_records, &task.budget, task.sizes.table_bytes)
        });
        Ok(Self {
            task,
            map,
            plain: keys.and_then(|keys| KeyEncoder::new(keys).plain()),
            json: keys.and_then(JsonKeys::of_one_exact_key),
            copies: Copies::new(task, 2),
            share: share.transpose()?,
            set_bytes: task.sizes.table_bytes,
            numberer: Numberer::new(all_records, sink),
            records: 0,
        })
    }

    fn yield_if_scarce(&mut self) -> Result<()> {
        let TaskContext { sizes, budget, .. } = self.task;
        if let Some(share) = &mut self.share
            && self.set_bytes > sizes.tight_sort_bytes
            && budget.pool().is_scarce()
        {
            share.give_up(&mut self.numberer)?;
            budget.give_back(std::mem::take(&mut self.set_bytes));
        }
        Ok(())
    }
}

impl<S: RecordSink + Send> BatchKeyer for Comparer<'_, S> {
    fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        self.yield_if_scarce()?;
        let block = batch.block();
        let first = first_number(self.map, block.piece())?;
        // Where there are sets, each split is the whole input.
        let share_number = block.piece() as u64;
        let mut number = first + self.records;
        let (copies, share, numberer) = (&mut self.copies, &mut self.share, &mut self.numberer);
        let mut joined = Vec::new();
        let json = self.json.as_mut().filter(|_| !block.is_unframed());
        if json.is_some() {
            copies.cover(block.bytes().len())?;
        }
        for_each_keyed(
            batch,
            self.plain,
            json,
            #[inline(always)]
            |record, key_start| {
                let key = whole_key(record, key_start, &mut joined, copies)?;
                number += 1;
                match share {
                    Some(share) => share.add(share_number, key, number - 1, numberer),
                    None => numberer.undecided(key, number - 1),
                }
            },
        )?;
        self.records = number - first;
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<u64> {
        let own_records = self.share.take().map(|share| share.finish(&mut self.numberer));
        let records = own_records.transpose()?.unwrap_or(self.records);
        self.numberer.finish()?;
        Ok(records)
    }
}

#[inline(always)]
fn for_each_keyed(
    batch: &Batch<'_>,
    plain: Option<PlainKey>,
    json: Option<&mut JsonKeys>,
    mut take: impl FnMut(Keyed<'_>, usize) -> Result<()>,
) -> Result<()> {
    let Some(json) = json else { return for_each_record(batch.block(), plain, take) };
    let mut encoded = Vec::new();
    batch.for_each(|text| {
        let (record, key_start) = json.identify(batch.block(), text, &mut encoded)?;
        take(record, key_start)
    })
}

/// The key of `record`, less its first `key_start` bytes.
#[inline(always)]
fn whole_key<'a>(
    record: Keyed<'a>,
    key_start: usize,
    joined: &'a mut Vec<u8>,
    copies: &mut Copies,
) -> Result<Text<'a>> {
    let in_text = record.text.part(key_start..record.key_len - record.head.len());
    if record.head.is_empty() {
        return Ok(in_text);
    }
    if in_text.is_empty() {
        return Ok(record.head.into());
    }
    copies.cover(record.key_len)?;
    joined.clear();
    joined.extend_from_slice(record.head);
    joined.extend_from_slice(&in_text);
    Ok((&*joined).into())
}
