//! The counters that users' functions add to.
//!
//! In a worker they hold what the current task has added. In the user's own process they hold the
//! totals of the jobs that have finished.

use std::collections::BTreeMap;

use parking_lot::Mutex;

/// The group under which a job's summary lists them.
pub const GROUP: &str = "counter";

static COUNTERS: Mutex<BTreeMap<String, i64>> = Mutex::new(BTreeMap::new());

pub fn add(name: &str, amount: i64) {
    let mut counters = COUNTERS.lock();
    match counters.get_mut(name) {
        Some(total) => *total = total.saturating_add(amount),
        None => drop(counters.insert(name.into(), amount)),
    }
}

pub fn value(name: &str) -> i64 {
    COUNTERS.lock().get(name).copied().unwrap_or(0)
}

pub(crate) fn all() -> BTreeMap<String, i64> {
    COUNTERS.lock().clone()
}

pub(crate) fn replace(counters: BTreeMap<String, i64>) -> BTreeMap<String, i64> {
    std::mem::replace(&mut COUNTERS.lock(), counters)
}
