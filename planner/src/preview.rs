//! The tasks to expect, if each step's result is as large as its input.

use std::{ops::Range, time::Duration};

use plimsoll_common::{
    ids::{AttemptId, NodeId, RunId, TaskId},
    input::Piece,
    size::Size,
    summary::TaskKind,
    task::{Outcome, RunInfo, Sample, ShuffleOutput},
};

use crate::{
    graph::{JobGraph, Role, StepGraph, StepNode},
    plan::{OpenStep, Plan, StepPlan},
    shape::{self, Cut, Reasons},
    splits::{self, PackedSplit},
};

/// What a record is taken to cost in a sort buffer, against its own size.
const SORT_OVERHEAD: f64 = 1.4;
const ASSUMED_RECORD_BYTES: u64 = 100;
const MIN_SORT_BYTES: u64 = 1 << 10;
/// Samples from more tasks than this would only take time.
const SAMPLING_TASKS: u32 = 64;

#[derive(Default)]
pub struct Preview {
    pub steps: Vec<StepPreview>,
}

pub struct StepPreview {
    /// Empty for the only step of a job that has no others.
    pub name: String,
    /// The names of the steps that it reads.
    pub from: Vec<String>,
    pub capacity: u32,
    /// The number of parts.
    pub partitions: u32,
    pub input_bytes: u64,
    pub tasks: Vec<TaskPreview>,
    pub reasons: Reasons,
}

pub struct TaskPreview {
    /// Counts the tasks of its step.
    pub id: TaskId,
    pub kind: TaskKind,
    /// Counts Shuffle rounds from 1, and is 0 on the map side.
    pub round: u32,
    /// Empty in a step that reads others, whose splits are not known yet.
    pub inputs: Vec<Piece>,
    /// In place of those, what a map task is expected to read.
    pub expected_bytes: Option<u64>,
    /// Tasks of the same step.
    pub needs: Vec<TaskId>,
    /// The parts that the task writes.
    pub partitions: Option<Range<u32>>,
}

/// A map task's split, where that is known, and its size.
type MapInput<'a> = (Option<&'a PackedSplit>, u64);

impl Preview {
    pub(crate) fn of(plan: &Plan, most_sort_bytes: u64) -> Self {
        let mut steps: Vec<StepPreview> = Vec::new();
        for (step, open) in plan.steps.iter().zip(&plan.opened) {
            let sources = step.sources.iter().map(|source| &steps[source.index()]);
            let (maps, reason) = match open {
                Some(open) => known_maps(open),
                None => expected_maps(step, sources.clone().map(|it| it.input_bytes).sum()),
            };
            let from = sources.map(|source| source.name.clone()).collect();
            let mut preview = play(step, &maps, most_sort_bytes);
            preview.reasons.insert(1, ("map tasks".into(), reason));
            steps.push(StepPreview { from, ..preview });
        }
        Self { steps }
    }
}

fn known_maps(open: &OpenStep) -> (Vec<MapInput<'_>>, String) {
    let maps = open.splits.splits().map(|split| (Some(split), split.bytes()));
    (maps.collect(), open.splits.reason())
}

fn expected_maps(step: &StepPlan, source_bytes: u64) -> (Vec<MapInput<'static>>, String) {
    let bytes = source_bytes + step.files.iter().filter_map(|file| file.size).sum::<u64>();
    let (count, reason) = splits::expected_count(&step.spec, step.shape.capacity, bytes);
    (vec![(None, bytes / count); count as usize], format!("about {reason}"))
}

/// Plays a step through on the real task graph, with outcomes that follow from sizes.
fn play(step: &StepPlan, maps: &[MapInput<'_>], most_sort_bytes: u64) -> StepPreview {
    let input_bytes = maps.iter().map(|(_, bytes)| bytes).sum();
    let sort_bytes = shape::sort_bytes(&step.spec, Some(input_bytes))
        .min(step.spec.tuning.sort_bytes.unwrap_or(u64::MAX))
        .min(most_sort_bytes)
        .max(MIN_SORT_BYTES);
    let graph = StepGraph::new(step.shape.clone());
    let mut job = JobGraph::new(vec![StepNode { graph, sources: Vec::new(), wants_output: true }]);
    let graph = job.step_mut(Default::default());
    for (number, (_, bytes)) in (0..).zip(maps) {
        graph.add_map(number, *bytes);
    }
    graph.end_input();

    let (mut tasks, mut sorted_runs) = (Vec::new(), 0);
    while graph.has_work() {
        let mut task = describe(graph, TaskId(tasks.len() as u32), maps);
        let bytes = graph.task(task.id).bytes;
        if graph.task(task.id).is_map() && !step.sources.is_empty() {
            task.expected_bytes = Some(bytes);
        }
        let runs = match task.kind {
            _ if task.partitions.is_some() => 0,
            TaskKind::Emap => (bytes as f64 * SORT_OVERHEAD / sort_bytes as f64).ceil() as u64,
            _ => 1,
        };
        if matches!(task.kind, TaskKind::Emap | TaskKind::Sort) {
            sorted_runs += runs;
        }
        let outcome = outcome(task.id, bytes, runs);
        graph.complete(task.id, (NodeId(0), AttemptId(0)), Duration::ZERO, outcome);
        graph.take_changes();
        tasks.push(task);
    }

    let mut reasons = step.reasons.clone();
    if step.shape.cut != Cut::BySplit {
        let (rounds, buffer) = (graph.rounds(), Size(sort_bytes));
        let reason =
            format!("{rounds}: for about {sorted_runs} runs from sort buffers of {buffer}");
        reasons.push(("rounds".into(), reason));
    }
    let parts = tasks.iter().filter_map(|task| task.partitions.as_ref());
    StepPreview {
        name: step.name.clone(),
        from: Vec::new(),
        capacity: step.shape.capacity,
        partitions: parts.map(|parts| parts.end).max().unwrap_or(0),
        input_bytes,
        tasks,
        reasons,
    }
}

fn describe(graph: &StepGraph, id: TaskId, maps: &[MapInput<'_>]) -> TaskPreview {
    let (kind, needs) = (graph.kind(id), graph.input_tasks(id).collect());
    let mut task = TaskPreview {
        id,
        kind,
        round: 0,
        inputs: Vec::new(),
        expected_bytes: None,
        needs,
        partitions: None,
    };
    match &graph.task(id).role {
        &Role::Map { number } => {
            task.inputs = maps[number as usize].0.map_or_else(Vec::new, |it| it.unpack().pieces);
            task.partitions = graph.writes_parts(id).then(|| number..number + 1);
        }
        Role::Sort => {}
        Role::Shuffle(role) => {
            task.round = role.round;
            if let ShuffleOutput::Parts(parts) = &role.output {
                task.partitions = Some(parts.clone());
            }
        }
    }
    task
}

fn outcome(task: TaskId, bytes: u64, runs: u64) -> Outcome {
    let run = |number| RunInfo {
        id: RunId { attempt: AttemptId(0), number: number as u32 },
        text_bytes: bytes / runs,
        records: bytes / runs / ASSUMED_RECORD_BYTES,
        ..RunInfo::default()
    };
    // Keys that are spread evenly.
    let sample =
        |key: u8| Sample { key: [&[key][..], &task.0.to_le_bytes()].concat(), weight: bytes / 256 };
    let samples =
        if task.0 < SAMPLING_TASKS { (0..=u8::MAX).map(sample).collect() } else { Vec::new() };
    Outcome { runs: (0..runs).map(run).collect(), samples, ..Outcome::default() }
}
