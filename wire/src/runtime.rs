//! The threads that serve all of a process's connections. They start with the first one.

use std::{
    num::NonZero,
    pin::pin,
    sync::{Arc, OnceLock},
    task::{Context as TaskContext, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Duration,
};

use plimsoll_common::{Context, Error, Result};
use tokio::runtime::{Builder, Handle, Runtime};

/// Each can encrypt about a gigabyte in a second.
const MAX_NETWORK_THREADS: usize = 8;
/// For the reads and writes that a process does on behalf of its peers.
const MAX_BLOCKING_THREADS: usize = 16;
/// The step in which waits are counted.
pub(crate) const TICK: Duration = Duration::from_millis(100);

pub fn handle() -> Result<&'static Handle> {
    static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
    let runtime = RUNTIME.get_or_init(|| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Builder::new_multi_thread()
            .worker_threads(cores.min(MAX_NETWORK_THREADS))
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .thread_name("network")
            .enable_all()
            .build()
            .context(|| "cannot start the network's threads")
    });
    runtime.as_ref().map(Runtime::handle).map_err(Clone::clone)
}

/// Waits until this process has run for `duration`. A stop or a suspension, however long, counts
/// as one tick, so that no peer is blamed for it.
pub async fn sleep(duration: Duration) {
    let mut left = duration;
    while !left.is_zero() {
        let step = left.min(TICK);
        tokio::time::sleep(step).await;
        left -= step;
    }
}

/// `None` if `work` takes longer than `limit`, as [`sleep`] counts it.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        result = work => Some(result),
        () = sleep(limit) => None,
    }
}

/// Does a short piece of blocking work in the shared pool.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::io)?
}

/// Runs a future that needs no runtime on this thread.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut work = pin!(work);
    loop {
        match work.as_mut().poll(&mut TaskContext::from_waker(&waker)) {
            Poll::Ready(result) => return result,
            Poll::Pending => thread::park(),
        }
    }
}
