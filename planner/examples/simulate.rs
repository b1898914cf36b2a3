//! Drives the real driver through a job on a cluster that does not exist, and prints JSON.
//!
//! `cargo run --release --example simulate -- [NODES [MAPS [PARTITIONS [FAILURES]]]]`
//!
//! Nodes have 4 to 32 cores, of which the fastest is twice the slowest. A task takes time in
//! proportion to what it reads, give or take a fifth. A failed node loses its tasks and runs, and a
//! new one like it starts at once. Networks and disks are not modelled.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    time::{Duration, Instant},
};

use nix::sys::resource::{UsageWho, getrusage};
use plimsoll_common::{
    ids::{AttemptId, JobId, NodeId, RunId, StepId, TaskId},
    input::{Piece, Split},
    location::InputFile,
    size::MIB,
    task::{Outcome, RunInfo, Sample, ShuffleOutput, Work},
};
use plimsoll_planner::{
    driver::{Driver, Event, InputRequest, Instruction, JournalUse, Settings, Sink, StepSettings},
    graph::StepGraph,
    scheduler::Policy,
    shape::{Cut, Shape},
};
use rand::{Rng, SeedableRng, rngs::SmallRng};

const SPLIT_BYTES: u64 = 256 * MIB;
/// On the slowest core.
const MAP_BYTES_PER_SECOND: f64 = 10.0 * MIB as f64;
const MERGE_BYTES_PER_SECOND: f64 = 100.0 * MIB as f64;

#[derive(Clone, Copy)]
struct Machine {
    id: NodeId,
    cores: u32,
    speed: f64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Happening {
    Finish(AttemptId),
    Failure,
    Tick,
}

struct Simulation {
    random: SmallRng,
    driver: Driver,
    has_ended: bool,
    splits: u32,
    machines: Vec<Machine>,
    speeds: HashMap<NodeId, f64>,
    now: Duration,
    agenda: BinaryHeap<Reverse<(Duration, Happening)>>,
    outcomes: HashMap<AttemptId, Outcome>,
    decisions: u64,
    deciding: Duration,
}

impl Simulation {
    fn send(&mut self, event: Event) {
        let start = Instant::now();
        let instructions = self.driver.handle(event, self.now);
        self.deciding += start.elapsed();
        for instruction in instructions {
            match instruction {
                Instruction::Open { request, .. } => {
                    self.send(Event::Opened { request, result: Ok(()) });
                }
                Instruction::Feed { request, .. } => self.feed(request),
                Instruction::Start { node, task, attempt } => {
                    let start = Instant::now();
                    let work = self.driver.work(task);
                    self.deciding += start.elapsed();
                    self.start(node, task.id, attempt, &work)
                }
                Instruction::Cancel { attempt, .. } => {
                    self.schedule(0.0, Happening::Finish(attempt))
                }
                Instruction::Seal | Instruction::Publish => self.send(Event::Committed(Ok(()))),
                Instruction::End(ending) => {
                    assert_eq!(ending.halt, None);
                    self.has_ended = true;
                }
                _ => {}
            }
        }
    }

    fn feed(&mut self, request: InputRequest) {
        let size = Some(u64::from(self.splits) * SPLIT_BYTES);
        let file = InputFile { location: "input".into(), size, version: 0, dataset: None };
        for start in (0..self.splits).map(|number| u64::from(number) * SPLIT_BYTES) {
            let split = Split { pieces: vec![Piece::of_file(&file, start..start + SPLIT_BYTES)] };
            self.send(Event::Split { request, split, hosts: Vec::new() });
        }
        self.send(Event::Fed { request, result: Ok(()) });
    }

    fn graph(&self) -> &StepGraph {
        self.driver.graph().step(StepId(0))
    }

    fn schedule(&mut self, seconds: f64, happening: Happening) {
        self.agenda.push(Reverse((self.now + Duration::from_secs_f64(seconds), happening)));
    }

    fn start(&mut self, node: NodeId, task: TaskId, attempt: AttemptId, work: &Work) {
        self.decisions += 1;
        let mut outcome = Outcome::default();
        let text_bytes = self.graph().task(task).bytes;
        if !matches!(work, Work::Shuffle { output: ShuffleOutput::Parts(_), .. }) {
            outcome.runs = vec![RunInfo {
                id: RunId { attempt, number: 0 },
                text_bytes,
                ..RunInfo::default()
            }];
        }
        if let Work::Map { .. } = work {
            outcome.samples =
                vec![Sample { key: self.random.random::<[u8; 8]>().into(), weight: text_bytes }];
        }
        self.outcomes.insert(attempt, outcome);
        let seconds =
            self.core_seconds(task) / self.speeds[&node] * self.random.random_range(0.8..1.2);
        self.schedule(seconds, Happening::Finish(attempt));
    }

