//! Saves finished work in the background.
//!
//! A checkpoint has three phases, and there is at most one at a time:
//!
//! 1. Nodes save the runs of newly finished tasks, and the outputs sync their parts.
//! 2. The journal gets the graph as it then stands. It names only what the first phase has synced.
//! 3. Saved runs that were used up before the checkpoint began are released. Until now, they were
//!    all that a resumed job would have had of that work.

use std::{collections::BTreeMap, time::Duration};

use foldhash::{HashMap, HashSet};
use plimsoll_common::{
    Error, Result,
    checksum::Checksum,
    ids::{AttemptId, NodeId, RunId, StepId, TaskRef},
    task::RunInfo,
};

use super::{
    Driver, Halt, Instruction, JournalUse, Notice, Resumed, Settings, Sink,
    records::{Durable, StepRecords},
};
use crate::{
    graph::State,
    journal::{SavedWork, Streamed},
};

/// A job that is over sooner pays nothing.
pub(super) const FIRST_AFTER: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_secs(3);

pub(super) struct Checkpoints {
    journal: JournalUse,
    due: Duration,
    open: Option<OpenCheckpoint>,
    durable: Durable,
    steps: Vec<StepRecords>,
    /// Whether the next records replace the journal, rather than add to it.
    replaces: bool,
    /// What the journal on disk names.
    saved_work: SavedWork,
    held: Vec<HeldRuns>,
    /// Runs that should leave memory once they are saved.
    to_shelve: Vec<(NodeId, Vec<RunId>)>,
    has_warned: bool,
}

/// Saved runs that no task needs any more.
struct HeldRuns {
    node: NodeId,
    runs: Vec<RunId>,
}

#[derive(Default)]
struct OpenCheckpoint {
    /// What has been asked for and not yet answered.
    runs: BTreeMap<NodeId, Vec<AttemptId>>,
    parts: BTreeMap<StepId, Vec<AttemptId>>,
    /// How many parts each stream has, or `None` if it has been restarted meanwhile.
    streams: BTreeMap<StepId, Option<u32>>,
    saving: HashMap<AttemptId, Vec<RunInfo>>,
    held: Vec<HeldRuns>,
    has_failed: bool,
    /// What the records that are being written name.
    writing: Option<SavedWork>,
}

impl Checkpoints {
    pub fn new(settings: &Settings, resumed: Option<&Resumed>) -> Self {
        let mut steps: Vec<_> = settings.steps.iter().map(|_| StepRecords::default()).collect();
        let mut durable = Durable::default();
        let mut saved_work = SavedWork::default();
        for (step, saved) in resumed.iter().flat_map(|resumed| resumed.steps()) {
            durable.adopt(saved);
            steps[step.index()].streamed = saved.streamed;
            saved_work.add_step(saved);
        }
        Self {
            journal: settings.journal,
            due: FIRST_AFTER,
            open: None,
            durable,
            steps,
            replaces: true,
            saved_work,
            held: Vec::new(),
            to_shelve: Vec::new(),
            has_warned: false,
        }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn is_due(&self, now: Duration) -> bool {
        self.journal == JournalUse::ReadWrite && !self.is_open() && now >= self.due
    }

    pub fn is_syncing_output(&self) -> bool {
        self.open.as_ref().is_some_and(|open| !open.parts.is_empty() || !open.streams.is_empty())
    }

    /// `None` if a later run would find nothing to go on from.
    pub fn saved_work(&self) -> Option<SavedWork> {
        (self.saved_work.tasks > 0).then_some(self.saved_work)
    }

    pub fn note_change(&mut self, task: TaskRef) {
        if self.journal == JournalUse::ReadWrite {
            self.steps[task.step.index()].changed.insert(task.id);
        }
    }

    pub fn reset(&mut self, step: StepId) {
        self.steps[step.index()] = StepRecords::default();
        if let Some(parts) = self.open.as_mut().and_then(|open| open.streams.get_mut(&step)) {
            *parts = None;
        }
    }

    /// Returns the runs, which are one attempt's, if they may be released now.
    pub fn release_or_hold(&mut self, node: NodeId, runs: Vec<RunId>) -> Option<Vec<RunId>> {
        let attempt = runs.first()?.attempt;
        let is_saving = self.open.as_ref().is_some_and(|open| open.saving.contains_key(&attempt));
        if !is_saving && !self.durable.runs.contains_key(&attempt) {
            return Some(runs);
        }
        self.to_shelve.push((node, runs.clone()));
        self.held.push(HeldRuns { node, runs });
        None
    }

    /// Returns the runs, which are one attempt's, if they may leave memory now.
    pub fn shelve_now_or_later(&mut self, node: NodeId, runs: Vec<RunId>) -> Option<Vec<RunId>> {
        if self.durable.runs.contains_key(&runs.first()?.attempt) {
            return Some(runs);
        }
        self.to_shelve.push((node, runs));
        None
    }
}

impl Driver {
    pub(super) fn has_unsaved_progress(&self) -> bool {
        let checkpoints = &self.checkpoints;
        let is_behind = |step: StepId| {
            !checkpoints.steps[step.index()].changed.is_empty()
                || self.unsynced_stream(step).is_some()
        };
        self.graph().step_ids().any(is_behind)
            || !checkpoints.held.is_empty()
                && !self.has_unsynced_finished_stream()
                && !self.has_transient_merges()
    }

