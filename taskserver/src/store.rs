//! The runs of one job on one node.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use plimsoll_common::{
    Error, Result,
    checksum::{Checksum, Checksummer},
    ids::RunId,
    parallel,
    task::RunInfo,
};
use plimsoll_engine::run::bytes_before;
use plimsoll_memory::{Spool, SpoolWriter, Spooler};

const RUNS_PER_THREAD: usize = 8;
const MAX_FREEING_THREADS: usize = 16;

pub(crate) struct RunStore {
    spooler: Spooler,
    runs: Mutex<BTreeMap<RunId, Arc<Spool>>>,
    /// Adopted runs of plain bytes, which are checked before their first use. Other runs carry
    /// checksums in their blocks.
    unverified: Mutex<BTreeMap<RunId, Checksum>>,
}

impl RunStore {
    pub fn new(spooler: Spooler) -> Self {
        Self { spooler, runs: Mutex::default(), unverified: Mutex::default() }
    }

    pub fn writer(&self, run: RunId) -> SpoolWriter {
        self.spooler.writer(file_name(run))
    }

    pub fn insert(&self, run: RunId, spool: Spool) {
        self.runs.lock().insert(run, Arc::new(spool));
    }

    pub fn get(&self, run: RunId) -> Result<Arc<Spool>> {
        let spool = self.runs.lock().get(&run).cloned();
        let spool = spool.ok_or_else(|| Error::io("its node no longer has it"))?;
        let expected = self.unverified.lock().get(&run).copied();
        if let Some(expected) = expected {
            Checksummer::verify(&*spool, expected).ok_or_else(|| Error::io("it is damaged"))?;
            self.unverified.lock().remove(&run);
        }
        Ok(spool)
    }

    /// The run, if it can be read without waiting for a disk.
    pub fn get_if_in_memory(&self, run: RunId) -> Option<Arc<Spool>> {
        let spool = self.runs.lock().get(&run).cloned();
        spool.filter(|spool| spool.is_in_memory())
    }

    pub fn remove(&self, runs: &[RunId]) {
        let removed: Vec<_> = runs.iter().filter_map(|run| self.runs.lock().remove(run)).collect();
        for spool in &removed {
            spool.set_kept(false);
        }
        free(removed);
    }

    /// Frees the memory in which `runs` hold keys before `key`.
    pub fn trim(&self, runs: &[RunInfo], key: &[u8]) {
        for info in runs {
            // A run that cannot be read is reported by the task that needs it.
            if let Ok(spool) = self.get(info.id)
                && let Ok(offset) = bytes_before(&*spool, info, key)
            {
                spool.trim(offset);
            }
        }
    }

    /// Makes runs last until the job resumes. Returns those that will, and what stopped the rest.
    pub fn save(&self, runs: &[RunId]) -> (Vec<RunId>, Option<Error>) {
        let (mut saved, mut failure) = (Vec::new(), None);
        for &run in runs {
            match self.get(run).map_or(Ok(false), |spool| spool.save()) {
                Ok(true) => saved.push(run),
                Ok(false) => {}
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            }
        }
        if !saved.is_empty()
            && let Err(error) = self.spooler.folder.keep()
        {
            return (Vec::new(), Some(error));
        }
        (saved, failure)
    }

    pub fn shelve(&self, runs: &[RunId]) {
        for run in runs {
            let spool = self.runs.lock().get(run).cloned();
            if let Some(spool) = spool {
                spool.free_memory_if_on_disk();
            }
        }
    }

    /// Takes over those of `runs` that were saved where this node can see them.
    pub fn adopt(&self, runs: &[RunInfo]) -> Result<Vec<RunId>> {
        if !self.spooler.folder.reopen()? {
            return Ok(Vec::new());
        }
        let adopt = |run: &RunInfo| {
            self.insert(run.id, self.spooler.adopt(file_name(run.id), run.stored_bytes())?);
            if let Some(hash) = run.plain_hash {
                self.unverified.lock().insert(run.id, Checksum { bytes: run.block_bytes, hash });
            }
            Some(run.id)
        };
        Ok(runs.iter().filter_map(adopt).collect())
    }

    /// Moves one run from memory to disk. False if none is in memory.
    pub fn evict_one(&self) -> Result<bool> {
        let found = self.runs.lock().values().find(|spool| spool.is_in_memory()).cloned();
        found.map_or(Ok(false), |spool| spool.move_to_disk().map(|()| true))
    }

    /// Forgets every run. Saved ones stay on disk.
    pub fn clear(&self) {
        let runs = std::mem::take(&mut *self.runs.lock());
        free(runs.into_values().collect());
    }
}

/// Giving back a gigabyte of page cache takes a core a tenth of a second.
fn free(spools: Vec<Arc<Spool>>) {
    let threads = (spools.len() / RUNS_PER_THREAD).min(MAX_FREEING_THREADS);
    parallel::map(spools, threads, drop);
}

fn file_name(run: RunId) -> String {
    format!("run-{run}")
}