    fn core_seconds(&self, task: TaskId) -> f64 {
        let graph = self.graph();
        let is_map = (task.0 as usize) < graph.maps().len();
        graph.task(task).bytes as f64
            / if is_map { MAP_BYTES_PER_SECOND } else { MERGE_BYTES_PER_SECOND }
    }

    fn boot(&mut self, place: usize) {
        let machine = &mut self.machines[place];
        machine.id = NodeId(self.speeds.len() as u32);
        let Machine { id, cores, speed } = *machine;
        self.speeds.insert(id, speed);
        self.send(Event::NodeUp { node: id, slots: cores, names: Vec::new() });
    }

    /// What all cores together do in a second.
    fn power(&self) -> f64 {
        self.machines.iter().map(|machine| f64::from(machine.cores) * machine.speed).sum()
    }
}

fn main() {
    let mut arguments = std::env::args().skip(1).map(|text| text.parse().expect("a count"));
    let [nodes, maps, partitions, failures]: [u32; 4] =
        [1000, 1_000_000, 100_000, 10].map(|default| arguments.next().unwrap_or(default));
    let mut random = SmallRng::seed_from_u64(1);
    let mut machine = |_| Machine {
        id: NodeId(0),
        cores: 4 << random.random_range(0..4),
        speed: random.random_range(1.0..2.0),
    };
    let machines: Vec<_> = (0..nodes).map(&mut machine).collect();
    let shape = Shape {
        capacity: nodes * 4 * 32,
        partitions: Some(partitions),
        cut: Cut::ByHash,
        emap: true,
        merge_limit: 256,
        split_limit: 64,
        slice_bytes: 64 * MIB,
        chunk_bytes: 32 * MIB,
        has_chunks: false,
        keeps_runs: true,
    };
    let policy = Policy {
        attempts: 3,
        reduce_attempts: None,
        io_attempts: 8,
        backups: true,
        maps_per_node: None,
        keeps_chunks: true,
    };
    let step = StepSettings {
        name: String::new(),
        identity: Default::default(),
        shape,
        sources: Vec::new(),
        sink: Sink::Folder,
        policy,
        is_repeatable: true,
        trims: false,
        only_part: None,
    };
    let (job, first_attempt) = (JobId(0), AttemptId(0));
    let settings = Settings { job, first_attempt, journal: JournalUse::None, steps: vec![step] };
    let mut simulation = Simulation {
        random,
        driver: Driver::new(settings, None),
        has_ended: false,
        splits: maps,
        machines,
        speeds: HashMap::new(),
        now: Duration::ZERO,
        agenda: BinaryHeap::new(),
        outcomes: HashMap::new(),
        decisions: 0,
        deciding: Duration::ZERO,
    };
    (0..nodes as usize).for_each(|place| simulation.boot(place));

    // Failures fall anywhere in the time that mapping and three merges take at best.
    let bytes = f64::from(maps) * SPLIT_BYTES as f64;
    let span =
        bytes * (1.0 / MAP_BYTES_PER_SECOND + 3.0 / MERGE_BYTES_PER_SECOND) / simulation.power();
    for _ in 0..failures {
        let seconds = simulation.random.random_range(0.0..span);
        simulation.schedule(seconds, Happening::Failure);
    }
    simulation.schedule(0.0, Happening::Tick);
    while !simulation.has_ended {
        let Reverse((time, happening)) = simulation.agenda.pop().expect("there is always a tick");
        simulation.now = time;
        match happening {
            Happening::Finish(attempt) => {
                if let Some(outcome) = simulation.outcomes.remove(&attempt) {
                    simulation.send(Event::Finished { attempt, result: Ok(outcome) });
                }
            }
            Happening::Failure => {
                let place = simulation.random.random_range(0..nodes as usize);
                simulation.send(Event::NodeLost(simulation.machines[place].id));
                simulation.boot(place);
            }
            Happening::Tick => {
                simulation.send(Event::Tick);
                simulation.schedule(1.0, Happening::Tick);
            }
        }
    }

    let tasks = simulation.graph().tasks().count() as u32;
    // Every task once, no failure, and no core ever idle.
    let ideal = (0..tasks).map(|task| simulation.core_seconds(TaskId(task))).sum::<f64>()
        / simulation.power();
    println!(
        r#"{{"tasks": {tasks}, "attempts": {}, "rounds": {}, "makespan_over_ideal": {:.3}, "decisions_per_second": {:.0}, "peak_bytes": {}}}"#,
        simulation.decisions,
        simulation.graph().rounds(),
        simulation.now.as_secs_f64() / ideal,
        simulation.decisions as f64 / simulation.deciding.as_secs_f64(),
        getrusage(UsageWho::RUSAGE_SELF).expect("this process exists").max_rss() * 1024,
    );
}
