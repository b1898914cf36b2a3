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
    size::Size,
    step::{Aggregate, Mapper, Reducer, StepSpec, Target},
    summary::{AttemptSummary, JobSummary, NodeSummary},
};
use plimsoll_taskserver::http::STYLE;
use plimsoll_worker::describe;

use crate::{
    side_file::{Kind, SideFile},
    terminal::{count, printable, time},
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

pub fn write(file: &SideFile<'_>, spec: &StepSpec, job: &JobSummary) -> Result<()> {
    file.write(page(spec, job).0.as_bytes()).context(|| "the job succeeded, but its report failed")
}

fn page(spec: &StepSpec, job: &JobSummary) -> Markup {
    let output = match &spec.output.target {
        Target::Folder { location, .. } | Target::File(location) => {
            printable(&location.to_string())
        }
        Target::Stdout | Target::Unwritten(_) => "standard output".into(),
    };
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
                (tiles(job))
                (advice::section(spec, job))
                @for (index, (node, attempts)) in job.nodes.iter().zip(attempts).enumerate() {
                    (node_section(job, node, attempts, index < OPEN_NODES))
                }
                (partitions(job))
                (counters(job))
                (description(spec))
            }
        }
    }
}

fn tiles(job: &JobSummary) -> Markup {
    let counters = &job.last_step().counters;
    let size = |bytes| Size(bytes).to_string();
    let fullest = job.fullest_node();
    let tiles = [
        ("Time", time(job.elapsed), count(job.attempts.len() as u64, "attempt")),
        ("Input", size(counters.input_bytes), count(job.last_step().map_tasks, "map task")),
        ("Shuffled", size(counters.run_bytes), count(counters.mapped_records, "record")),
        ("Spilled", size(counters.spilled_bytes), "runs written to disk".into()),
        ("Output", size(counters.output_bytes), count(job.last_step().parts.len() as u64, "part")),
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
                (charts::timeline(axis, attempts))
                h3 { "buf " span.muted { "buffers, tables and programs" } }
                (charts::pool(axis, &node.samples, |pools| &pools.buf))
                h3 { "shm " span.muted { "runs that wait for their Shuffle" } }
                (charts::pool(axis, &node.samples, |pools| &pools.shm))
            }
        }
    }
}

fn partitions(job: &JobSummary) -> Markup {
    let mut parts: Vec<_> =
        job.last_step().parts.iter().filter(|part| part.input_bytes > 0).collect();
    parts.sort_by_key(|part| Reverse(part.input_bytes));
    let Some(heaviest) = parts.first() else { return html! {} };
    html! {
        section #partitions {
            div.heading {
                h2 { "Heaviest partitions" }
                span.aside { (parts.len().min(HEAVIEST_PARTS)) " of " (job.last_step().parts.len()) }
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

fn counters(job: &JobSummary) -> Markup {
    html! {
        @if !job.last_step().counters.user.is_empty() {
            section #counters {
                h2 { "Counters" }
                table {
                    @for (group, values) in &job.last_step().counters.user {
                        @for (name, value) in values {
                            tr { th { (printable(group)) } td { (printable(name)) } td.number { (value) } }
                        }
                    }
                }
            }
        }
    }
}

fn description(spec: &StepSpec) -> Markup {
    let inputs = &spec.input.locations;
    let mut rows: Vec<_> =
        inputs.iter().take(LISTED_INPUTS).map(|it| ("Input", printable(&it.to_string()))).collect();
    if inputs.len() > LISTED_INPUTS {
        rows.push(("Input", format!("and {} more", inputs.len() - LISTED_INPUTS)));
    }
    rows.push((
        "Mapper",
        match &spec.mapper {
            Mapper::Identity => "@identity".into(),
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
                Reducer::First => "@first".into(),
                Reducer::Aggregate(Aggregate::Count) => "@count".into(),
                Reducer::Aggregate(Aggregate::Sum(_)) => "@sum".into(),
                Reducer::Aggregate(Aggregate::Min(_)) => "@min".into(),
                Reducer::Aggregate(Aggregate::Max(_)) => "@max".into(),
                Reducer::Program(command) => describe(command),
            },
        ));
    }
    html! {
        section #job {
            h2 { "Job" }
            table { @for (name, text) in rows { tr { th { (name) } td { code { (text) } } } } }
        }
    }
}
