//! Key ranges of like size, from the samples that map tasks reported.

use plimsoll_common::task::{KeyRange, Sample};

/// How a step's bytes are spread over its keys.
pub(super) struct KeyDistribution {
    /// In key order, each with the weight of all before it.
    samples: Vec<(u64, Sample)>,
    total: u64,
}

impl KeyDistribution {
    pub fn of(mut samples: Vec<Sample>) -> Self {
        samples.sort_by(|a, b| a.key.cmp(&b.key));
        let mut distribution = Self { samples: Vec::with_capacity(samples.len()), total: 0 };
        for sample in samples {
            let before = distribution.total;
            distribution.total += sample.weight;
            distribution.samples.push((before, sample));
        }
        distribution
    }

    pub fn sample_count(&self) -> usize {
        self.samples.len()
    }

    /// Exactly `count` ranges that cover all keys in order. Where one key outweighs several ranges,
    /// some of them are empty.
    pub fn equal_ranges(&self, count: u32) -> Vec<KeyRange> {
        let (mut ranges, mut start) = (Vec::new(), Vec::new());
        for number in 1..count {
            let end = self.key_at(number, count).to_vec();
            ranges.push(KeyRange { start, end: Some(end.clone()) });
            start = end;
        }
        ranges.push(KeyRange { start, end: None });
        ranges
    }

    /// At most `count` ranges, none of them empty by its bounds.
    pub fn distinct_ranges(&self, count: u64) -> Vec<KeyRange> {
        let mut ranges = self.equal_ranges(count.clamp(1, self.samples.len() as u64 + 1) as u32);
        ranges.retain(|range| range.end.as_ref() != Some(&range.start));
        ranges
    }

    /// About how many bytes of records have keys in `range`.
    pub fn weight(&self, range: &KeyRange) -> u64 {
        let weight_before = |key: &Vec<u8>| {
            let position = self.samples.partition_point(|(_, sample)| sample.key < *key);
            self.samples.get(position).map_or(self.total, |(before, _)| *before)
        };
        range.end.as_ref().map_or(self.total, weight_before) - weight_before(&range.start)
    }

    /// The first key whose middle lies beyond `share / count` of the weight.
    fn key_at(&self, share: u32, count: u32) -> &[u8] {
        let position = self.samples.partition_point(|(before, sample)| {
            let twice_middle = 2 * u128::from(*before) + u128::from(sample.weight);
            twice_middle * u128::from(count) <= 2 * u128::from(self.total) * u128::from(share)
        });
        self.samples.get(position).or(self.samples.last()).map_or(&[], |(_, sample)| &sample.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(weights: &[u64], count: u32) -> Vec<u8> {
        let sample = |(key, &weight)| Sample { key: vec![key], weight };
        let ranges =
            KeyDistribution::of((0..).zip(weights).map(sample).collect()).equal_ranges(count);
        ranges.iter().filter_map(|range| Some(range.end.as_ref()?[0])).collect()
    }

    #[test]
    fn ranges_share_the_weight_and_never_split_a_key() {
        assert_eq!(ends(&[1; 8], 4), [2, 4, 6]);
        assert_eq!(ends(&[1, 100, 1, 1], 4), [1, 2, 2]);
        let nothing = KeyDistribution::of(Vec::new());
        assert_eq!(nothing.equal_ranges(3).len(), 3);
        assert_eq!(nothing.distinct_ranges(3), [KeyRange::default()]);
    }
}
