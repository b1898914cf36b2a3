//! The live page. It is drawn here, whole; its script only fetches it again and notices silence.

mod jobs;
mod nodes;

use std::time::Duration;

use maud::{DOCTYPE, Markup, html};
use plimsoll_common::{
    history::{HISTORY_MS, SECOND_MS, Sample, now_ms},
    size::Size,
    status::{NodeStatus, PoolStatus},
    text::{count, digits, printable},
};

use self::nodes::Condition;
use super::{
    charts::{self, Axis},
    source::{Source, Status},
};

/// The stretches of time that the charts can show, in seconds.
const SPANS: [(u64, &str); 4] = [(60, "1 min"), (300, "5 min"), (900, "15 min"), (3600, "1 hour")];

/// What the address of the page asks for.
#[derive(Default)]
pub(super) struct View {
    pub node: Option<String>,
    /// Unset, the charts show all that there is.
    pub span_seconds: Option<u64>,
}

impl View {
    fn link(node: Option<&str>, span_seconds: Option<u64>) -> String {
        let node = node.map(|address| format!("node={address}"));
        let span = span_seconds.map(|seconds| format!("span={seconds}"));
        format!("./?{}", node.into_iter().chain(span).collect::<Vec<_>>().join("&"))
    }
}

/// `None` if there is no such node.
pub(super) fn render(source: &dyn Source, view: &View, is_closing: bool) -> Option<Markup> {
    let (node, now) = (view.node.as_deref(), now_ms());
    let status = source.status(node)?;
    let is_cluster = node.is_none() && !status.nodes.is_empty();
    let title = match (node, &status.total.node[..]) {
        _ if is_cluster => count(status.nodes.len() as u64, "node"),
        (Some(address), "") => address.to_owned(),
        (_, name) => printable(name),
    };
    let jobs = if node.is_none() { source.jobs() } else { Vec::new() };
    let is_stale = !status.nodes.is_empty() && status.nodes.iter().all(|node| !node.reachable);
    let samples = source.history(node, now.saturating_sub(HISTORY_MS));
    Some(html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Plimsoll" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="style.css";
                script src="page.js" defer {}
            }
            body {
                p #silence .notice.failed role="alert" hidden {}
                main data-closing[is_closing] {
                    (header(&title, &status, is_cluster, view))
                    (notices(&status, is_cluster))
                    div.figures.stale[is_stale] { (tiles(&status.total)) }
                    @if node.is_none() { (jobs::section(&jobs, now)) }
                    div.figures.stale[is_stale] { (history(&status.total, &samples, view, now)) }
                    @if is_cluster { (nodes::section(&status.nodes, view)) }
                    footer {
                        "Shaded stretches were scarce or exhausted. "
                        a href="v1/status" { "Status" } " · " a href="v1/jobs" { "Jobs" } " · "
                        a href="v1/history" { "History" } " · " a href="metrics" { "Metrics" } " · "
                        a href="openapi.json" { "OpenAPI" }
                    }
                }
            }
        }
    })
}

fn header(title: &str, status: &Status, is_cluster: bool, view: &View) -> Markup {
    let NodeStatus { cores, memory, config, .. } = &status.total;
    let (core_count, ram) = (count(cores.total.into(), "core"), Size(memory.total_bytes));
    html! {
        header {
            span.mark {}
            div {
                h1 { (title) }
                p.muted {
                    @if is_cluster {
                        (core_count) " · " (ram)
                    } @else if cores.total > 0 {
                        (core_count) " (" (cores.source) ") · " (ram) " (" (memory.source) ")"
                    }
                    @for glob in &config.overrides { " · override " code { (glob) } }
                    @if view.node.is_some() {
                        " · " a href=(View::link(None, view.span_seconds)) { "All nodes" }
                    }
                }
            }
            p #activity .badges {
                @match &status.nodes[..] {
                    all if is_cluster => (nodes::tally(all)),
                    [only] => (Condition::of_entry(only).badge()),
                    _ => (Condition::of(&status.total).badge()),
                }
            }
        }
    }
}