    /// The parts and bytes of a staged stream that has grown since it was synced.
    fn unsynced_stream(&self, step: StepId) -> Option<(u32, u64)> {
        let records = &self.checkpoints.steps[step.index()];
        let is_staged = self.settings.steps[step.index()].sink.is_staged_stream();
        let position = self.steps[step.index()].stream.as_ref()?.position();
        let has_grown = position.parts > records.streamed.map_or(0, |streamed| streamed.parts);
        (is_staged && has_grown && !records.has_failed_sync)
            .then_some((position.parts, position.bytes))
    }

    /// Whether a step's tasks are done, but a resumed job would have to write some parts again. It
    /// would then need runs that this job no longer does.
    fn has_unsynced_finished_stream(&self) -> bool {
        self.graph().step_ids().any(|step| {
            let graph = self.graph().step(step);
            let synced = self.checkpoints.steps[step.index()].streamed.map_or(0, |it| it.parts);
            self.steps[step.index()].stream.is_some()
                && !graph.has_work()
                && (synced as usize) < graph.output_tasks().len()
        })
    }

    fn has_transient_merges(&self) -> bool {
        self.graph().step_ids().any(|step| self.graph().step(step).has_transient_merges())
    }

    pub(super) fn begin_checkpoint(&mut self) {
        let mut open = OpenCheckpoint::default();
        if !self.has_transient_merges() {
            open.held.append(&mut self.checkpoints.held);
        }
        let mut runs = BTreeMap::<NodeId, Vec<RunId>>::new();
        for step in self.graph().step_ids() {
            let mut files = Vec::new();
            let is_folder = self.settings.steps[step.index()].sink == Sink::Folder;
            let mut lacks_runs =
                self.checkpoints.durable.lacks_runs(self.scheduler.graph().step(step));
            for &id in &self.checkpoints.steps[step.index()].changed {
                let task = self.scheduler.graph().task(step.task(id));
                let Some(result) = &task.result else { continue };
                if let State::Done { node, runs: held } = &task.state
                    && lacks_runs(id)
                    && self.live_nodes.contains(node)
                {
                    runs.entry(*node).or_default().extend(held.iter().map(|run| run.id));
                    open.runs.entry(*node).or_default().push(result.attempt);
                    open.saving.insert(result.attempt, held.clone());
                }
                if is_folder && self.checkpoints.durable.lacks_parts(task) {
                    let staged = result.parts.iter().flat_map(|part| &part.files);
                    files.extend(staged.map(|file| (result.attempt, file.name.clone())));
                    open.parts.entry(step).or_default().push(result.attempt);
                }
            }
            if open.parts.contains_key(&step) {
                self.instructions.push(Instruction::SyncParts { step, files });
            }
            if let Some((parts, bytes)) = self.unsynced_stream(step) {
                open.streams.insert(step, Some(parts));
                self.instructions.push(Instruction::SyncStream { step, bytes });
            }
        }
        for (node, runs) in runs {
            self.instructions.push(Instruction::SaveRuns { node, runs });
        }
        self.checkpoints.open = Some(open);
        self.write_journal_when_synced();
    }

