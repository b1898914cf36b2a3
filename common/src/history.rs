//! A node's figures over time. A stretch that no sample covers is one that nobody observed.

use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::status::{NodeStatus, PoolStatus, Pools};

pub const SECOND_MS: u64 = 1000;
/// How far back a history goes.
pub const HISTORY_MS: u64 = 3600 * SECOND_MS;
/// Samples that are older than this cover up to [`COARSE_MS`] each.
const FINE_FOR_MS: u64 = 300 * SECOND_MS;
const COARSE_MS: u64 = 10 * SECOND_MS;

/// Milliseconds since 1970.
pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

/// The most that was seen in a stretch of time, with the marks that held then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub start_ms: u64,
    pub end_ms: u64,
    pub cores: u32,
    pub busy_cores: u32,
    pub measured_bytes: u64,
    pub pools: Pools,
}

impl Sample {
    pub fn of(status: &NodeStatus, start_ms: u64, end_ms: u64) -> Self {
        Self {
            start_ms,
            end_ms,
            cores: status.cores.total,
            busy_cores: status.tasks.running,
            measured_bytes: status.measured.used_bytes,
            pools: status.pools,
        }
    }

    /// Whether no unobserved time lies between this and `next`.
    pub fn touches(&self, next: &Self) -> bool {
        next.start_ms <= self.end_ms
    }

    /// Extends this over `next`, losing no peak.
    pub fn absorb(&mut self, next: &Self) {
        let worst = |own: PoolStatus, next: PoolStatus| PoolStatus {
            state: own.state.max(next.state),
            used_bytes: own.used_bytes.max(next.used_bytes),
            ..next
        };
        *self = Self {
            start_ms: self.start_ms,
            busy_cores: self.busy_cores.max(next.busy_cores),
            measured_bytes: self.measured_bytes.max(next.measured_bytes),
            pools: Pools {
                buf: worst(self.pools.buf, next.pools.buf),
                shm: worst(self.pools.shm, next.pools.shm),
            },
            ..*next
        };
    }

    fn add(&mut self, other: &Self) {
        self.cores += other.cores;
        self.busy_cores += other.busy_cores;
        self.measured_bytes += other.measured_bytes;
        self.pools.add(&other.pools);
    }

    fn has_limits_of(&self, other: &Self) -> bool {
        let limits = |it: &Self| (it.cores, it.pools.buf.marks(), it.pools.shm.marks());
        limits(self) == limits(other)
    }
}

/// The last hour, in samples of whole seconds.
#[derive(Clone, Debug, Default)]
pub struct History(Vec<Sample>);

impl History {
    pub fn observe(&mut self, status: &NodeStatus, now_ms: u64) {
        let start_ms = now_ms - now_ms % SECOND_MS;
        let sample = Sample::of(status, start_ms, start_ms + SECOND_MS);
        match self.0.last_mut() {
            Some(last) if last.start_ms == start_ms => last.absorb(&sample),
            _ => self.extend(&[sample], now_ms),
        }
    }

    /// Adds samples, which replace those that were there from their start on.
    pub fn extend(&mut self, samples: &[Sample], now_ms: u64) {
        if let Some(first) = samples.first() {
            self.0.retain(|sample| sample.end_ms <= first.start_ms);
        }
        self.0.extend_from_slice(samples);
        self.0.retain(|sample| sample.end_ms + HISTORY_MS > now_ms);
        self.0.dedup_by(|next, kept| {
            let joins = next.end_ms + FINE_FOR_MS < now_ms
                && next.start_ms / COARSE_MS == kept.start_ms / COARSE_MS
                && kept.touches(next)
                && kept.has_limits_of(next);
            if joins {
                kept.absorb(next);
            }
            joins
        });
    }

    /// The samples that end after this time.
    pub fn since(&self, time_ms: u64) -> &[Sample] {
        &self.0[self.0.partition_point(|sample| sample.end_ms <= time_ms)..]
    }

    /// Several nodes as one, up to `end_ms`. Each counts for the seconds in which it was observed.
    pub fn sum<'a>(histories: impl IntoIterator<Item = &'a Self>, end_ms: u64) -> Self {
        let first_second = end_ms.saturating_sub(HISTORY_MS) / SECOND_MS;
        let mut seconds: Vec<Option<Sample>> =
            vec![None; (end_ms / SECOND_MS - first_second) as usize];
        for sample in histories.into_iter().flat_map(|history| &history.0) {
            let start = (sample.start_ms / SECOND_MS).max(first_second);
            for second in start..sample.end_ms.min(end_ms) / SECOND_MS {
                match &mut seconds[(second - first_second) as usize] {
                    Some(total) => total.add(sample),
                    empty => {
                        let start_ms = second * SECOND_MS;
                        *empty = Some(Sample { start_ms, end_ms: start_ms + SECOND_MS, ..*sample });
                    }
                }
            }
        }
        let mut sum = Self::default();
        sum.extend(&seconds.into_iter().flatten().collect::<Vec<_>>(), end_ms);
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START_MS: u64 = 1_800_000_000_000;

    fn status(used_bytes: u64, max_bytes: u64) -> NodeStatus {
        let mut status = NodeStatus::default();
        status.pools.buf = PoolStatus { used_bytes, max_bytes, ..PoolStatus::default() };
        status
    }

    fn at(history: &History, second: u64) -> Option<(u64, u64)> {
        let time_ms = START_MS + second * SECOND_MS;
        let sample = history.since(time_ms).first().filter(|sample| sample.start_ms <= time_ms)?;
        Some((sample.pools.buf.used_bytes, sample.pools.buf.max_bytes))
    }

    #[test]
    fn an_hour_keeps_its_peaks_gaps_and_marks_in_few_samples() {
        let mut history = History::default();
        for second in (0..4000).filter(|second| !(1003..1005).contains(second)) {
            let used = if second == 2001 { 90 } else { 1 };
            let max = if second < 3004 { 100 } else { 200 };
            history.observe(&status(used, max), START_MS + second * SECOND_MS);
        }
        assert!(history.since(0).len() < 700);
        let seen = [380, 420, 1002, 1003, 2001, 3003, 3004].map(|second| at(&history, second));
        let calm = Some((1, 100));
        assert_eq!(seen, [None, calm, calm, None, Some((90, 100)), calm, Some((1, 200))]);
    }

    #[test]
    fn a_clock_that_is_set_back_leaves_the_samples_in_order() {
        let mut history = History::default();
        for second in [10, 11, 12, 5, 6] {
            history.observe(&status(second, 100), START_MS + second * SECOND_MS);
        }
        assert_eq!([5, 6, 11].map(|it| at(&history, it)), [Some((5, 100)), Some((6, 100)), None]);
    }

    #[test]
    fn a_node_counts_in_a_sum_only_while_it_was_observed() {
        let observed = |seconds: &[u64]| {
            let mut history = History::default();
            for second in seconds {
                history.observe(&status(1, 10), START_MS + second * SECOND_MS);
            }
            history
        };
        let sum = History::sum(&[observed(&[0, 1, 3]), observed(&[1])], START_MS + 4 * SECOND_MS);
        let seen = [0, 1, 2, 3].map(|second| at(&sum, second));
        assert_eq!(seen, [Some((1, 10)), Some((2, 20)), None, Some((1, 10))]);
    }
}
