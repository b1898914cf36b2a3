//! Runs one attempt: admits it, lends it the node's resources, and clears up after it.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
};

use plimsoll_common::{
    Error, ErrorKind, Result,
    files::PartId,
    ids::RunId,
    input::Source,
    io::{PartSink, ReadAt},
    location::InputFile,
    size::{KIB, MIB},
    step::Layout,
    task::{Outcome, RunInfo, RunRef, TaskSpec, Work},
};
use plimsoll_engine::{
    context::{ProgramHome, TaskContext},
    output::Outputs,
    run::{RunSink, Scratch},
    task::{self, Needs},
};
use plimsoll_format::input::Inputs;
use plimsoll_memory::SpoolWriter;
use plimsoll_storage::Storage;
use plimsoll_wire::{
    node_end::{Peers, RemotePlanner},
    session::{Fetch, Host, stage_part},
    transport::SEND_BUFFER_BYTES,
};
use plimsoll_worker::Watch;

use super::{JobSession, StepPlace};
use crate::{admission::Request, descriptors, operators};

const SHOWN_LOG_BYTES: u64 = 1 << 10;
/// How far a piece's last record is expected to run past its end.
const LAST_RECORD_BYTES: u64 = 64 * KIB;
/// Most files are opened once, so a job of many would only fill the memory with their verdicts.
const MAX_VERIFIED_FILES: usize = 4096;

#[derive(Clone, Copy)]
struct Network<'a> {
    planner: &'a RemotePlanner,
    peers: &'a Peers,
}

struct Attempt<'a> {
    session: &'a JobSession,
    place: &'a StepPlace,
    task: &'a TaskSpec,
    host: &'a dyn Host,
    /// `None` in the planner's own process, which sees its files as they are.
    network: Option<Network<'a>>,
    runs_made: AtomicU32,
    spilled_bytes: AtomicU64,
}

impl JobSession {
    pub fn run_local(&self, task: &TaskSpec, host: &dyn Host) -> Result<Outcome> {
        self.run_attempt(task, host, None)
    }

    pub fn run_remote(
        &self,
        task: &TaskSpec,
        planner: &RemotePlanner,
        peers: &Peers,
    ) -> Result<Outcome> {
        let result = self.run_attempt(task, planner, Some(Network { planner, peers }));
        // A task that lost its planner was stopped from outside, and that costs it no attempt.
        result.map_err(|error| {
            if planner.is_cut_off() { error.with_kind(ErrorKind::Evicted) } else { error }
        })
    }

    /// Runs a task on this thread, or hands it back at once.
    fn run_attempt(
        &self,
        task: &TaskSpec,
        host: &dyn Host,
        network: Option<Network<'_>>,
    ) -> Result<Outcome> {
        let place =
            self.steps.get(task.step.id.index()).ok_or_else(|| Error::io("no such step"))?;
        let (watch, progress) = (Watch::new(), Arc::new(AtomicU64::new(0)));
        let mut attempts = self.attempts.lock();
        if attempts.cancelled.remove(&task.attempt) || !self.is_open() {
            return Err(Error::cancelled());
        }
        attempts.running.insert(task.attempt, (watch.clone(), progress.clone()));
        drop(attempts);
        let (runs_made, spilled_bytes) = Default::default();
        let attempt =
            Attempt { session: self, place, task, host, network, runs_made, spilled_bytes };
        let result = attempt.run(&watch, &progress);
        let published = result.as_ref().map_or(&[][..], |outcome| &outcome.runs);
        for number in 0..attempt.runs_made.into_inner() {
            if !self.is_open() || published.iter().all(|run| run.id.number != number) {
                self.runs.remove(&[RunId { attempt: task.attempt, number }]);
            }
        }
        self.attempts.lock().running.remove(&task.attempt);
        self.attempt_ended.notify_all();
        result
    }
}

