//! What the report says of each step: its sizes, keys, partitions, counters and programs.

use maud::{Markup, html};
use plimsoll_common::{
    size::Size,
    summary::StepSummary,
    text::{count, digits, printable},
};

use super::{HOTTEST_KEYS, lines};

pub(super) fn table(steps: &[StepSummary]) -> Markup {
    html! {
        section #steps {
            h2 { "Steps" }
            div.scroll { table {
                tr {
                    th { "Step" } th.optional { "From" } th.number { "Read" } th.number { "Shuffled" }
                    th.number.optional { "Spilled" } th.number { "Result" }
                }
                @for StepSummary { name, counters, outline, .. } in steps {
                    tr {
                        td { (if name.is_empty() { "write" } else { name.trim_start_matches(':') }) }
                        td.optional { (outline.from.join(", ")) }
                        td.number { (Size(counters.input_bytes)) }
                        td.number { (Size(counters.run_bytes)) }
                        td.number.optional { (Size(counters.spilled_bytes)) }
                        td.number { (Size(counters.output_bytes)) }
                    }
                }
            } }
        }
    }
}

/// A section that each step may have.
fn section(id: &str, title: &str, step: &StepSummary, aside: &str, content: Markup) -> Markup {
    let is_named = !step.name.is_empty();
    html! {
        section id={ (id) @if is_named { "-" (step.name) } } {
            div.heading {
                h2 { (title) @if is_named { " of " (step.name) } }
                span.aside { (aside) }
            }
            (content)
        }
    }
}

pub(super) fn hot_keys(step: &StepSummary) -> Markup {
    let keys = &step.usage.hot_keys;
    if keys.shares().next().is_none() {
        return html! {};
    }
    let content = html! {
        table {
            tr { th { "Key" } th.number.optional { "Records" } th.number { "Share" } td.share {} }
            @for (key, share) in keys.shares().take(HOTTEST_KEYS) {
                tr {
                    td { @if key.text.is_empty() { span.muted { "the empty key" } } code { (printable(&key.text)) } }
                    td.number.optional { (digits(key.records)) }
                    td.number { (format!("{:.0}%", 100.0 * share)) }
                    td.share { progress value=(format!("{share:.3}")) aria-hidden="true" {} }
                }
            }
        }
    };
    let aside = format!("estimated from samples of {}", count(keys.records, "record"));
    section("keys", "Hottest keys", step, &aside, content)
}

/// A brief summary has only the heaviest parts, and those first.
pub(super) fn partitions(step: &StepSummary) -> Markup {
    let parts: Vec<_> = step.parts.iter().filter(|part| part.input_bytes > 0).collect();
    let Some(heaviest) = parts.first().filter(|_| step.outline.partitions.is_some()) else {
        return html! {};
    };
    let content = html! {
        div.scroll { table {
            tr {
                th { "Part" } th.number { "Records" } th.number { "Read" } td.share.optional {}
                th.number { "Written" } th.optional { "First record" }
            }
            @for part in &parts {
                tr {
                    td { (format!("{:05}", part.number)) }
                    td.number { (digits(part.records)) }
                    td.number { (Size(part.input_bytes)) }
                    td.share.optional { progress max=(heaviest.input_bytes) value=(part.input_bytes) aria-hidden="true" {} }
                    td.number { (Size(part.output_bytes)) }
                    td.optional { code { (printable(&String::from_utf8_lossy(&part.first_record))) } }
                }
            }
        } }
    };
    let aside = format!("{} of {}", parts.len(), step.outline.partitions.unwrap_or(0));
    section("partitions", "Heaviest partitions", step, &aside, content)
}

pub(super) fn counters(step: &StepSummary) -> Markup {
    if step.counters.user.is_empty() {
        return html! {};
    }
    let content = html! {
        table {
            @for (group, values) in &step.counters.user {
                @for (name, value) in values {
                    tr { th { (printable(group)) } td { (printable(name)) } td.number { (value) } }
                }
            }
        }
    };
    section("counters", "Counters", step, "", content)
}

pub(super) fn description(step: &StepSummary) -> Markup {
    let content = html! {
        dl.facts {
            @for source in &step.outline.from { dt { "From" } dd { code { (source) } } }
            @for (name, text) in &step.outline.description { dt { (name) } dd { code { (lines(text)) } } }
            @if let Some(output) = &step.output { dt { "Output" } dd { code { (printable(&output.to_string())) } } }
        }
    };
    section("job", "Inputs and programs", step, "", content)
}
