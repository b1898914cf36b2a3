//! The status port: plain, read-only HTTP that shows figures, and no command, path or record.
//!
//! It has a thread of its own that shares no queue with tasks, so it answers while they are busy.

pub mod charts;
mod cluster;
mod metrics;
mod openapi;
mod page;
mod routes;
mod source;
#[cfg(test)]
mod tests;

use std::{
    collections::VecDeque,
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use parking_lot::Mutex;
use plimsoll_common::{Context, Result};
use tokio::{task::JoinHandle, time};

pub use self::{
    cluster::ClusterView,
    page::tile_row,
    source::{NodeEntry, Source, Status},
};

/// The look of the live page, which reports share.
pub const STYLE: &str = include_str!("page/style.css");

/// A connection carries one request, and ends after this long whatever its client does.
const CONNECTION_TIME: Duration = Duration::from_secs(5);
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// The oldest connection gives way to a new one, so stalled clients cannot lock others out.
const MAX_CONNECTIONS: usize = 32;

/// Whoever has asked about jobs this recently is taken to be watching.
const WATCHED_FOR: Duration = Duration::from_secs(3);
/// Enough for an open page to ask again, also from a tab in the background.
const LINGER: Duration = Duration::from_millis(1500);

pub struct StatusPort(Arc<Shared>);

struct Shared {
    source: Box<dyn Source>,
    last_watched: Mutex<Option<Instant>>,
    /// The port is a job's own, and that job has ended.
    is_closing: AtomicBool,
}

impl StatusPort {
    /// Gives those who are watching the time to see how the job has ended.
    pub fn linger(&self) {
        self.0.is_closing.store(true, Relaxed);
        let last_watched = *self.0.last_watched.lock();
        if last_watched.is_some_and(|time| time.elapsed() < WATCHED_FOR) {
            thread::sleep(LINGER);
        }
    }
}

/// Answers on `listener` until the process ends.
pub fn serve(listener: TcpListener, source: impl Source) -> Result<StatusPort> {
    let shared = Arc::new(Shared {
        source: Box::new(source),
        last_watched: Mutex::default(),
        is_closing: false.into(),
    });
    let routes = routes::router(shared.clone());
    let start = || -> std::io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let run = move || runtime.block_on(accept(listener, routes));
        thread::Builder::new().name("status".into()).spawn(run).map(drop)
    };
    start().context(|| "cannot start the status port")?;
    Ok(StatusPort(shared))
}

async fn accept(listener: tokio::net::TcpListener, routes: Router) {
    let mut open = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely: some will be free soon.
            time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() == MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .header_read_timeout(None)
            .max_buf_size(MAX_REQUEST_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        open.push_back(tokio::spawn(time::timeout(CONNECTION_TIME, connection)));
        // In a burst, each request gets its turn before newer ones can push it out.
        tokio::task::yield_now().await;
    }
}
