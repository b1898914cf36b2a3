//! `--report`: one self-contained page about a finished job.
//!
//! It has no script, and the templates escape all they are given, so commands and keys stay text.

mod advice;
mod charts;

use std::cmp::Reverse;

use bstr::ByteSlice;
use indicatif::HumanCount;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plimsoll_common::{
    Context, Result,
    pipeline::{Pipeline, Step},
    size::Size,
    step::{Aggregate, Mapper, Reducer},
    summary::{AttemptSummary, Counters, JobSummary, NodeSummary, StepSummary},
};
use plimsoll_taskserver::http::STYLE;
use plimsoll_worker::describe;

use crate::{
    side_file::{Kind, SideFile},
    terminal::{count, printable, summary::outputs, time},
};

const HEAVIEST_PARTS: usize = 10;
const LISTED_INPUTS: usize = 10;
/// Nodes beyond these start folded.
const OPEN_NODES: usize = 4;

const TITLE_END: &str = " · Plimsoll report";

pub const KIND: Kind = Kind { name: "a report", recognises: is_report };

fn is_report(head: &[u8]) -> bool {
    head.starts_with(DOCTYPE.0.as_bytes()) && head.contains_str(format!("{TITLE_END}</title>"))
}

pub fn write(file: &SideFile<'_>, pipeline: &Pipeline, job: &JobSummary) -> Result<()> {
    file.write(page(pipeline, job).0.as_bytes())
        .context(|| "the job succeeded, but its report failed")
}

fn page(pipeline: &Pipeline, job: &JobSummary) -> Markup {
    let mut output =
        outputs(pipeline.steps().filter_map(|(_, step)| step.spec.output.target.location()));
    if output.is_empty() {
        output = "standard output".into();
    }
    let mut attempts = vec![Vec::new(); job.nodes.len()];
    for attempt in &job.attempts {
        attempts[attempt.node].push(attempt);
    }
    let cores = job.nodes.iter().map(|node| u64::from(node.cores)).sum();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { (output) (TITLE_END) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    span.mark {}
                    div {
                        h1 { (output) }
                        p.muted {
                            "Plimsoll job report · " (count(job.nodes.len() as u64, "node"))
                            " · " (count(cores, "core"))
                        }
                    }
                }
                (tiles(pipeline, job))
                @if job.steps.len() > 1 { (steps(pipeline, job)) }
                (advice::section(pipeline, job))
                @for (index, (node, attempts)) in job.nodes.iter().zip(attempts).enumerate() {
                    (node_section(job, node, attempts, index < OPEN_NODES))
                }
                @for ((_, step), summary) in pipeline.steps().zip(&job.steps) {
                    (partitions(summary))
                    (counters(summary))
                    (description(step))
                }
            }
        }
    }
}

fn tiles(pipeline: &Pipeline, job: &JobSummary) -> Markup {
    // What one step hands to another is neither input nor output of the job.
    let (mut counters, mut map_tasks, mut parts) = (Counters::default(), 0, 0);
    for ((_, step), summary) in pipeline.steps().zip(&job.steps) {
        let mut own = summary.counters.clone();
        for source in job.steps.iter().filter(|source| step.from.contains(&source.name)) {
            own.input_bytes = own.input_bytes.saturating_sub(source.counters.output_bytes);
        }
        if step.spec.input.locations.is_empty() {
            own.input_bytes = 0;
        } else {
            map_tasks += summary.map_tasks;
        }
        if step.spec.output.target.is_written() {
            parts += summary.parts.len() as u64;
        } else {
            own.output_bytes = 0;
        }
        counters.add(&own);
    }
    let size = |bytes| Size(bytes).to_string();
    let fullest = job.fullest_node();
    let tiles = [
        ("Time", time(job.elapsed), count(job.attempts.len() as u64, "attempt")),
        ("Input", size(counters.input_bytes), count(map_tasks, "map task")),
        ("Shuffled", size(counters.run_bytes), count(counters.mapped_records, "record")),
        ("Spilled", size(counters.spilled_bytes), "runs written to disk".into()),
        ("Output", size(counters.output_bytes), count(parts, "part")),
        (
            "Peak memory",
            size(fullest.map_or(0, |node| node.peak_bytes)),
            format!("of {}", Size(fullest.map_or(0, |node| node.memory_bytes))),
        ),
    ];
    html! {
        dl.tiles {
            @for (name, value, detail) in tiles {
                div { dt { (name) } dd { b { (value) } span.muted { (detail) } } }
            }
        }
    }
}

fn steps(pipeline: &Pipeline, job: &JobSummary) -> Markup {
    html! {
        section #steps {
            h2 { "Steps" }
            table {
                tr {
                    th { "Step" } th { "From" } th.number { "Read" } th.number { "Shuffled" }
                    th.number { "Spilled" } th.number { "Result" } th { "Output" }
                }
                @for ((_, step), summary) in pipeline.steps().zip(&job.steps) {
                    @let counters = &summary.counters;
                    tr {
                        td { (step.name) }
                        td { (step.from.join(", ")) }
                        td.number { (Size(counters.input_bytes)) }
                        td.number { (Size(counters.run_bytes)) }
                        td.number { (Size(counters.spilled_bytes)) }
                        td.number { (Size(counters.output_bytes)) }
                        td { code { (outputs(summary.output.iter())) } }
                    }
                }
            }
        }
    }
}

