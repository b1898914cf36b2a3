//! The tasks to expect, if the mapper's output is as large as its input.

use std::ops::Range;

use plimsoll_common::{
    ids::{AttemptId, NodeId, RunId, TaskId},
    input::{Piece, Split},
    summary::TaskKind,
    task::{Outcome, RunInfo, Sample, ShuffleOutput},
};

use crate::{
    graph::{Graph, Role},
    shape::{Cut, Reasons, Shape},
};

/// What a record is taken to cost in a sort buffer, against its own size.
const SORT_OVERHEAD: f64 = 1.4;
const ASSUMED_RECORD_BYTES: u64 = 100;

pub struct Plan {
    pub capacity: u32,
    /// The number of parts.
    pub partitions: u32,
    pub tasks: Vec<PlannedTask>,
    pub reasons: Reasons,
}

pub struct PlannedTask {
    pub id: TaskId,
    pub kind: TaskKind,
    /// Counts Shuffle rounds from 1, and is 0 on the map side.
    pub round: u32,
    pub inputs: Vec<Piece>,
    pub needs: Vec<TaskId>,
    /// The parts that the task writes.
    pub partitions: Option<Range<u32>>,
}

impl Plan {
    /// Plays the job through on the real task graph, with outcomes that follow from sizes.
    pub(crate) fn foresee(
        shape: Shape,
        splits: &[&Split],
        sort_bytes: u64,
        mut reasons: Reasons,
    ) -> Self {
        let (capacity, cut) = (shape.capacity, shape.cut);
        let mut graph = Graph::new(shape);
        for (number, split) in (0..).zip(splits) {
            graph.add_map(number, split.bytes());
        }
        graph.end_input();
        let mut tasks = Vec::new();
        let mut runs = 0;
        while !graph.is_complete() {
            let id = TaskId(tasks.len() as u32);
            let (task, kind) = (graph.task(id), graph.kind(id));
            let needs = graph.input_tasks(id).collect();
            let mut planned =
                PlannedTask { id, kind, round: 0, inputs: Vec::new(), needs, partitions: None };
            match &task.role {
                &Role::Map { number } => {
                    planned.inputs = splits[number as usize].pieces.clone();
                    planned.partitions = (cut == Cut::BySplit).then(|| number..number + 1);
                }
                Role::Sort => {}
                Role::Shuffle(role) => {
                    planned.round = role.round;
                    if let ShuffleOutput::Parts(parts) = &role.output {
                        planned.partitions = Some(parts.clone());
                    }
                }
            }
            let count = match kind {
                _ if planned.partitions.is_some() => 0,
                TaskKind::Emap => {
                    (task.bytes as f64 * SORT_OVERHEAD / sort_bytes as f64).ceil() as u64
                }
                _ => 1,
            };
            runs += if matches!(kind, TaskKind::Emap | TaskKind::Sort) { count } else { 0 };
            graph.complete(id, NodeId(0), AttemptId(0), outcome(id, task.bytes, count));
            graph.take_changes();
            tasks.push(planned);
        }
        if cut != Cut::BySplit {
            let (rounds, buffer) = (graph.rounds(), plimsoll_common::size::Size(sort_bytes));
            reasons.push((
                "rounds".into(),
                format!("{rounds}: for about {runs} runs from sort buffers of {buffer}"),
            ));
        }
        let partitions =
            tasks.iter().filter_map(|task| task.partitions.clone()).map(|parts| parts.end).max();
        Self { capacity, partitions: partitions.unwrap_or(0), tasks, reasons }
    }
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
    let samples = if task.0 < 64 { (0..=u8::MAX).map(sample).collect() } else { Vec::new() };
    Outcome { runs: (0..runs).map(run).collect(), samples, ..Outcome::default() }
}
