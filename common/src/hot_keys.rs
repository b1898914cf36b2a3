//! The most frequent keys of a step, as estimated from samples of what its mappers wrote.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

const KEPT_KEYS: usize = 32;
/// Below this share, the samples say little.
const LEAST_SHARE: f64 = 0.01;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HotKeys {
    /// The records of the tasks that were sampled.
    pub records: u64,
    /// The hottest first.
    pub keys: Vec<HotKey>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HotKey {
    /// Of the whole key.
    pub hash: u64,
    /// The start of the key.
    pub text: String,
    pub records: u64,
}

impl HotKeys {
    pub fn add(&mut self, other: &Self) {
        self.records += other.records;
        for key in &other.keys {
            match self.keys.iter_mut().find(|known| known.hash == key.hash) {
                Some(known) => known.records += key.records,
                None => self.keys.push(key.clone()),
            }
        }
        self.keep_hottest();
    }

    pub fn keep_hottest(&mut self) {
        self.keys.sort_by_key(|key| (Reverse(key.records), key.hash));
        self.keys.truncate(KEPT_KEYS);
    }

    /// The keys that stand out, each with its share of the records.
    pub fn shares(&self) -> impl Iterator<Item = (&HotKey, f64)> {
        let shares = self.keys.iter().map(|key| (key, key.records as f64 / self.records as f64));
        shares.filter(|(key, share)| key.records > 1 && *share >= LEAST_SHARE)
    }
}