impl Attempt<'_> {
    fn run(&self, watch: &Watch, progress: &AtomicU64) -> Result<Outcome> {
        let Self { session, place, task, .. } = *self;
        let (node, step) = (&session.node, &*task.step);
        let lent_bytes = self.network.map_or(0, |_| SEND_BUFFER_BYTES)
            + place.staging.as_ref().map_or(0, |staging| {
                staging.writer_bytes() * step.part_names(&PartId::whole(0)).len()
            });
        let operators = operators::for_step(&step.spec);
        let has_peers = !task.peers.is_empty();
        let lent_bytes =
            lent_bytes + task.work.files().map(Storage::reader_bytes).max().unwrap_or(0);
        let needs = Needs::of(step, &operators, &task.work, node.limits(), lent_bytes, has_peers);
        let programs = operators.outside_processes(&task.work);
        let runs_program = programs > 0;
        let worker_key = operators.worker_key(&task.work);
        let request = Request {
            job: step.job,
            task: step.id.task(task.id),
            kind: task.work.kind(),
            min_bytes: needs.min_bytes(),
            most_bytes: needs.most_bytes(),
            program_bytes: runs_program.then(|| step.spec.programs.memory_bytes.unwrap_or(0)),
            worker_bytes: 0,
            descriptors: descriptors::of_task(programs),
            // A worker's part is held back until it is whole, also in a stream.
            stoppable: step.spec.output.target.layout() == Layout::Parts || worker_key.is_some(),
            reads_pipe: reads_chunk(&task.work),
        };
        let (ticket, budget) = node.admit(request, worker_key, watch)?;
        let sizes = needs.sizes(budget.available() as u64);
        let log = session.own_folder.path().join(format!("task-{}-{}.log", task.id, task.attempt));
        if runs_program {
            session.logs.begin(task.name(), task.attempt, log.clone());
        }
        let execute = || {
            let _unseen = budget.lease(sizes.unseen_bytes)?;
            if runs_program {
                place.program_folder.restore(node, &session.own_folder, self.host)?;
            }
            let log = (runs_program && session.own_folder.create().is_ok()).then(|| log.clone());
            let home = ProgramHome {
                launcher: node.launcher.clone(),
                folder: place.program_folder.path().into(),
                log,
                echo_stderr: session.echo_stderr,
            };
            let context = TaskContext {
                step,
                id: task.id,
                attempt: task.attempt,
                budget,
                sizes,
                inputs: self,
                scratch: self,
                outputs: self,
                home,
                watch,
                progress,
            };
            task::execute(&context, &operators, &task.work)
        };
        // A fault of ours must cost one task, and not hang the job or end the server.
        let result = catch_unwind(AssertUnwindSafe(execute))
            .unwrap_or_else(|_| Err(Error::io("the task panicked; this is a fault in Plimsoll")));
        let result = node.finish((step.job, ticket), worker_key, watch, result);
        let result = result.map_err(|error| self.keep_log(&log, error));
        if runs_program {
            session.logs.end(task.attempt);
        }
        let mut outcome = result.inspect_err(|error| self.log_failure(error))?;
        outcome.program_bytes = watch.peak_bytes();
        outcome.counters.spilled_bytes = self.spilled_bytes.load(Relaxed);
        node.spilled_bytes.fetch_add(outcome.counters.spilled_bytes, Relaxed);
        Ok(outcome)
    }

    /// The cause may quote records, so it goes to the job alone.
    fn log_failure(&self, error: &Error) {
        if self.network.is_some() && error.kind() != ErrorKind::Cancelled {
            let (job, task) = (&self.session.short_id, self.task.name());
            tracing::info!(%job, step = task.step.0, %task, kind = ?error.kind(), "an attempt failed");
        }
    }

    /// Keeps a failed program's log, where it says more than the error can show.
    fn keep_log(&self, log: &Path, error: Error) -> Error {
        let is_long = log.metadata().is_ok_and(|log| log.len() > SHOWN_LOG_BYTES);
        let folder = self.session.failure_logs();
        let kept = folder.path().join(format!("task-{}-{}.log", self.task.step.id, self.task.id));
        let is_kept = error.kind() == ErrorKind::Program
            && is_long
            && folder.keep().is_ok()
            && std::fs::copy(log, &kept).is_ok();
        if is_kept { error.with_note(format_args!("  log: {}", kept.display())) } else { error }
    }

    /// How far the task reads a file from left to right, where that is worth a search of its pieces.
    fn prefetch_end(&self, source: &Source) -> u64 {
        let (Work::Map { split, .. }, Source::File(file)) = (&self.task.work, source) else {
            return 0;
        };
        if file.size < Some(MIB) {
            return 0;
        }
        let pieces = split.pieces.iter().filter(|it| it.entries.is_none() && it.source == *source);
        pieces.map(|piece| piece.offset + piece.length + LAST_RECORD_BYTES).max().unwrap_or(0)
    }

    /// Whether this node has the very file that the planner listed.
    fn sees(&self, file: &InputFile) -> Result<bool> {
        let session = self.session;
        if self.network.is_none() {
            return Ok(true);
        }
        if let Some(&known) = session.verified.lock().get(file) {
            return Ok(known);
        }
        let own = (!file.location.is_stdin()).then(|| session.storage.fingerprint(file));
        let same = match own {
            Some(Ok(own)) => own == self.host.fingerprint(file)?,
            _ => false,
        };
        let mut verified = session.verified.lock();
        if verified.len() >= MAX_VERIFIED_FILES {
            verified.clear();
        }
        verified.insert(file.clone(), same);
        Ok(same)
    }
}

