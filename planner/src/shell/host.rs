//! What the planner holds for tasks that cannot reach it themselves: inputs, chunks and outputs.
//!
//! A node gets the job's shipped files, and beyond those only what belongs to a task it was given.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use plimsoll_common::{
    Context, Error, Result,
    files::PartId,
    ids::AttemptId,
    io::{PartSink, ReadAt},
    location::InputFile,
    task::{PlannedStep, TaskSpec},
};
use plimsoll_storage::{Staging, Storage};
use plimsoll_wire::session::{Fetch, Host, stage_part};

use super::{news::News, stream::Stream};
use crate::plan::Plan;

/// Most files are asked about once, so a job of many would only fill the memory with theirs.
const MAX_FINGERPRINTS: usize = 4096;

/// Where the parts of one step go.
pub(super) enum PartTarget {
    Folder(Staging),
    Stream(Arc<Stream>),
}

pub(super) struct JobHost {
    plan: Arc<Plan>,
    storage: Storage,
    /// One for each step.
    targets: Vec<Option<PartTarget>>,
    fingerprints: Mutex<HashMap<InputFile, u64>>,
    /// Whether ready tasks wait for a slot.
    has_queue: AtomicBool,
    pub news: News,
}

/// The planner as one attempt sees it.
pub(super) struct AttemptHost {
    host: Arc<JobHost>,
    step: Arc<PlannedStep>,
    attempt: AttemptId,
    files: HashSet<InputFile>,
    chunk: Option<Arc<dyn ReadAt>>,
    parts: Range<u32>,
}

impl JobHost {
    pub fn new(plan: Arc<Plan>, storage: Storage, targets: Vec<Option<PartTarget>>) -> Self {
        Self {
            plan,
            storage,
            targets,
            fingerprints: Mutex::default(),
            has_queue: false.into(),
            news: News::new(),
        }
    }

    pub fn has_queue(&self) -> bool {
        self.has_queue.load(Relaxed)
    }

    pub fn set_has_queue(&self, has_queue: bool) {
        self.has_queue.store(has_queue, Relaxed);
    }
}

fn refusal(what: impl std::fmt::Display) -> Error {
    Error::io(format_args!("{what} does not belong to this task"))
}

impl Host for JobHost {
    fn open(&self, what: &Fetch) -> Result<Arc<dyn ReadAt>> {
        let &Fetch::Shipment { step, number } = what else { return Err(refusal("that input")) };
        let shipment = self.plan.steps.get(step.index()).and_then(|it| it.shipments.get(number));
        let source = &shipment.ok_or_else(|| refusal("that file"))?.source;
        Ok(Arc::new(File::open(source.as_path()).context(|| source)?))
    }

    fn fingerprint(&self, file: &InputFile) -> Result<u64> {
        Err(refusal(&file.location))
    }

    fn create(&self, part: PartId) -> Result<Box<dyn PartSink>> {
        Err(refusal(format_args!("part {}", part.number)))
    }
}

impl AttemptHost {
    pub fn new(host: &Arc<JobHost>, task: &TaskSpec, chunk: Option<Arc<dyn ReadAt>>) -> Self {
        Self {
            host: host.clone(),
            step: task.step.clone(),
            attempt: task.attempt,
            files: task.work.files().cloned().collect(),
            chunk,
            parts: task.work.parts(),
        }
    }

    fn check_listed(&self, file: &InputFile) -> Result<()> {
        if self.files.contains(file) { Ok(()) } else { Err(refusal(&file.location)) }
    }
}

impl Host for AttemptHost {
    fn open(&self, what: &Fetch) -> Result<Arc<dyn ReadAt>> {
        match what {
            Fetch::Input(file) => {
                self.check_listed(file).and_then(|()| self.host.storage.open(file))
            }
            Fetch::Chunk => self.chunk.clone().ok_or_else(|| refusal("that chunk")),
            Fetch::Shipment { .. } => self.host.open(what),
        }
    }

    fn fingerprint(&self, file: &InputFile) -> Result<u64> {
        self.check_listed(file)?;
        let JobHost { storage, fingerprints, .. } = &*self.host;
        if let Some(&known) = fingerprints.lock().get(file) {
            return Ok(known);
        }
        let fingerprint = storage.fingerprint(file)?;
        let mut fingerprints = fingerprints.lock();
        if fingerprints.len() >= MAX_FINGERPRINTS {
            fingerprints.clear();
        }
        fingerprints.insert(file.clone(), fingerprint);
        Ok(fingerprint)
    }

    fn create(&self, part: PartId) -> Result<Box<dyn PartSink>> {
        match &self.host.targets[self.step.id.index()] {
            Some(PartTarget::Folder(staging)) if self.parts.contains(&part.number) => {
                stage_part(&self.host.storage, staging, self.attempt, &self.step, &part)
            }
            Some(PartTarget::Stream(stream)) if self.parts.contains(&part.number) => {
                Ok(stream.create(self.attempt))
            }
            _ => self.host.create(part),
        }
    }
}
