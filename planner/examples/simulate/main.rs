//! Drives the real driver, scheduler and journal through a sort on a cluster that does not exist,
//! and prints JSON.
//!
//! `cargo run --release --example simulate -- [NODES [TERABYTES [FAILURES]]]`
//!
//! Nodes have 4 to 32 cores, of which the fastest is twice the slowest, and a disk and a network
//! link in proportion. A task ends when its core, its node's disk and link, and the disks and links
//! of the nodes that it reads from have all done their share. Input and output lie on the nodes' own
//! disks. A failed node is noticed at once, loses its tasks and runs, and is replaced by a new one.
//!
//! The planner's own time is real: it is measured, and nothing that it decides happens before it
//! has worked through all that came earlier, on one core.

mod machine;

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    time::{Duration, Instant},
};

use nix::sys::resource::{UsageWho, getrusage};
use plimsoll_common::{
    ids::{AttemptId, JobId, NodeId, RunId, StepId, TaskRef},
    input::{Piece, Split},
    location::InputFile,
    size::MIB,
    summary::PartSummary,
    task::{Outcome, RunInfo, Sample, Work},
};
use plimsoll_planner::{
    driver::{Driver, Event, InputRequest, Instruction, JournalUse, Settings, Sink, StepSettings},
    graph::{Role, StepGraph},
    journal,
    scheduler::{NodeEvent, Policy},
    shape::{Cut, Shape},
};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use self::machine::{MAP_RATE, MERGE_RATE, Machine, ideal_seconds};

const SPLIT_BYTES: u64 = 256 * MIB;
const TICK_SECONDS: f64 = 0.1;
const SYNC_SECONDS: f64 = 0.05;
/// A real task samples more keys, which the planner thins to what these come to.
const SAMPLES_PER_MAP: u64 = 8;

#[allow(clippy::large_enum_variant, reason = "nearly every happening is an event")]
enum Happening {
    Event(Event),
    Failure,
    Tick,
}

struct Simulation {
    random: SmallRng,
    driver: Driver,
    machines: Vec<Machine>,
    /// For each node there has been, its place among the machines.
    places: Vec<usize>,
    splits: u64,
    /// In seconds, as are all times here.
    now: f64,
    planner_busy_until: f64,
    planner_seconds: f64,
    /// The number of each happening, by its time.
    agenda: BinaryHeap<Reverse<(Duration, u64)>>,
    happenings: HashMap<u64, Happening>,
    happenings_made: u64,
    /// The happening that ends each running attempt.
    running: HashMap<AttemptId, u64>,
    attempts: u64,
    journal_bytes: u64,
    has_ended: bool,
}

impl Simulation {
    fn graph(&self) -> &StepGraph {
        self.driver.graph().step(StepId(0))
    }

    fn schedule(&mut self, time: f64, happening: Happening) -> u64 {
        self.happenings_made += 1;
        self.agenda.push(Reverse((Duration::from_secs_f64(time), self.happenings_made)));
        self.happenings.insert(self.happenings_made, happening);
        self.happenings_made
    }

    fn answer(&mut self, delay: f64, event: Event) {
        self.schedule(self.now + delay, Happening::Event(event));
    }

    /// Charges the time that `work` really takes to the planner's one core.
    fn as_planner<T>(&mut self, work: impl FnOnce(&mut Driver) -> T) -> T {
        let start = Instant::now();
        let result = work(&mut self.driver);
        let seconds = start.elapsed().as_secs_f64();
        self.planner_seconds += seconds;
        self.planner_busy_until = self.planner_busy_until.max(self.now) + seconds;
        result
    }

    fn send(&mut self, event: Event) {
        let now = Duration::from_secs_f64(self.now);
        for instruction in self.as_planner(|driver| driver.handle(event, now)) {
            self.carry_out(instruction);
        }
    }

