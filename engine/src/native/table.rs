//! A hash table that folds values by key before anything is sorted.
//!
//! It is only a cache: whatever does not fit is handed on as it is, and the reducer folds the
//! rest. A slot is half a cache line and holds a short key itself. Keys wait in a queue while
//! their slots are prefetched, so that the cache misses of a large table overlap.

use std::hash::BuildHasher;

use bytemuck::{Pod, Zeroable};
use foldhash::fast::RandomState;
use plimsoll_common::Result;
use plimsoll_format::text::Text;
use plimsoll_memory::{Budget, Buffer};

use crate::{
    bytes::{PaddedText, copy_short, prefetch, u32_at},
    context::TaskContext,
    decimal::Small,
};

/// The top byte of a slot's key: 0 when empty, the length plus 1 when inline, or this.
const IN_ARENA: u64 = 0xff << 56;
/// An arena entry: the lengths of a key and of its label, then both.
const ENTRY_HEADER_BYTES: usize = 8;
const LINE_SLOTS: usize = 2;
const QUEUE_LEN: usize = 128;
const DRAIN_PREFETCH_DISTANCE: usize = 16;
const MAX_QUEUED_BYTES: usize = 64 << 10;
const FIRST_SLOTS: usize = 1 << 10;
/// From here on, fresh pages cost more than growing more often does.
const LARGE_BYTES: usize = 32 << 20;
const FIRST_ARENA_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
struct Slot {
    /// The key's bytes and length; or its hash, and its place in the arena.
    key: [u64; 2],
    /// The two halves of a [`Small`], which as one field would be padded.
    units: i64,
    scale: u32,
    hash: u32,
}

impl Slot {
    #[inline(always)]
    fn new(key: [u64; 2], Small { units, scale }: Small, hash: u64) -> Self {
        Self { key, units, scale, hash: hash as u32 }
    }

    #[inline(always)]
    fn value(&self) -> Small {
        Small { units: self.units, scale: self.scale }
    }

    #[inline(always)]
    fn place(&self) -> Option<usize> {
        (self.key[1] >= IN_ARENA).then_some((self.key[1] & !IN_ARENA) as usize)
    }

    #[inline(always)]
    fn prefetch_entry(&self, arena: &[u8]) {
        let entry = arena.as_ptr().wrapping_add(self.place().unwrap_or(0));
        [0, 63, 127].into_iter().for_each(|distance| prefetch(entry.wrapping_add(distance)));
    }

    /// For keys that are held inline.
    #[inline(always)]
    fn has_key_of(&self, other: &Self) -> bool {
        (self.key[0] ^ other.key[0]) | (self.key[1] ^ other.key[1]) == 0
    }

    #[inline(always)]
    fn add(&mut self, value: Small, fold: &mut impl Fold, arena: &[u8]) -> Result<()> {
        let total = match fold.fold(self.value(), value) {
            Some(total) => total,
            None => hand_on(fold, self, arena).map(|()| value)?,
        };
        (self.units, self.scale) = (total.units, total.scale);
        Ok(())
    }

    #[inline(always)]
    fn add_label(&self, label: &[u8], fold: &mut impl Fold, arena: &mut [u8]) -> Result<()> {
        let Some(place) = self.place() else { return Ok(()) };
        let (key_len, label_len) = (u32_at(arena, place), u32_at(arena, place + 4));
        let (key, rest) = arena[place + ENTRY_HEADER_BYTES..].split_at_mut(key_len as usize);
        fold.fold_label((&*key).into(), &mut rest[..label_len as usize], label)
    }
}

