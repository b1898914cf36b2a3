//! A pretend pipeline, what its programs do to records, and what its outputs must hold.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_common::ids::{AttemptId, JobId, StepId, TaskRef};
use rand::{Rng, rngs::SmallRng, seq::IndexedRandom};
use serde::{Deserialize, Serialize};

use crate::{
    driver::{JournalUse, Settings, Sink, StepSettings},
    identity::{Identity, Subject, hash},
    scheduler::Policy,
    shape::{Cut, Shape},
};

pub const KEYS: u8 = 8;
pub const RECORDS_PER_SPLIT: u32 = 5;
/// So that a few records are enough for several ranges and slices.
pub const RECORD_BYTES: u64 = 200 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub key: u8,
    /// The step that read it from a file, and its place there.
    pub origin: (StepId, u32),
    /// Every program that it has been through.
    pub stamps: Vec<Stamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub step: StepId,
    pub is_reducer: bool,
    /// The split or the part.
    pub number: u32,
    /// Counts the user's changes to the program.
    pub revision: u32,
    /// Differs for each run of a program that is not repeatable.
    pub version: u64,
}

pub struct Model {
    pub steps: Vec<ModelStep>,
    pub is_cluster: bool,
    pub job: JobId,
}

pub struct ModelStep {
    pub shape: Shape,
    pub sources: Vec<StepId>,
    pub sink: Sink,
    pub own_splits: u32,
    /// Whether its own input is a stream, which is cut into chunks.
    pub has_chunks: bool,
    pub is_repeatable: bool,
    /// While the step is cut by guesses, this split of its own input does not end at a row's end.
    pub miscut_split: u32,
    pub mapper_revision: u32,
    pub reducer_revision: u32,
}

/// The tasks that a change to a step makes void.
pub struct Changed {
    steps: Vec<StepId>,
    /// The step whose reducer alone has changed, if that is what happened.
    reducer_of: Option<StepId>,
}

impl Changed {
    pub fn contains(&self, (task, writes_parts): (TaskRef, bool)) -> bool {
        self.steps.contains(&task.step) && (writes_parts || self.reducer_of != Some(task.step))
    }
}

impl Model {
    pub fn random(random: &mut SmallRng) -> Self {
        let (count, is_cluster) = (random.random_range(1..=4), random.random_bool(0.5));
        let mut steps: Vec<ModelStep> = Vec::new();
        for id in 0..count {
            let sources: Vec<_> = (0..id).filter(|_| random.random_bool(0.6)).map(StepId).collect();
            let cut =
                *[Cut::BySplit, Cut::ByHash, Cut::ByRange, Cut::Stream].choose(random).unwrap();
            let is_staged = count > 1 || random.random();
            let sink = match cut {
                _ if id + 1 < count && random.random_bool(0.6) => Sink::None,
                Cut::Stream => Sink::Stream { is_staged, emits_early: !is_cluster },
                _ => Sink::Folder,
            };
            let has_input = sources.is_empty() || random.random_bool(0.3);
            steps.push(ModelStep {
                shape: random_shape(cut, is_cluster, random),
                sources,
                sink,
                own_splits: if has_input { random.random_range(0..7) } else { 0 },
                has_chunks: random.random_bool(0.3),
                // Only built-in steps write streams.
                is_repeatable: cut == Cut::Stream || random.random(),
                miscut_split: random.random_range(0..7),
                mapper_revision: 0,
                reducer_revision: 0,
            });
        }
        let mut model = Self { steps, is_cluster, job: JobId(1) };
        for id in (0..count).map(StepId) {
            if is_cluster && model.step(id).sink.is_staged_stream() && !model.is_read(id) {
                model.steps[id.index()].sink = Sink::PlacedStream;
            }
        }
        model
    }

    pub fn step(&self, id: StepId) -> &ModelStep {
        &self.steps[id.index()]
    }

    /// Whether a step reads `source`, directly or not.
    pub fn follows_from(&self, id: StepId, source: StepId) -> bool {
        self.step(id).sources.iter().any(|&read| read == source || self.follows_from(read, source))
    }

    pub fn is_read(&self, id: StepId) -> bool {
        self.steps.iter().any(|step| step.sources.contains(&id))
    }

    pub fn settings(&self, run: u32) -> Settings {
        let mut steps: Vec<StepSettings> = Vec::new();
        for (id, step) in self.steps.iter().enumerate() {
            let mut maps = vec![(Subject::Settings, step.mapper_revision.into())];
            for source in step.sources.iter().map(|source| &steps[source.index()]) {
                maps.push((Subject::Step(source.name.clone()), source.identity.of_result()));
            }
            let reducers = vec![(Subject::Reducer, step.reducer_revision.into())];
            steps.push(StepSettings {
                name: id.to_string(),
                identity: Identity { maps, reducers, output: 0 },
                shape: step.shape.clone(),
                sources: step.sources.clone(),
                sink: step.sink,
                policy: Policy {
                    attempts: u32::MAX,
                    reduce_attempts: None,
                    io_attempts: u32::MAX,
                    backups: self.is_cluster,
                    maps_per_node: None,
                    keeps_chunks: self.is_cluster && id % 2 == 0,
                },
                is_repeatable: true,
                trims: !self.is_cluster && step.is_repeatable,
                only_part: None,
            });
        }
        let first_attempt = AttemptId(u64::from(run + 1) << 28);
        Settings { job: self.job, first_attempt, journal: JournalUse::ReadWrite, steps }
    }

