//! The keys that a task of `dedup` has seen, where it sees every record that has one of them.
//!
//! Each such task reads all records, and answers for one share of the keys, by their hash. What its
//! set decides needs no sort. A set that is full, or whose memory is wanted, hands its keys on to
//! the sort, and all later ones follow.

use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};
use plimsoll_common::{Result, keyed::KeySets};
use plimsoll_format::text::Text;
use plimsoll_memory::{Budget, Buffer};
use xxhash_rust::xxh3::xxh3_64;

use crate::bytes::{PADDING, PaddedText, STEP_BYTES, common_prefix, copy_padded, prefetch};

/// Longer keys are sorted.
const MAX_KEY_BYTES: usize = u8::MAX as usize;
/// Keys wait in a queue, so that the cache misses of a large set overlap.
const QUEUE_LEN: usize = 128;
/// A search starts at a group of slots that lie in one cache line.
const GROUP_SLOTS: usize = 4;
const MIN_BUFFER_BYTES: usize = 4 << 10;

/// Where the records go that are not known to be the first of their key.
pub(super) trait Outlet {
    fn repeats(&mut self, number: u64) -> Result<()>;
    /// Equal keys come in input order, but the first may have any number.
    fn undecided(&mut self, key: Text<'_>, number: u64) -> Result<()>;
}

pub(super) struct KeyShare {
    shares: u64,
    set: Option<KeySet>,
    queue: [Queued; QUEUE_LEN],
    queued: usize,
    queued_keys: PaddedText,
    own_records: u64,
}

#[derive(Clone, Copy, Default)]
struct Queued {
    number: u64,
    hash: u32,
    start: u16,
    len: u8,
}

impl KeyShare {
    /// `records` counts those of all shares.
    pub fn new(shares: u32, records: u64, budget: &Budget, bytes: usize) -> Result<Self> {
        Ok(Self {
            shares: shares.into(),
            set: Some(KeySet::new(records.div_ceil(shares.into()), budget, bytes)?),
            queue: [Queued::default(); QUEUE_LEN],
            queued: 0,
            queued_keys: PaddedText::default(),
            own_records: 0,
        })
    }

    /// Ignores a key of another share than `share`. That is as good as random, so it takes no branch.
    #[inline(always)]
    pub fn add(
        &mut self,
        share: u64,
        key: Text<'_>,
        number: u64,
        outlet: &mut impl Outlet,
    ) -> Result<()> {
        let hash = xxh3_64(&key);
        let is_own = ((hash >> u32::BITS) * self.shares) >> u32::BITS == share;
        self.own_records += u64::from(is_own);
        let Some(set) = self.set.as_ref().filter(|_| key.len() <= MAX_KEY_BYTES) else {
            return if is_own { outlet.undecided(key, number) } else { Ok(()) };
        };
        set.prefetch_slots(select_unpredictable(is_own, hash as u32, 0));
        let start = self.queued_keys.text().len();
        self.queue[self.queued] =
            Queued { number, hash: hash as u32, start: start as u16, len: key.len() as u8 };
        self.queued += usize::from(is_own);
        self.queued_keys.append(&key);
        self.queued_keys.truncate(select_unpredictable(is_own, start + key.len(), start));
        if self.queued == QUEUE_LEN { self.settle_queue(outlet) } else { Ok(()) }
    }

    /// Hands on all keys, and frees the set.
    #[cold]
    pub fn give_up(&mut self, outlet: &mut impl Outlet) -> Result<()> {
        let Some(set) = self.set.take() else { return Ok(()) };
        set.for_each_key(|key| outlet.undecided(key, 0))?;
        for queued in &self.queue[..std::mem::take(&mut self.queued)] {
            outlet.undecided(queued.key(self.queued_keys.text()), queued.number)?;
        }
        Ok(())
    }

    /// Returns how many records were of this share.
    pub fn finish(mut self, outlet: &mut impl Outlet) -> Result<u64> {
        self.settle_queue(outlet)?;
        Ok(self.own_records)
    }

    #[inline(never)]
    fn settle_queue(&mut self, outlet: &mut impl Outlet) -> Result<()> {
        let (queue, keys) = (&self.queue[..self.queued], self.queued_keys.text());
        let Some(set) = self.set.as_mut().filter(|set| set.has_room(queue.len(), keys.len()))
        else {
            return self.give_up(outlet);
        };
        let mut likely_places = [0; QUEUE_LEN];
        for (queued, place) in queue.iter().zip(&mut likely_places) {
            *place = set.prefetch_key(queued.hash);
        }
        for (queued, place) in queue.iter().zip(likely_places) {
            let key = &self.queued_keys.padded()[queued.start.into()..];
            if set.holds_at(place, key, queued.len) || !set.insert(queued.hash, key, queued.len) {
                outlet.repeats(queued.number)?;
            }
        }
        self.queued = 0;
        self.queued_keys.truncate(0);
        Ok(())
    }
}

impl Queued {
    fn key<'a>(&self, keys: Text<'a>) -> Text<'a> {
        let start = usize::from(self.start);
        keys.part(start..start + usize::from(self.len))
    }
}