pub(super) trait Fold {
    /// `None` when the result is too large for the table.
    fn fold(&self, total: Small, value: Small) -> Option<Small>;
    fn hand_on(&mut self, key: Text<'_>, label: &[u8], total: Small) -> Result<()>;

    /// A label may carry further totals. This folds those of `added` into the `held` one.
    #[inline(always)]
    fn fold_label(&mut self, _key: Text<'_>, _held: &mut [u8], _added: &[u8]) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Table<F> {
    fold: F,
    hasher: RandomState,
    slots: Buffer,
    filled: usize,
    arena: Buffer,
    arena_end: usize,
    limit_bytes: usize,
    queue: Vec<Slot>,
    /// The arena entries of queued keys.
    queued_entries: PaddedText,
    added: usize,
    /// How many more keys go straight on, because the table hardly folded any.
    bypass: usize,
}

impl<F: Fold> Table<F> {
    pub fn new(fold: F, budget: &Budget, limit_bytes: usize) -> Result<Self> {
        let mut slots = budget.buffer(FIRST_SLOTS * size_of::<Slot>())?;
        slots.fill(0);
        Ok(Self {
            fold,
            hasher: RandomState::default(),
            slots,
            filled: 0,
            arena: budget.buffer(FIRST_ARENA_BYTES)?,
            arena_end: 0,
            limit_bytes,
            queue: Vec::with_capacity(QUEUE_LEN),
            queued_entries: PaddedText::default(),
            added: 0,
            bypass: 0,
        })
    }

    #[inline(always)]
    pub fn add(&mut self, key: Text<'_>, value: Small) -> Result<()> {
        if self.take_bypass() {
            return self.fold.hand_on(key, &[], value);
        }
        let Some(packed) = key.packed() else { return self.add_labelled(&key, &[], value) };
        let hash = self.hasher.hash_one(packed);
        self.enqueue(Slot::new([packed as u64, (packed >> 64) as u64], value, hash))
    }

    /// Adds a key that prints as `label`. The first label of a key is the one kept.
    pub fn add_labelled(&mut self, key: &[u8], label: &[u8], value: Small) -> Result<()> {
        if self.take_bypass() {
            return self.fold.hand_on(key.into(), label, value);
        }
        if self.queued_entries.text().len() + key.len() + label.len() > MAX_QUEUED_BYTES {
            self.settle_queue()?;
            if key.len() + label.len() > MAX_QUEUED_BYTES {
                return self.add_at_once(key, label, value);
            }
        }
        let place = self.queued_entries.text().len() as u64;
        let lengths = key.len() as u64 | (label.len() as u64) << 32;
        self.queued_entries.append(&lengths.to_le_bytes());
        self.queued_entries.append(key);
        self.queued_entries.append(label);
        let hash = self.hasher.hash_one(key);
        self.enqueue(Slot::new([hash, IN_ARENA | place], value, hash))
    }

    /// For an entry that is too long for the queue, which is empty.
    #[cold]
    fn add_at_once(&mut self, key: &[u8], label: &[u8], value: Small) -> Result<()> {
        let Some(at) = self.find(key) else { return self.fold.hand_on(key.into(), label, value) };
        let slot: &mut Slot = &mut bytemuck::cast_slice_mut(&mut self.slots)[at];
        slot.add(value, &mut self.fold, &self.arena)?;
        slot.add_label(label, &mut self.fold, &mut self.arena)
    }

    /// The slot of a key in the arena.
    fn find(&self, key: &[u8]) -> Option<usize> {
        let slots: &[Slot] = bytemuck::cast_slice(&self.slots);
        let first = home(self.hasher.hash_one(key) as u32, slots.len());
        let mut probed =
            (first..slots.len()).chain(0..first).take_while(|&at| slots[at].key[1] != 0);
        probed.find(|&at| slots[at].place().is_some_and(|place| entry(&self.arena, place).0 == key))
    }

    /// Whether the next key goes straight on.
    #[inline(always)]
    fn take_bypass(&mut self) -> bool {
        if self.bypass == 0 || !self.queue.is_empty() {
            return false;
        }
        self.bypass -= 1;
        true
    }

    /// Call between batches. Gives back most of the table's memory if others wait for some.
    pub fn yield_if_scarce(&mut self, task: &TaskContext<'_>) -> Result<()> {
        let (limit, tight) = (self.limit_bytes, task.sizes.tight_sort_bytes);
        if limit > tight && task.budget.pool().is_scarce() {
            self.shrink(tight)?;
            task.budget.give_back(limit - tight);
        }
        Ok(())
    }

    /// Hands on everything, and gives back the memory that lies above `limit_bytes`.
    fn shrink(&mut self, limit_bytes: usize) -> Result<()> {
        self.limit_bytes = limit_bytes;
        if self.slots.len() + self.arena.len() > limit_bytes {
            self.settle_queue()?;
            self.drain()?;
            self.slots.resize(FIRST_SLOTS * size_of::<Slot>(), 0)?;
            self.slots.fill(0);
            self.arena.resize(FIRST_ARENA_BYTES, 0)?;
        }
        Ok(())
    }

    /// Replaces `label` with the one that the table holds for `key`, if it holds one.
    pub fn respell(&mut self, key: &[u8], label: &mut Vec<u8>) -> Result<()> {
        self.settle_queue()?;
        let slots: &[Slot] = bytemuck::cast_slice(&self.slots);
        if let Some(place) = self.find(key).and_then(|at| slots[at].place()) {
            entry(&self.arena, place).1.clone_into(label);
        }
        Ok(())
    }

    pub fn fold_mut(&mut self) -> &mut F {
        &mut self.fold
    }

    pub fn finish(mut self) -> Result<()> {
        self.settle_queue()?;
        self.drain()
    }

    #[inline(always)]
    fn enqueue(&mut self, slot: Slot) -> Result<()> {
        let slots = self.slots.as_ptr().cast::<Slot>();
        prefetch(slots.wrapping_add(home(slot.hash, self.slot_count())));
        self.queue.push(slot);
        if self.queue.len() == QUEUE_LEN { self.settle_queue() } else { Ok(()) }
    }

    #[inline(always)]
    fn slot_count(&self) -> usize {
        self.slots.len() / size_of::<Slot>()
    }

    #[inline(never)]
    fn settle_queue(&mut self) -> Result<()> {
        if self.bypass > 0 || !self.make_room()? {
            self.bypass = self.bypass.saturating_sub(self.queue.len());
            for slot in &self.queue {
                hand_on(&mut self.fold, slot, &self.queued_entries.text())?;
            }
        } else {
            self.fold_queue()?;
        }
        self.queue.clear();
        self.queued_entries.truncate(0);
        Ok(())
    }

    #[inline(always)]
    fn fold_queue(&mut self) -> Result<()> {
        let slots: &mut [Slot] = bytemuck::cast_slice_mut(&mut self.slots);
        let (arena, queued_entries) = (&mut *self.arena, self.queued_entries.text().bytes());
        self.added += self.queue.len();
        // Most keys are found in their home line. The rest wait until their next line has come.
        let mut waiting = 0;
        for number in 0..self.queue.len() {
            let queued = &self.queue[number];
            let at = home(queued.hash, slots.len());
            let line = &mut slots[at..at + LINE_SLOTS];
            let slot = &mut line[usize::from(line[0].hash != queued.hash)];
            if slot.place().is_some() {
                slot.prefetch_entry(arena);
            } else if slot.has_key_of(queued) {
                slot.add(queued.value(), &mut self.fold, arena)?;
                continue;
            }
            prefetch(line.as_ptr().wrapping_add(LINE_SLOTS));
            self.queue[waiting] = *queued;
            waiting += 1;
        }
        self.queue.truncate(waiting);
        for queued in &self.queue {
            let mut at = home(queued.hash, slots.len());
            loop {
                let slot = &mut slots[at];
                let same_key = match queued.place() {
                    None => slot.has_key_of(queued),
                    Some(queued_place) => {
                        slot.key[0] == queued.key[0]
                            && slot.place().is_some_and(|place| {
                                entry(arena, place).0 == entry(queued_entries, queued_place).0
                            })
                    }
                };
                if same_key {
                    slot.add(queued.value(), &mut self.fold, arena)?;
                    if let Some(place) = queued.place() {
                        slot.add_label(entry(queued_entries, place).1, &mut self.fold, arena)?;
                    }
                    break;
                }
                if slot.key[1] == 0 {
                    *slot = *queued;
                    if let Some(place) = queued.place() {
                        let (key, label) = entry(queued_entries, place);
                        let len = ENTRY_HEADER_BYTES + key.len() + label.len();
                        copy_short(&mut arena[self.arena_end..], &queued_entries[place..][..len]);
                        slot.key[1] = IN_ARENA | self.arena_end as u64;
                        self.arena_end += len;
                    }
                    self.filled += 1;
                    break;
                }
                at = if at + 1 == slots.len() { 0 } else { at + 1 };
            }
        }
        Ok(())
    }

    /// Makes sure that the queue fits even if every key is new. False if it must go straight on.
    #[inline(always)]
    fn make_room(&mut self) -> Result<bool> {
        if self.has_slots() && self.has_arena() { Ok(true) } else { self.grow_or_drain() }
    }

    fn has_slots(&self) -> bool {
        self.filled + QUEUE_LEN <= self.slot_count() / 8 * 5
    }

    fn has_arena(&self) -> bool {
        self.arena_end + self.queued_entries.text().len() <= self.arena.len()
    }

    #[cold]
    fn grow_or_drain(&mut self) -> Result<bool> {
        // The old and the new buffer are both held for a moment.
        let larger = |table: &Self, bytes: usize| {
            let free = table.limit_bytes.saturating_sub(table.slots.len() + table.arena.len());
            let wanted = if bytes < LARGE_BYTES { 4 * bytes } else { 2 * bytes };
            Some(free.min(wanted) & !0xfff).filter(|&larger| larger >= bytes + bytes / 2)
        };
        while !self.has_arena()
            && let Some(bytes) = larger(self, self.arena.len())
        {
            self.arena.resize(bytes, self.arena_end)?;
        }
        if !self.has_slots()
            && let Some(bytes) = larger(self, self.slots.len())
        {
            self.rehash(bytes)?;
        }
        if !(self.has_slots() && self.has_arena()) {
            if self.added < self.filled + self.filled / 4 {
                self.bypass = 16 * self.filled;
            }
            self.drain()?;
            self.slots.fill(0);
        }
        // A key that stayed in the table would be overtaken by later ones, with other labels.
        Ok(self.has_arena() && self.bypass == 0)
    }

    /// A hash's home rises with the hash, so this reads and writes in order.
    fn rehash(&mut self, bytes: usize) -> Result<()> {
        let mut larger = self.slots.budget().buffer(bytes)?;
        larger.fill(0);
        let slots: &mut [Slot] = bytemuck::cast_slice_mut(&mut larger);
        for slot in filled(&self.slots) {
            let mut at = home(slot.hash, slots.len());
            while slots[at].key[1] != 0 {
                at = (at + 1) % slots.len();
            }
            slots[at] = *slot;
        }
        self.slots = larger;
        Ok(())
    }

    /// Leaves the slots for the caller to clear or drop.
    fn drain(&mut self) -> Result<()> {
        let mut ahead = filled(&self.slots).skip(DRAIN_PREFETCH_DISTANCE);
        for slot in filled(&self.slots) {
            if self.arena_end > 0
                && let Some(later) = ahead.next()
            {
                later.prefetch_entry(&self.arena);
            }
            hand_on(&mut self.fold, slot, &self.arena)?;
        }
        (self.filled, self.arena_end, self.added) = (0, 0, 0);
        Ok(())
    }
}

/// The first slot of a cache line.
#[inline(always)]
fn home(hash: u32, slots: usize) -> usize {
    ((u64::from(hash) * slots as u64) >> u32::BITS) as usize / LINE_SLOTS * LINE_SLOTS
}

fn filled(slots: &[u8]) -> impl Iterator<Item = &Slot> {
    bytemuck::cast_slice::<u8, Slot>(slots).iter().filter(|slot| slot.key[1] != 0)
}

#[inline(always)]
fn entry(arena: &[u8], place: usize) -> (&[u8], &[u8]) {
    let (key, rest) = arena[place + ENTRY_HEADER_BYTES..].split_at(u32_at(arena, place) as usize);
    (key, &rest[..u32_at(arena, place + 4) as usize])
}

fn hand_on(fold: &mut impl Fold, slot: &Slot, arena: &[u8]) -> Result<()> {
    if let Some(place) = slot.place() {
        let (key, label) = entry(arena, place);
        let key = Text::within(&arena[place + ENTRY_HEADER_BYTES..], 0..key.len());
        return fold.hand_on(key, label, slot.value());
    }
    // The zeros make it long enough to be copied in one step.
    let words = [slot.key[0], slot.key[1], 0, 0].map(u64::to_le_bytes);
    let bytes = words.as_flattened();
    let key = Text::within(bytes, 0..usize::from(bytes[Text::PACKED_BYTES]) - 1);
    fold.hand_on(key, &[], slot.value())
}