    pub fn change_a_step(&mut self, random: &mut SmallRng) -> Changed {
        let id = StepId(random.random_range(0..self.steps.len() as u32));
        let step = &mut self.steps[id.index()];
        let is_reducer = step.shape.cut != Cut::BySplit && random.random();
        if is_reducer {
            step.reducer_revision += 1;
        } else {
            step.mapper_revision += 1;
        }
        let mut steps = vec![id];
        for (other, step) in (0..).map(StepId).zip(&self.steps) {
            if step.sources.iter().any(|source| steps.contains(source)) {
                steps.push(other);
            }
        }
        Changed { steps, reducer_of: is_reducer.then_some(id) }
    }

    /// The records of one split of a step's own input.
    pub fn input(step: StepId, split: u32) -> Vec<Record> {
        let places = split * RECORDS_PER_SPLIT..(split + 1) * RECORDS_PER_SPLIT;
        places.map(|place| Record { key: 0, origin: (step, place), stamps: Vec::new() }).collect()
    }

    /// Runs a mapper or a reducer. One that is not repeatable picks other keys each time.
    pub fn run_program(&self, mut stamp: Stamp, attempt: AttemptId, records: &mut [Record]) {
        let step = self.step(stamp.step);
        stamp.revision =
            if stamp.is_reducer { step.reducer_revision } else { step.mapper_revision };
        stamp.version = if step.is_repeatable { 0 } else { attempt.0 };
        for record in records {
            if !stamp.is_reducer {
                record.key = hash(&(record.origin, stamp.step, stamp.version)) as u8 % KEYS;
            }
            record.stamps.push(stamp);
        }
    }

    /// The origins of a step's records, in input order.
    fn expected_origins(&self, id: StepId) -> Vec<(StepId, u32)> {
        let step = self.step(id);
        let read = step.sources.iter().flat_map(|&source| self.expected_origins(source));
        read.chain((0..step.own_splits * RECORDS_PER_SPLIT).map(|place| (id, place))).collect()
    }

    pub fn check(&self, published: &BTreeMap<StepId, Vec<Record>>) {
        let mut versions = BTreeSet::new();
        for (id, step) in (0..).map(StepId).zip(&self.steps) {
            if step.sink == Sink::None {
                continue;
            }
            let records = &published[&id];
            self.check_output(id, records);
            for stamp in records.iter().flat_map(|record| &record.stamps) {
                let step = self.step(stamp.step);
                let latest =
                    if stamp.is_reducer { step.reducer_revision } else { step.mapper_revision };
                assert_eq!(stamp.revision, latest, "an output has the work of a changed program");
                versions.insert(((stamp.step, stamp.is_reducer, stamp.number), stamp.version));
            }
        }
        let programs: BTreeSet<_> = versions.iter().map(|(program, _)| program).collect();
        assert_eq!(
            programs.len(),
            versions.len(),
            "two runs of one program are both in the outputs"
        );
    }

    pub fn check_output(&self, id: StepId, records: &[Record]) {
        let mut origins: Vec<_> = records.iter().map(|record| record.origin).collect();
        let mut expected = self.expected_origins(id);
        origins.sort();
        expected.sort();
        assert_eq!(origins, expected, "the records of step {id}");
        if self.step(id).shape.cut != Cut::BySplit {
            let split = |record: &Record| {
                let mapped = record.stamps.iter().rfind(|stamp| !stamp.is_reducer);
                mapped.map(|stamp| stamp.number)
            };
            let order = |record: &Record| (record.key, split(record));
            assert!(records.is_sorted_by_key(order), "step {id} is not in key and input order");
        }
    }
}

fn random_shape(cut: Cut, is_cluster: bool, random: &mut SmallRng) -> Shape {
    Shape {
        capacity: random.random_range(1..4),
        partitions: match cut {
            // A key is then its own partition.
            Cut::ByHash => Some(KEYS.into()),
            Cut::ByRange => Some(random.random_range(1..5)),
            Cut::BySplit | Cut::Stream => None,
        },
        cut,
        emap: random.random_bool(0.7),
        merge_limit: random.random_range(2..9),
        split_limit: random.random_range(2..5),
        slice_bytes: 3 * RECORD_BYTES,
        chunk_bytes: RECORD_BYTES,
        has_chunks: false,
        keeps_runs: is_cluster,
        guesses_cuts: cut != Cut::BySplit && random.random_bool(0.3),
        decodes_in_tasks: false,
        key_sets: None,
    }
}
