//! Particular decisions of the scheduler. The simulation plays whole jobs through it.

use plimsoll_common::{
    ErrorKind,
    input::Split,
    task::{RunInfo, Sample},
};

use super::*;
use crate::{
    graph::{StepGraph, StepNode},
    shape::{Cut, Shape},
};

const STEP: StepId = StepId(0);

fn shape() -> Shape {
    Shape {
        capacity: 4,
        partitions: Some(4),
        cut: Cut::ByRange,
        emap: true,
        merge_limit: 2,
        split_limit: 2,
        slice_bytes: 1 << 20,
        chunk_bytes: 1 << 20,
        has_chunks: false,
        keeps_runs: false,
        guesses_cuts: false,
        decodes_in_tasks: false,
        key_sets: None,
    }
}

fn independent_steps(count: usize) -> JobGraph {
    let step = |_| StepNode { graph: StepGraph::new(shape()), sources: vec![], wants_output: true };
    JobGraph::new((0..count).map(step).collect())
}

/// Open steps, and nodes of these names with one slot each.
fn scheduler(steps: usize, attempts: u32, nodes: &[&str]) -> Scheduler {
    let policy = Policy {
        attempts,
        reduce_attempts: None,
        io_attempts: 1,
        backups: false,
        maps_per_node: None,
        keeps_chunks: false,
    };
    let mut scheduler = Scheduler::new(independent_steps(steps), vec![policy; steps], AttemptId(0));
    for step in 0..steps as u32 {
        scheduler.handle(Event::StepOpened(StepId(step)), Duration::ZERO);
    }
    for (number, &name) in (0..).zip(nodes) {
        let event =
            Event::Node(NodeEvent::Up { node: NodeId(number), slots: 1, names: vec![name.into()] });
        scheduler.handle(event, Duration::ZERO);
    }
    scheduler
}

fn add_splits(scheduler: &mut Scheduler, step: StepId, count: u32, hosts: &[&str]) {
    for number in 0..count {
        let hosts = hosts.iter().map(|&host| host.into()).collect();
        scheduler.handle(
            Event::Split { step, number, split: Split::default().into(), hosts },
            Duration::ZERO,
        );
    }
}

fn place(scheduler: &mut Scheduler) -> Vec<(TaskRef, NodeId, AttemptId)> {
    let start = |decision| match decision {
        Decision::Start { node, task, attempt } => Some((task, node, attempt)),
        _ => None,
    };
    scheduler.place(Duration::ZERO, false).into_iter().filter_map(start).collect()
}

/// Runs 20 map tasks on three nodes, and returns what is decided besides starts and retries.
fn play(attempts: u32, fails: impl Fn(TaskId, NodeId, usize) -> bool) -> Vec<Decision> {
    let mut scheduler = scheduler(1, attempts, &["a", "b", "c"]);
    add_splits(&mut scheduler, STEP, 20, &[]);
    let (mut decisions, mut tried) = (Vec::new(), Vec::new());
    loop {
        let started = place(&mut scheduler);
        if started.is_empty() || decisions.iter().any(|it| matches!(it, Decision::Fail(_))) {
            decisions.retain(|it| matches!(it, Decision::SetAside(_) | Decision::Fail(_)));
            return decisions;
        }
        for (task, node, attempt) in started {
            let earlier = tried.iter().filter(|&&other| other == task).count();
            tried.push(task);
            let result = if fails(task.id, node, earlier) {
                Err(Error::new(ErrorKind::Program, "exit 1"))
            } else {
                Ok(Outcome::default())
            };
            decisions.extend(scheduler.handle(Event::Finished { attempt, result }, Duration::ZERO));
        }
    }
}

#[test]
fn a_task_goes_to_the_node_that_holds_its_input() {
    let mut scheduler = scheduler(1, 3, &["a", "b"]);
    add_splits(&mut scheduler, STEP, 1, &["b"]);
    assert_eq!(place(&mut scheduler), [(STEP.task(TaskId(0)), NodeId(1), AttemptId(0))]);
}

#[test]
fn independent_steps_share_the_slots() {
    let mut scheduler = scheduler(2, 3, &["a", "b", "c", "d"]);
    add_splits(&mut scheduler, StepId(0), 9, &[]);
    add_splits(&mut scheduler, StepId(1), 9, &[]);
    let steps: Vec<_> = place(&mut scheduler).iter().map(|(task, ..)| task.step.0).collect();
    assert_eq!(steps, [0, 1, 0, 1]);
}

#[test]
fn a_node_on_which_a_sound_program_fails_is_set_aside() {
    assert_eq!(play(3, |_, node, _| node == NodeId(1)), [Decision::SetAside(NodeId(1))]);
}

#[test]
fn a_programs_bug_sets_no_node_aside() {
    assert_eq!(play(3, |_, _, earlier_tries| earlier_tries == 0), []);
    let decisions = play(9, |task, _, _| task.0 >= 4);
    assert!(matches!(decisions[..], [Decision::Fail(TaskFailure { attempts: 9, .. }), ..]));
    assert!(decisions.iter().all(|decision| matches!(decision, Decision::Fail(_))));
}

#[test]
fn a_merge_waits_only_for_the_pieces_that_hold_its_keys() {
    let mut job = independent_steps(1);
    let graph = job.step_mut(STEP);
    let maps: Vec<_> = (0..3).map(|number| graph.add_map(number, 0)).collect();
    graph.end_input();
    let complete = |graph: &mut StepGraph, task: TaskId| {
        let runs = vec![RunInfo { text_bytes: 1 << 30, ..RunInfo::default() }];
        let samples = (0..8).map(|key| Sample { key: vec![key], weight: 1 }).collect();
        let outcome = Outcome { runs, samples, ..Outcome::default() };
        graph.complete(task, (NodeId(task.0), AttemptId(0)), Duration::ZERO, outcome);
    };
    let runnable = |graph: &StepGraph| -> Vec<u32> {
        graph.tasks().filter(|&(id, _)| graph.is_runnable(id)).map(|(id, _)| id.0).collect()
    };
    for map in maps {
        complete(graph, map);
    }
    // Tasks 3 and 4 merge the halves of two maps, and 5 to 8 write the quarters.
    assert_eq!(runnable(graph), [3, 4]);
    complete(graph, TaskId(3));
    assert_eq!(runnable(graph), [4, 5, 6]);
    complete(graph, TaskId(4));
    graph.lose_node(NodeId(3));
    assert_eq!(runnable(graph), [0, 1, 7, 8]);
}
