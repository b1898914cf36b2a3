//! `plan`: the tasks that `run` would make, and the reason for each number.

mod graph;
mod stages;

use std::{path::PathBuf, process::ExitCode};

use clap::{ArgMatches, Args, Command};
use plimsoll_common::{Result, input::Piece};
use plimsoll_planner::{Job, Preview, StepPreview, TaskPreview};
use plimsoll_taskserver::Server;
use serde::{Serialize, Serializer};
use serde_json::json;

use self::stages::{Stage, heading, sources, stages, work};
use super::job;
use crate::{
    args::warn_unused,
    execute,
    side_file::SideFile,
    terminal::{self, Table, count},
};

pub const NAME: &str = "plan";

/// The text lists this many tasks of each stage; the JSON has them all.
const LISTED_TASKS: usize = 12;

#[derive(Args)]
struct PlanArgs {
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,

    /// Draw the task graph into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

pub fn command() -> Command {
    job::add_run_flags(PlanArgs::augment_args(Command::new(NAME)))
        .about("Show the tasks that `run` would make, and why, without running them")
        .long_about(None)
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let args: PlanArgs = job::parse(matches)?;
    let (pipeline, settings) = job::read_run(matches)?;
    let picture = args.svg.as_ref().map(|path| SideFile::new("--svg", path, &graph::KIND));
    let picture = picture.transpose()?;
    if let Some(file) = &picture {
        file.check_apart_from(&pipeline)?;
    }
    let (options, _servers) = execute::options(&settings)?;
    settings.warn_about_unused(&pipeline, options.nodes.is_empty());
    warn_unused(&settings.watching_flags(), "plan runs no job");
    let server = Server::start(settings.shared.server_options(options.config.clone()))?;
    let job = Job::prepare_preview(&pipeline, options, server)?;
    let plan = job.preview();
    if let Some(file) = &picture {
        file.check_not_read_by(&job)?;
        file.write(graph::draw(&plan).0.as_bytes())?;
    }
    if args.json { print_json(&plan) } else { print_text(&plan) }
}

fn print_json(plan: &Preview) -> Result<ExitCode> {
    match &plan.steps[..] {
        [only] if only.name.is_empty() => terminal::print_json(&Json::of(only)),
        steps => terminal::print_json(&StepsJson { steps: steps.iter().map(Json::of).collect() }),
    }
}

fn print_text(plan: &Preview) -> Result<ExitCode> {
    let mut sections = Vec::new();
    for step in &plan.steps {
        match heading(step) {
            Some(title) => {
                let rule = "=".repeat(title.chars().count());
                sections.push(format!("{title}\n{rule}\n{}", text(step)));
            }
            None => sections.push(text(step)),
        }
    }
    terminal::print(sections.join("\n"))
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

#[derive(Serialize)]
struct StepsJson<'a> {
    steps: Vec<Json<'a>>,
}

#[derive(Serialize)]
struct Json<'a> {
    name: &'a str,
    from: &'a [String],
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
        Self {
            name: &plan.name,
            from: &plan.from,
            capacity,
            partitions,
            reasons: reasons.collect(),
            tasks: &plan.tasks,
        }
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
