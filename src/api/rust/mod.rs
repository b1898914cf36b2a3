//! The Rust API: typed datasets, and the workers that run their closures.

mod closures;
mod dataset;
mod decode;
mod encode;
mod shuffles;
mod sinks;
mod worker;

use plimsoll_functions::counters;
use serde::{Serialize, de::DeserializeOwned};

pub(crate) use self::worker::{is_worker, worker_main};
pub use self::{
    closures::Group,
    dataset::Dataset,
    sinks::{Folder, Records},
};

/// What a [`Dataset`] can hold.
pub trait Record: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Record for T {}

/// What records can be grouped and sorted by. Keys compare as they are serialized, which is as
/// `#[derive(PartialOrd)]` compares them. A comparison that is written by hand plays no part.
pub trait Key: Record + PartialOrd {}

impl<T: Record + PartialOrd> Key for T {}

/// A number that closures add to, in whichever process they run.
#[derive(Clone, Copy, Debug)]
pub struct Counter<'a>(&'a str);

/// The counter of this name.
pub fn counter(name: &str) -> Counter<'_> {
    Counter(name)
}

impl Counter<'_> {
    pub fn add(self, amount: i64) {
        counters::add(self.0, amount);
    }

    /// The total over the jobs that this program has finished.
    pub fn value(self) -> i64 {
        counters::value(self.0)
    }
}
