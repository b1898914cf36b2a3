//! A stable most-significant-first radix sort of 16-byte entries.
//!
//! An entry caches seven bytes of its key. Entries are split by the highest bits in which those
//! differ, and the key itself is read again only inside a group that agrees on all seven. So a
//! long shared prefix is read once per record, not once per comparison.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::bytes::{common_prefix, leading_word, prefetch};

const WORD_BYTES: usize = 7;
/// Below this, comparing whole keys beats any bookkeeping.
const INSERTION_LIMIT: usize = 4;
/// Below this, sorting packed integers beats a radix pass.
const PACKED_LIMIT: usize = 256;
const MAX_DIGIT_BITS: u32 = 12;
/// How many entries ahead a loop asks for the records that it will read.
pub(super) const PREFETCH_DISTANCE: usize = 24;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    /// Seven key bytes, then how many are left (at most 8), so that a prefix sorts first.
    word: u64,
    /// Where the key starts in the buffer.
    pub offset: u32,
    pub key_len: u32,
}

impl Entry {
    /// The first word is loaded here, while the record is in the cache.
    #[inline(always)]
    pub fn new(data: &[u8], offset: usize, key_len: usize) -> Self {
        let mut entry = Self { word: 0, offset: offset as u32, key_len: key_len as u32 };
        entry.load(data, 0);
        entry
    }

    #[inline(always)]
    fn load(&mut self, data: &[u8], depth: usize) {
        let left = self.key_len as usize - depth;
        self.word = leading_word(data, self.offset as usize + depth, left.min(WORD_BYTES))
            | left.min(WORD_BYTES + 1) as u64;
    }

    /// How many of the next `most` bytes from `depth` agree with the padded `other`.
    #[inline(always)]
    fn shared_with(&self, other: &[u8], data: &[u8], depth: usize, most: usize) -> usize {
        let own = &data[self.offset as usize + depth..];
        common_prefix(other, own, most.min(self.key_len as usize - depth))
    }

    fn key_continues(&self) -> bool {
        self.word as u8 > WORD_BYTES as u8
    }

    #[inline(always)]
    fn key_from<'a>(&self, data: &'a [u8], depth: usize) -> &'a [u8] {
        &data[self.offset as usize + depth..][..self.key_len as usize - depth]
    }
}

/// Entries whose keys agree before `depth`, with their words loaded from there.
struct Group {
    range: Range<usize>,
    depth: usize,
}

/// Sorts `entries` by their keys in the padded `data`. `scratch` is as long as `entries`.
pub(super) fn sort(data: &[u8], entries: &mut [Entry], scratch: &mut [Entry]) {
    // Much input is in order already. For any other, this ends after a few comparisons.
    if entries.is_sorted_by_key(|entry| entry.key_from(data, 0)) {
        return;
    }
    // A stack of our own, as keys can nest deeper than the thread's would allow.
    let mut groups = vec![Group { range: 0..entries.len(), depth: 0 }];
    let mut counts = vec![0; 1 << MAX_DIGIT_BITS];
    let mut packed = [0; PACKED_LIMIT];
    while let Some(Group { range, depth }) = groups.pop() {
        let group = &mut entries[range.clone()];
        if group.len() <= INSERTION_LIMIT {
            insertion_sort(data, group, depth);
            continue;
        }
        let Some((depth, differing)) = find_difference(data, group, depth) else { continue };
        let scratch = &mut scratch[..group.len()];
        let tied = |tie: Range<usize>| {
            groups.push(Group { range: range.start + tie.start..range.start + tie.end, depth });
        };
        if group.len() <= PACKED_LIMIT {
            packed_sort(group, scratch, differing, &mut packed, tied);
        } else {
            radix_pass(group, scratch, differing, &mut counts, tied);
        }
        group.copy_from_slice(scratch);
    }
}

/// Moves on to the first word in which the keys differ, and gives its depth and differing bits.
#[inline]
fn find_difference(data: &[u8], group: &mut [Entry], mut depth: usize) -> Option<(usize, u64)> {
    loop {
        let first = group[0];
        let differing = group.iter().fold(0, |bits, entry| bits | (entry.word ^ first.word));
        if differing != 0 {
            return Some((depth, differing));
        }
        if !first.key_continues() {
            return None;
        }
        depth = load_past_prefix(data, group, depth + WORD_BYTES);
    }
}

