//! A stable most-significant-first radix sort of 16-byte entries.
//!
//! An entry caches seven bytes of its key. Entries are split by the highest bits in which those
//! differ, and the key itself is read again only inside a group that agrees on all seven. So a
//! long shared prefix is read once per record, not once per comparison.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use plimsoll_format::simd::{Level, Simd, dispatch};

use super::rank::{self, rank};
use crate::bytes::{common_prefix, leading_word, prefetch};

const WORD_BYTES: usize = 7;
/// Below this, comparing whole keys beats any bookkeeping.
const INSERTION_LIMIT: usize = 4;
/// A radix pass aims at groups of about this size, which are then ranked.
const GROUP_ENTRIES: usize = 16;
/// More groups at once than these bits can name would not stay in the processor's cache.
const MAX_VARYING_BITS: u32 = 12;
/// With the bits between those, which all entries share.
const MAX_DIGIT_BITS: u32 = 14;
const ENTRIES_PER_LINE: usize = 4;
const POSITION_BITS: u32 = rank::LIMIT.ilog2();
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
    /// Its word must be loaded before it is sorted.
    #[inline(always)]
    pub fn new(offset: usize, key_len: usize) -> Self {
        Self { word: 0, offset: offset as u32, key_len: key_len as u32 }
    }

    #[inline(always)]
    pub fn load(&mut self, data: &[u8], depth: usize) {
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
    dispatch!(Level::new(), simd => sort_with(simd, data, entries, scratch));
}

#[inline(always)]
fn sort_with(simd: impl Simd, data: &[u8], entries: &mut [Entry], scratch: &mut [Entry]) {
    // A stack of our own, as keys can nest deeper than the thread's would allow.
    let mut groups = vec![Group { range: 0..entries.len(), depth: 0 }];
    let mut counts = vec![0; entries.len().min(1 << MAX_DIGIT_BITS)];
    let mut ranking = Ranking::zeroed();
    while let Some(Group { range, depth }) = groups.pop() {
        let group = &mut entries[range.clone()];
        if group.len() <= INSERTION_LIMIT {
            insertion_sort(data, group, depth);
            continue;
        }
        let Some((depth, differing)) = find_difference(data, group, depth) else { continue };
        let tied = |tie: Range<usize>| {
            groups.push(Group { range: range.start + tie.start..range.start + tie.end, depth });
        };
        if group.len() <= rank::LIMIT {
            ranking.sort(simd, group, differing, tied);
        } else {
            let scratch = &mut scratch[..group.len()];
            radix_pass(group, scratch, differing, &mut counts, tied);
            group.copy_from_slice(scratch);
        }
    }
}

/// Moves on to the first word in which the keys differ, and gives its depth and differing bits.
#[inline(always)]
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
#[inline(always)]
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

#[inline(always)]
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

/// Room to sort a small group.
#[derive(Zeroable)]
struct Ranking {
    entries: [Entry; rank::LIMIT],
    /// The top bits in which the words can differ, and below them the position, for stability.
    keys: [i32; rank::LIMIT],
    ranks: [i32; rank::LIMIT],
    /// The keys in order, without the positions.
    sorted: [i32; rank::LIMIT],
}

impl Ranking {
    #[inline(always)]
    fn sort(
        &mut self,
        simd: impl Simd,
        group: &mut [Entry],
        differing: u64,
        mut tied: impl FnMut(Range<usize>),
    ) {
        let (count, shift) = (group.len(), differing.leading_zeros());
        for (position, entry) in group.iter().enumerate() {
            let bits = (entry.word << shift >> (u32::BITS + POSITION_BITS)) as i32;
            self.keys[position] = (bits << POSITION_BITS | position as i32) ^ i32::MIN;
            self.entries[position] = *entry;
        }
        rank(simd, &self.keys, count, &mut self.ranks);
        for position in 0..count {
            let rank = self.ranks[position] as usize;
            group[rank] = self.entries[position];
            self.sorted[rank] = self.keys[position] >> POSITION_BITS;
        }
        let sorted = &self.sorted[..count];
        let mut end = 1;
        while end < count {
            if sorted[end] == sorted[end - 1] {
                let start = end - 1;
                while end < count && sorted[end] == sorted[start] {
                    end += 1;
                }
                tied(start..end);
            }
            end += 1;
        }
    }
}

/// The place and the width of the bits that split `count` entries best. Text varies in only some
/// bits of each byte, so the digit grows until it holds enough of those.
#[inline(always)]
fn choose_digit(differing: u64, count: usize) -> (u32, u32) {
    let top = u64::BITS - differing.leading_zeros();
    let wanted = (count / GROUP_ENTRIES).ilog2().min(MAX_VARYING_BITS);
    let mut bits = count.ilog2().min(MAX_DIGIT_BITS).min(top);
    while (differing >> (top - bits)).count_ones() > wanted {
        bits -= 1;
    }
    (top - bits, bits)
}

#[inline(always)]
fn radix_pass(
    group: &[Entry],
    sorted: &mut [Entry],
    differing: u64,
    counts: &mut [u32],
    mut tied: impl FnMut(Range<usize>),
) {
    let (shift, bits) = choose_digit(differing, group.len());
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
        let place = *next as usize;
        *next += 1;
        sorted[place] = *entry;
        // The line that this group fills next. Stores that miss the cache would wait in turn.
        prefetch(sorted.as_ptr().wrapping_add(place + ENTRIES_PER_LINE));
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_format::simd::levels;
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;
    use crate::bytes::PADDING;

    #[test]
    fn each_instruction_set_sorts_stably() {
        let mut random = SmallRng::seed_from_u64(1);
        for _ in 0..300 {
            let alphabets = [&b"\0\x01"[..], b"0123456789", b"\0a\x7f\x80\xff", b"aaaaaaaaab"];
            let alphabet = alphabets[random.random_range(0..alphabets.len())];
            let most = [20, 140, 5000][random.random_range(0..3)];
            let longest = random.random_range(1..20);
            let (mut data, mut entries) = (Vec::new(), Vec::new());
            for _ in 0..random.random_range(0..most) {
                let len = random.random_range(0..=longest);
                entries.push(Entry::new(data.len(), len));
                data.extend((0..=len).map(|_| alphabet[random.random_range(0..alphabet.len())]));
            }
            data.extend([0; PADDING]);
            for entry in &mut entries {
                entry.load(&data, 0);
            }
            let mut expected = entries.clone();
            expected.sort_by_key(|entry| entry.key_from(&data, 0));
            for level in levels() {
                let (mut sorted, mut scratch) = (entries.clone(), entries.clone());
                dispatch!(level, simd => sort_with(simd, &data, &mut sorted, &mut scratch));
                let is_same = sorted.iter().zip(&expected).all(|(a, b)| a.offset == b.offset);
                assert!(is_same, "{level:?}");
            }
        }
    }
}
