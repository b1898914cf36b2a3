//! What each path of the status port answers.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderValue, StatusCode, Uri, header},
    middleware::map_response,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use percent_encoding::percent_decode_str;
use plimsoll_common::{
    history::{HISTORY_MS, Sample, now_ms},
    progress::JobStatus,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{STYLE, Shared, Status, metrics, openapi, page};

type Port = State<Arc<Shared>>;
type Answer<T> = Result<T, (StatusCode, String)>;

#[derive(Serialize, JsonSchema)]
pub(super) struct History {
    /// Milliseconds since 1970, as in the samples.
    now_ms: u64,
    /// The oldest first. Time that none of them covers was not observed.
    samples: Vec<Sample>,
}

pub(super) fn router(shared: Arc<Shared>) -> Router {
    let file = |kind: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind)], text))
    };
    Router::new()
        .route("/v1/status", get(status))
        .route("/v1/history", get(history))
        .route("/v1/jobs", get(jobs))
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/openapi.json", get(async || Json(openapi::document())))
        .route("/", get(live_page))
        .route("/page.js", file("text/javascript; charset=utf-8", include_str!("page/page.js")))
        .route("/style.css", file("text/css; charset=utf-8", STYLE))
        .layer(map_response(with_policies))
        .with_state(shared)
}

async fn status(State(port): Port, uri: Uri) -> Answer<Json<Status>> {
    port.source.status(parameter(&uri, "node").as_deref()).map(Json).ok_or_else(no_such_node)
}

async fn history(State(port): Port, uri: Uri) -> Answer<Json<History>> {
    let (node, now_ms) = (parameter(&uri, "node"), now_ms());
    port.source.status(node.as_deref()).ok_or_else(no_such_node)?;
    let since_ms = number(&uri, "since_ms")?.unwrap_or(now_ms.saturating_sub(HISTORY_MS));
    Ok(Json(History { now_ms, samples: port.source.history(node.as_deref(), since_ms) }))
}

async fn jobs(State(port): Port) -> Json<Vec<JobStatus>> {
    *port.last_watched.lock() = Some(Instant::now());
    Json(port.source.jobs())
}

async fn metrics(State(port): Port) -> Answer<impl IntoResponse> {
    let status = port.source.status(None).ok_or_else(no_such_node)?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(&status)))
}

async fn live_page(State(port): Port, uri: Uri) -> Answer<Html<String>> {
    *port.last_watched.lock() = Some(Instant::now());
    let view = page::View { node: parameter(&uri, "node"), span_seconds: number(&uri, "span")? };
    page::render(&*port.source, &view, port.is_closing.load(Relaxed))
        .map(|page| Html(page.0))
        .ok_or_else(no_such_node)
}

fn no_such_node() -> (StatusCode, String) {
    (StatusCode::NOT_FOUND, "this port shows no node of that address\n".into())
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = uri.query()?.split('&').filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(key, _)| *key == name)?;
    Some(percent_decode_str(value).decode_utf8_lossy().into_owned())
}

fn number(uri: &Uri, name: &str) -> Answer<Option<u64>> {
    let parsed = parameter(uri, name).map(|text| text.parse()).transpose();
    parsed.map_err(|_| (StatusCode::BAD_REQUEST, format!("{name} must be a whole number\n")))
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
