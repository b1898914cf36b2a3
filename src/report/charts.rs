//! The report's charts. All share one time axis, and none draws more than its pixels can show.

use std::time::Duration;

use maud::{Markup, html};
use plimsoll_common::{
    size::Size,
    status::{PoolState, PoolStatus, Pools},
    summary::{AttemptResult, AttemptSummary, StepSummary},
};

use crate::terminal::time;

const WIDTH: f64 = 896.0;
const LABEL_WIDTH: f64 = 104.0;
const POOL_HEIGHT: f64 = 110.0;
const LINE_HEIGHT: f64 = 14.0;

/// From the start of the job to this time.
#[derive(Clone, Copy)]
pub(super) struct Axis(pub Duration);

impl Axis {
    fn x(self, at: Duration) -> f64 {
        round(WIDTH * at.div_duration_f64(self.0.max(Duration::from_micros(1))).min(1.0))
    }

    fn frame(self, label: &str, height: f64, content: Markup) -> Markup {
        let view = format!("0 0 {} {}", WIDTH + LABEL_WIDTH, height + 20.0);
        html! {
            svg viewBox=(view) role="img" aria-label=(label) {
                @for (quarter, anchor) in (0..).zip(["start", "middle", "middle", "middle", "end"]) {
                    @let x = WIDTH * f64::from(quarter) / 4.0;
                    line x1=(x) x2=(x) y2=(height) {}
                    text x=(x) y=(height + 16.0) text-anchor=(anchor) { (time(self.0 * quarter / 4)) }
                }
                line x2=(WIDTH) y1=(height) y2=(height) {}
                (content)
            }
        }
    }
}

/// One or more attempts, side by side in a lane.
struct Bar<'a> {
    first: &'a AttemptSummary,
    end: Duration,
    attempts: usize,
    spilled_bytes: u64,
}

pub(super) fn timeline(
    axis: Axis,
    attempts: Vec<&AttemptSummary>,
    steps: &[StepSummary],
) -> Markup {
    let mut keys: Vec<_> = attempts.iter().map(|attempt| tone(attempt)).collect();
    keys.sort_unstable();
    keys.dedup();
    keys.extend(attempts.iter().any(|attempt| attempt.spilled_bytes > 0).then_some("spilled"));
    let lanes = lanes(axis, attempts);
    let pitch = round((320.0 / lanes.len().max(1) as f64).clamp(3.0, 24.0));
    let height = round(pitch * 0.85);
    let bars = html! {
        @for (lane, bars) in lanes.iter().enumerate() {
            @for bar in bars {
                @let (x, y) = (axis.x(bar.first.start), round(lane as f64 * pitch));
                @let width = round((axis.x(bar.end) - x - 0.8).max(0.8));
                rect.task.(tone(bar.first)) x=(x) y=(y) width=(width) height=(height) rx="2" {
                    title { (caption(bar, &steps[bar.first.task.step.index()].name)) }
                }
                @if bar.spilled_bytes > 0 {
                    rect.spilled x=(x) y=(round(y + height * 0.82)) width=(width)
                        height=(round(height * 0.18)) {}
                }
            }
        }
    };
    html! {
        h3.heading { "Tasks" span.aside { @for key in keys { span.key.(key) { (key) } } } }
        (axis.frame("Tasks over time", pitch * lanes.len().max(1) as f64, bars))
    }
}

/// Each attempt takes the first free lane. Neighbours too short to tell apart share a bar.
fn lanes(axis: Axis, mut attempts: Vec<&AttemptSummary>) -> Vec<Vec<Bar<'_>>> {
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
                if axis.x(end) - axis.x(bar.first.start) < 4.0
                    && tone(bar.first) == tone(attempt) =>
            {
                bar.end = end;
                bar.attempts += 1;
                bar.spilled_bytes += spilled_bytes;
            }
            _ => lanes[index].push(Bar { first: attempt, end, attempts: 1, spilled_bytes }),
        }
    }
    lanes
}

fn tone(attempt: &AttemptSummary) -> &'static str {
    match attempt.result {
        AttemptResult::Done => attempt.kind.name(),
        AttemptResult::Failed => "failed",
        AttemptResult::Evicted => "evicted",
        AttemptResult::Cancelled => "cancelled",
    }
}

fn caption(bar: &Bar<'_>, step: &str) -> String {
    let others =
        if bar.attempts > 1 { format!(" and {} more", bar.attempts - 1) } else { "".into() };
    let (took, spilled) = (time(bar.end.saturating_sub(bar.first.start)), Size(bar.spilled_bytes));
    let step = if step.is_empty() { String::new() } else { format!("step {step}, ") };
    format!(
        "{step}task {}{others} ({}): {took}, {spilled} spilled",
        bar.first.task.id,
        tone(bar.first)
    )
}

/// A pool's use against its marks, shaded where it was scarce or exhausted.
pub(super) fn pool(
    axis: Axis,
    samples: &[(Duration, Pools)],
    choose: fn(&Pools) -> &PoolStatus,
) -> Markup {
    // The worst of each pixel, so that no peak is lost.
    let columns: Vec<(f64, u64, PoolState)> = samples
        .chunk_by(|a, b| axis.x(a.0) as u32 == axis.x(b.0) as u32)
        .map(|column| {
            let pools = || column.iter().map(|(_, pools)| choose(pools));
            let state = pools().map(|pool| pool.state).max().unwrap_or(PoolState::Normal);
            (axis.x(column[0].0), pools().map(|pool| pool.used_bytes).max().unwrap_or(0), state)
        })
        .collect();
    let (Some((_, last)), Some(first)) = (samples.last(), columns.first()) else {
        return html! { p.muted { "The job ended before a sample was taken." } };
    };
    let last = choose(last);
    let top = columns.iter().map(|column| column.1).fold(last.max_bytes.max(1), u64::max);
    let y = |bytes: u64| round(POOL_HEIGHT * (1.0 - bytes as f64 / (top as f64 * 1.06)));
    let points: String = columns.iter().map(|(x, used, _)| format!("{x},{} ", y(*used))).collect();
    let end = columns[columns.len() - 1].0;
    let marks = [("max", last.max_bytes), ("high", last.high_bytes), ("low", last.low_bytes)];
    let marks = marks.into_iter().scan(f64::MIN, |label_y, (name, bytes)| {
        *label_y = (y(bytes) + 4.0).max(*label_y + LINE_HEIGHT);
        Some((name, bytes, round(*label_y)))
    });
    let stretches: Vec<_> = columns.chunk_by(|a, b| a.2 == b.2).map(|stretch| stretch[0]).collect();
    let content = html! {
        @for (index, &(x, _, state)) in stretches.iter().enumerate() {
            @if state != PoolState::Normal {
                @let until = stretches.get(index + 1).map_or(end, |next| next.0);
                rect.band.(state.name()) x=(x) width=(round(until - x)) height=(POOL_HEIGHT) {
                    title { (state.name()) }
                }
            }
        }
        polygon.use points=(format!("{},{POOL_HEIGHT} {points}{end},{POOL_HEIGHT}", first.0)) {}
        polyline.edge points=(points) {}
        @for (name, bytes, label_y) in marks {
            g.limit.(name) {
                line x2=(WIDTH) y1=(y(bytes)) y2=(y(bytes)) {}
                text x=(WIDTH + 8.0) y=(label_y) { (name) " " (Size(bytes)) }
            }
        }
    };
    axis.frame("A pool's use against its marks", POOL_HEIGHT, content)
}

fn round(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}
