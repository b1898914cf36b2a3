//! Many blocking calls at once.

use std::{
    panic,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use crate::Result;

/// As the main thread's, so that work may recurse as deep on any of them.
const STACK_BYTES: usize = 8 << 20;

/// Calls `work` for each item on at most `threads` threads, the caller's among them. The results
/// are in the items' order.
pub fn map<T, R: Send>(
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator + Send>,
    threads: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items = items.into_iter();
    let threads = threads.min(items.len());
    if threads <= 1 {
        return items.map(work).collect();
    }
    let queue = Mutex::new(items.enumerate());
    let take_turns = || {
        let turns = std::iter::from_fn(|| queue.lock().ok()?.next());
        turns.map(|(at, item)| (at, work(item))).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        // Where the system refuses a thread, the others do its share.
        let spawn =
            |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, take_turns).ok();
        let others: Vec<_> = (1..threads).map_while(spawn).collect();
        let mut results = take_turns();
        for other in others {
            results.extend(other.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        results
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

/// After one failure the rest are skipped: each might wait long for a service that is down.
pub fn try_map<T, R: Send>(
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator + Send>,
    threads: usize,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let has_failed = AtomicBool::new(false);
    let attempt = |item| work(item).inspect_err(|_| has_failed.store(true, Relaxed));
    let results = map(items, threads, |item| (!has_failed.load(Relaxed)).then(|| attempt(item)));
    results.into_iter().flatten().collect()
}

pub fn try_each<T: Sync>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<()> + Sync,
) -> Result<()> {
    try_map(items, threads, work).map(drop)
}
