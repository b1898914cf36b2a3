//! `logs`: a job's messages, and the standard error of its programs on every node.

use std::{
    collections::HashMap,
    io::{self, IsTerminal},
    process::ExitCode,
    thread,
    time::Duration,
};

use bstr::ByteSlice;
use clap::Args;
use plimsoll_common::{Error, Result, progress::JobState};
use plimsoll_planner::record::TaskStderr;
use plimsoll_taskserver::probe::node_name;

use super::Where;
use crate::terminal::{self, printable};

const NAMED_TASKS: usize = 10;
const FOLLOW_PAUSE: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct LogsArgs {
    /// The job's id, the start of that, or its name
    job: String,

    /// Show only the standard error of this task or step, such as map:3, shuffle or STEP:map:3
    task: Option<String>,

    /// Keep printing what is new, until the job ends
    #[arg(short, long)]
    follow: bool,

    #[command(flatten)]
    place: Where,
}

pub fn run(args: LogsArgs) -> Result<ExitCode> {
    let (record, host) = (args.place.record_of(&args.job)?, node_name());
    let mut shown = Shown::default();
    loop {
        // Looked at first, so that the last round misses nothing.
        let goes_on = args.follow && record.record(&host)?.status.state == JobState::Running;
        let mut attempts = record.stderr()?;
        sort_by_task(&mut attempts);
        let chosen = match &args.task {
            None => attempts.iter().collect(),
            Some(task) if goes_on => choose(&attempts, task).unwrap_or_default(),
            Some(task) => choose(&attempts, task)?,
        };
        let mut text = Vec::new();
        if args.task.is_none() {
            shown.add_messages(&record.messages()?, &mut text);
        }
        let needs_headings = args.task.is_none() || args.follow || chosen.len() > 1;
        for attempt in chosen {
            shown.add_stderr(attempt, needs_headings, &mut text);
        }
        if io::stdout().is_terminal() {
            text = for_terminal(&text).into();
        }
        terminal::print_bytes(&text)?;
        if !goes_on {
            return Ok(ExitCode::SUCCESS);
        }
        thread::sleep(FOLLOW_PAUSE);
    }
}

/// How much has been printed so far.
#[derive(Default)]
struct Shown {
    message_bytes: usize,
    /// By attempt.
    stderr_bytes: HashMap<String, usize>,
    /// The attempt that the last lines belong to, unless they were messages.
    last_attempt: Option<String>,
}

impl Shown {
    fn add_messages(&mut self, messages: &[u8], out: &mut Vec<u8>) {
        let new = messages.get(self.message_bytes..).unwrap_or_default();
        if !new.is_empty() && self.last_attempt.take().is_some() {
            out.push(b'\n');
        }
        out.extend_from_slice(new);
        self.message_bytes += new.len();
    }

    fn add_stderr(&mut self, stderr: &TaskStderr, needs_heading: bool, out: &mut Vec<u8>) {
        let TaskStderr { task, attempt, node, text } = stderr;
        let is_first = self.message_bytes == 0 && self.stderr_bytes.is_empty();
        let shown = self.stderr_bytes.insert(attempt.clone(), text.len()).unwrap_or(0);
        let new = text.get(shown..).unwrap_or_default();
        if new.is_empty() {
            return;
        }
        if needs_heading && self.last_attempt.replace(attempt.clone()).as_ref() != Some(attempt) {
            let gap = if is_first { "" } else { "\n" };
            out.extend(format!("{gap}==> {task} on {node}, attempt {attempt} <==\n").bytes());
        }
        out.extend_from_slice(new);
        if !new.ends_with(b"\n") {
            out.push(b'\n');
        }
    }
}

/// By step and kind in the order in which they ran, and then by number.
fn sort_by_task(attempts: &mut [TaskStderr]) {
    let mut kinds: Vec<String> = Vec::new();
    attempts.sort_by_cached_key(|attempt| {
        let (kind, number) = attempt.task.rsplit_once(':').unwrap_or_default();
        let place = kinds.iter().position(|known| known == kind).unwrap_or_else(|| {
            kinds.push(kind.into());
            kinds.len() - 1
        });
        (place, number.parse::<u32>().ok())
    });
}

/// `wanted` is any run of the parts of `STEP:KIND:NUMBER`, or a task as messages spell it.
fn choose<'a>(attempts: &'a [TaskStderr], wanted: &str) -> Result<Vec<&'a TaskStderr>> {
    let name = wanted.split('@').next().unwrap_or_default().replace(" task ", ":");
    let is_wanted = |it: &&TaskStderr| format!(":{}:", it.task).contains(&format!(":{name}:"));
    let chosen: Vec<_> = attempts.iter().filter(is_wanted).collect();
    if !chosen.is_empty() {
        return Ok(chosen);
    }
    let mut tasks: Vec<_> = attempts.iter().map(|attempt| attempt.task.as_str()).collect();
    tasks.dedup();
    let others = match tasks.len() {
        0 => "nor has any other".into(),
        1..=NAMED_TASKS => format!("these have: {}", tasks.join(", ")),
        _ => format!("these have: {}, ...", tasks[..NAMED_TASKS].join(", ")),
    };
    Err(Error::io(format_args!("no task {wanted:?} has written to standard error; {others}")))
}

/// Keeps lines and tabs, but nothing that could drive the terminal.
fn for_terminal(text: &[u8]) -> String {
    let mut shown = String::new();
    for line in text.lines() {
        let cells: Vec<_> = line.to_str_lossy().split('\t').map(printable).collect();
        shown += &cells.join("\t");
        shown.push('\n');
    }
    shown
}