fn reads_chunk(work: &Work) -> bool {
    let Work::Map { split, .. } = work else { return false };
    split.pieces.iter().any(|piece| matches!(piece.source, Source::Chunk { .. }))
}

impl Inputs for Attempt<'_> {
    fn open(&self, source: &Source) -> Result<Arc<dyn ReadAt>> {
        if let Work::Map { datasets, .. } = &self.task.work
            && let Some(dataset) = datasets.iter().find(|it| Some(it.file) == source.dataset_file())
        {
            return dataset.open(|run| Scratch::open(self, run));
        }
        match source {
            Source::File(file) if self.sees(file)? => {
                self.session.storage.open_prefetching(file, self.prefetch_end(source))
            }
            Source::File(file) => self.host.open(&Fetch::Input(file.clone())),
            Source::Chunk { .. } => self.host.open(&Fetch::Chunk),
        }
    }
}

impl Outputs for Attempt<'_> {
    fn create(&self, part: PartId) -> Result<Box<dyn PartSink>> {
        let Some(staging) = &self.place.staging else { return self.host.create(part) };
        stage_part(&self.session.storage, staging, self.task.attempt, &self.task.step, &part)
    }
}

impl Scratch for Attempt<'_> {
    fn create(&self) -> Result<Box<dyn RunSink + '_>> {
        let id = RunId { attempt: self.task.attempt, number: self.runs_made.fetch_add(1, Relaxed) };
        Ok(Box::new(NewRun { attempt: self, id, writer: self.session.runs.writer(id), bytes: 0 }))
    }

    fn open(&self, run: &RunRef) -> Result<Arc<dyn ReadAt>> {
        let JobSession { number, runs, job, .. } = self.session;
        if run.node == *number {
            return Ok(runs.get(run.info.id)?);
        }
        let address = self.task.peers.iter().find(|(node, _)| *node == run.node);
        match (self.network, address) {
            (Some(Network { planner, peers }), Some((_, address))) => {
                peers.open(address, (*job, run.info.id), planner.clone())
            }
            _ => Err(Error::io("its node is unknown")),
        }
    }

    fn locate(&self, info: RunInfo) -> RunRef {
        RunRef { info, node: self.session.number }
    }

    fn remove(&self, run: RunId) {
        self.session.runs.remove(&[run]);
    }
}

struct NewRun<'a> {
    attempt: &'a Attempt<'a>,
    id: RunId,
    writer: SpoolWriter,
    bytes: u64,
}

impl RunSink for NewRun<'_> {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        self.writer.append(bytes)
    }

    fn wants_compression(&self) -> bool {
        self.writer.wants_compression()
    }

    fn finish(self: Box<Self>) -> Result<RunId> {
        if self.writer.is_on_disk() {
            self.attempt.spilled_bytes.fetch_add(self.bytes, Relaxed);
        }
        self.attempt.session.runs.insert(self.id, self.writer.finish()?);
        Ok(self.id)
    }
}
