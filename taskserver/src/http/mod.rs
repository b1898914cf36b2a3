//! The status port: plain, read-only HTTP that shows resource figures and nothing of any job.
//!
//! It has a thread of its own that shares no queue with tasks, so it answers while they are busy.

mod metrics;
mod openapi;
#[cfg(test)]
mod tests;

use std::{collections::VecDeque, net::TcpListener, sync::Arc, thread, time::Duration};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderValue, header},
    middleware::map_response,
    response::Response,
    routing::get,
};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use plimsoll_common::{Context, Result, status::NodeStatus};
use tokio::{task::JoinHandle, time};

/// The look of the live page, which reports share.
pub const STYLE: &str = include_str!("page/style.css");

/// A connection carries one request, and ends after this long whatever its client does.
const CONNECTION_TIME: Duration = Duration::from_secs(5);
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// The oldest connection gives way to a new one, so stalled clients cannot lock others out.
const MAX_CONNECTIONS: usize = 32;

type Source = Arc<dyn Fn() -> NodeStatus + Send + Sync>;

/// Answers on `listener` until the process ends.
pub fn serve(
    listener: TcpListener,
    status: impl Fn() -> NodeStatus + Send + Sync + 'static,
) -> Result<()> {
    let start = || -> std::io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let run = move || runtime.block_on(accept(listener, routes(Arc::new(status))));
        thread::Builder::new().name("status".into()).spawn(run).map(drop)
    };
    start().context(|| "cannot start the status port")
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

fn routes(source: Source) -> Router {
    let file = |kind: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind)], text))
    };
    let metrics = async |State(status): State<Source>| {
        ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(&status()))
    };
    Router::new()
        .route("/v1/status", get(async |State(status): State<Source>| Json(status())))
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/openapi.json", get(async || Json(openapi::document())))
        .route("/", file("text/html; charset=utf-8", include_str!("page/index.html")))
        .route("/page.js", file("text/javascript; charset=utf-8", include_str!("page/page.js")))
        .route("/style.css", file("text/css; charset=utf-8", STYLE))
        .layer(map_response(with_policies))
        .with_state(source)
}

async fn with_policies(mut response: Response) -> Response {
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'self'; img-src data:"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
