//! The charts of the live page and of reports. They need no script, and fit any width.
//!
//! Shapes are drawn in a box that stretches. Text lies outside of it, and so keeps its size.

use std::fmt::Write;

use maud::{Markup, html};
use plimsoll_common::{
    history::Sample,
    size::Size,
    status::{PoolState, PoolStatus},
    text::count,
};

/// The width of the box, in its own units.
pub const WIDTH: f64 = 1000.0;
const POOL_HEIGHT: f64 = 110.0;
const LABELS_HEIGHT: f64 = 22.0;
/// The highest line stays clear of the chart's edge.
const HEADROOM: f64 = 1.06;

pub struct Axis {
    pub start_ms: u64,
    pub end_ms: u64,
    /// For the start, the middle and the end.
    pub labels: [String; 3],
}

impl Axis {
    pub fn x(&self, time_ms: u64) -> f64 {
        let span_ms = self.end_ms.saturating_sub(self.start_ms).max(1);
        round(WIDTH * (time_ms.saturating_sub(self.start_ms) as f64 / span_ms as f64).min(1.0))
    }

    /// `content` is drawn in a box of [`WIDTH`] by `height`. `label` is for those who cannot see it.
    pub fn frame(&self, label: &str, height: f64, content: Markup) -> Markup {
        let places = [("0", "start"), ("50%", "middle"), ("100%", "end")];
        html! {
            svg.chart height=(height + LABELS_HEIGHT) role="img" aria-label=(label) {
                svg height=(height) viewBox={ "0 0 " (WIDTH) " " (height) } preserveAspectRatio="none" {
                    path.grid d={ "M0 0V" (height) "H1000V0M250 0V" (height) "M500 0V" (height) "M750 0V" (height) } {}
                    (content)
                }
                @for ((x, anchor), text) in places.iter().zip(&self.labels) {
                    text x=(x) y=(height + 17.0) text-anchor=(anchor) { (text) }
                }
            }
        }
    }
}

pub fn round(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}

/// A line that the use is held against.
struct Limit<'a> {
    tone: &'static str,
    label: String,
    value: &'a dyn Fn(&Sample) -> u64,
}

/// What is reserved in a pool against the marks of the time, shaded where it was short of room.
pub fn pool(axis: &Axis, samples: &[Sample], name: &str, of: fn(&Sample) -> PoolStatus) -> Markup {
    let last = samples.last().map(of).unwrap_or_default();
    let limit =
        |tone, bytes, value| Limit { tone, label: format!("{tone} {}", Size(bytes)), value };
    let (low, high, max) = (
        |it: &Sample| of(it).low_bytes,
        |it: &Sample| of(it).high_bytes,
        |it: &Sample| of(it).max_bytes,
    );
    let limits = [
        limit("low", last.low_bytes, &low),
        limit("high", last.high_bytes, &high),
        limit("max", last.max_bytes, &max),
    ];
    let bands = html! {
        @for stretch in samples.chunk_by(|a, b| a.touches(b) && of(a).state == of(b).state) {
            @let state = of(&stretch[0]).state;
            @if state != PoolState::Normal {
                (band(axis, state.name(), stretch[0].start_ms, stretch[stretch.len() - 1].end_ms))
            }
        }
    };
    let peak = samples.iter().map(|it| of(it).used_bytes).max().unwrap_or(0);
    let label = format!("{name} against its marks: at most {} reserved", Size(peak));
    plot(axis, samples, &label, &|it| of(it).used_bytes, &limits, bands)
}

pub fn cores(axis: &Axis, samples: &[Sample]) -> Markup {
    let label = count(samples.last().map_or(0, |last| last.cores).into(), "core");
    let limits = [Limit { tone: "all", label, value: &|it| it.cores.into() }];
    let peak = samples.iter().map(|it| it.busy_cores).max().unwrap_or(0);
    let label = format!("Busy cores: at most {peak}");
    plot(axis, samples, &label, &|it| it.busy_cores.into(), &limits, html! {})
}

fn plot(
    axis: &Axis,
    samples: &[Sample],
    label: &str,
    value: &dyn Fn(&Sample) -> u64,
    limits: &[Limit<'_>],
    bands: Markup,
) -> Markup {
    let highest =
        |it: &Sample| limits.iter().map(|limit| (limit.value)(it)).fold(value(it), u64::max);
    let top = samples.iter().map(highest).max().unwrap_or(0).max(1) as f64 * HEADROOM;
    let line = |stretch: &[Sample], value: &dyn Fn(&Sample) -> u64| {
        steps(axis, stretch, |it| round(POOL_HEIGHT * (1.0 - value(it) as f64 / top)))
    };
    let gaps: Vec<_> = samples.windows(2).filter(|pair| !pair[0].touches(&pair[1])).collect();
    let content = html! {
        (bands)
        @for pair in &gaps { (band(axis, "gap", pair[0].end_ms, pair[1].start_ms)) }
        @for stretch in samples.chunk_by(Sample::touches) {
            @let edge = line(stretch, value);
            path.use d={ (edge) "V" (POOL_HEIGHT) "H" (axis.x(stretch[0].start_ms)) "Z" } {}
            path.edge d=(edge) {}
            @for limit in limits { path.limit.(limit.tone) d=(line(stretch, limit.value)) {} }
        }
    };
    html! {
        (axis.frame(label, POOL_HEIGHT, content))
        p.legend {
            @if samples.is_empty() { span.muted { "Nothing was observed in this time." } }
            @else { @for limit in limits { span.key.line.(limit.tone) { (limit.label) } } }
            @if !gaps.is_empty() { span.key.gap { "not observed" } }
        }
    }
}

fn band(axis: &Axis, tone: &str, start_ms: u64, end_ms: u64) -> Markup {
    let x = axis.x(start_ms);
    html! { rect.band.(tone) x=(x) width=(round(axis.x(end_ms) - x)) height=(POOL_HEIGHT) {} }
}

/// A path that holds each sample's level for as long as the sample lasts. `stretch` is not empty.
fn steps(axis: &Axis, stretch: &[Sample], y: impl Fn(&Sample) -> f64) -> String {
    let mut level = y(&stretch[0]);
    let mut path = format!("M{} {level}", axis.x(stretch[0].start_ms));
    for sample in stretch {
        if y(sample) != level {
            level = y(sample);
            let _ = write!(path, "H{}V{level}", axis.x(sample.start_ms));
        }
    }
    let _ = write!(path, "H{}", axis.x(stretch[stretch.len() - 1].end_ms));
    path
}
