//! Key ranges of like size, from the samples that map tasks reported.

use plimsoll_common::task::{KeyRange, Sample};

/// Exactly `count` ranges that cover all keys in order. Where one key outweighs several ranges,
/// some of them are empty. `samples` must be sorted.
pub(super) fn equal_ranges(samples: &[Sample], count: u32) -> Vec<KeyRange> {
    let total: u128 = samples.iter().map(|sample| u128::from(sample.weight)).sum();
    let mut samples = samples.iter().peekable();
    let (mut start, mut passed) = (Vec::new(), 0);
    let mut ranges = Vec::new();
    for number in 1..count {
        let mut end = start.clone();
        while let Some(sample) = samples.peek() {
            end.clone_from(&sample.key);
            let weight = u128::from(sample.weight);
            if (2 * passed + weight) * u128::from(count) > 2 * total * u128::from(number) {
                break;
            }
            passed += weight;
            samples.next();
        }
        ranges.push(KeyRange { start: std::mem::replace(&mut start, end.clone()), end: Some(end) });
    }
    ranges.push(KeyRange { start, end: None });
    ranges
}

/// At most `count` ranges, none of them empty by its bounds.
pub(super) fn distinct_ranges(samples: &[Sample], count: u64) -> Vec<KeyRange> {
    let mut ranges = equal_ranges(samples, count.clamp(1, samples.len() as u64 + 1) as u32);
    ranges.retain(|range| range.end.as_ref() != Some(&range.start));
    ranges
}

/// About how many bytes of records have keys in `range`.
pub(super) fn weight(samples: &[Sample], range: &KeyRange) -> u64 {
    let before = |key: &Vec<u8>| samples.partition_point(|sample| sample.key < *key);
    let inside = before(&range.start)..range.end.as_ref().map_or(samples.len(), before);
    samples[inside].iter().map(|sample| sample.weight).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(weights: &[u64], count: u32) -> Vec<u8> {
        let sample = |(key, &weight)| Sample { key: vec![key], weight };
        let samples: Vec<_> = (0..).zip(weights).map(sample).collect();
        equal_ranges(&samples, count)
            .iter()
            .filter_map(|range| Some(range.end.as_ref()?[0]))
            .collect()
    }

    #[test]
    fn ranges_share_the_weight_and_never_split_a_key() {
        assert_eq!(ends(&[1; 8], 4), [2, 4, 6]);
        assert_eq!(ends(&[1, 100, 1, 1], 4), [1, 2, 2]);
        assert_eq!(equal_ranges(&[], 3).len(), 3);
        assert_eq!(distinct_ranges(&[], 3), [KeyRange::default()]);
    }
}