    pub(super) fn on_runs_saved(&mut self, node: NodeId, saved: &[RunId], error: Option<Error>) {
        let Checkpoints { open: Some(open), durable, .. } = &mut self.checkpoints else { return };
        let saved: HashSet<_> = saved.iter().collect();
        for attempt in open.runs.remove(&node).unwrap_or_default() {
            let runs = open.saving.remove(&attempt).unwrap_or_default();
            if runs.iter().all(|run| saved.contains(&run.id)) {
                durable.runs.insert(attempt, runs);
            } else if error.is_none() {
                durable.hopeless.insert(attempt);
            }
        }
        if let Some(error) = error {
            open.has_failed = true;
            if self.live_nodes.contains(&node) {
                self.warn_once(error);
            }
        }
        self.write_journal_when_synced();
    }

    /// After a failed sync the system may have dropped the bytes, and a second sync proves nothing.
    pub(super) fn on_parts_synced(&mut self, step: StepId, result: Result<()>) {
        let Checkpoints { open: Some(open), durable, .. } = &mut self.checkpoints else { return };
        let attempts = open.parts.remove(&step).unwrap_or_default();
        match result {
            Ok(()) => durable.parts.extend(attempts),
            Err(error) => {
                open.has_failed = true;
                durable.hopeless.extend(attempts);
                self.halt(Halt::Failed(error));
            }
        }
        self.write_journal_when_synced();
    }

    pub(super) fn on_stream_synced(&mut self, step: StepId, result: Result<Checksum>) {
        let Checkpoints { open: Some(open), steps, .. } = &mut self.checkpoints else { return };
        let records = &mut steps[step.index()];
        match (open.streams.remove(&step).flatten(), result) {
            (None, _) => {}
            (Some(parts), Ok(checksum)) => {
                let is_placed = self.scheduler.graph().step(step).places_parts;
                records.streamed = Some(Streamed { parts, checksum, is_placed });
            }
            (Some(_), Err(error)) => {
                (open.has_failed, records.has_failed_sync) = (true, true);
                self.halt(Halt::Failed(error));
            }
        }
        self.write_journal_when_synced();
    }

    fn write_journal_when_synced(&mut self) {
        let Checkpoints { open: Some(open), durable, steps, replaces, .. } = &mut self.checkpoints
        else {
            return;
        };
        if !(open.runs.is_empty() && open.parts.is_empty() && open.streams.is_empty()) {
            return;
        }
        let graph = self.scheduler.graph();
        let records = durable.records(&self.settings, graph, steps, *replaces);
        open.writing = Some(durable.saved_work(graph, steps));
        self.instructions.push(Instruction::WriteJournal { records, replaces: *replaces });
    }

    pub(super) fn on_journal_written(&mut self, result: Result<()>) {
        let Some(open) = self.checkpoints.open.take() else { return };
        self.checkpoints.due = self.now + INTERVAL;
        // Nobody knows how much of a failed write is on the disk.
        self.checkpoints.replaces = result.is_err();
        let is_complete =
            result.is_ok() && !open.has_failed && !self.has_unsynced_finished_stream();
        match result {
            Ok(()) => self.checkpoints.saved_work = open.writing.unwrap_or_default(),
            Err(error) => self.warn_once(error),
        }
        for held in open.held {
            if !is_complete {
                self.checkpoints.held.push(held);
            } else if self.live_nodes.contains(&held.node) {
                self.checkpoints.durable.runs.remove(&held.runs[0].attempt);
                self.instructions.push(Instruction::Release { node: held.node, runs: held.runs });
            }
        }
        for (node, runs) in std::mem::take(&mut self.checkpoints.to_shelve) {
            if self.checkpoints.durable.runs.contains_key(&runs[0].attempt) {
                self.instructions.push(Instruction::Shelve { node, runs });
            }
        }
    }

    fn warn_once(&mut self, error: Error) {
        if !std::mem::replace(&mut self.checkpoints.has_warned, true) {
            self.tell(Notice::CannotSave(error));
        }
    }
}
