//! One run of a pretend job, from its start to its end or its crash. This stands in for the shell.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use plimsoll_common::{
    Error, ErrorKind, Result,
    checksum::Checksum,
    ids::{AttemptId, NodeId, RunId, StepId, TaskRef},
    input::{Source, Split},
    task::Work,
};
use rand::{
    Rng,
    rngs::SmallRng,
    seq::{IndexedRandom, IteratorRandom},
};

use super::{
    IS_TRACED,
    disk::{Disk, File, MACHINES, decode, encode},
    model::Model,
    stream::Stream,
    tasks::splits,
};
use crate::{
    driver::{Driver, Ending, Event, Halt, InputRequest, Instruction, Resumed, Sink, StepSettings},
    journal::{self, Record},
    scheduler::NodeEvent,
};

/// Faults end after this many happenings, and the job must end within the second number.
const FAULTY_HAPPENINGS: u32 = 400;
const MOST_HAPPENINGS: u32 = 50_000;
const CHUNKS_IN_FLIGHT: u32 = 2;

#[derive(Clone, Copy)]
pub struct Faults {
    /// Nodes are lost, runs go missing and syncs fail.
    pub destroys_data: bool,
    /// The planner crashes, is stopped, or meets an error that ends the job.
    pub interrupts: bool,
}

pub struct Machine {
    pub node: NodeId,
    pub is_frozen: bool,
}

pub struct Running {
    pub task: TaskRef,
    pub work: Work,
    pub machine: usize,
    /// Whether its step is cut by a wrong guess.
    pub is_miscut: bool,
    node: NodeId,
    is_cancelled: bool,
}

struct Feed {
    request: InputRequest,
    splits: VecDeque<Split>,
    unused_chunks: u32,
}

/// Something that may happen next.
#[derive(Clone, Copy)]
enum Happening {
    Tick,
    Finish(AttemptId),
    Feed(StepId),
    Write(StepId),
    /// A place among the instructions that take time.
    Slow(usize),
}

pub struct Run<'a> {
    pub model: &'a Model,
    pub disk: &'a mut Disk,
    pub random: &'a mut SmallRng,
    pub machines: Vec<Machine>,
    pub streams: Vec<Stream>,
    driver: Driver,
    faults: Faults,
    now: Duration,
    happenings: u32,
    /// The planner dies before this many more instructions are carried out.
    instructions_to_live: u32,
    sink_speed: f64,
    nodes_made: u32,
    running: BTreeMap<AttemptId, Running>,
    feeds: BTreeMap<StepId, Feed>,
    slow: Vec<Instruction>,
    /// The task of each attempt, and the attempts that the open checkpoint has synced.
    tasks: BTreeMap<AttemptId, (TaskRef, bool)>,
    synced: BTreeSet<AttemptId>,
    /// The attempts whose runs have been saved.
    saved: BTreeSet<AttemptId>,
    /// The attempts whose parts each stream has, with its length after each.
    written: Vec<Vec<(AttemptId, u64)>>,
    /// `Some(true)` once the job has succeeded.
    outcome: Option<bool>,
}

impl<'a> Run<'a> {
    pub fn start(
        model: &'a Model,
        disk: &'a mut Disk,
        random: &'a mut SmallRng,
        faults: Faults,
        number: u32,
    ) -> Self {
        let count = if model.is_cluster { MACHINES } else { 1 };
        let machine = |node| Machine { node: NodeId(node as u32), is_frozen: false };
        let (mut settings, machines) = (model.settings(number), (0..count).map(machine).collect());
        let resumed = resume(&settings.steps, disk);
        for (step, saved) in settings.steps.iter_mut().zip(resumed.iter().flat_map(|it| &it.steps))
        {
            if let Some(saved) = saved {
                step.shape = saved.shape.clone();
            }
        }
        let dies = faults.interrupts && random.random_bool(0.6);
        Self {
            model,
            machines,
            streams: disk.streams.iter().map(Stream::after).collect(),
            driver: Driver::new(settings, resumed),
            faults,
            now: Duration::ZERO,
            happenings: 0,
            instructions_to_live: if dies { 1 << random.random_range(0..9) } else { u32::MAX },
            sink_speed: *[0.02, 0.3, 1.0].choose(random).unwrap(),
            nodes_made: count as u32,
            running: BTreeMap::new(),
            feeds: BTreeMap::new(),
            slow: Vec::new(),
            tasks: BTreeMap::new(),
            synced: BTreeSet::new(),
            saved: BTreeSet::new(),
            written: vec![Vec::new(); model.steps.len()],
            outcome: None,
            disk,
            random,
        }
    }

