//! `plan`: the tasks that `run` would make, and the reason for each number.

mod graph;

use std::{path::PathBuf, process::ExitCode};

use clap::Args;
use plimsoll_common::{Result, input::Piece, size::Size, summary::TaskKind};
use plimsoll_planner::{Job, StepPreview, TaskPreview};
use serde::{Serialize, Serializer};
use serde_json::json;

use super::run::RunArgs;
use crate::{
    args::warn_unused,
    execute,
    side_file::SideFile,
    terminal::{self, Table, count},
};

/// The text lists this many tasks of each stage; the JSON has them all.
const LISTED_TASKS: usize = 12;

#[derive(Args)]
pub struct PlanArgs {
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,

    /// Draw the task graph into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,

    #[command(flatten)]
    run: RunArgs,
}

pub fn run(args: PlanArgs) -> Result<ExitCode> {
    // Planning never touches the output, so any name will do.
    let spec = args.run.spec(args.run.output.as_deref().unwrap_or("output".as_ref()))?;
    let picture = args.svg.as_ref().map(|path| SideFile::new("--svg", path, &graph::KIND));
    let picture = picture.transpose()?;
    if let Some(file) = &picture {
        file.check_apart_from(&spec)?;
    }
    let (options, _servers) = execute::options(&args.run.job)?;
    args.run.job.warn_about_unused(&spec, options.nodes.is_empty());
    warn_unused(&args.run.job.watching_flags(), "plan runs no job");
    let job = Job::prepare_preview(&plimsoll_common::pipeline::Pipeline::single(spec), options)?;
    let plan = job.preview().steps.remove(0);
    if let Some(file) = &picture {
        file.check_not_read_by(&job)?;
        file.write(graph::draw(&plan).0.as_bytes())?;
    }
    if args.json { terminal::print_json(&Json::of(&plan)) } else { terminal::print(text(&plan)) }
}

/// The tasks of one kind and round.
struct Stage<'a> {
    name: String,
    tasks: Vec<&'a TaskPreview>,
}

fn stages(plan: &StepPreview) -> Vec<Stage<'_>> {
    let place = |task: &TaskPreview| (task.kind as u8, task.round);
    let mut tasks: Vec<_> = plan.tasks.iter().collect();
    tasks.sort_by_key(|task| place(task));
    let mut round = 0;
    let stage = |tasks: &[&'_ TaskPreview]| match tasks[0].kind {
        TaskKind::Shuffle => {
            round += 1;
            format!("shuffle, round {round}")
        }
        kind => kind.name().to_owned(),
    };
    let groups = || tasks.chunk_by(|a, b| place(a) == place(b));
    groups()
        .map(stage)
        .zip(groups())
        .map(|(name, tasks)| Stage { name, tasks: tasks.to_vec() })
        .collect()
}

fn text(plan: &StepPreview) -> String {
    let mut reasons = Table::default();
    for (number, reason) in &plan.reasons {
        reasons.row([number, reason]);
    }
    let mut text = reasons.to_string();
    for Stage { name, tasks } in stages(plan) {
        let mut table = Table::default();
        for task in tasks.iter().take(LISTED_TASKS) {
            table.row([format!("  {}", task.id), work(&[task]), sources(task)]);
        }
        if tasks.len() > LISTED_TASKS {
            table.row([format!("  and {} more", tasks.len() - LISTED_TASKS)]);
        }
        text += &format!("\n{name}: {}\n{table}", count(tasks.len() as u64, "task"));
    }
    text
}

/// How much some tasks of one stage read, or which partitions they write.
fn work(tasks: &[&TaskPreview]) -> String {
    let ranges = || tasks.iter().filter_map(|task| task.partitions.as_ref());
    let pieces = || tasks.iter().flat_map(|task| &task.inputs);
    match ranges().map(|it| it.start).min().zip(ranges().map(|it| it.end).max()) {
        _ if pieces().next().is_some() => {
            Size(pieces().map(|piece| piece.length).sum()).to_string()
        }
        Some((start, end)) if start + 1 == end => format!("partition {start}"),
        Some((start, end)) => format!("partitions {start}-{}", end.saturating_sub(1)),
        None => "all partitions".into(),
    }
}

fn sources(task: &TaskPreview) -> String {
    let piece =
        |it: &Piece| format!("{} {}..{}", it.source.location(), it.offset, it.offset + it.length);
    match (&task.inputs[..], &task.needs[..]) {
        ([], []) => "no input".into(),
        ([], [only]) => format!("from task {only}"),
        ([], [first, .., last]) => format!("from {} tasks, {first} to {last}", task.needs.len()),
        (pieces @ ([_] | [_, _]), _) => pieces.iter().map(piece).collect::<Vec<_>>().join(", "),
        ([first, .., last], _) => {
            format!("{}, {} more, {}", piece(first), task.inputs.len() - 2, piece(last))
        }
    }
}

#[derive(Serialize)]
struct Json<'a> {
    capacity: u32,
    partitions: u32,
    reasons: Vec<serde_json::Value>,
    #[serde(serialize_with = "one_by_one")]
    tasks: &'a [TaskPreview],
}

impl<'a> Json<'a> {
    fn of(plan: &'a StepPreview) -> Self {
        let reasons = plan.reasons.iter().map(|(what, why)| json!({"what": what, "why": why}));
        let StepPreview { capacity, partitions, .. } = *plan;
        Self { capacity, partitions, reasons: reasons.collect(), tasks: &plan.tasks }
    }
}

/// A large plan is never held twice.
fn one_by_one<S: Serializer>(tasks: &[TaskPreview], out: S) -> Result<S::Ok, S::Error> {
    let input = |piece: &Piece| {
        let path = piece.source.location().0.to_string_lossy();
        json!({"path": path, "offset": piece.offset, "length": piece.length})
    };
    out.collect_seq(tasks.iter().map(|task| {
        json!({
            "id": task.id,
            "kind": task.kind,
            "round": task.round,
            "inputs": task.inputs.iter().map(input).collect::<Vec<_>>(),
            "needs": task.needs,
            "partitions": task.partitions,
        })
    }))
}
