//! Plays whole jobs through the scheduler with pretend nodes that fail at random.
//!
//! A pretend run remembers which version of which map's output it holds, so the test can tell
//! whether the parts together hold exactly one version of each.

use std::collections::BTreeMap;

use plimsoll_common::{
    ErrorKind,
    summary::PartSummary,
    task::{MapOutput, RunInfo, Sample, ShuffleOutput},
};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::*;
use crate::shape::{Cut, Shape};

/// Each map writes one record for each of these keys.
const KEYS: u8 = 6;

/// Key, map number, and the version of the map's output.
type Records = Vec<(u8, u32, u64)>;

pub(crate) fn shape() -> Shape {
    Shape {
        capacity: 4,
        partitions: Some(3),
        cut: Cut::ByRange,
        emap: true,
        merge_limit: 4,
        split_limit: 2,
        slice_bytes: 1 << 20,
        chunk_bytes: 1 << 20,
        keeps_runs: false,
    }
}

fn policy() -> Policy {
    Policy {
        reduce_attempts: None,
        attempts: u32::MAX,
        mishaps: u32::MAX,
        backups: true,
        maps_per_node: None,
        ordered: false,
        first_attempt: AttemptId(1),
    }
}

struct World {
    random: SmallRng,
    scheduler: Scheduler,
    now: Duration,
    nodes: Vec<NodeId>,
    /// With what each read as it started, or the run that it missed.
    running: BTreeMap<AttemptId, (NodeId, Work, Result<Records, RunId>)>,
    runs: BTreeMap<RunId, (NodeId, Records)>,
    parts: HashMap<AttemptId, Records>,
    repeatable: bool,
}

impl World {
    fn send(&mut self, event: Event) {
        for instruction in self.scheduler.handle(event, self.now) {
            match instruction {
                Instruction::Start { node, task, attempt } => {
                    let work = self.scheduler.work(task);
                    assert!(self.nodes.contains(&node));
                    let input = self.read(&work);
                    self.running.insert(attempt, (node, work, input));
                }
                Instruction::Release { runs, .. } => self.runs.retain(|run, _| !runs.contains(run)),
                Instruction::Fail { error, .. } => panic!("{error}"),
                _ => {}
            }
        }
    }

    fn read(&self, work: &Work) -> Result<Records, RunId> {
        let mut records = Records::new();
        for run in work.runs() {
            records.extend(&self.runs.get(&run.info.id).ok_or(run.info.id)?.1);
        }
        match work {
            Work::Map { .. } => {}
            &Work::Sort { slice, slices, .. } => {
                let bound = |slice| records.len() * slice as usize / slices as usize;
                records = records[bound(slice)..bound(slice + 1)].to_vec();
            }
            Work::Shuffle { range, .. } => records.retain(|&(key, ..)| {
                range.start <= vec![key] && range.end.as_ref().is_none_or(|end| vec![key] < *end)
            }),
        }
        Ok(records)
    }

    fn finish(&mut self, attempt: AttemptId) {
        let (node, work, input) = self.running.remove(&attempt).unwrap();
        let failure = [ErrorKind::Busy, ErrorKind::Program, ErrorKind::Io]
            .get(self.random.random_range(0..20));
        let result = match (input, failure) {
            (Err(run), _) => Err(Error::new(ErrorKind::RunLost(run), "lost")),
            (_, Some(&kind)) => Err(Error::new(kind, "failed")),
            (Ok(records), None) => Ok(self.outcome(attempt, node, &work, records)),
        };
        self.send(Event::Finished { attempt, result });
    }

    fn outcome(
        &mut self,
        attempt: AttemptId,
        node: NodeId,
        work: &Work,
        mut records: Records,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        let mut run_count = 1;
        if let &Work::Map { number, output, .. } = work {
            outcome.digest = if self.repeatable { 0 } else { attempt.0 };
            records = (0..KEYS).map(|key| (key, number, outcome.digest)).collect();
            // Even a repeatable mapper's runs differ with the memory that it got.
            records.rotate_left(self.random.random_range(0..KEYS.into()));
            run_count =
                if output == MapOutput::Sorted { self.random.random_range(1..4) } else { 1 };
        }
        if let Work::Shuffle { output: ShuffleOutput::Parts(parts), .. } = work {
            outcome.parts.push(PartSummary { number: parts.start, ..PartSummary::default() });
            self.parts.insert(attempt, records);
            return outcome;
        }
        outcome.samples =
            records.iter().map(|&(key, ..)| Sample { key: vec![key], weight: 1 }).collect();
        for (number, records) in (0..).zip(records.chunks(records.len().div_ceil(run_count).max(1)))
        {
            let id = RunId { attempt, number };
            let text_bytes = (records.len() as u64) << 19;
            outcome.runs.push(RunInfo { id, text_bytes, ..RunInfo::default() });
            self.runs.insert(id, (node, records.to_vec()));
        }
        outcome
    }

    fn add_node(&mut self, number: u32) {
        self.nodes.push(NodeId(number));
        let slots = self.random.random_range(1..4);
        self.send(Event::NodeUp { node: NodeId(number), slots, names: Vec::new() });
    }

    fn lose_node(&mut self) {
        let lost = self.nodes.swap_remove(self.random.random_range(0..self.nodes.len()));
        self.runs.retain(|_, (node, _)| *node != lost);
        self.running.retain(|_, (node, ..)| *node != lost);
        self.send(Event::NodeLost(lost));
    }
}

