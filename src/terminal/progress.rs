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
    progress::{JobStatus, JobWait, StepState},
    summary::Progress,
};

use super::{
    printable,
    streams::{BARS, say},
    time,
};

/// A job that has had nothing running for this long says what it waits for.
const STALL: Duration = Duration::from_millis(1500);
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
    wait_line: Option<ProgressBar>,
    /// Set from the start for a filter, which leaves nothing on the screen.
    has_named_job: bool,
    /// What the job waits for with nothing running, and since when.
    stall: Option<(JobWait, Duration)>,
    announced_stalls: Vec<JobWait>,
}

/// One bar, or one part of a log's line.
struct Row {
    label: String,
    done: f64,
    text: String,
}

impl Display {
    pub fn for_job() -> Self {
        Self::new(Duration::from_millis(250), Duration::from_secs(2))
    }

    /// For a command such as `sort`, which is expected to be silent.
    pub fn for_filter(writes_stdout: bool) -> Self {
        let mut display = Self::new(Duration::from_millis(1_500), Duration::from_secs(30));
        display.shares_screen = display.on_terminal && writes_stdout && !stdout_is_file();
        display.has_named_job = true;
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
            wait_line: None,
            has_named_job: false,
            stall: None,
            announced_stalls: Vec::new(),
        }
    }

    pub fn update(&mut self, progress: &Progress) {
        let (job, now) = (&progress.job, self.start.elapsed());
        let Some(last) = job.steps.last() else { return };
        if self.bars.is_empty() {
            self.announce_stall(job, now);
        }
        // Output starts once the input is read; and while that is typed, bars are in the way too.
        let in_the_way =
            || last.map.fraction().map_or_else(|| io::stdin().is_terminal(), |done| done >= 1.0);
        if self.shares_screen && in_the_way() {
            return self.clear();
        }
        if now < self.due {
            return;
        }
        let rows = rows(job);
        let wait = job.waiting.map(|wait| format!("waiting for {}", wait.subject()));
        let status = progress.status.as_deref().map(printable);
        let remarks: Vec<_> = [job.time_left(), status].into_iter().flatten().collect();
        if self.on_terminal {
            if !std::mem::replace(&mut self.has_named_job, true) {
                say(format_args!("plimsoll: job {}", job.id));
            }
            self.due = now + Duration::from_millis(100);
            self.draw(rows, &remarks, label_width(job));
            self.draw_wait(wait);
        } else {
            // Ever rarer, so that a job of days leaves a log of pages.
            self.due = now + (now / 4).clamp(Duration::from_secs(5), Duration::from_secs(600));
            let parts = rows.iter().map(|row| format!("{} {}", row.label, row.text));
            let parts: Vec<_> = parts.chain(remarks).chain(wait).collect();
            say(format_args!("plimsoll: job {}: {}: {}", job.id, time(now), parts.join("; ")));
        }
    }

    /// A job that cannot run at all says so even while it is otherwise silent.
    fn announce_stall(&mut self, job: &JobStatus, now: Duration) {
        // In a pipeline, waiting for either end is no news.
        let wait = job.waiting.filter(|wait| !matches!(wait, JobWait::Input | JobWait::Reader));
        let Some(wait) = wait else { return self.stall = None };
        let since = match self.stall {
            Some((earlier, since)) if earlier == wait && job.running_tasks == 0 => since,
            _ => now,
        };
        self.stall = Some((wait, since));
        if now - since >= STALL && !self.announced_stalls.contains(&wait) {
            self.announced_stalls.push(wait);
            say(format_args!("plimsoll: job {}: waiting for {}", job.id, wait.subject()));
        }
    }

    fn draw(&mut self, rows: Vec<Row>, remarks: &[String], label_width: usize) {
        let mut earlier = std::mem::take(&mut self.bars);
        let first_unfinished = rows.iter().position(|row| row.done < 1.0);
        for (index, Row { label, done, mut text }) in rows.into_iter().enumerate() {
            if Some(index) == first_unfinished {
                text = [&[text], remarks].concat().join(", ");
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

    /// It has a line of its own, as it would not fit beside a bar.
    fn draw_wait(&mut self, wait: Option<String>) {
        match wait {
            Some(text) => {
                self.wait_line.get_or_insert_with(|| new_line("{wide_msg}")).set_message(text)
            }
            None => {
                if let Some(line) = self.wait_line.take() {
                    line.finish_and_clear();
                }
            }
        }
    }

    fn clear(&mut self) {
        self.draw_wait(None);
        self.draw(Vec::new(), &[], 0);
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.clear();
    }
}

/// The count of finished steps, if there are several, and the phases of those that run.
fn rows(job: &JobStatus) -> Vec<Row> {
    let (mut rows, total) = (Vec::new(), job.steps.len());
    if total > 1 {
        let done = job.steps.iter().filter(|step| step.state == StepState::Done).count();
        rows.push(Row {
            label: "steps".into(),
            done: done as f64 / total as f64,
            text: format!("{done}/{total} done"),
        });
    }
    let running = job.steps.iter().filter(|step| total == 1 || step.state == StepState::Running);
    for step in running.take(SHOWN_STEPS) {
        for (name, phase) in [("map", step.map), ("shuffle", step.shuffle)] {
            if name == "map" || phase.total_tasks > 0 {
                rows.push(Row {
                    label: format!("{} {name}", step.name).trim_start_matches([' ', ':']).into(),
                    done: phase.fraction().unwrap_or(0.0),
                    text: phase.describe(),
                });
            }
        }
    }
    rows
}

/// Room for the longest label that the job can have.
fn label_width(job: &JobStatus) -> usize {
    let longest = job.steps.iter().map(|step| step.name.chars().count()).max().unwrap_or(0);
    longest + usize::from(longest > 0) + "shuffle".len()
}

fn new_bar(label: String) -> ProgressBar {
    new_line("{prefix} {bar:24.cyan/dim} {wide_msg}").with_prefix(label)
}

fn new_line(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template);
    let style = style.expect("the template is valid").progress_chars("━╸─");
    BARS.get_or_init(MultiProgress::new).add(ProgressBar::new(1000)).with_style(style)
}

fn stdout_is_file() -> bool {
    let file = io::stdout().as_fd().try_clone_to_owned().map(std::fs::File::from);
    file.and_then(|file| file.metadata()).is_ok_and(|metadata| metadata.is_file())
}