    /// Returns whether the job has succeeded.
    pub fn play(mut self) -> bool {
        if self.instructions_to_live < u32::MAX {
            self.instructions_to_live += self.random.random_range(0..self.instructions_to_live);
        }
        for machine in 0..self.machines.len() {
            self.boot(machine);
        }
        while self.outcome.is_none() {
            self.happenings += 1;
            assert!(self.happenings < MOST_HAPPENINGS, "the job hangs");
            self.now += Duration::from_millis(self.random.random_range(0..400));
            if self.is_faulty(0.04) {
                self.inject_fault();
            } else {
                let happening = self.choose_happening();
                self.let_happen(happening);
            }
        }
        self.outcome == Some(true)
    }

    fn is_faulty(&mut self, chance: f64) -> bool {
        self.happenings < FAULTY_HAPPENINGS && self.random.random_bool(chance)
    }

    /// The result of a sync, or of anything else that ends the job if it fails.
    fn maybe_fatal(&mut self) -> Result<()> {
        let may_fail = self.faults.destroys_data && self.faults.interrupts;
        if may_fail && self.is_faulty(0.05) { Err(Error::io("the disk failed")) } else { Ok(()) }
    }

    fn boot(&mut self, machine: usize) {
        let (node, slots) = (self.machines[machine].node, self.random.random_range(1..4));
        self.send(Event::Node(NodeEvent::Up { node, slots, names: Vec::new() }));
    }

    fn inject_fault(&mut self) {
        let machine = self.random.random_range(0..self.machines.len());
        let loses_nodes = self.faults.destroys_data && self.model.is_cluster;
        match self.random.random_range(0..10) {
            0..3 if loses_nodes => self.replace(machine),
            3..5 if loses_nodes => self.machines[machine].is_frozen ^= true,
            5..8 if self.faults.destroys_data => {
                if let Some(&run) = self.disk.runs[machine].keys().choose(self.random) {
                    self.disk.runs[machine].remove(&run);
                }
            }
            8 if self.faults.interrupts => {
                let halts =
                    [Halt::Interrupted, Halt::Terminated, Halt::Failed(Error::io("failed"))];
                let halt = halts.choose(self.random).unwrap().clone();
                self.send(Event::Halt(halt));
            }
            _ => {}
        }
    }

    /// A node is lost, and another starts on its machine. Its attempts may still report.
    fn replace(&mut self, machine: usize) {
        let new = Machine { node: NodeId(self.nodes_made), is_frozen: false };
        let lost = std::mem::replace(&mut self.machines[machine], new);
        self.nodes_made += 1;
        self.disk.runs[machine].retain(|_, run| run.is_synced);
        self.send(Event::Node(NodeEvent::Lost(lost.node)));
        self.boot(machine);
    }

    fn choose_happening(&mut self) -> Happening {
        let mut choices = vec![(Happening::Tick, 0.7)];
        for (&attempt, running) in &self.running {
            // Some attempts are slow, so that they get a second one.
            let speed = if attempt.0 % 7 == 0 { 0.05 } else { 1.0 };
            if !self.machines[running.machine].is_frozen {
                choices.push((Happening::Finish(attempt), speed));
            }
        }
        let flowing = self.feeds.iter().filter(|(_, feed)| feed.unused_chunks < CHUNKS_IN_FLIGHT);
        choices.extend(flowing.map(|(&step, _)| (Happening::Feed(step), 2.0)));
        for (step, stream) in (0..).map(StepId).zip(&self.streams) {
            if stream.can_write() {
                choices.push((Happening::Write(step), self.sink_speed));
            }
        }
        choices.extend((0..self.slow.len()).map(|place| (Happening::Slow(place), 0.7)));
        choices.choose_weighted(self.random, |(_, weight)| *weight).unwrap().0
    }

    fn let_happen(&mut self, happening: Happening) {
        match happening {
            Happening::Tick => {
                let frozen = self.machines.iter().position(|machine| machine.is_frozen);
                match frozen.filter(|_| self.random.random_bool(0.1)) {
                    Some(machine) => self.replace(machine),
                    None => self.send(Event::Tick),
                }
            }
            Happening::Finish(attempt) => self.finish(attempt),
            Happening::Feed(step) => self.feed(step),
            Happening::Write(step) => {
                let file = &mut self.disk.streams[step.index()];
                let attempt = self.streams[step.index()].write(file);
                let event = self.note_written(step, attempt);
                self.send(event);
            }
            Happening::Slow(place) => {
                let instruction = self.slow.remove(place);
                self.complete(instruction);
            }
        }
    }

