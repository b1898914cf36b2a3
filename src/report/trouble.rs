//! What went wrong or out of the ordinary: failed attempts, lost nodes, resumed work and warnings.

use maud::{Markup, html};
use plimsoll_common::{
    summary::{Failure, JobSummary},
    text::{count, printable, time},
};
use plimsoll_planner::record::JobRecord;

use super::lines;

/// Failures beyond these start folded.
const OPEN_FAILURES: usize = 5;

pub(super) fn failures(record: &JobRecord, job: &JobSummary) -> Markup {
    let (first, others) = job.failures.split_at(job.failures.len().min(OPEN_FAILURES));
    let unlisted = job.failed_attempts.saturating_sub(job.failures.len() as u64);
    html! {
        @if !first.is_empty() {
            section #failures {
                div.heading {
                    h2 { (count(job.failed_attempts, "failed attempt")) }
                    span.aside { code { "plimsoll logs " (record.status.id) " TASK" } " has each task's standard error" }
                }
                @for each in first { (failure(each)) }
                @if !others.is_empty() {
                    article { details {
                        summary { (others.len()) " more" @if unlisted > 0 { ", and " (unlisted) " that are not listed" } }
                        @for each in others { (failure(each)) }
                    } }
                }
            }
        }
    }
}

fn failure(failure: &Failure) -> Markup {
    html! {
        article {
            div.heading {
                h3 { (failure.task) }
                span.muted { "on " (printable(&failure.node)) ", at " (time(failure.at)) }
            }
            dl.facts {
                @for input in &failure.inputs { dt { "Input" } dd { code { (printable(input)) } } }
                dt { "Cause" } dd { pre { (lines(&failure.cause)) } }
            }
        }
    }
}

pub(super) fn events(record: &JobRecord, job: &JobSummary) -> Markup {
    let bad_records = job.totals().bad_records;
    let is_plain = job.resumed_tasks == 0 && job.lost_nodes.is_empty() && bad_records == 0;
    html! {
        @if !is_plain || !record.warnings.is_empty() {
            section #events {
                h2 { "Events" }
                dl.facts {
                    @if job.resumed_tasks > 0 {
                        dt { "Resumed" }
                        dd { (count(job.resumed_tasks, "task")) " that an earlier run had finished" }
                    }
                    @for node in &job.lost_nodes {
                        dt { "Lost node" }
                        dd { b { (printable(&node.name)) } ", at " (time(node.at)) ": " (printable(node.cause.trim_start_matches(&format!("{}: ", node.name)))) }
                    }
                    @if bad_records > 0 { dt { "Set aside" } dd { (count(bad_records, "bad record")) } }
                    @for (at, warning) in &record.warnings { dt { (time(*at)) } dd { (printable(warning)) } }
                }
            }
        }
    }
}
