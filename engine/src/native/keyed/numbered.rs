//! How `dedup` brings equal keys together, each with the number of its record.
//!
//! ```text
//! short key   [bucket][hash][number][key]   sorted by the bucket
//! long key    [key][number]                 sorted by the key
//! ```
//!
//! Short keys are many, and their order is of no use. So they are only sorted into buckets by their
//! hash, and a bucket is small enough for a set of its keys to stay in the processor's cache.

use hashbrown::{HashTable, hash_table::Entry};
use plimsoll_common::{Result, keyed::corrupt};
use plimsoll_format::text::Text;
use xxhash_rust::xxh3::xxh3_64;

use super::copies::Copies;
use crate::{
    bytes::{PADDING, array_at, common_prefix, u32_at},
    context::TaskContext,
    record::{Keyed, Record, RecordSink},
};

/// A record's number is big-endian.
pub(super) const NUMBER_BYTES: usize = 6;
const BUCKET_BYTES: usize = 4;
const HASH_END: usize = BUCKET_BYTES + 4;
const MAX_SHORT_BYTES: usize = 48;
/// On average. The set of so many keys counts among a task's small allocations.
const BUCKET_RECORDS: u64 = 3800;

/// The map side.
pub(super) struct Numberer {
    buckets: u64,
    joined: Vec<u8>,
    copies: Copies,
}

impl Numberer {
    /// `records` counts those of all tasks.
    pub fn new(task: &TaskContext<'_>, records: u64) -> Self {
        let buckets = records.div_ceil(BUCKET_RECORDS).min(u32::MAX.into());
        Self { buckets, joined: Vec::new(), copies: Copies::new(task, 1) }
    }

    /// Pushes the key of `record`, less its first `key_start` bytes.
    #[inline(always)]
    pub fn push(
        &mut self,
        (record, key_start): (Keyed<'_>, usize),
        number: u64,
        sink: &mut impl RecordSink,
    ) -> Result<()> {
        let key_len = record.key_len - key_start;
        let number = &number.to_be_bytes()[size_of::<u64>() - NUMBER_BYTES..];
        let mut key = record.text.part(key_start..record.key_len - record.head.len());
        if !record.head.is_empty() || key_len > MAX_SHORT_BYTES {
            self.copies.cover(key_len)?;
            self.joined.clear();
            for bytes in [record.head, &key, number] {
                self.joined.extend_from_slice(bytes);
            }
            if key_len > MAX_SHORT_BYTES {
                // The key counts as text, as that is what the planner weighs.
                return sink.push(Keyed { head: &[], text: (&self.joined).into(), key_len });
            }
            key = Text::within(&self.joined, 0..key_len);
        }
        let hash = xxh3_64(&key);
        let bucket = ((hash >> u32::BITS) * self.buckets) >> u32::BITS;
        let mut head = [0; HASH_END + NUMBER_BYTES];
        head[..BUCKET_BYTES].copy_from_slice(&(bucket as u32).to_be_bytes());
        head[BUCKET_BYTES..HASH_END].copy_from_slice(&(hash as u32).to_le_bytes());
        head[HASH_END..].copy_from_slice(number);
        sink.push(Keyed { head: &head, text: key, key_len: BUCKET_BYTES })
    }
}

/// The reduce side: the short keys that the present bucket has shown so far.
#[derive(Default)]
pub(super) struct SeenKeys {
    /// Each is a place in `keys`.
    places: HashTable<u32>,
    keys: Vec<ShortKey>,
}

struct ShortKey {
    padded: [u8; PADDING],
    len: u32,
    hash: u32,
}

impl SeenKeys {
    /// The number of `record`, if its key came before. Give it all records in order, and with each
    /// whether it sorts with the one before.
    #[inline(always)]
    pub fn repeat(
        &mut self,
        record: Record<'_>,
        is_tied: bool,
    ) -> Result<Option<[u8; NUMBER_BYTES]>> {
        let (is_repeat, before_end) = if record.key_len == BUCKET_BYTES {
            if !is_tied {
                self.places.clear();
                self.keys.clear();
            }
            (!self.insert(record), record.keyed().head)
        } else {
            (is_tied, record.text().bytes())
        };
        let number = before_end.last_chunk().ok_or_else(corrupt)?;
        Ok(is_repeat.then_some(*number))
    }

    /// False if the key is there already.
    #[inline(always)]
    fn insert(&mut self, record: Record<'_>) -> bool {
        // The table looks at both ends of a hash.
        let widen = |hash: u32| u64::from(hash) << u32::BITS | u64::from(hash);
        let (hash, len) = (u32_at(record.padded, BUCKET_BYTES), record.len - record.text_start);
        let padded = &record.padded[record.text_start..];
        let is_same = |&place: &u32| {
            let seen = &self.keys[place as usize];
            seen.len as usize == len && common_prefix(&seen.padded, padded, len) == len
        };
        let rehash = |&place: &u32| widen(self.keys[place as usize].hash);
        let Entry::Vacant(vacant) = self.places.entry(widen(hash), is_same, rehash) else {
            return false;
        };
        vacant.insert(self.keys.len() as u32);
        self.keys.push(ShortKey { padded: array_at(padded, 0), len: len as u32, hash });
        true
    }
}
