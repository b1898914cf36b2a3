//! Finds the words of a text, 64 bytes at a time.

use plimsoll_common::Result;
use plimsoll_format::text::Text;
use wide::u8x16;

use crate::bytes::array_at;

const STEP: usize = 64;

/// Calls `take` with each run of bytes between ASCII white space.
#[inline(always)]
pub(super) fn for_each(text: Text<'_>, mut take: impl FnMut(Text<'_>) -> Result<()>) -> Result<()> {
    // Edges are gathered for a whole stretch first, so that the loop that takes words is long
    // and its end is rarely mispredicted.
    const STRETCH: usize = 16 * STEP;
    let mut edges = [0; STRETCH + 2 * STEP];
    let mut count = 0;
    let mut after_space = 1;
    for stretch in (0..=text.len()).step_by(STRETCH) {
        for at in (stretch..(stretch + STRETCH).min(text.len() + 1)).step_by(STEP) {
            let spaces = space_mask(&text[at..]);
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
        for &[start, end] in words {
            take(text.part(start..end))?;
        }
        (edges[0], count) = (open.first().copied().unwrap_or(0), open.len());
    }
    Ok(())
}

/// One bit for each of the first 64 bytes. Those past the end count as spaces.
#[inline(always)]
fn space_mask(text: &[u8]) -> u64 {
    let bytes = text.first_chunk().copied().unwrap_or_else(|| {
        let mut last = [b' '; STEP];
        last[..text.len()].copy_from_slice(text);
        last
    });
    [0, 16, 32, 48].into_iter().fold(0, |mask, at| {
        let lane = u8x16::from_array(array_at(&bytes, at));
        // Tab, LF, VT, FF and CR are the five bytes from 9.
        let from_tab = lane - u8x16::splat(b'\t');
        let controls = from_tab.min(u8x16::splat(4)).simd_eq(from_tab);
        mask | u64::from((controls | lane.simd_eq(u8x16::splat(b' '))).to_bitmask()) << at
    })
}

#[cfg(test)]
mod tests {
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
            let mut found = Vec::new();
            super::for_each((&text).into(), |word| {
                found.push(word.to_vec());
                Ok(())
            })
            .unwrap();
            let split = text.split(|byte| b" \t\n\x0b\x0c\r".contains(byte));
            assert_eq!(found, split.filter(|word| !word.is_empty()).collect::<Vec<_>>());
        }
    }
}