/// Loads the words from where the keys stop agreeing, and returns that depth.
///
/// Reading a key is a cache miss, so one pass both checks the prefix and loads. It starts from what
/// the two ends share, and goes back only over the entries that it loaded from too far on.
#[inline]
fn load_past_prefix(data: &[u8], group: &mut [Entry], depth: usize) -> usize {
    let (Some(&first), Some(last)) = (group.first(), group.last()) else { return depth };
    let first_key = &data[first.offset as usize + depth..];
    let fetch = |entry: &Entry, shared: usize| {
        let from = data.as_ptr().wrapping_add(entry.offset as usize + depth);
        prefetch(from);
        prefetch(from.wrapping_add(shared.min(32) + 31));
    };
    for entry in group.iter().take(PREFETCH_DISTANCE) {
        fetch(entry, 0);
    }
    let (mut shared, mut stale) =
        (last.shared_with(first_key, data, depth, first.key_len as usize - depth), 0);
    for at in 0..group.len() {
        if let Some(ahead) = group.get(at + PREFETCH_DISTANCE) {
            fetch(ahead, shared);
        }
        if shared > 0
            && let less = group[at].shared_with(first_key, data, depth, shared)
            && less < shared
        {
            (shared, stale) = (less, at);
        }
        group[at].load(data, depth + shared);
    }
    for entry in &mut group[..stale] {
        entry.load(data, depth + shared);
    }
    depth + shared
}

#[inline]
fn insertion_sort(data: &[u8], group: &mut [Entry], depth: usize) {
    let before = |a: &Entry, b: &Entry| {
        if a.word == b.word && a.key_continues() {
            a.key_from(data, depth) < b.key_from(data, depth)
        } else {
            a.word < b.word
        }
    };
    for unsorted in 1..group.len() {
        let mut at = unsorted;
        while at > 0 && before(&group[at], &group[at - 1]) {
            group.swap(at, at - 1);
            at -= 1;
        }
    }
}

/// Sorts by the top 56 bits that can differ. The entry's position, in the low 8, keeps it stable.
#[inline]
fn packed_sort(
    group: &[Entry],
    sorted: &mut [Entry],
    differing: u64,
    packed: &mut [u64; PACKED_LIMIT],
    mut tied: impl FnMut(Range<usize>),
) {
    let packed = &mut packed[..group.len()];
    let shift = differing.leading_zeros();
    for (position, (key, entry)) in packed.iter_mut().zip(group).enumerate() {
        *key = (entry.word << shift) & !0xff | position as u64;
    }
    packed.sort_unstable();
    for (place, &key) in sorted.iter_mut().zip(&*packed) {
        *place = group[usize::from(key as u8)];
    }
    let mut start = 0;
    for tie in packed.chunk_by(|a, b| a >> 8 == b >> 8) {
        if tie.len() > 1 {
            tied(start..start + tie.len());
        }
        start += tie.len();
    }
}

#[inline]
fn radix_pass(
    group: &[Entry],
    sorted: &mut [Entry],
    differing: u64,
    counts: &mut [u32],
    mut tied: impl FnMut(Range<usize>),
) {
    let bits = (group.len().ilog2() - 2).min(MAX_DIGIT_BITS);
    let shift = (u64::BITS - differing.leading_zeros()).saturating_sub(bits);
    let counts = &mut counts[..1 << bits];
    let digit = |entry: &Entry| (entry.word >> shift) as usize & ((1 << bits) - 1);
    counts.fill(0);
    for entry in group.iter() {
        counts[digit(entry)] += 1;
    }
    let mut start = 0;
    for count in counts.iter_mut() {
        let end = start + *count;
        if *count > 1 {
            tied(start as usize..end as usize);
        }
        (*count, start) = (start, end);
    }
    for entry in group {
        let next = &mut counts[digit(entry)];
        sorted[*next as usize] = *entry;
        *next += 1;
    }
}
