//! What the planner holds for tasks that cannot reach it themselves: inputs, chunks and the output.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    sync::{Arc, atomic::AtomicBool},
};

use parking_lot::Mutex;
use plimsoll_common::{
    Context, Error, Result,
    ids::{AttemptId, ChunkId},
    io::ReadAt,
    location::InputFile,
    task::PlannedJob,
};
use plimsoll_engine::output::PartSink;
use plimsoll_storage::{Staging, Storage};
use plimsoll_taskserver::session::{Fetch, Host, Shipment, stage_part};

use super::ordered::OrderedOutput;

pub(super) struct Holdings {
    pub job: PlannedJob,
    pub storage: Storage,
    pub shipments: Vec<Shipment>,
    pub chunks: Mutex<HashMap<ChunkId, Arc<dyn ReadAt>>>,
    pub fingerprints: Mutex<HashMap<InputFile, u64>>,
    pub staging: Option<Staging>,
    pub stream: Option<Arc<OrderedOutput>>,
    /// Whether ready tasks wait for a slot.
    pub has_queue: AtomicBool,
}

/// The planner as one attempt sees it. It serves no file but those of the attempt's own split.
pub(super) struct AttemptHost {
    pub holdings: Arc<Holdings>,
    pub attempt: AttemptId,
    pub files: HashSet<InputFile>,
}

impl AttemptHost {
    pub fn new(holdings: &Arc<Holdings>, attempt: AttemptId, files: HashSet<InputFile>) -> Self {
        Self { holdings: holdings.clone(), attempt, files }
    }

    fn listed<'a>(&self, file: &'a InputFile) -> Result<&'a InputFile> {
        let refusal = || Error::io(format_args!("{} is not an input of this task", file.location));
        self.files.contains(file).then_some(file).ok_or_else(refusal)
    }
}

impl Host for AttemptHost {
    fn open(&self, what: &Fetch) -> Result<Arc<dyn ReadAt>> {
        let Holdings { storage, chunks, shipments, .. } = &*self.holdings;
        match what {
            Fetch::Input(file) => storage.open(self.listed(file)?),
            Fetch::Chunk(id) => chunks.lock().get(id).cloned().ok_or_else(|| {
                Error::input(
                    "a run was lost, and the stream that it came from cannot be read again",
                )
            }),
            Fetch::Shipment(number) => {
                let source =
                    &shipments.get(*number).ok_or_else(|| Error::io("no such file"))?.source;
                Ok(Arc::new(File::open(source.as_path()).context(|| source)?))
            }
        }
    }

    fn fingerprint(&self, file: &InputFile) -> Result<u64> {
        let Holdings { storage, fingerprints, .. } = &*self.holdings;
        if let Some(&known) = fingerprints.lock().get(self.listed(file)?) {
            return Ok(known);
        }
        let fingerprint = storage.fingerprint(file)?;
        fingerprints.lock().insert(file.clone(), fingerprint);
        Ok(fingerprint)
    }

    fn create(&self, part: u32) -> Result<Box<dyn PartSink>> {
        let Holdings { job, storage, staging, stream, .. } = &*self.holdings;
        match (staging, stream) {
            (_, Some(stream)) => stream.create(part),
            (Some(staging), None) => stage_part(storage, staging, self.attempt, job, part),
            (None, None) => unreachable!("a destination is a folder or a stream"),
        }
    }
}
