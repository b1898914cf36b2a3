//! The map side of a step that reads keyed parts. Each batch is one frame or block.

use plimsoll_common::{
    Result,
    input::Piece,
    keyed::{KeyedAction, KeyedMap},
    summary::Counters,
};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    compare::Comparer,
    part::{first_number, for_each_block, for_each_record},
    repeats::drop_listed,
};
use crate::{
    batch::Batch,
    context::TaskContext,
    operator::{BatchKeyer, Emit, Key, Map, Operator, Part, Sink},
    record::{Keyed, RecordSink},
};

pub struct Load<'a>(pub &'a KeyedMap);

impl Operator for Load<'_> {}

impl Map for Load<'_> {
    fn map(
        &self,
        task: &TaskContext<'_>,
        number: u32,
        pieces: &[Piece],
        emit: &mut Emit<'_>,
    ) -> Result<()> {
        for_each_block(task, pieces, |block| emit(&Batch::Records(block.of_piece(number as usize))))
    }

    fn map_to_part(
        &self,
        task: &TaskContext<'_>,
        number: u32,
        pieces: &[Piece],
        part: &mut Part<'_>,
        _: &mut Counters,
    ) -> Result<()> {
        drop_listed(task, first_number(self.0, number as usize)?, pieces, part)
    }

    fn extra_bytes(&self, io_bytes: usize) -> usize {
        let buffers = if self.0.action == KeyedAction::DropListed { 2 } else { 0 };
        buffers * io_bytes + self.0.longest_frame as usize
    }
}

impl Key for Load<'_> {
    fn start<'a>(
        &'a self,
        task: &'a TaskContext<'a>,
        sink: Sink<'a, '_>,
    ) -> Result<Box<dyn BatchKeyer + 'a>> {
        match sink {
            Sink::Sorted(sorter) => start(task, self.0, sorter),
            Sink::Unsorted(run) => start(task, self.0, run),
        }
    }

    fn table_bytes(&self, _: usize) -> usize {
        self.0.key_sets.map_or(0, |sets| sets.bytes as usize)
    }
}

fn start<'a>(
    task: &'a TaskContext<'a>,
    map: &'a KeyedMap,
    sink: &'a mut (impl RecordSink + Send),
) -> Result<Box<dyn BatchKeyer + 'a>> {
    let order = match map.action {
        KeyedAction::Number => return Ok(Box::new(Comparer::new(task, map, sink)?)),
        KeyedAction::Scatter { seed: Some(seed) } => Some(RandomOrder::new(seed.into())),
        KeyedAction::Scatter { seed: None } => Some(RandomOrder::new(task.step.job.0.into())),
        KeyedAction::Forward | KeyedAction::DropListed => None,
    };
    Ok(Box::new(Forwarder { map, order, sink, records: 0 }))
}

/// Sends each record on, with the key that it has or with a random one.
struct Forwarder<'a, S> {
    map: &'a KeyedMap,
    order: Option<RandomOrder>,
    sink: &'a mut S,
    records: u64,
}

impl<S: RecordSink + Send> BatchKeyer for Forwarder<'_, S> {
    fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        let (block, sink) = (batch.block(), &mut *self.sink);
        let first = first_number(self.map, block.piece())?;
        let mut number = first + self.records;
        match &self.order {
            Some(order) => for_each_record(
                block,
                None,
                #[inline(always)]
                |record, _| {
                    let key = order.place_of(number).to_be_bytes();
                    number += 1;
                    sink.push(Keyed { head: &key, text: record.text, key_len: key.len() })
                },
            )?,
            None => for_each_record(
                block,
                None,
                #[inline(always)]
                |record, _| {
                    number += 1;
                    sink.push(record)
                },
            )?,
        }
        self.records = number - first;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        Ok(self.records)
    }
}

/// Gives each record's number a random place. Every step of it can be undone, so no two records
/// share a place, and no tie is left for the input's order to decide.
///
/// Users rely on a seed to give the same order in every release.
struct RandomOrder([u64; 2]);

impl RandomOrder {
    fn new(seed: u128) -> Self {
        let hash = xxh3_128(&seed.to_le_bytes());
        Self([hash as u64, (hash >> 64) as u64])
    }

    #[inline(always)]
    fn place_of(&self, number: u64) -> u64 {
        let [first, second] = self.0;
        mix(mix(number.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(first)) ^ second)
    }
}

/// The output function of SplitMix64.
#[inline(always)]
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
