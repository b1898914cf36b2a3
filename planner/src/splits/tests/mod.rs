//! Real files, planned and then read as tasks would read them.

mod codecs;
mod forms;
mod guesses;
mod indexed;
mod mutations;
mod reference;
mod sizes;

use std::{ffi::OsString, fs, io::Write, sync::Arc};

use plimsoll_common::{
    Result,
    input::{Cleaning, InputSpec, RecordForm, Source, Split},
    io::ReadAt,
    step::{Compression, Mapper, OutputSpec, Parts, StepSpec, Target},
};
use plimsoll_format::{
    codec::Encoder,
    input::{Block, Inputs, SplitReader},
};
use plimsoll_memory::{Budget, Pool};
use plimsoll_storage::{ListOptions, Storage, StorageSettings};
use rand::{Rng, rngs::SmallRng, seq::IndexedRandom};
use tempfile::TempDir;

use super::{Cutting, Feed, SplitPlan};
use crate::plan_memory::PlanMemory;

struct Job {
    folder: TempDir,
    storage: Storage,
    budget: Budget,
    spec: StepSpec,
    cutting: Cutting,
    buffer_bytes: usize,
    /// Every file is listed without a size, as a pipe is.
    piped: bool,
}

struct Task<'a> {
    storage: &'a Storage,
    chunk: Arc<Vec<u8>>,
}

impl Inputs for Task<'_> {
    fn open(&self, source: &Source) -> Result<Arc<dyn ReadAt>> {
        match source {
            Source::File(file) => self.storage.open(file),
            Source::Chunk { .. } => Ok(self.chunk.clone()),
        }
    }
}

impl Job {
    fn new(form: RecordForm, cleaning: Cleaning) -> Self {
        let folder = TempDir::new().unwrap();
        let settings =
            StorageSettings { folder: OsString::from(folder.path()), ..Default::default() };
        let spec = StepSpec {
            input: InputSpec { form, cleaning, ..InputSpec::default() },
            mapper: Mapper::Identity,
            shuffle: None,
            output: OutputSpec {
                target: Target::Stdout,
                compression: None,
                parts: Parts::All,
                indexed: false,
                shape: Default::default(),
            },
            hadoop: None,
            programs: Default::default(),
            tuning: Default::default(),
        };
        let (storage, budget) = (Storage::new(settings), Budget::standalone(4 << 20, 256 << 20));
        let cutting = Cutting { capacity: 4, ..Cutting::default() };
        Self { folder, storage, budget, spec, cutting, buffer_bytes: 1 << 20, piped: false }
    }

    fn lines() -> Self {
        Self::new(RecordForm::Lines, Cleaning::Windows)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), bytes).unwrap();
    }

    fn with(mut self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.write(name, bytes);
        self.spec.input.locations.push(name.into());
        self
    }

    fn plan(&self) -> Result<(StepSpec, SplitPlan)> {
        let mut files = self.storage.list(&self.spec.input.locations, &ListOptions::default())?;
        files.iter_mut().filter(|_| self.piped).for_each(|file| file.size = None);
        let mut spec = self.spec.clone();
        let memory = PlanMemory::new(Pool::with_max("buf", u64::MAX / 2), 0);
        let plan = SplitPlan::new(
            &mut spec,
            files.into_iter().collect(),
            self.cutting,
            &self.storage,
            &memory,
        )?;
        Ok((spec, plan))
    }

    /// Visits each block with the number of its task, and returns the splits.
    fn read(&self, mut visit: impl FnMut(usize, Block) -> Result<()>) -> Result<Vec<Split>> {
        let (spec, plan) = self.plan()?;
        let mut splits = Vec::new();
        plan.feed(&self.storage, &self.budget, 8 << 20, &mut |feed| {
            let (split, chunk) = match feed {
                Feed::ShortOfMemory => return Ok(()),
                Feed::Split(split) => (split.unpack(), Vec::new()),
                Feed::Chunk { split, bytes, len, .. } => (split, bytes[..len].to_vec()),
            };
            let task = Task { storage: &self.storage, chunk: Arc::new(chunk) };
            let mut reader = SplitReader::new(
                &spec.input,
                &split.pieces,
                &task,
                &self.budget,
                self.buffer_bytes,
            )?;
            while let Some(block) = reader.next_block()? {
                visit(splits.len(), block)?;
            }
            assert_eq!(reader.bytes_read(), split.bytes());
            splits.push(split.clone());
            Ok(())
        })?;
        Ok(splits)
    }

    /// What `describe` says of each record.
    fn describe<T>(&self, describe: impl Fn(usize, Block, &[u8]) -> T) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.read(|task, block| {
            block.for_each_record(|record| {
                let record = record.bytes();
                all.push(describe(task, block, record));
                Ok(())
            })
        })?;
        Ok(all)
    }

    fn records(&self) -> Result<Vec<bstr::BString>> {
        self.describe(|_, _, record| record.into())
    }

    /// What mapper programs are fed, joined.
    fn bytes(&self) -> Result<bstr::BString> {
        let mut all = bstr::BString::default();
        self.read(|_, block| Ok(all.write_all(block.bytes())?))?;
        Ok(all)
    }

    #[track_caller]
    fn fails(&self, phrases: &[&str]) {
        let message = self.records().unwrap_err().to_string();
        assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
    }

    /// Calls `check` with several ways to cut the input, from files and from pipes.
    fn each_way(&mut self, mut check: impl FnMut(&Self)) {
        for (split_bytes, piped) in
            [None, Some(1), Some(7)].into_iter().flat_map(|bytes| [(bytes, false), (bytes, true)])
        {
            (self.spec.tuning.split_bytes, self.piped) = (split_bytes, piped);
            check(self);
        }
    }
}

fn compressed(compression: Compression, bytes: &[u8]) -> Vec<u8> {
    let mut encoder = Encoder::new(Some(compression), Vec::new());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Up to `most` of `tokens`, in any order.
fn soup(rng: &mut SmallRng, tokens: &[&[u8]], most: usize) -> Vec<u8> {
    (0..rng.random_range(0..=most)).flat_map(|_| tokens.choose(rng).unwrap().to_vec()).collect()
}
