//! A node's attempts over time. It draws no more than its pixels can show.

use std::{collections::BTreeMap, time::Duration};

use maud::{Markup, html};
use plimsoll_common::{
    size::Size,
    summary::{AttemptResult, AttemptSummary, StepSummary},
    text::{digits, time},
};
use plimsoll_taskserver::http::charts::{Axis, round};

/// One or more attempts, side by side in a lane.
struct Bar<'a> {
    first: &'a AttemptSummary,
    end: Duration,
    attempts: u32,
    spilled_bytes: u64,
}

fn x(axis: &Axis, at: Duration) -> f64 {
    axis.x(at.as_millis() as u64)
}

pub(super) fn draw(axis: &Axis, attempts: Vec<&AttemptSummary>, steps: &[StepSummary]) -> Markup {
    let mut counts = BTreeMap::<_, u64>::new();
    for attempt in &attempts {
        *counts.entry(tone(attempt)).or_default() += u64::from(attempt.count);
    }
    let has_spills = attempts.iter().any(|attempt| attempt.spilled_bytes > 0);
    let lanes = lanes(axis, attempts);
    let pitch = round((320.0 / lanes.len().max(1) as f64).clamp(3.0, 24.0));
    let height = round(pitch * 0.85);
    let bars = html! {
        @for (lane, bars) in lanes.iter().enumerate() {
            @for bar in bars {
                @let width = round((x(axis, bar.end) - x(axis, bar.first.start) - 1.5).max(1.5));
                @let (x, y) = (x(axis, bar.first.start), round(lane as f64 * pitch));
                rect.task.(tone(bar.first)) x=(x) y=(y) width=(width) height=(height) {
                    title { (caption(bar, steps)) }
                }
                @if bar.spilled_bytes > 0 {
                    rect.spilled x=(x) y=(round(y + height * 0.82)) width=(width)
                        height=(round(height * 0.18)) {}
                }
            }
        }
    };
    html! {
        (axis.frame("Tasks over time", pitch * lanes.len().max(1) as f64, bars))
        p.legend {
            @for (tone, count) in counts { span.key.(tone) { (digits(count)) " " (tone) } }
            @if has_spills { span.key.spilled { "spilled" } }
        }
    }
}

/// Each attempt takes the first free lane. Neighbours too short to tell apart share a bar.
fn lanes<'a>(axis: &Axis, mut attempts: Vec<&'a AttemptSummary>) -> Vec<Vec<Bar<'a>>> {
    attempts.sort_by_key(|attempt| attempt.start);
    let mut lanes = Vec::<Vec<Bar<'_>>>::new();
    for attempt in attempts {
        let is_free = |lane: &Vec<Bar<'_>>| lane.last().is_none_or(|bar| bar.end <= attempt.start);
        let index = lanes.iter().position(is_free).unwrap_or_else(|| {
            lanes.push(Vec::new());
            lanes.len() - 1
        });
        let (end, spilled_bytes) = (attempt.end, attempt.spilled_bytes);
        match lanes[index].last_mut() {
            Some(bar)
                if x(axis, end) - x(axis, bar.first.start) < 4.0
                    && tone(bar.first) == tone(attempt) =>
            {
                bar.end = end;
                bar.attempts += attempt.count;
                bar.spilled_bytes += spilled_bytes;
            }
            _ => lanes[index].push(Bar {
                first: attempt,
                end,
                attempts: attempt.count,
                spilled_bytes,
            }),
        }
    }
    lanes
}

fn tone(attempt: &AttemptSummary) -> &'static str {
    match attempt.result {
        AttemptResult::Done => attempt.task.kind.name(),
        AttemptResult::Failed => "failed",
        AttemptResult::Evicted => "evicted",
        AttemptResult::Cancelled => "cancelled",
        AttemptResult::Lost => "lost",
        AttemptResult::Unfinished => "unfinished",
    }
}

fn caption(bar: &Bar<'_>, steps: &[StepSummary]) -> String {
    let others =
        if bar.attempts > 1 { format!(" and {} more", bar.attempts - 1) } else { "".into() };
    let (took, spilled) = (time(bar.end.saturating_sub(bar.first.start)), Size(bar.spilled_bytes));
    let step = steps.get(bar.first.task.step.index()).map_or("", |step| &step.name);
    format!(
        "{}{others} ({}): {took}, {spilled} spilled",
        bar.first.task.in_step(step),
        tone(bar.first)
    )
}
