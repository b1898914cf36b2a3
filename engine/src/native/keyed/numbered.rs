//! How `dedup` brings equal keys together, each with the number of its record.
//!
//! ```text
//! short key   [bucket][hash][number][key]   sorted by the bucket
//! long key    [key][number]                 sorted by the key
//! repeats     [entry of the list]           known already, and without a key
//! ```
//!
//! Short keys are many, and their order is of no use. So they are only sorted into buckets by their
//! hash, and a bucket is small enough for a set of its keys to stay in the processor's cache.

use std::hint::select_unpredictable;

use bytemuck::Zeroable;
use plimsoll_common::{Result, keyed::corrupt};
use plimsoll_format::{simd::agreement, text::Text};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    entry::{NUMBER_BYTES, OpenEntry},
    key_set::Outlet,
};
use crate::{
    bytes::{array_at, u32_at},
    record::{Keyed, Record, RecordSink},
};

const BUCKET_BYTES: usize = 4;
const HASH_END: usize = BUCKET_BYTES + 4;
const MAX_SHORT_BYTES: usize = 48;
/// On average. The set of so many keys counts among a task's small allocations.
const BUCKET_RECORDS: u64 = 3800;
const SLOTS_PER_KEY: usize = 4;
const FIRST_SLOTS: usize = 1 << 10;

/// The map side.
pub(super) struct Numberer<'a, S> {
    sink: &'a mut S,
    buckets: u64,
    known_repeats: OpenEntry,
}

impl<'a, S: RecordSink> Numberer<'a, S> {
    /// `records` counts those of all tasks.
    pub fn new(records: u64, sink: &'a mut S) -> Self {
        Self {
            sink,
            buckets: records.div_ceil(BUCKET_RECORDS).min(u32::MAX.into()),
            known_repeats: OpenEntry::zeroed(),
        }
    }

    pub fn finish(mut self) -> Result<()> {
        self.known_repeats.close(|entry| push_entry(entry, self.sink))
    }
}

impl<S: RecordSink> Outlet for Numberer<'_, S> {
    #[inline(always)]
    fn repeats(&mut self, number: u64) -> Result<()> {
        self.known_repeats.add(to_bytes(number), |entry| push_entry(entry, self.sink))
    }

    #[inline(always)]
    fn undecided(&mut self, key: Text<'_>, number: u64) -> Result<()> {
        let number = to_bytes(number);
        if key.len() > MAX_SHORT_BYTES {
            // The key counts as text, as that is what the planner weighs.
            let record = Keyed { head: &[], text: key, key_len: key.len() };
            return self.sink.push_with_tail(record, &number);
        }
        let hash = xxh3_64(&key);
        let bucket = ((hash >> u32::BITS) * self.buckets) >> u32::BITS;
        let mut head = [0; HASH_END + NUMBER_BYTES];
        head[..BUCKET_BYTES].copy_from_slice(&(bucket as u32).to_be_bytes());
        head[BUCKET_BYTES..HASH_END].copy_from_slice(&(hash as u32).to_le_bytes());
        head[HASH_END..].copy_from_slice(&number);
        self.sink.push(Keyed { head: &head, text: key, key_len: BUCKET_BYTES })
    }
}

#[inline(always)]
fn to_bytes(number: u64) -> [u8; NUMBER_BYTES] {
    array_at(&number.to_be_bytes(), size_of::<u64>() - NUMBER_BYTES)
}

#[inline(never)]
fn push_entry(entry: &[u8], sink: &mut impl RecordSink) -> Result<()> {
    sink.push(Keyed { head: &[], text: entry.into(), key_len: 0 })
}

/// The reduce side: the short keys that the present bucket has shown so far.
///
/// Whether a key repeats is as good as random, so nothing here branches on that. The table is mostly
/// empty, and the first slot nearly always tells.
pub(super) struct SeenKeys {
    /// Each is a place in `keys`, or 0. Their count is a power of two.
    slots: Vec<u32>,
    /// The first stands for an empty slot, and equals no key.
    keys: Vec<ShortKey>,
}

/// One cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct ShortKey {
    padded: [u8; MAX_SHORT_BYTES],
    len: u32,
    hash: u32,
}

impl SeenKeys {
    pub fn new() -> Self {
        let none = ShortKey { padded: [0; MAX_SHORT_BYTES], len: u32::MAX, hash: 0 };
        Self { slots: vec![0; FIRST_SLOTS], keys: vec![none] }
    }

    /// The number of `record`, and whether its key came before. Give it all records in order, and
    /// with each whether it sorts with the one before.
    #[inline(always)]
    pub fn see(&mut self, record: Record<'_>, is_tied: bool) -> Result<([u8; NUMBER_BYTES], bool)> {
        let (is_repeat, before_end) = if record.key_len == BUCKET_BYTES {
            if !is_tied {
                self.slots.fill(0);
                self.keys.truncate(1);
            }
            (!self.insert(record), record.keyed().head)
        } else {
            (is_tied, record.text().bytes())
        };
        Ok((*before_end.last_chunk().ok_or_else(corrupt)?, is_repeat))
    }

    /// False if the key is there already.
    #[inline(always)]
    fn insert(&mut self, record: Record<'_>) -> bool {
        if self.keys.len() * SLOTS_PER_KEY > self.slots.len() {
            self.grow();
        }
        let key = ShortKey {
            padded: array_at(record.padded, record.text_start),
            len: (record.len - record.text_start) as u32,
            hash: u32_at(record.padded, BUCKET_BYTES),
        };
        let mut at = key.hash as usize & (self.slots.len() - 1);
        loop {
            let place = self.slots[at];
            let is_empty = place == 0;
            if is_empty | self.keys[place as usize].equals(&key) {
                let count = self.keys.len();
                self.slots[at] = select_unpredictable(is_empty, count as u32, place);
                self.keys.push(key);
                self.keys.truncate(count + usize::from(is_empty));
                return is_empty;
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![0; 2 * self.slots.len()];
        for (place, key) in self.keys.iter().enumerate().skip(1) {
            let mut at = key.hash as usize % self.slots.len();
            while self.slots[at] != 0 {
                at = (at + 1) % self.slots.len();
            }
            self.slots[at] = place as u32;
        }
    }
}

impl ShortKey {
    #[inline(always)]
    fn equals(&self, other: &Self) -> bool {
        let half =
            |at| u64::from(agreement(&array_at(&self.padded, at), &array_at(&other.padded, at)));
        let second = MAX_SHORT_BYTES - 32;
        let agreeing = (half(0) | half(second) << second).trailing_ones();
        (self.len == other.len) & (agreeing >= self.len)
    }
}
