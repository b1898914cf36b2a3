//! Finds the words of a text, 64 bytes at a time.

use plimsoll_common::Result;
use plimsoll_format::{
    simd::{Level, Simd, dispatch, prelude::*, u8x64},
    text::Text,
};

use super::TakeGroup;

const STEP: usize = 64;

/// Calls `take` with the runs of bytes between ASCII white space.
pub(super) fn for_each_group(text: Text<'_>, take: &mut TakeGroup<'_>) -> Result<()> {
    dispatch!(Level::new(), simd => find(simd, text, take))
}

#[inline(always)]
fn find(simd: impl Simd, text: Text<'_>, take: &mut TakeGroup<'_>) -> Result<()> {
    // Edges are gathered for a whole stretch first, so that the loop that takes words is long
    // and its end is rarely mispredicted.
    const STRETCH: usize = 16 * STEP;
    let mut edges = [0; STRETCH + 2 * STEP];
    let mut count = 0;
    let mut after_space = 1;
    for stretch in (0..=text.len()).step_by(STRETCH) {
        for at in (stretch..(stretch + STRETCH).min(text.len() + 1)).step_by(STEP) {
            let spaces = space_mask(simd, &text[at..]);
            let mut changes = spaces ^ (spaces << 1 | after_space);
            after_space = spaces >> (STEP - 1);
            let mut next = count;
            count += changes.count_ones() as usize;
            while next < count {
                for edge in &mut edges[next..next + 12] {
                    *edge = at + changes.trailing_zeros() as usize;
                    changes &= changes.wrapping_sub(1);
                }
                next += 12;
            }
        }
        let (words, open) = edges[..count].as_chunks();
        take(text, words)?;
        (edges[0], count) = (open.first().copied().unwrap_or(0), open.len());
    }
    Ok(())
}

/// One bit for each of the first 64 bytes. Those past the end count as spaces.
#[inline(always)]
fn space_mask(simd: impl Simd, text: &[u8]) -> u64 {
    let bytes = text.first_chunk().copied().unwrap_or_else(|| {
        let mut last = [b' '; STEP];
        last[..text.len()].copy_from_slice(text);
        last
    });
    let lanes = u8x64::load_array(simd, bytes);
    // Tab, LF, VT, FF and CR are the five bytes from 9.
    ((lanes - b'\t').simd_le(4) | lanes.simd_eq(b' ')).to_bitmask()
}

#[cfg(test)]
mod tests {
    use plimsoll_format::simd::{dispatch, levels};
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    #[test]
    fn words_are_those_of_a_plain_split() {
        let mut random = SmallRng::seed_from_u64(1);
        for _ in 0..2000 {
            let alphabet =
                [&b"a \t\n\x0b\x0c\r\x08\x0e\xa0\0"[..], b"a ", b"aaaaaaaaaaaaab ", b"a"];
            let alphabet = alphabet[random.random_range(0..alphabet.len())];
            let len = [0, 63, 64, 65, 1024, 1025, random.random_range(0..3000)];
            let text: Vec<u8> = (0..len[random.random_range(0..len.len())])
                .map(|_| alphabet[random.random_range(0..alphabet.len())])
                .collect();
            let split = text.split(|byte| b" \t\n\x0b\x0c\r".contains(byte));
            let expected: Vec<_> = split.filter(|word| !word.is_empty()).collect();
            for level in levels() {
                let mut found = Vec::new();
                let take: &mut super::TakeGroup<'_> = &mut |_, words| {
                    found.extend(words.iter().map(|&[start, end]| &text[start..end]));
                    Ok(())
                };
                dispatch!(level, simd => super::find(simd, (&text).into(), take)).unwrap();
                assert_eq!(found, expected, "{level:?}");
            }
        }
    }
}
