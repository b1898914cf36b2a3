//! A step's tasks in stages, and the words that the text and the picture share.

use plimsoll_common::{input::Piece, size::Size, summary::TaskKind};
use plimsoll_planner::{StepPreview, TaskPreview};

/// The tasks of one kind and round.
pub struct Stage<'a> {
    pub name: String,
    pub tasks: Vec<&'a TaskPreview>,
}

pub fn stages(plan: &StepPreview) -> Vec<Stage<'_>> {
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

/// `None` for the only step of a job that has no others.
pub fn heading(step: &StepPreview) -> Option<String> {
    match (step.name.as_str(), &step.from[..]) {
        ("", _) => None,
        (name, []) => Some(format!("step {name}")),
        (name, sources) => Some(format!("step {name}, from {}", sources.join(", "))),
    }
}

/// How much some tasks of one stage read, or which partitions they write.
pub fn work(tasks: &[&TaskPreview]) -> String {
    if let Some(bytes) = tasks.iter().map(|task| task.expected_bytes).sum() {
        return format!("about {}", Size(bytes));
    }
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

pub fn sources(task: &TaskPreview) -> String {
    let piece =
        |it: &Piece| format!("{} {}..{}", it.source.location(), it.offset, it.offset + it.length);
    match (&task.inputs[..], &task.needs[..]) {
        _ if task.expected_bytes.is_some() => "from earlier steps".into(),
        ([], []) => "no input".into(),
        ([], [only]) => format!("from task {only}"),
        ([], [first, .., last]) => format!("from {} tasks, {first} to {last}", task.needs.len()),
        (pieces @ ([_] | [_, _]), _) => pieces.iter().map(piece).collect::<Vec<_>>().join(", "),
        ([first, .., last], _) => {
            format!("{}, {} more, {}", piece(first), task.inputs.len() - 2, piece(last))
        }
    }
}