    fn note_written(&mut self, step: StepId, attempt: AttemptId) -> Event {
        let bytes = self.disk.streams[step.index()].bytes.len() as u64;
        self.written[step.index()].push((attempt, bytes));
        Event::Emitted { step, attempt, bytes }
    }

    fn finish(&mut self, attempt: AttemptId) {
        let running = self.running.remove(&attempt).unwrap();
        let step = running.task.step;
        let is_lost = self.machines[running.machine].node != running.node;
        let failures = [ErrorKind::Busy, ErrorKind::Evicted, ErrorKind::Program, ErrorKind::Io];
        let result = if is_lost || running.is_cancelled && self.random.random() {
            Err(Error::cancelled())
        } else if self.is_faulty(0.08) {
            let sink = self.model.step(step).sink;
            if matches!(sink, Sink::Stream { is_staged, .. } if is_staged || self.faults.interrupts)
            {
                self.streams[step.index()]
                    .write_a_start(attempt, &mut self.disk.streams[step.index()]);
            }
            Err(Error::new(*failures.choose(self.random).unwrap(), "failed"))
        } else {
            self.execute(attempt, &running)
        };
        self.send(Event::Finished { attempt, result });
    }

    fn feed(&mut self, step: StepId) {
        let feed = self.feeds.get_mut(&step).unwrap();
        let request = feed.request;
        let Some(split) = feed.splits.pop_front() else {
            self.feeds.remove(&step);
            return self.send(Event::Fed { request, result: Ok(()) });
        };
        feed.unused_chunks += u32::from(matches!(split.pieces[0].source, Source::Chunk { .. }));
        self.send(Event::Split { request, split: split.into(), hosts: Vec::new() });
    }

    fn send(&mut self, event: Event) {
        if self.outcome.is_some() {
            return;
        }
        if *IS_TRACED {
            println!("{:?} {event:?}", self.now);
        }
        let instructions = self.driver.handle(event, self.now);
        if *IS_TRACED {
            println!("  {instructions:?}");
        }
        for step in self.driver.graph().step_ids() {
            self.driver.graph().step(step).sanity_check();
        }
        let mut failure = None;
        for instruction in instructions {
            if self.has_crashed() {
                return;
            }
            failure = failure.or(self.carry_out(instruction).err());
        }
        if let Some(error) = failure {
            self.send(Event::Halt(Halt::Failed(error)));
        }
    }

    fn has_crashed(&mut self) -> bool {
        self.instructions_to_live = self.instructions_to_live.saturating_sub(1);
        if self.instructions_to_live == 0 {
            self.outcome.get_or_insert(false);
        }
        self.outcome.is_some()
    }

    fn machine_of(&self, node: NodeId) -> Option<usize> {
        self.machines.iter().position(|machine| machine.node == node)
    }

    fn carry_out(&mut self, instruction: Instruction) -> Result<()> {
        match instruction {
            Instruction::Feed { request, datasets } => {
                let splits = splits(self.model, request.step, &datasets).into();
                self.feeds.insert(request.step, Feed { request, splits, unused_chunks: 0 });
            }
            Instruction::StopFeed(step) => drop(self.feeds.remove(&step)),
            Instruction::ChunkUsed { step, .. } => {
                if let Some(feed) = self.feeds.get_mut(&step) {
                    feed.unused_chunks = feed.unused_chunks.saturating_sub(1);
                }
            }
            Instruction::Start { node, task, attempt } => self.start_attempt(node, task, attempt),
            Instruction::Cancel { attempt, .. } => {
                self.running.get_mut(&attempt).unwrap().is_cancelled = true;
            }
            Instruction::Release { node, runs } => {
                self.disk.has_freed_runs = true;
                if let Some(machine) = self.machine_of(node) {
                    self.disk.runs[machine].retain(|run, _| !runs.contains(run));
                }
            }
            Instruction::Trim { runs, key, .. } => {
                for run in runs {
                    if let Some(run) = self.disk.runs[0].get_mut(&run.id).filter(|it| !it.is_synced)
                    {
                        run.trimmed_to = key.clone().max(run.trimmed_to.clone());
                    }
                }
            }
            Instruction::Emit { step, attempt } => self.streams[step.index()].emit(attempt),
            Instruction::Discard { step, attempt } => self.streams[step.index()].discard(attempt),
            Instruction::Withdraw { step, attempt } => {
                let is_staged =
                    matches!(self.model.step(step).sink, Sink::Stream { is_staged: true, .. });
                let file = &mut self.disk.streams[step.index()];
                if !self.streams[step.index()].withdraw(attempt, file, is_staged) {
                    return Err(Error::io("a task failed after it had begun to write"));
                }
            }
            Instruction::RestartStream(step) => {
                self.streams[step.index()] = Stream::default();
                self.disk.streams[step.index()].truncate(0);
                self.written[step.index()].clear();
                self.slow.retain(
                    |it| !matches!(it, Instruction::Place { step: own, .. } if *own == step),
                );
            }
            Instruction::Shelve { .. } | Instruction::Tell(_) => {}
            Instruction::End(ending) => self.end(ending),
            slow => self.slow.push(slow),
        }
        Ok(())
    }

