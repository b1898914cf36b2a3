//! A job's progress: bars on a terminal, plain lines elsewhere, and nothing for a quick job.

use std::{
    env,
    io::{self, IsTerminal},
    os::fd::AsFd,
    sync::OnceLock,
    time::{Duration, Instant},
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use plimsoll_common::{
    size::Size,
    step::Target,
    summary::{PhaseProgress, Progress},
};

use super::{printable, say, time};

const PHASES: [&str; 2] = ["map", "shuffle"];

static BARS: OnceLock<MultiProgress> = OnceLock::new();

/// Lifts the bars, if any, while `write` runs.
pub(super) fn without_bars<T>(write: impl FnOnce() -> T) -> T {
    match BARS.get() {
        Some(bars) => bars.suspend(write),
        None => write(),
    }
}

pub struct Display {
    start: Instant,
    /// When to show progress next.
    due: Duration,
    on_terminal: bool,
    /// The job's output may appear on the same screen, through a pager or directly.
    shares_screen: bool,
    bars: [Option<ProgressBar>; 2],
    /// For each phase, when it was first seen at work and how far it had come by then.
    origins: [Option<(Duration, f64)>; 2],
}

impl Display {
    pub fn new(target: &Target) -> Self {
        let on_terminal =
            io::stderr().is_terminal() && env::var_os("TERM").is_some_and(|term| term != "dumb");
        let is_filter = !matches!(target, Target::Folder { .. });
        let quiet_millis = match (on_terminal, is_filter) {
            (true, false) => 250,
            (true, true) => 1_500,
            (false, false) => 2_000,
            (false, true) => 30_000,
        };
        Self {
            start: Instant::now(),
            due: Duration::from_millis(quiet_millis),
            on_terminal,
            shares_screen: on_terminal && *target == Target::Stdout && !stdout_is_file(),
            bars: [None, None],
            origins: [None, None],
        }
    }

    pub fn update(&mut self, progress: &Progress) {
        let now = self.start.elapsed();
        let Some(step) = progress.steps.last() else { return };
        let phases = [step.map, step.shuffle];
        for (origin, phase) in self.origins.iter_mut().zip(phases) {
            if phase.done_bytes > 0 || phase.done_tasks > 0 {
                origin.get_or_insert((now, fraction(phase).unwrap_or(0.0)));
            }
        }
        // Output starts once the input is read; and while that is typed, bars are in the way too.
        let in_the_way =
            || fraction(step.map).map_or_else(|| io::stdin().is_terminal(), |done| done >= 1.0);
        if self.shares_screen && in_the_way() {
            return self.clear();
        }
        if now < self.due {
            return;
        }
        let begun = phases.into_iter().enumerate().filter(|(i, it)| *i == 0 || it.total_tasks > 0);
        let status = progress.status.as_deref().map(printable);
        if self.on_terminal {
            self.due = now + Duration::from_millis(100);
            for (index, phase) in begun {
                let mut text = self.describe(index, phase, now);
                let at_work = phase.done_tasks < phase.total_tasks;
                text.extend(status.iter().filter(|_| at_work).map(|it| format!(", {it}")));
                let bar = self.bars[index].get_or_insert_with(|| new_bar(PHASES[index]));
                bar.set_position((fraction(phase).unwrap_or(0.0) * 1000.0) as u64);
                bar.set_message(text);
            }
        } else {
            // Ever rarer, so that a job of days leaves a log of pages.
            self.due = now + (now / 4).clamp(Duration::from_secs(5), Duration::from_secs(600));
            let line =
                |(i, phase): (usize, _)| format!("{} {}", PHASES[i], self.describe(i, phase, now));
            let parts: Vec<_> = begun.map(line).chain(status).collect();
            say(format_args!("plimsoll: {}: {}", time(now), parts.join("; ")));
        }
    }

    fn describe(&self, index: usize, phase: PhaseProgress, now: Duration) -> String {
        let tasks = format!("{}/{} tasks", phase.done_tasks, phase.total_tasks);
        let Some(done) = fraction(phase) else {
            return format!("{} so far, {tasks}", Size(phase.done_bytes));
        };
        let left = self.origins[index].filter(|_| done < 1.0).and_then(|(since, before)| {
            let seconds = (now - since).as_secs_f64() * (1.0 - done) / (done - before);
            Duration::try_from_secs_f64(seconds.ceil()).ok()
        });
        let left = left.map(|left| format!(", {} left", humantime::format_duration(left)));
        format!("{}%, {tasks}{}", (done * 100.0) as u32, left.unwrap_or_default())
    }

    fn clear(&mut self) {
        self.bars.iter_mut().filter_map(Option::take).for_each(|bar| bar.finish_and_clear());
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Unknown while a stream is being read. A slow program lags behind the bytes it was handed, so a
/// task counts for no more than half until it is done.
fn fraction(phase: PhaseProgress) -> Option<f64> {
    let share = |done: u64, total: u64| (done as f64 / total.max(1) as f64).min(1.0);
    let tasks = share(phase.done_tasks, phase.total_tasks);
    let bytes = share(phase.done_bytes, phase.total_bytes?);
    Some(tasks.midpoint(bytes.max(tasks)))
}

fn new_bar(name: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>7} {bar:24.cyan/dim} {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("━╸─");
    let bar = BARS.get_or_init(MultiProgress::new).add(ProgressBar::new(1000));
    bar.with_style(style).with_prefix(name)
}

fn stdout_is_file() -> bool {
    let file = io::stdout().as_fd().try_clone_to_owned().map(std::fs::File::from);
    file.and_then(|file| file.metadata()).is_ok_and(|metadata| metadata.is_file())
}