/// The id of a section that each step has.
fn anchor(section: &str, step: &str) -> String {
    if step.is_empty() { section.into() } else { format!("{section}-{step}") }
}

fn node_section(
    job: &JobSummary,
    node: &NodeSummary,
    attempts: Vec<&AttemptSummary>,
    open: bool,
) -> Markup {
    let axis = charts::Axis(job.elapsed);
    let spilled = Size(attempts.iter().map(|attempt| attempt.spilled_bytes).sum());
    html! {
        section.node {
            details open[open] {
                summary.heading {
                    h2 { (printable(&node.name)) }
                    span.muted { (count(node.cores.into(), "core")) " · " (Size(node.memory_bytes)) }
                    span.aside { (Size(node.peak_bytes)) " at peak · " (spilled) " spilled" }
                }
                (charts::timeline(axis, attempts, &job.steps))
                h3 { "buf " span.muted { "buffers, tables and programs" } }
                (charts::pool(axis, &node.samples, |pools| &pools.buf))
                h3 { "shm " span.muted { "runs that wait for their Shuffle" } }
                (charts::pool(axis, &node.samples, |pools| &pools.shm))
            }
        }
    }
}

fn partitions(step: &StepSummary) -> Markup {
    let mut parts: Vec<_> = step.parts.iter().filter(|part| part.input_bytes > 0).collect();
    parts.sort_by_key(|part| Reverse(part.input_bytes));
    let Some(heaviest) = parts.first() else { return html! {} };
    html! {
        section id=(anchor("partitions", &step.name)) {
            div.heading {
                h2 { "Heaviest partitions" @if !step.name.is_empty() { " of " (step.name) } }
                span.aside { (parts.len().min(HEAVIEST_PARTS)) " of " (step.parts.len()) }
            }
            table {
                tr {
                    th { "Part" } th.number { "Records" } th.number { "Read" } th.share {}
                    th.number { "Written" } td.muted { "First record" }
                }
                @for part in parts.iter().take(HEAVIEST_PARTS) {
                    @let percent = 100.0 * part.input_bytes as f64 / heaviest.input_bytes as f64;
                    tr {
                        td { (format!("{:05}", part.number)) }
                        td.number { (HumanCount(part.records)) }
                        td.number { (Size(part.input_bytes)) }
                        td.share { div style=(format!("width:{percent:.1}%")) {} }
                        td.number { (Size(part.output_bytes)) }
                        td { code { (printable(&String::from_utf8_lossy(&part.first_record))) } }
                    }
                }
            }
        }
    }
}

fn counters(step: &StepSummary) -> Markup {
    html! {
        @if !step.counters.user.is_empty() {
            section id=(anchor("counters", &step.name)) {
                h2 { "Counters" @if !step.name.is_empty() { " of " (step.name) } }
                table {
                    @for (group, values) in &step.counters.user {
                        @for (name, value) in values {
                            tr { th { (printable(group)) } td { (printable(name)) } td.number { (value) } }
                        }
                    }
                }
            }
        }
    }
}

fn description(step: &Step) -> Markup {
    let (spec, inputs) = (&step.spec, &step.spec.input.locations);
    let mut rows: Vec<_> = step.from.iter().map(|source| ("From", source.clone())).collect();
    for input in inputs.iter().take(LISTED_INPUTS) {
        rows.push(("Input", printable(&input.to_string())));
    }
    if inputs.len() > LISTED_INPUTS {
        rows.push(("Input", format!("and {} more", inputs.len() - LISTED_INPUTS)));
    }
    rows.push((
        "Mapper",
        match &spec.mapper {
            Mapper::Identity => "@identity".into(),
            Mapper::Keyed(_) => "built in".into(),
            Mapper::Words => "@words".into(),
            Mapper::Program(command) => describe(command),
        },
    ));
    if let Some(shuffle) = &spec.shuffle {
        rows.extend(shuffle.combiner.as_ref().map(|command| ("Combiner", describe(command))));
        rows.push((
            "Reducer",
            match &shuffle.reducer {
                Reducer::Identity => "@identity".into(),
                Reducer::Deferred(_) | Reducer::Repeats | Reducer::Join(_) => "built in".into(),
                Reducer::First => "@first".into(),
                Reducer::Aggregate(Aggregate::Count) => "@count".into(),
                Reducer::Aggregate(Aggregate::Sum(_)) => "@sum".into(),
                Reducer::Aggregate(Aggregate::Min(_)) => "@min".into(),
                Reducer::Aggregate(Aggregate::Max(_)) => "@max".into(),
                Reducer::Aggregate(Aggregate::Table(totals)) => {
                    let names =
                        totals.columns.iter().map(|total| format!("@{}", total.kind.name()));
                    names.collect::<Vec<_>>().join(", ")
                }
                Reducer::Program(command) => describe(command),
            },
        ));
    }
    html! {
        section id=(anchor("job", &step.name)) {
            h2 { @if step.name.is_empty() { "Job" } @else { "Step " (step.name) } }
            table { @for (name, text) in rows { tr { th { (name) } td { code { (text) } } } } }
        }
    }
}