    fn start_attempt(&mut self, node: NodeId, task: TaskRef, attempt: AttemptId) {
        let work = self.driver.work(task);
        let known_as = (task, !work.parts().is_empty());
        if !self.faults.destroys_data {
            assert!(!self.disk.covered.contains(&known_as), "{task:?} was synced, and runs again");
        }
        // Data that was freed before any checkpoint saved it may come out differently this time.
        if !work.parts().is_empty() {
            let model = self.model;
            self.disk.covered.retain(|(other, _)| !model.follows_from(other.step, task.step));
        }
        let step = self.model.step(task.step);
        let is_miscut = self.driver.graph().step(task.step).shape.guesses_cuts
            && step.miscut_split < step.own_splits;
        // What a miscut step has done will be done again, saved or not.
        if !is_miscut {
            self.tasks.insert(attempt, known_as);
        }
        let machine = self.machine_of(node).expect("tasks start on nodes that are up");
        self.running
            .insert(attempt, Running { task, work, machine, is_miscut, node, is_cancelled: false });
    }

    /// Carries out an instruction that takes time.
    fn complete(&mut self, instruction: Instruction) {
        let event = match instruction {
            Instruction::Open { request, datasets, .. } => {
                let runs = datasets.iter().flat_map(|dataset| &dataset.runs);
                Event::Opened { request, result: self.read_runs(runs, &[]).map(drop) }
            }
            Instruction::Place { step, attempt, run } => match self.read_runs(run.iter(), &[]) {
                Ok(records) => {
                    self.disk.streams[step.index()].bytes.extend(encode(&records));
                    self.note_written(step, attempt)
                }
                Err(error) => Event::NotPlaced { step, run: run.unwrap().info.id, error },
            },
            Instruction::SaveRuns { node, runs } => self.save_runs(node, runs),
            Instruction::SyncParts { step, files } => {
                let result = self.maybe_fatal();
                for file in files.iter().filter(|_| result.is_ok()) {
                    self.disk.parts.get_mut(file).unwrap().sync();
                    self.synced.insert(file.0);
                }
                Event::PartsSynced { step, result }
            }
            Instruction::SyncStream { step, bytes } => {
                Event::StreamSynced { step, result: self.sync_stream(step, bytes) }
            }
            Instruction::WriteJournal { records, replaces } => {
                Event::JournalWritten(self.write_journal(&records, replaces))
            }
            Instruction::Seal => Event::Committed(self.maybe_fatal()),
            Instruction::Publish => Event::Committed(self.publish()),
            other => panic!("{other:?} takes no time"),
        };
        self.send(event);
    }

    fn save_runs(&mut self, node: NodeId, runs: Vec<RunId>) -> Event {
        let (mut saved, mut error) = (Vec::new(), None);
        let mut unsaved = BTreeSet::new();
        for id in runs {
            let is_full = self.faults.destroys_data && self.is_faulty(0.02);
            let Some(machine) = self.machine_of(node).filter(|_| !is_full) else {
                error = Some(Error::io("the disk is full"));
                break;
            };
            match self.disk.runs[machine].get_mut(&id).filter(|run| run.trimmed_to.is_empty()) {
                Some(run) => {
                    run.is_synced = true;
                    saved.push(id);
                }
                None => drop(unsaved.insert(id.attempt)),
            }
        }
        for run in saved.iter().filter(|run| !unsaved.contains(&run.attempt)) {
            self.saved.insert(run.attempt);
            // A part of a stream counts once the stream has it.
            let is_stream_part = |&(task, writes_parts): &(TaskRef, bool)| {
                writes_parts && matches!(self.model.step(task.step).sink, Sink::Stream { .. })
            };
            if !self.tasks.get(&run.attempt).is_some_and(is_stream_part) {
                self.synced.insert(run.attempt);
            }
        }
        Event::RunsSaved { node, saved, error }
    }

