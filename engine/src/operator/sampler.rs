//! Picks keys from sorted runs, from which the planner chooses key ranges.

use plimsoll_common::{
    calls::Grouping,
    step::{Reducer, ShuffleSpec},
    task::{BOUNDARY_BYTES, Sample},
};
use plimsoll_functions::key;

use crate::{keys::KeyEncoder, partial::Partial, record::Record};

/// A task with many runs thins its samples to this many, or to as many as one run gives.
const THINNED_SAMPLES: usize = 1024;

pub(super) struct Sampler {
    samples: Vec<Sample>,
    samples_per_run: u32,
    step: u64,
    until_next: u64,
    /// Differs between runs. Without it, runs of like data would all sample the same quantiles.
    phase: u64,
    /// Where ranges must keep groups whole: the keys, and how many of them make a group.
    groups: Option<(KeyEncoder, usize)>,
    /// Records are shares of several totals, and ranges must keep those of one key together.
    has_partials: bool,
    /// An order follows the key of each record, and ranges must keep those of one key together.
    has_order: bool,
    /// One reducer must see every key, and without samples there is one range.
    is_off: bool,
}

impl Sampler {
    pub fn new(shuffle: &ShuffleSpec, samples_per_run: u32, seed: u64) -> Self {
        let group = shuffle.partitioning.key.as_ref().filter(|_| shuffle.partitioning.total_order);
        let groups = group.map(|group| (KeyEncoder::new(&shuffle.keys), group.len()));
        let (has_partials, is_off) = match &shuffle.reducer {
            Reducer::Aggregate(total) => (total.single().is_none(), total.top().is_some()),
            _ => (false, false),
        };
        Self {
            samples: Vec::new(),
            samples_per_run,
            step: 1,
            until_next: 0,
            phase: seed,
            groups,
            has_partials,
            has_order: matches!(&shuffle.reducer, Reducer::Calls(reduce)
                if matches!(reduce.grouping, Grouping::Function(_))),
            is_off,
        }
    }

    pub fn start_run(&mut self, text_bytes: u64) {
        let thinned = THINNED_SAMPLES.max(self.samples_per_run as usize);
        if self.samples.len() >= 2 * thinned {
            Sample::thin(&mut self.samples, thinned);
        }
        self.phase = xxhash_rust::xxh3::xxh3_64(&self.phase.to_le_bytes());
        self.step = text_bytes.div_ceil(self.samples_per_run.into()).max(1);
        self.until_next = self.phase % self.step;
    }

    #[inline(always)]
    pub fn see(&mut self, record: Record<'_>) {
        let bytes = (record.len - record.text_start) as u64 + 1;
        match self.until_next.checked_sub(bytes) {
            Some(left) => self.until_next = left,
            None => self.take(record, bytes),
        }
    }

    #[cold]
    fn take(&mut self, record: Record<'_>, bytes: u64) {
        let weight = (bytes - self.until_next).next_multiple_of(self.step);
        self.until_next = self.until_next + weight - bytes;
        if self.is_off {
            return;
        }
        let mut group = Vec::new();
        let key = match &mut self.groups {
            Some((keys, count)) => {
                keys.encode_leading(*count, record.text(), &mut group);
                &group
            }
            None if self.has_partials => Partial::read(&record).map_or(&[][..], |share| share.keys),
            None if self.has_order => &record.key()[..key::length(record.key())],
            None => record.key(),
        };
        self.samples.push(Sample { key: key[..key.len().min(BOUNDARY_BYTES)].to_vec(), weight });
    }

    pub fn finish(self) -> Vec<Sample> {
        self.samples
    }
}
