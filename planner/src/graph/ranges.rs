//! Key ranges of like size, from the samples that map tasks reported.

use std::ops::Range;

use plimsoll_common::task::{KeyRange, Sample};

/// How a step's bytes are spread over its keys.
pub(super) struct KeyDistribution {
    /// The sampled keys, one after another. There may be millions, while all nodes wait.
    keys: Vec<u8>,
    /// In key order.
    samples: Vec<Point>,
    total: u64,
}

struct Point {
    /// The key's first bytes, which decide most comparisons.
    prefix: u64,
    key: Range<usize>,
    weight: u64,
    weight_before: u64,
}

impl KeyDistribution {
    pub fn of(samples: Vec<Sample>) -> Self {
        let (mut keys, mut points) = (Vec::new(), Vec::with_capacity(samples.len()));
        for Sample { key, weight } in samples {
            let prefix = u64::from_be_bytes(std::array::from_fn(|at| *key.get(at).unwrap_or(&0)));
            let place = keys.len()..keys.len() + key.len();
            keys.extend(key);
            points.push(Point { prefix, key: place, weight, weight_before: 0 });
        }
        let key_of = |point: &Point| &keys[point.key.clone()];
        points.sort_unstable_by(|a, b| {
            a.prefix.cmp(&b.prefix).then_with(|| key_of(a).cmp(key_of(b)))
        });
        let mut total = 0;
        for point in &mut points {
            point.weight_before = total;
            total += point.weight;
        }
        Self { keys, samples: points, total }
    }

    fn key(&self, point: &Point) -> &[u8] {
        &self.keys[point.key.clone()]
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
            let position = self.samples.partition_point(|point| self.key(point) < &key[..]);
            self.samples.get(position).map_or(self.total, |point| point.weight_before)
        };
        range.end.as_ref().map_or(self.total, weight_before) - weight_before(&range.start)
    }

    /// The first key whose middle lies beyond `share / count` of the weight.
    fn key_at(&self, share: u32, count: u32) -> &[u8] {
        let position = self.samples.partition_point(|point| {
            let twice_middle = 2 * u128::from(point.weight_before) + u128::from(point.weight);
            twice_middle * u128::from(count) <= 2 * u128::from(self.total) * u128::from(share)
        });
        self.samples.get(position).or(self.samples.last()).map_or(&[], |point| self.key(point))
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
