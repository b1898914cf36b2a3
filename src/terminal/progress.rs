//! A job's progress: bars on a terminal, plain lines elsewhere, and nothing for a quick job.

use std::{
    collections::BTreeMap,
    env,
    io::{self, IsTerminal},
    os::fd::AsFd,
    time::{Duration, Instant},
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use plimsoll_common::{
    size::Size,
    summary::{PhaseProgress, Progress, StepState},
};

use super::{
    streams::{BARS, say},
    text::{printable, time},
};

const PHASES: [&str; 2] = ["map", "shuffle"];
/// Of the steps that are running, this many are shown.
const SHOWN_STEPS: usize = 6;

pub struct Display {
    start: Instant,
    /// When to show progress next.
    due: Duration,
    on_terminal: bool,
    /// The job's output may appear on the same screen, through a pager or directly.
    shares_screen: bool,
    /// By the labels of their rows.
    bars: BTreeMap<String, ProgressBar>,
    /// For each step and phase, when it was first seen at work and how far it had come by then.
    origins: BTreeMap<(usize, usize), (Duration, f64)>,
}

/// One bar, or one part of a log's line.
struct Row {
    label: String,
    done: f64,
    text: String,
    shows_status: bool,
}

impl Display {
    pub fn for_job() -> Self {
        Self::new(Duration::from_millis(250), Duration::from_secs(2))
    }

    /// For a command such as `sort`, which is expected to be silent.
    pub fn for_filter(writes_stdout: bool) -> Self {
        let mut display = Self::new(Duration::from_millis(1_500), Duration::from_secs(30));
        display.shares_screen = display.on_terminal && writes_stdout && !stdout_is_file();
        display
    }

    fn new(quiet_on_terminal: Duration, quiet_in_log: Duration) -> Self {
        let on_terminal =
            io::stderr().is_terminal() && env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self {
            start: Instant::now(),
            due: if on_terminal { quiet_on_terminal } else { quiet_in_log },
            on_terminal,
            shares_screen: false,
            bars: BTreeMap::new(),
            origins: BTreeMap::new(),
        }
    }

    pub fn update(&mut self, progress: &Progress) {
        let now = self.start.elapsed();
        self.note_origins(progress, now);
        let Some(last) = progress.steps.last() else { return };
        // Output starts once the input is read; and while that is typed, bars are in the way too.
        let in_the_way =
            || fraction(last.map).map_or_else(|| io::stdin().is_terminal(), |done| done >= 1.0);
        if self.shares_screen && in_the_way() {
            return self.clear();
        }
        if now < self.due {
            return;
        }
        let rows = self.rows(progress, now);
        let status = progress.status.as_deref().map(printable);
        if self.on_terminal {
            self.due = now + Duration::from_millis(100);
            self.draw(rows, status, label_width(progress));
        } else {
            // Ever rarer, so that a job of days leaves a log of pages.
            self.due = now + (now / 4).clamp(Duration::from_secs(5), Duration::from_secs(600));
            let parts = rows.iter().map(|row| format!("{} {}", row.label, row.text));
            let parts: Vec<_> = parts.chain(status).collect();
            say(format_args!("plimsoll: {}: {}", time(now), parts.join("; ")));
        }
    }

    fn note_origins(&mut self, progress: &Progress, now: Duration) {
        for (number, step) in progress.steps.iter().enumerate() {
            for (index, phase) in [step.map, step.shuffle].into_iter().enumerate() {
                if phase.done_bytes > 0 || phase.done_tasks > 0 {
                    let origin = (now, fraction(phase).unwrap_or(0.0));
                    self.origins.entry((number, index)).or_insert(origin);
                }
            }
        }
    }

    /// The count of finished steps, if there are several, and the phases of those that run.
    fn rows(&self, progress: &Progress, now: Duration) -> Vec<Row> {
        let (mut rows, total) = (Vec::new(), progress.steps.len());
        if total > 1 {
            let done = progress.steps.iter().filter(|step| step.state == StepState::Done).count();
            rows.push(Row {
                label: "steps".into(),
                done: done as f64 / total as f64,
                text: format!("{done}/{total} done"),
                shows_status: true,
            });
        }
        let steps = progress.steps.iter().enumerate();
        let running = steps.filter(|(_, step)| total == 1 || step.state == StepState::Running);
        for (number, step) in running.take(SHOWN_STEPS) {
            for (index, phase) in [step.map, step.shuffle].into_iter().enumerate() {
                if index > 0 && phase.total_tasks == 0 {
                    continue;
                }
                rows.push(Row {
                    label: format!("{} {}", step.name, PHASES[index])
                        .trim_start_matches([' ', ':'])
                        .to_owned(),
                    done: fraction(phase).unwrap_or(0.0),
                    text: describe(phase, self.origins.get(&(number, index)), now),
                    shows_status: total == 1 && phase.done_tasks < phase.total_tasks,
                });
            }
        }
        rows
    }

    fn draw(&mut self, rows: Vec<Row>, status: Option<String>, label_width: usize) {
        let mut earlier = std::mem::take(&mut self.bars);
        for Row { label, done, mut text, shows_status } in rows {
            if shows_status && let Some(status) = &status {
                text = format!("{text}, {status}");
            }
            let bar = earlier.remove(&label);
            let bar = bar.unwrap_or_else(|| new_bar(format!("{label:>label_width$}")));
            bar.set_position((done * 1000.0) as u64);
            bar.set_message(text);
            self.bars.insert(label, bar);
        }
        for bar in earlier.into_values() {
            bar.finish_and_clear();
        }
    }

    fn clear(&mut self) {
        self.draw(Vec::new(), None, 0);
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.clear();
    }
}

fn describe(phase: PhaseProgress, origin: Option<&(Duration, f64)>, now: Duration) -> String {
    let tasks = format!("{}/{} tasks", phase.done_tasks, phase.total_tasks);
    let Some(done) = fraction(phase) else {
        return format!("{} so far, {tasks}", Size(phase.done_bytes));
    };
    let left = origin.filter(|_| done < 1.0).and_then(|&(since, before)| {
        let seconds = (now - since).as_secs_f64() * (1.0 - done) / (done - before);
        Duration::try_from_secs_f64(seconds.ceil()).ok()
    });
    let left = left.map(|left| format!(", {} left", humantime::format_duration(left)));
    format!("{}%, {tasks}{}", (done * 100.0) as u32, left.unwrap_or_default())
}

/// Room for the longest label that the job can have.
fn label_width(progress: &Progress) -> usize {
    let longest = progress.steps.iter().map(|step| step.name.chars().count()).max().unwrap_or(0);
    longest + usize::from(longest > 0) + "shuffle".len()
}

/// Unknown while a stream is being read. A slow program lags behind the bytes it was handed, so a
/// task counts for no more than half until it is done.
fn fraction(phase: PhaseProgress) -> Option<f64> {
    let share = |done: u64, total: u64| (done as f64 / total.max(1) as f64).min(1.0);
    let tasks = share(phase.done_tasks, phase.total_tasks);
    let bytes = share(phase.done_bytes, phase.total_bytes?);
    Some(tasks.midpoint(bytes.max(tasks)))
}

fn new_bar(label: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:24.cyan/dim} {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("━╸─");
    let bar = BARS.get_or_init(MultiProgress::new).add(ProgressBar::new(1000));
    bar.with_style(style).with_prefix(label)
}

fn stdout_is_file() -> bool {
    let file = io::stdout().as_fd().try_clone_to_owned().map(std::fs::File::from);
    file.and_then(|file| file.metadata()).is_ok_and(|metadata| metadata.is_file())
}
