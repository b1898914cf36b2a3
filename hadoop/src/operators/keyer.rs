//! Turns a pair into a record for the sorter, and back.

use plimsoll_common::{
    Result,
    hadoop::{HadoopSpec, ReduceClass},
    task::HashPartitions,
};
use plimsoll_engine::{keys::encode_text, record::Keyed};

use super::{aggregate, comparator::Comparator, pairs::Pair, partition::Partitioner};

pub(super) struct PairKeyer<'a> {
    spec: &'a HadoopSpec,
    partitions: HashPartitions,
    partitioner: Partitioner,
    comparator: Option<Comparator>,
    head: Vec<u8>,
    text: Vec<u8>,
}

impl<'a> PairKeyer<'a> {
    pub fn new(spec: &'a HadoopSpec, partitions: HashPartitions) -> Self {
        Self {
            spec,
            partitions,
            partitioner: Partitioner::new(&spec.partitioner),
            comparator: spec.comparator.as_ref().map(Comparator::new),
            head: Vec::new(),
            text: Vec::new(),
        }
    }

    /// Keys that the comparator finds equal order by their bytes, and so each stays together.
    #[inline(always)]
    pub fn key<'k>(&'k mut self, pair: Pair<'k>) -> Result<Keyed<'k>> {
        self.head.clear();
        if self.partitions.0 > 1 {
            let partition = self.partitioner.partition(pair.key, self.partitions.0);
            self.partitions.write(partition, &mut self.head);
        }
        if let Some(comparator) = &mut self.comparator {
            comparator.encode(pair.key, &mut self.head);
        }
        let mut sorted_bytes = pair.key.len();
        if let Some(ReduceClass::Aggregate) = self.spec.reduce_class {
            // The sort key runs on into the value, so the head must say where the key ends.
            encode_text(&pair.key, &mut self.head);
            self.head.extend_from_slice(&(pair.key.len() as u32).to_le_bytes());
            sorted_bytes += self.spec.reduce_input_separator.len();
            sorted_bytes += aggregate::sorted_part(&pair.key, pair.value)?.len();
        }
        let text = pair.joined(&self.spec.reduce_input_separator, &mut self.text);
        Ok(Keyed { head: &self.head, text, key_len: self.head.len() + sorted_bytes })
    }
}

/// The key and value that [`PairKeyer::key`] was given.
#[inline]
pub(super) fn take_apart<'k>(spec: &HadoopSpec, record: Keyed<'k>) -> (&'k [u8], &'k [u8]) {
    let key_bytes = match (&spec.reduce_class, record.head.last_chunk()) {
        (Some(ReduceClass::Aggregate), Some(length)) => u32::from_le_bytes(*length) as usize,
        _ => record.key_len - record.head.len(),
    };
    let text = record.text.bytes();
    (&text[..key_bytes], &text[key_bytes + spec.reduce_input_separator.len()..])
}
