//! `logs`: a job's messages, and the standard error of its programs on every node.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use bstr::ByteSlice;
use clap::Args;
use plimsoll_common::{Error, Result};
use plimsoll_planner::record::TaskStderr;

use super::Where;
use crate::terminal::{self, printable};

const NAMED_TASKS: usize = 10;

#[derive(Args)]
pub struct LogsArgs {
    /// The job's id, the start of that, or its name
    job: String,

    /// Show only the standard error of this task or step, such as map:3, shuffle or STEP:map:3
    task: Option<String>,

    #[command(flatten)]
    place: Where,
}

pub fn run(args: LogsArgs) -> Result<ExitCode> {
    let record = args.place.record_of(&args.job)?;
    let mut attempts = record.stderr()?;
    sort_by_task(&mut attempts);
    let (mut text, chosen) = match &args.task {
        None => (record.messages()?, attempts.iter().collect()),
        Some(task) => (Vec::new(), choose(&attempts, task)?),
    };
    let needs_headings = args.task.is_none() || chosen.len() > 1;
    for TaskStderr { task, attempt, node, text: own } in chosen {
        if needs_headings {
            let gap = if text.is_empty() { "" } else { "\n" };
            text.extend(format!("{gap}==> {task} on {node}, attempt {attempt} <==\n").bytes());
        }
        text.extend_from_slice(own);
        if !text.ends_with(b"\n") {
            text.push(b'\n');
        }
    }
    if io::stdout().is_terminal() {
        text = for_terminal(&text).into();
    }
    terminal::print_bytes(&text)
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
