//! The runs of one job on one node.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use plimsoll_common::{Error, Result, ids::RunId, parallel, task::RunInfo};
use plimsoll_engine::run::bytes_before;

use super::{Spool, SpoolWriter, Spooler};

const RUNS_PER_THREAD: usize = 8;
const MAX_FREEING_THREADS: usize = 16;

pub(crate) struct RunStore {
    spooler: Spooler,
    runs: Mutex<BTreeMap<RunId, Arc<Spool>>>,
}

impl RunStore {
    pub fn new(spooler: Spooler) -> Self {
        Self { spooler, runs: Mutex::default() }
    }

    pub fn writer(&self, run: RunId) -> SpoolWriter {
        self.spooler.writer(file_name(run))
    }

    pub fn insert(&self, run: RunId, spool: Spool) {
        self.runs.lock().insert(run, Arc::new(spool));
    }

    pub fn get(&self, run: RunId) -> Result<Arc<Spool>> {
        self.runs.lock().get(&run).cloned().ok_or_else(|| Error::io("its node no longer has it"))
    }

    pub fn remove(&self, runs: &[RunId]) {
        let removed: Vec<_> = runs.iter().filter_map(|run| self.runs.lock().remove(run)).collect();
        removed.iter().for_each(|spool| spool.set_kept(false));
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

    /// Makes runs last until the job resumes. One that is gone is simply made again then.
    pub fn save(&self, runs: &[RunId]) -> Result<()> {
        runs.iter().filter_map(|&run| self.get(run).ok()).try_for_each(|spool| spool.save())?;
        self.spooler.folder.keep()
    }

    /// Takes over those of `runs` that were saved where this node can see them.
    pub fn adopt(&self, runs: &[RunInfo]) -> Result<Vec<RunId>> {
        if !self.spooler.folder.reopen()? {
            return Ok(Vec::new());
        }
        let adopt = |run: &RunInfo| {
            self.insert(run.id, self.spooler.adopt(file_name(run.id), run.stored_bytes())?);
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