    fn sync_stream(&mut self, step: StepId, bytes: u64) -> Result<Checksum> {
        self.maybe_fatal()?;
        let file = &mut self.disk.streams[step.index()];
        file.sync();
        let written = self.written[step.index()].iter().filter(|(_, end)| *end <= bytes);
        self.synced.extend(written.map(|(attempt, _)| attempt));
        file.checksum(bytes as usize).ok_or_else(|| Error::io("the stream is shorter"))
    }

    fn write_journal(&mut self, records: &[Record], replaces: bool) -> Result<()> {
        let fails = self.faults.destroys_data && self.is_faulty(0.05);
        let mut journal = if replaces { File::default() } else { self.disk.journal.clone() };
        journal.bytes.extend(journal::encode(records, replaces));
        if fails || self.has_crashed() {
            // A new journal gets its name only once it is synced.
            if !replaces {
                self.disk.journal = journal;
            }
            return Err(Error::io("the disk failed"));
        }
        journal.sync();
        self.disk.journal = journal;
        for attempt in std::mem::take(&mut self.synced) {
            let Some(&(task, writes_parts)) = self.tasks.get(&attempt) else { continue };
            // The copy of a part that other steps read may be used up before it is saved.
            let has_copy = writes_parts && self.model.is_read(task.step);
            if !has_copy || self.saved.contains(&attempt) {
                self.disk.covered.insert((task, writes_parts));
            }
        }
        Ok(())
    }

    fn publish(&mut self) -> Result<()> {
        for (id, step) in (0..).map(StepId).zip(&self.model.steps) {
            self.maybe_fatal()?;
            if self.has_crashed() {
                break;
            }
            let graph = self.driver.graph().step(id);
            let mut bytes = Vec::new();
            match step.sink {
                Sink::None | Sink::Discard => continue,
                Sink::Stream { .. } | Sink::PlacedStream => {
                    bytes.clone_from(&self.disk.streams[id.index()].bytes)
                }
                Sink::Folder => {
                    for result in
                        graph.output_tasks().map(|id| graph.task(id).result.as_ref().unwrap())
                    {
                        for file in result.parts.iter().flat_map(|part| &part.files) {
                            bytes.extend(
                                &self.disk.parts[&(result.attempt, file.name.clone())].bytes,
                            );
                        }
                    }
                }
            }
            let records = decode(&bytes);
            self.model.check_output(id, &records);
            self.disk.published.insert(id, records);
        }
        Ok(())
    }

    fn end(&mut self, Ending { halt, saved }: Ending) {
        assert!(halt.is_none() || self.faults.interrupts, "the job failed: {halt:?}");
        assert!(!matches!(halt, Some(Halt::SavedWorkIsWrong(_))), "{halt:?}");
        if halt.is_none() {
            assert!(self.streams.iter().all(Stream::holds_nothing));
        } else if saved.is_none() {
            self.disk.discard_work();
        }
        self.outcome = Some(halt.is_none());
    }
}

/// Reads the journal and checks what is staged, with the code that a real job uses.
fn resume(steps: &[StepSettings], disk: &mut Disk) -> Option<Resumed> {
    let Ok(saved) = journal::decode(&disk.journal.bytes) else {
        disk.discard_work();
        return None;
    };
    let mut resumed = Resumed::default();
    for (step, stream) in steps.iter().zip(&mut disk.streams) {
        let (mut reusable, _) = saved.reuse(&step.name, &step.identity);
        let mut kept_bytes = 0;
        if let Some(reusable) = &mut reusable {
            reusable.verify_parts(1, |attempt, part| {
                let file = disk.parts.get(&(attempt, part.name.clone()));
                file.and_then(|file| file.checksum(file.bytes.len())) == Some(part.checksum)
            });
            kept_bytes = reusable.verify_stream(&stream.bytes).checksum().bytes;
        }
        stream.truncate(kept_bytes as usize);
        resumed.steps.push(reusable);
    }
    for run in saved.runs() {
        for machine in (0..MACHINES).filter(|&machine| disk.runs[machine].contains_key(&run.id)) {
            resumed.holders.entry(run.id).or_default().push(NodeId(machine as u32));
        }
    }
    Some(resumed)
}
