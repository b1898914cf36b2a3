//! All that outlasts one run of a job: the nodes' runs, the staged outputs and the journal.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_common::{
    checksum::{Checksum, Checksummer},
    ids::{AttemptId, RunId, StepId, TaskRef},
};
use rand::{Rng, rngs::SmallRng, seq::IteratorRandom};

use super::model::{Model, Record};

pub const MACHINES: usize = 3;

pub struct Disk {
    /// For each machine.
    pub runs: Vec<BTreeMap<RunId, StoredRun>>,
    pub parts: BTreeMap<(AttemptId, String), File>,
    /// For each step.
    pub streams: Vec<File>,
    pub journal: File,
    pub published: BTreeMap<StepId, Vec<Record>>,
    /// The tasks that a finished checkpoint has covered, and whether each writes parts.
    pub covered: BTreeSet<(TaskRef, bool)>,
    pub has_freed_runs: bool,
}

pub struct StoredRun {
    pub records: Vec<Record>,
    pub is_synced: bool,
    /// The keys before this have been freed.
    pub trimmed_to: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct File {
    pub bytes: Vec<u8>,
    pub synced_len: usize,
}

impl File {
    pub fn sync(&mut self) {
        self.synced_len = self.bytes.len();
    }

    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
        self.synced_len = self.synced_len.min(len);
    }

    pub fn checksum(&self, len: usize) -> Option<Checksum> {
        Checksummer::default().read_up_to(&self.bytes, len as u64).ok()
    }

    /// What is not synced is cut short, or keeps its length and turns to zeros.
    fn lose_power(&mut self, random: &mut SmallRng) {
        let kept = random.random_range(self.synced_len..=self.bytes.len());
        if random.random() {
            self.bytes.truncate(kept);
        } else {
            self.bytes[kept..].fill(0);
        }
        self.sync();
    }

    fn overwrite(&mut self, random: &mut SmallRng) {
        random.fill(&mut self.bytes[..]);
    }
}

impl Disk {
    pub fn new(model: &Model) -> Self {
        Self {
            runs: (0..MACHINES).map(|_| BTreeMap::new()).collect(),
            parts: BTreeMap::new(),
            streams: vec![File::default(); model.steps.len()],
            journal: File::default(),
            published: BTreeMap::new(),
            covered: BTreeSet::new(),
            has_freed_runs: false,
        }
    }

    pub fn lose_what_is_not_synced(&mut self, random: &mut SmallRng) {
        for runs in &mut self.runs {
            runs.retain(|_, run| run.is_synced);
        }
        for file in self.parts.values_mut().chain(&mut self.streams).chain([&mut self.journal]) {
            file.lose_power(random);
        }
    }

    /// What other jobs, users and bad disks may do between two runs.
    pub fn damage(&mut self, random: &mut SmallRng) {
        match random.random_range(0..8) {
            0 | 1 => self.streams.iter_mut().for_each(|file| file.overwrite(random)),
            2 => {
                if let Some(file) = self.parts.values_mut().choose(random) {
                    file.overwrite(random);
                }
            }
            3 => self.runs[random.random_range(0..MACHINES)].clear(),
            4 => {
                let len = random.random_range(0..=self.journal.bytes.len());
                self.journal.truncate(len);
            }
            _ => {}
        }
    }

    /// What the shell does after a run that leaves nothing to resume from.
    pub fn discard_work(&mut self) {
        self.runs.iter_mut().for_each(BTreeMap::clear);
        self.parts.clear();
        self.streams.fill(File::default());
        self.journal = File::default();
    }
}

pub fn encode(records: &[Record]) -> Vec<u8> {
    postcard::to_stdvec(records).unwrap()
}

/// The records of one or more parts that stand in a row.
pub fn decode(mut bytes: &[u8]) -> Vec<Record> {
    let mut records = Vec::new();
    while !bytes.is_empty() {
        let (part, rest): (Vec<Record>, _) =
            postcard::take_from_bytes(bytes).expect("the output has bytes that no task wrote");
        records.extend(part);
        bytes = rest;
    }
    records
}