    fn carry_out(&mut self, instruction: Instruction) {
        match instruction {
            Instruction::Open { request, .. } => {
                self.send(Event::Opened { request, result: Ok(()) })
            }
            Instruction::Feed { request, .. } => self.feed(request),
            Instruction::Start { node, task, attempt } => self.start(node, task, attempt),
            Instruction::Cancel { attempt, .. } => {
                if let Some(finish) =
                    self.running.remove(&attempt).and_then(|it| self.happenings.remove(&it))
                {
                    self.schedule(self.now, finish);
                }
            }
            Instruction::SaveRuns { node, runs } => {
                self.answer(SYNC_SECONDS, Event::RunsSaved { node, saved: runs, error: None });
            }
            Instruction::SyncParts { step, .. } => {
                self.answer(SYNC_SECONDS, Event::PartsSynced { step, result: Ok(()) });
            }
            Instruction::WriteJournal { records, replaces } => {
                let bytes = self.as_planner(|_| journal::encode(&records, replaces));
                self.journal_bytes += bytes.len() as u64;
                self.answer(SYNC_SECONDS, Event::JournalWritten(Ok(())));
            }
            Instruction::Seal | Instruction::Publish => {
                self.answer(SYNC_SECONDS, Event::Committed(Ok(())));
            }
            Instruction::End(ending) => {
                assert_eq!(ending.halt, None);
                self.has_ended = true;
            }
            _ => {}
        }
    }

    fn feed(&mut self, request: InputRequest) {
        let size = Some(self.splits * SPLIT_BYTES);
        let file = InputFile { location: "input".into(), size, version: 0, dataset: None };
        for start in (0..self.splits).map(|number| number * SPLIT_BYTES) {
            let split = Split { pieces: vec![Piece::of_file(&file, start..start + SPLIT_BYTES)] };
            self.send(Event::Split { request, split: split.into(), hosts: Vec::new() });
        }
        self.send(Event::Fed { request, result: Ok(()) });
    }

    fn start(&mut self, node: NodeId, task: TaskRef, attempt: AttemptId) {
        self.attempts += 1;
        let work = self.as_planner(|driver| driver.work(task));
        let (start, bytes) = (self.planner_busy_until, self.graph().task(task.id).bytes);
        let is_map = matches!(work, Work::Map { .. });
        let own = &mut self.machines[self.places[node.0 as usize]];
        let rate = own.speed * if is_map { MAP_RATE } else { MERGE_RATE };
        let mut end = start + bytes as f64 / rate * self.random.random_range(0.9..1.1);
        if is_map {
            end = end.max(own.disk.transfer(start, 2 * bytes));
        } else {
            end = end.max(own.disk.transfer(start, bytes)).max(own.incoming.transfer(start, bytes));
            let share = bytes / work.runs().count().max(1) as u64;
            for run in work.runs() {
                let holder = &mut self.machines[self.places[run.node.0 as usize]];
                end = end.max(holder.disk.transfer(start, share));
                end = end.max(holder.outgoing.transfer(start, share));
            }
        }
        let result = Ok(self.outcome(attempt, &work, bytes));
        let finish = self.schedule(end, Happening::Event(Event::Finished { attempt, result }));
        self.running.insert(attempt, finish);
    }

    fn outcome(&mut self, attempt: AttemptId, work: &Work, bytes: u64) -> Outcome {
        let part = |number| PartSummary { number, output_bytes: bytes, ..PartSummary::default() };
        let mut outcome = Outcome { parts: work.parts().map(part).collect(), ..Outcome::default() };
        if outcome.parts.is_empty() {
            let id = RunId { attempt, number: 0 };
            outcome.runs.push(RunInfo {
                id,
                text_bytes: bytes,
                block_bytes: bytes,
                ..RunInfo::default()
            });
        }
        if let Work::Map { .. } = work {
            for _ in 0..SAMPLES_PER_MAP {
                let key = self.random.random::<[u8; 10]>().into();
                outcome.samples.push(Sample { key, weight: bytes / SAMPLES_PER_MAP });
            }
        }
        outcome
    }

    fn boot(&mut self, place: usize) {
        let node = NodeId(self.places.len() as u32);
        self.places.push(place);
        self.machines[place].id = node;
        self.send(Event::Node(NodeEvent::Up {
            node,
            slots: self.machines[place].cores,
            names: Vec::new(),
        }));
    }