/// It never grows. The pages of its keys are taken only as they fill.
struct KeySet {
    slots: Buffer,
    free_slots: usize,
    /// Each key follows its length.
    keys: Buffer,
    keys_end: usize,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slot {
    hash: u32,
    /// Where its key starts, which is 0 only in an empty slot.
    place: u32,
}

impl KeySet {
    fn new(records: u64, budget: &Budget, bytes: usize) -> Result<Self> {
        let wanted = (records * KeySets::BYTES_PER_RECORD).min(bytes as u64 / 2) as usize;
        let mut slots = budget.buffer((wanted + 1).next_multiple_of(MIN_BUFFER_BYTES))?;
        slots.fill(0);
        let key_bytes =
            bytes.saturating_sub(slots.len()).clamp(MIN_BUFFER_BYTES, u32::MAX as usize);
        let free_slots = slots.len() / size_of::<Slot>() / 4 * 3;
        Ok(Self { slots, free_slots, keys: budget.buffer(key_bytes)?, keys_end: 0 })
    }

    fn has_room(&self, count: usize, bytes: usize) -> bool {
        count <= self.free_slots && self.keys_end + count + bytes + 2 * PADDING <= self.keys.len()
    }

    #[inline(always)]
    fn slots(&self) -> &[Slot] {
        bytemuck::cast_slice(&self.slots)
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        let groups = (self.slots().len() / GROUP_SLOTS) as u64;
        ((u64::from(hash) * groups) >> u32::BITS) as usize * GROUP_SLOTS
    }

    #[inline(always)]
    fn prefetch_slots(&self, hash: u32) {
        prefetch(self.slots.as_ptr().wrapping_add(self.home(hash) * size_of::<Slot>()));
    }

    /// The place of a key with this hash in its home group, or 0. Few keys lie further on.
    #[inline(always)]
    fn prefetch_key(&self, hash: u32) -> u32 {
        let mut place = 0;
        for slot in &self.slots()[self.home(hash)..][..GROUP_SLOTS] {
            place = select_unpredictable(slot.hash == hash, slot.place, place);
        }
        let key = self.keys.as_ptr().wrapping_add(place as usize);
        prefetch(key.wrapping_sub(1));
        prefetch(key.wrapping_add(STEP_BYTES - 1));
        place
    }

    /// Whether the key at `place` is the first `len` bytes of `padded`.
    #[inline(always)]
    fn holds_at(&self, place: u32, padded: &[u8], len: u8) -> bool {
        let place = place as usize;
        place != 0
            && self.keys[place - 1] == len
            && common_prefix(&self.keys[place..], padded, len.into()) == usize::from(len)
    }

    /// Adds the first `len` bytes of `padded`. False if they are there already.
    #[inline(always)]
    fn insert(&mut self, hash: u32, padded: &[u8], len: u8) -> bool {
        let (slots, mut at) = (self.slots(), self.home(hash));
        while slots[at].place != 0 {
            if slots[at].hash == hash && self.holds_at(slots[at].place, padded, len) {
                return false;
            }
            at = if at + 1 == slots.len() { 0 } else { at + 1 };
        }
        let place = self.keys_end + 1;
        bytemuck::cast_slice_mut(&mut self.slots)[at] = Slot { hash, place: place as u32 };
        self.keys[place - 1] = len;
        copy_padded(&mut self.keys[place..], padded, len.into());
        self.keys_end = place + usize::from(len);
        self.free_slots -= 1;
        true
    }

    fn for_each_key(&self, mut take: impl FnMut(Text<'_>) -> Result<()>) -> Result<()> {
        let mut end = 0;
        while end < self.keys_end {
            let start = end + 1;
            end = start + usize::from(self.keys[start - 1]);
            take(Text::within(&self.keys, start..end))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    /// Decides the rest, as the sort would.
    #[derive(Default)]
    struct Repeats {
        numbers: Vec<u64>,
        sorted_keys: HashSet<Vec<u8>>,
    }

    impl Outlet for Repeats {
        fn repeats(&mut self, number: u64) -> Result<()> {
            self.numbers.push(number);
            Ok(())
        }

        fn undecided(&mut self, key: Text<'_>, number: u64) -> Result<()> {
            if self.sorted_keys.insert(key.to_vec()) { Ok(()) } else { self.repeats(number) }
        }
    }

    #[test]
    fn the_shares_find_each_repeat_once_in_any_memory() {
        let rng = &mut SmallRng::seed_from_u64(1);
        for _ in 0..200 {
            let (distinct, longest) =
                (rng.random_range(1..3000), [1, 40, 300][rng.random_range(0..3)]);
            let key =
                |id: usize| ("x".repeat(id % longest) + &"1".repeat(id / longest)).into_bytes();
            let records = rng.random_range(0..3000);
            let keys: Vec<_> = (0..records).map(|_| key(rng.random_range(0..distinct))).collect();
            let (shares, bytes) = (rng.random_range(1..5), 1 << rng.random_range(10..21));
            let scarce_at = rng.random_range(0..9000);

            let (mut found, mut counted) = (Repeats::default(), 0);
            for share in 0..shares {
                let budget = Budget::standalone(4 << 20, 4 << 20);
                let mut own = KeyShare::new(shares, records, &budget, bytes).unwrap();
                for (number, key) in (0..).zip(&keys) {
                    if number == scarce_at {
                        own.give_up(&mut found).unwrap();
                    }
                    own.add(share.into(), key.into(), number, &mut found).unwrap();
                }
                counted += own.finish(&mut found).unwrap();
            }

            let mut seen = HashSet::new();
            let expected: Vec<_> =
                (0..records).filter(|&at| !seen.insert(&keys[at as usize])).collect();
            found.numbers.sort();
            assert_eq!((found.numbers, counted), (expected, records));
        }
    }
}
