//! The report: one self-contained page about a job, however it ended.
//!
//! It has no script, and the templates escape all they are given, so commands and keys stay text.

pub mod advice;
mod steps;
mod timeline;
mod trouble;

use bstr::ByteSlice;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plimsoll_common::{
    progress::JobState,
    size::Size,
    summary::{AttemptSummary, JobSummary, NodeSummary},
    text::{count, printable, time},
};
use plimsoll_planner::record::{JobAccount, JobRecord};
use plimsoll_taskserver::http::{
    STYLE,
    charts::{self, Axis},
    tile_row,
};

use crate::side_file::Kind;

pub const HOTTEST_KEYS: usize = 10;
/// Nodes beyond these start folded.
const OPEN_NODES: usize = 2;

const TITLE_END: &str = " · Plimsoll report";

pub const KIND: Kind = Kind { name: "a report", recognises: is_report };

fn is_report(head: &[u8]) -> bool {
    head.starts_with(DOCTYPE.0.as_bytes()) && head.contains_str(format!("{TITLE_END}</title>"))
}

pub fn page(account: &JobAccount) -> String {
    let JobAccount { record, summary: job } = account;
    let mut attempts = vec![Vec::new(); job.nodes.len()];
    for attempt in &job.attempts {
        if let Some(own) = attempts.get_mut(attempt.node) {
            own.push(attempt);
        }
    }
    let steps = job.outer_steps();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { (printable(&record.status.name)) " " (record.status.id) (TITLE_END) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                (header(record, job))
                (outcome(record, job))
                @if !job.steps.is_empty() {
                    (tiles(record, job))
                    (advice_section(account))
                }
                (trouble::failures(record, job))
                (trouble::events(record, job))
                @if job.steps.len() > 1 { (steps::table(&job.steps)) }
                @for step in &steps { (steps::hot_keys(step)) }
                @for (index, (node, attempts)) in job.nodes.iter().zip(attempts).enumerate() {
                    (node_section(job, node, attempts, index < OPEN_NODES))
                }
                @for step in &steps {
                    (steps::partitions(step))
                    (steps::counters(step))
                    (steps::description(step))
                }
            }
        }
    };
    page.0
}

fn header(record: &JobRecord, job: &JobSummary) -> Markup {
    let status = &record.status;
    let started = humantime::format_rfc3339_seconds(status.started()).to_string();
    html! {
        header {
            span.mark {}
            div {
                h1 { (printable(&status.name)) " " code.muted { (status.id) } }
                p.muted {
                    "Started " time datetime=(started) { (started.replace('T', " ").replace('Z', " UTC")) }
                    @if !record.user.is_empty() {
                        " by " (printable(&record.user)) " on " (printable(&record.host))
                    }
                    @if !job.nodes.is_empty() {
                        " · " (count(job.nodes.len() as u64, "node")) " · " (count(job.cores(), "core"))
                    }
                }
            }
            span #state .badge.(status.state.name()) { (status.state.name()) }
        }
    }
}

fn outcome(record: &JobRecord, job: &JobSummary) -> Markup {
    let so_far = format!("The figures are those of its first {}.", time(job.elapsed));
    html! {
        @if let Some(error) = &record.error {
            pre #error .notice.(record.status.state.name()) { (lines(error)) }
        }
        @match record.status.state {
            JobState::Killed => p.notice.killed { "The job's process ended without a word, as after SIGKILL or a loss of power. " (so_far) },
            JobState::Running => p.notice.running { "The job was still running when this was written. " (so_far) },
            _ if job.was_current => p.notice.succeeded { "Every output was complete and current, so nothing ran." },
            _ => {},
        }
        section #command {
            div.heading {
                h2 { "Command" }
                @if !record.folder.is_empty() { span.muted { "in " code { (printable(&record.folder)) } } }
            }
            pre { (lines(&record.command)) }
        }
    }
}

/// Others' text of several lines.
fn lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

fn tiles(record: &JobRecord, job: &JobSummary) -> Markup {
    let (totals, fullest) = (job.totals(), job.fullest_node());
    let size = |bytes| Size(bytes).to_string();
    let mut tiles = vec![
        ("Time", time(record.status.elapsed()), count(job.attempt_count, "attempt")),
        ("Input", size(totals.input_bytes), count(totals.map_tasks, "map task")),
    ];
    let mut output = count(totals.parts, "part");
    if job.steps.iter().any(|step| step.outline.has_shuffle) {
        tiles.push((
            "Shuffled",
            size(totals.shuffled_bytes),
            count(totals.shuffled_records, "record"),
        ));
        tiles.push(("Spilled", size(totals.spilled_bytes), "of runs, to disk".into()));
    } else if let [only] = &job.steps[..] {
        output = format!("{} in {output}", count(only.counters.mapped_records, "record"));
    }
    if record.status.state != JobState::Succeeded {
        output = "not published".into();
    } else if totals.parts == 0 && totals.output_bytes > 0 {
        output = "as one stream".into();
    }
    tiles.push(("Output", size(totals.output_bytes), output));
    tiles.push((
        "Peak memory",
        size(fullest.map_or(0, |node| node.peak_bytes)),
        format!("measured, of {}", Size(fullest.map_or(0, |node| node.memory.total_bytes))),
    ));
    tile_row(&tiles)
}

fn advice_section(account: &JobAccount) -> Markup {
    let advice = advice::for_job(account);
    html! {
        @if !advice.is_empty() || account.record.status.state == JobState::Succeeded {
            section #advice {
                h2 { "Advice" }
                @if advice.is_empty() { p.muted { "No setting is seen to have cost time." } }
                @else {
                    ul {
                        @for advice in advice {
                            li {
                                b { (advice.symptom) } " "
                                @for (index, text) in advice.remedy.split('`').enumerate() {
                                    @if index % 2 == 1 { code { (text) } } @else { (text) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn node_section(
    job: &JobSummary,
    node: &NodeSummary,
    attempts: Vec<&AttemptSummary>,
    open: bool,
) -> Markup {
    let labels = ["start".into(), time(job.elapsed / 2), time(job.elapsed)];
    let axis = Axis { start_ms: 0, end_ms: job.elapsed.as_millis() as u64, labels };
    let is_lost = job.lost_nodes.iter().any(|lost| lost.name == node.name);
    html! {
        section.node {
            details open[open] {
                summary {
                    h2 { (printable(&node.name)) }
                    @if is_lost { span.badge.lost { "was lost" } " " }
                    span.muted {
                        (count(node.cores.into(), "core")) " · " (Size(node.memory.total_bytes))
                        " · " (Size(node.peak_bytes)) " measured at peak"
                    }
                }
                div.charts {
                    div.wide { h3 { "Tasks" } (timeline::draw(&axis, attempts, &job.steps)) }
                    div {
                        h3 { "buf " span.muted { "reserved for buffers and programs" } }
                        (charts::pool(&axis, &node.samples, "buf", |it| it.pools.buf))
                    }
                    div {
                        h3 { "shm " span.muted { "reserved for sorted runs" } }
                        (charts::pool(&axis, &node.samples, "shm", |it| it.pools.shm))
                    }
                }
            }
        }
    }
}