#[test]
fn one_version_of_every_record_comes_out_in_input_order_whatever_fails() {
    for seed in 0..1500 {
        let mut random = SmallRng::seed_from_u64(seed);
        let shape = Shape {
            emap: random.random(),
            keeps_runs: random.random(),
            merge_limit: random.random_range(2..9),
            ..shape()
        };
        let policy = Policy { ordered: random.random(), ..policy() };
        let (maps, repeatable) = (random.random_range(0..12), random.random());
        let mut world = World {
            random,
            scheduler: Scheduler::new(Graph::new(shape), policy),
            now: Duration::ZERO,
            nodes: Vec::new(),
            running: BTreeMap::new(),
            runs: BTreeMap::new(),
            parts: HashMap::new(),
            repeatable,
        };
        (0..3).for_each(|number| world.add_node(number));
        (0..maps)
            .for_each(|_| world.send(Event::Split { split: Split::default(), hosts: Vec::new() }));
        world.send(Event::InputEnded);
        for step in 3.. {
            assert!(step < 10_000, "seed {seed} does not end");
            if world.scheduler.graph().is_complete() {
                break;
            }
            world.now += Duration::from_millis(world.random.random_range(0..1000));
            let any = world.random.random_range(0..1000);
            match world.running.keys().nth(any % world.running.len().max(1)) {
                _ if step < 150 && any < 30 => {
                    world.lose_node();
                    world.add_node(step);
                }
                _ if step < 150 && any < 60 => {
                    let run = world.runs.keys().nth(any % world.runs.len().max(1)).copied();
                    run.map(|run| world.runs.remove(&run));
                }
                Some(&attempt) if any < 900 => world.finish(attempt),
                _ => world.send(Event::Tick),
            }
        }
        let results = world.scheduler.graph().tasks().filter_map(|(_, task)| task.result.as_ref());
        let published = results.filter(|result| !result.parts.is_empty());
        let mut records: Records =
            published.flat_map(|result| world.parts[&result.attempt].clone()).collect();
        records.sort_by_key(|&(key, ..)| key);
        let version = |map: u32| records.get(map as usize).map_or(u64::MAX, |record| record.2);
        let expected = (0..KEYS).flat_map(|key| (0..maps).map(move |map| (key, map)));
        let expected: Records = expected.map(|(key, map)| (key, map, version(map))).collect();
        assert_eq!(records, expected, "seed {seed}");
        assert!(
            world.runs.is_empty() || world.scheduler.graph().shape.keeps_runs,
            "seed {seed} leaks runs"
        );
    }
}

fn started(instructions: Vec<Instruction>) -> Vec<(u32, u32)> {
    let start = |instruction| match instruction {
        Instruction::Start { node, task, .. } => Some((task.0, node.0)),
        _ => None,
    };
    instructions.into_iter().filter_map(start).collect()
}

fn two_nodes(policy: Policy) -> Scheduler {
    let mut scheduler = Scheduler::new(Graph::new(shape()), policy);
    for (number, name) in [(0, "a"), (1, "b")] {
        let event = Event::NodeUp { node: NodeId(number), slots: 1, names: vec![name.into()] };
        scheduler.handle(event, Duration::ZERO);
    }
    scheduler
}

#[test]
fn a_task_goes_to_the_node_that_holds_its_input() {
    let mut scheduler = two_nodes(policy());
    let event = Event::Split { split: Split::default(), hosts: vec!["b".into()] };
    assert_eq!(started(scheduler.handle(event, Duration::ZERO)), [(0, 1)]);
}

#[test]
fn a_failed_task_goes_elsewhere_and_then_fails_the_job() {
    let mut scheduler = two_nodes(Policy { attempts: 2, ..policy() });
    let event = Event::Split { split: Split::default(), hosts: Vec::new() };
    assert_eq!(started(scheduler.handle(event, Duration::ZERO)), [(0, 0)]);
    let error = Error::new(ErrorKind::Program, "exit 1");
    let mut fail = |attempt| {
        scheduler.handle(
            Event::Finished { attempt: AttemptId(attempt), result: Err(error.clone()) },
            Duration::ZERO,
        )
    };
    assert_eq!(started(fail(1)), [(0, 1)]);
    assert!(matches!(fail(2)[0], Instruction::Fail { attempts: 2, .. }));
}

#[test]
fn a_merge_waits_only_for_the_pieces_that_hold_its_keys() {
    let mut graph = Graph::new(Shape { merge_limit: 2, partitions: Some(4), ..shape() });
    let maps: Vec<_> = (0..3).map(|number| graph.add_map(number, 0)).collect();
    graph.end_input();
    let complete = |graph: &mut Graph, task: TaskId| {
        let runs = vec![RunInfo { text_bytes: 1 << 30, ..RunInfo::default() }];
        let samples = (0..8).map(|key| Sample { key: vec![key], weight: 1 }).collect();
        let outcome = Outcome { runs, samples, ..Outcome::default() };
        graph.complete(task, NodeId(task.0), AttemptId(0), outcome);
    };
    let runnable = |graph: &Graph| -> Vec<u32> {
        graph.tasks().filter(|&(id, _)| graph.is_runnable(id)).map(|(id, _)| id.0).collect()
    };
    maps.into_iter().for_each(|map| complete(&mut graph, map));
    // Tasks 3 and 4 merge the halves of two maps, and 5 to 8 write the quarters.
    assert_eq!(runnable(&graph), [3, 4]);
    complete(&mut graph, TaskId(3));
    assert_eq!(runnable(&graph), [4, 5, 6]);
    complete(&mut graph, TaskId(4));
    graph.lose_node(NodeId(3));
    assert_eq!(runnable(&graph), [0, 1, 7, 8]);
}