    fn run(&mut self) {
        self.schedule(0.0, Happening::Tick);
        while !self.has_ended {
            let Reverse((time, number)) = self.agenda.pop().expect("there is always a tick");
            self.now = time.as_secs_f64();
            match self.happenings.remove(&number) {
                Some(Happening::Event(event)) => {
                    if let Event::Finished { attempt, .. } = &event {
                        self.running.remove(attempt);
                    }
                    self.send(event);
                }
                Some(Happening::Failure) => {
                    let place = self.random.random_range(0..self.machines.len());
                    self.send(Event::Node(NodeEvent::Lost(self.machines[place].id)));
                    self.boot(place);
                }
                Some(Happening::Tick) => {
                    self.send(Event::Tick);
                    self.schedule(self.planner_busy_until + TICK_SECONDS, Happening::Tick);
                }
                None => {}
            }
        }
    }

    /// Every task once, no failure, and whatever limits each pass never idle.
    fn ideal_seconds(&self) -> f64 {
        let pass = |is_map: bool| {
            let tasks = self.graph().tasks().map(|(_, task)| task);
            let tasks = tasks.filter(|task| matches!(task.role, Role::Map { .. }) == is_map);
            ideal_seconds(&self.machines, tasks.map(|task| task.bytes).sum(), is_map)
        };
        pass(true) + pass(false)
    }
}

/// What the planner chooses for `--reducer @identity --total-order` on nodes with ample memory.
fn settings(nodes: u32) -> Settings {
    let capacity = nodes * 4 * 32;
    let shape = Shape {
        capacity,
        partitions: Some(capacity),
        cut: Cut::ByRange,
        emap: true,
        merge_limit: 1000,
        split_limit: plimsoll_planner::shape::default_split_limit(capacity),
        slice_bytes: 64 * MIB,
        chunk_bytes: 32 * MIB,
        has_chunks: false,
        keeps_runs: true,
        guesses_cuts: false,
        decodes_in_tasks: false,
        key_sets: None,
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
    Settings { job, first_attempt, journal: JournalUse::ReadWrite, steps: vec![step] }
}

fn main() {
    let mut arguments = std::env::args().skip(1).map(|text| text.parse().expect("a count"));
    let [nodes, terabytes, failures]: [u32; 3] =
        [1000, 100, 10].map(|default| arguments.next().unwrap_or(default));
    let bytes = u64::from(terabytes) * 1_000_000_000_000;
    let mut random = SmallRng::seed_from_u64(1);
    let mut simulation = Simulation {
        machines: (0..nodes).map(|_| Machine::random(&mut random)).collect(),
        random,
        driver: Driver::new(settings(nodes), None),
        places: Vec::new(),
        splits: bytes.div_ceil(SPLIT_BYTES),
        now: 0.0,
        planner_busy_until: 0.0,
        planner_seconds: 0.0,
        agenda: BinaryHeap::new(),
        happenings: HashMap::new(),
        happenings_made: 0,
        running: HashMap::new(),
        attempts: 0,
        journal_bytes: 0,
        has_ended: false,
    };
    // Failures fall anywhere in the time that mapping and two merges take at best.
    let machines = &simulation.machines;
    let span = ideal_seconds(machines, bytes, true) + ideal_seconds(machines, 2 * bytes, false);
    for _ in 0..failures {
        let time = simulation.random.random_range(0.0..span);
        simulation.schedule(time, Happening::Failure);
    }
    for place in 0..nodes as usize {
        simulation.boot(place);
    }
    simulation.run();

    let figures = [
        ("tasks", simulation.graph().tasks().count() as f64),
        ("attempts", simulation.attempts as f64),
        ("rounds", simulation.graph().rounds().into()),
        ("seconds", simulation.now),
        ("makespan_over_ideal", simulation.now / simulation.ideal_seconds()),
        ("planner_cores", simulation.planner_seconds / simulation.now),
        ("journal_bytes", simulation.journal_bytes as f64),
        (
            "peak_bytes",
            getrusage(UsageWho::RUSAGE_SELF).expect("it exists").max_rss() as f64 * 1024.0,
        ),
    ];
    let rounded = |value: f64| (value * 1000.0).round() / 1000.0;
    let figures = figures.map(|(name, value)| format!(r#""{name}": {}"#, rounded(value)));
    println!(r#"{{"simulated": true, {}}}"#, figures.join(", "));
}