fn notices(status: &Status, is_cluster: bool) -> Markup {
    let silent = status.nodes.first().filter(|node| !is_cluster && !node.reachable);
    html! {
        @if let Some(node) = silent {
            p.notice.failed {
                "This node does not answer."
                @if let Some(age_ms) = node.age_ms { " Its figures are " (roughly(age_ms)) " old." }
            }
        }
        @if status.total.draining {
            p.notice.scarce { "This server is draining: it takes no more tasks, and stops when those that run have ended." }
        }
        @if status.total.config.reload_rejected {
            p.notice.scarce {
                "The last reload was rejected, so the settings from before it still hold. "
                code { "plimsoll status" } " says why."
            }
        }
    }
}

/// A row of figures, each with its name above it and a few words below.
pub fn tile_row(tiles: &[(&str, String, String)]) -> Markup {
    html! {
        dl.tiles {
            @for (name, value, detail) in tiles {
                div { dt { (name) } dd { b { (value) } span.muted { (detail) } } }
            }
        }
    }
}

fn tiles(status: &NodeStatus) -> Markup {
    let NodeStatus { tasks, measured, .. } = status;
    tile_row(&[
        (
            "Busy cores",
            format!("{} of {}", tasks.running, status.cores.total),
            format!("for {}", count(status.jobs.into(), "job")),
        ),
        (
            "Memory, measured",
            Size(measured.used_bytes).to_string(),
            format!("{} at peak", Size(measured.peak_bytes)),
        ),
        (
            "Tasks done",
            digits(tasks.completed),
            format!("{} failed, {} evicted", digits(tasks.failed), digits(tasks.evicted)),
        ),
        (
            "On disk",
            Size(status.scratch_bytes).to_string(),
            format!("{} spilled in all", Size(status.spilled_bytes)),
        ),
    ])
}

fn history(status: &NodeStatus, samples: &[Sample], view: &View, now: u64) -> Markup {
    let known_ms = samples.first().map_or(0, |first| now.saturating_sub(first.start_ms));
    let is_wanted = |seconds: u64| match view.span_seconds {
        Some(asked) => seconds >= asked,
        None => seconds * SECOND_MS >= known_ms,
    };
    let mut spans = SPANS.iter().map(|&(seconds, _)| seconds);
    let span = spans.find(|&seconds| is_wanted(seconds)).unwrap_or(HISTORY_MS / SECOND_MS);
    let ago = |seconds| format!("{} ago", humantime::format_duration(Duration::from_secs(seconds)));
    let axis = Axis {
        start_ms: now.saturating_sub(span * SECOND_MS),
        end_ms: now,
        labels: [ago(span), ago(span / 2), "now".into()],
    };
    let samples = &samples[samples.partition_point(|sample| sample.end_ms <= axis.start_ms)..];
    let pool = |name, purpose, pool: PoolStatus, of| {
        html! {
            div.heading {
                h3 { (name) } span.badge.(pool.state.name()) { (pool.state.name()) }
                span.muted { (purpose) }
                span.aside { (Size(pool.used_bytes)) " reserved" }
            }
            (charts::pool(&axis, samples, name, of))
        }
    };
    html! {
        section #history {
            div.heading {
                h2 { "Memory and cores" }
                nav.aside aria-label="Time shown" {
                    @for (seconds, label) in SPANS {
                        a href=(View::link(view.node.as_deref(), Some(seconds)))
                            aria-current=[(seconds == span).then_some("true")] { (label) }
                    }
                }
            }
            div.charts {
                div #buf .wide {
                    (pool("buf", "buffers, programs", status.pools.buf, |it| it.pools.buf))
                }
                div #shm { (pool("shm", "sorted runs", status.pools.shm, |it| it.pools.shm)) }
                div #cores {
                    div.heading { h3 { "Busy cores" } }
                    (charts::cores(&axis, samples))
                }
            }
        }
    }
}

/// `12s`, `3m 20s`.
fn roughly(millis: u64) -> String {
    humantime::format_duration(Duration::from_secs(millis / SECOND_MS)).to_string()
}
