//! Decides everything about a running job, and does none of it.
//!
//! The driver is a state machine: an [`Event`] and the time go in, and [`Instruction`]s come out.
//! Around the [scheduler](crate::scheduler) it owns the reading of inputs, the order of a stream's
//! parts, the checkpoints and the commit. The shell carries the instructions out on real nodes and
//! disks, and the simulation on pretend ones.
//!
//! ```text
//! Running ──► Sealing ──► Publishing ──► Ended
//!    └───────────┴────────────┴──► Saving ──┘
//! ```

mod checkpoint;
mod inputs;
mod paths;
mod protocol;
mod records;
mod resume;
mod settings;
mod stream;
mod trim;

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use plimsoll_common::{
    ErrorKind, Result,
    ids::{AttemptId, NodeId, RunId, StepId, TaskRef},
    task::{Outcome, Work},
};
pub use protocol::{Ending, Event, Halt, InputRequest, Instruction, Notice};
pub use resume::Resumed;
pub use settings::{JournalUse, Settings, Sink, StepSettings};

use self::{
    checkpoint::{Checkpoints, FIRST_AFTER},
    inputs::Input,
    paths::PathCheck,
    stream::StreamOrder,
    trim::Trimmer,
};
use crate::{
    graph::JobGraph,
    scheduler::{self, Decision, NodeEvent, Scheduler},
    splits::PackedSplit,
};

enum Phase {
    Running,
    Sealing,
    Publishing,
    /// The job has halted, and takes a last checkpoint once any other is over.
    Saving {
        halt: Halt,
        has_begun: bool,
    },
    Ended,
}

/// What the driver keeps for each step.
#[derive(Default)]
struct StepState {
    input: Input,
    paths: PathCheck,
    stream: Option<StreamOrder>,
    trimmer: Trimmer,
}

pub struct Driver {
    settings: Settings,
    scheduler: Scheduler,
    phase: Phase,
    steps: Vec<StepState>,
    checkpoints: Checkpoints,
    live_nodes: HashSet<NodeId>,
    /// The running attempts that write a part of a stream.
    stream_attempts: HashMap<AttemptId, StepId>,
    next_request: u64,
    now: Duration,
    instructions: Vec<Instruction>,
}

impl Driver {
    /// The nodes that `resumed` names must be the first events.
    pub fn new(settings: Settings, resumed: Option<Resumed>) -> Self {
        let graph = resume::restore(&settings, resumed.as_ref());
        let policies = settings.steps.iter().map(|step| step.policy).collect();
        let mut steps = Vec::new();
        for (id, step) in graph.step_ids().zip(&settings.steps) {
            let streamed = resumed.as_ref().and_then(|resumed| resumed.streamed(id));
            let stream = StreamOrder::of(step.sink, streamed);
            steps.push(StepState { stream, ..StepState::default() });
        }
        let mut instructions = Vec::new();
        if let Some(resumed) = &resumed
            && settings.journal == JournalUse::ReadWrite
        {
            instructions.extend(resumed.release_of_unused_runs());
        }
        Self {
            checkpoints: Checkpoints::new(&settings, resumed.as_ref()),
            live_nodes: resumed.iter().flat_map(Resumed::nodes).collect(),
            scheduler: Scheduler::new(graph, policies, settings.first_attempt),
            settings,
            phase: Phase::Running,
            steps,
            stream_attempts: HashMap::default(),
            next_request: 0,
            now: Duration::ZERO,
            instructions,
        }
    }

    pub fn graph(&self) -> &JobGraph {
        self.scheduler.graph()
    }

    /// What a task that has just been started has to do.
    pub fn work(&self, task: TaskRef) -> Work {
        self.scheduler.work(task)
    }

    pub fn split(&self, step: StepId, number: u32) -> Option<&PackedSplit> {
        self.scheduler.split(step, number)
    }

    /// Whether tasks are ready that no node has a slot for.
    pub fn has_queue(&self) -> bool {
        self.scheduler.has_queue()
    }

    /// When an [`Event::Tick`] is needed before the next regular one.
    pub fn next_wakeup(&self) -> Option<Duration> {
        self.scheduler.next_wakeup().filter(|_| matches!(self.phase, Phase::Running))
    }

    /// `now` counts from the start of this run of the job.
    pub fn handle(&mut self, event: Event, now: Duration) -> Vec<Instruction> {
        self.now = now;
        let is_tick = matches!(event, Event::Tick);
        if !matches!(self.phase, Phase::Ended) {
            self.take_in(event);
        }
        if matches!(self.phase, Phase::Running) {
            self.advance(is_tick);
        }
        if matches!(self.phase, Phase::Saving { .. }) {
            self.save_and_end();
        }
        std::mem::take(&mut self.instructions)
    }

    fn take_in(&mut self, event: Event) {
        match event {
            Event::Tick => self.schedule(scheduler::Event::Tick),
            Event::Node(event) => self.on_node_event(event),
            Event::Opened { request, result } => self.on_opened(request, result),
            Event::Split { request, split, hosts } => self.on_split(request, split, hosts),
            Event::Fed { request, result } => self.on_fed(request, result),
            Event::Finished { attempt, result } => self.on_finished(attempt, result),
            Event::Emitted { step, attempt, bytes } => self.on_emitted(step, attempt, bytes),
            Event::NotPlaced { step, run, error } => self.on_not_placed(step, run, error),
            Event::RunsSaved { node, saved, error } => self.on_runs_saved(node, &saved, error),
            Event::PartsSynced { step, result } => self.on_parts_synced(step, result),
            Event::StreamSynced { step, result } => self.on_stream_synced(step, result),
            Event::JournalWritten(result) => self.on_journal_written(result),
            Event::Committed(result) => self.on_committed(result),
            Event::Halt(halt) => self.halt_if_running(halt),
        }
    }

    fn on_node_event(&mut self, event: NodeEvent) {
        if let NodeEvent::Up { node, .. } = event {
            self.live_nodes.insert(node);
        } else if let NodeEvent::Lost(node) = event {
            self.live_nodes.remove(&node);
        }
        self.schedule(scheduler::Event::Node(event));
    }

    fn on_finished(&mut self, attempt: AttemptId, result: Result<Outcome>) {
        self.schedule(scheduler::Event::Finished { attempt, result });
        if let Some(step) = self.stream_attempts.remove(&attempt) {
            let stream = self.steps[step.index()].stream.as_ref();
            if !stream.is_some_and(|stream| stream.has_accepted(attempt)) {
                self.instructions.push(Instruction::Discard { step, attempt });
            }
        }
        self.trim_runs();
    }

    /// Does whatever has become possible.
    fn advance(&mut self, is_tick: bool) {
        for step in self.graph().step_ids() {
            self.advance_input(step);
            self.check_paths(step);
            self.advance_stream(step);
        }
        if !matches!(self.phase, Phase::Running) {
            return;
        }
        let decisions = self.scheduler.place(self.now, is_tick);
        self.follow(decisions);
        for step in self.graph().step_ids() {
            self.advance_stream(step);
        }
        if self.is_ready_to_commit() {
            self.phase = Phase::Sealing;
            self.instructions.push(Instruction::Seal);
        } else if is_tick && self.checkpoints.is_due(self.now) && self.has_unsaved_progress() {
            self.begin_checkpoint();
        }
    }

    /// Accepting a task's part is not yet writing it: a slow reader may be far behind.
    fn is_ready_to_commit(&self) -> bool {
        self.graph().is_complete()
            && self.graph().step_ids().all(|step| self.is_stream_written(step))
            && !self.checkpoints.is_syncing_output()
    }

    fn on_committed(&mut self, result: Result<()>) {
        match (result, &self.phase) {
            (Err(error), _) => self.halt(Halt::Failed(error)),
            (Ok(()), Phase::Sealing) => {
                self.phase = Phase::Publishing;
                self.instructions.push(Instruction::Publish);
            }
            (Ok(()), _) => self.end(Ending { halt: None, saved: None }),
        }
    }

    fn schedule(&mut self, event: scheduler::Event) {
        // The last checkpoint saves what was there when the job halted.
        if matches!(self.phase, Phase::Running) {
            let decisions = self.scheduler.handle(event, self.now);
            self.follow(decisions);
        }
    }

    fn follow(&mut self, decisions: Vec<Decision>) {
        let mut failure = None;
        for decision in decisions {
            match decision {
                Decision::Start { node, task, attempt } => self.start(node, task, attempt),
                Decision::Cancel { node, attempt } => {
                    self.instructions.push(Instruction::Cancel { node, attempt });
                }
                Decision::Recorded(task) => self.on_recorded(task),
                Decision::Release { node, runs } => self.release(node, runs),
                Decision::Shelve { node, runs } => self.shelve(node, runs),
                Decision::ChunkUsed { step, number, is_kept } => {
                    self.instructions.push(Instruction::ChunkUsed { step, number, is_kept });
                }
                Decision::Reset(step) => self.reset(step),
                // Its output is still empty, and may be one that cannot be restarted.
                Decision::Recut(step) => self.reopen(step),
                Decision::Retrying { task, node, error } => {
                    self.tell(Notice::Retrying { task, node, error });
                }
                Decision::SetAside(node) => self.tell(Notice::SetAside(node)),
                Decision::Fail(failed) => failure = Some(failed),
            }
        }
        if let Some(failure) = failure {
            self.halt(Halt::TaskFailed(failure));
        }
    }

    fn start(&mut self, node: NodeId, task: TaskRef, attempt: AttemptId) {
        let is_sent_here =
            matches!(self.settings.steps[task.step.index()].sink, Sink::Stream { .. });
        if is_sent_here && self.graph().step(task.step).writes_parts(task.id) {
            self.stream_attempts.insert(attempt, task.step);
        }
        self.instructions.push(Instruction::Start { node, task, attempt });
    }

    fn on_recorded(&mut self, task: TaskRef) {
        self.checkpoints.note_change(task);
        if let Some(stream) = &mut self.steps[task.step.index()].stream {
            stream.on_recorded(self.scheduler.graph().step(task.step), task.id);
        }
    }

    fn release(&mut self, node: NodeId, runs: Vec<RunId>) {
        // What a lost node had saved stays in the journal: the node may be back when the job is.
        if self.live_nodes.contains(&node)
            && let Some(runs) = self.checkpoints.release_or_hold(node, runs)
        {
            self.instructions.push(Instruction::Release { node, runs });
        }
    }

    fn shelve(&mut self, node: NodeId, runs: Vec<RunId>) {
        if let Some(runs) = self.checkpoints.shelve_now_or_later(node, runs) {
            self.instructions.push(Instruction::Shelve { node, runs });
        }
    }

    /// Starts a step again, as a result that it read has changed.
    fn reset(&mut self, step: StepId) {
        self.reopen(step);
        let state = &mut self.steps[step.index()];
        if state.stream.is_some() {
            self.instructions.push(Instruction::RestartStream(step));
        }
        state.stream = StreamOrder::of(self.settings.steps[step.index()].sink, None);
        state.trimmer = Trimmer::default();
        state.paths = PathCheck::default();
    }

    fn trim_runs(&mut self) {
        // A trimmed run cannot be saved.
        let deadline = match self.settings.journal {
            JournalUse::None => Duration::MAX,
            _ if self.checkpoints.saved_work().is_some() => return,
            JournalUse::ReadOnly | JournalUse::ReadWrite => FIRST_AFTER,
        };
        let graph = self.scheduler.graph();
        for step in graph.step_ids().filter(|step| self.settings.steps[step.index()].trims) {
            let trimmer = &mut self.steps[step.index()].trimmer;
            self.instructions.extend(trimmer.next(graph.step(step), self.now, deadline));
        }
    }

    fn tell(&mut self, notice: Notice) {
        self.instructions.push(Instruction::Tell(notice));
    }

    /// A commit that has begun is seen through.
    fn halt_if_running(&mut self, halt: Halt) {
        if matches!(self.phase, Phase::Running) {
            self.halt(halt);
        }
    }

    fn halt(&mut self, halt: Halt) {
        if matches!(self.phase, Phase::Saving { .. } | Phase::Ended) {
            return;
        }
        let decisions = self.scheduler.cancel_all();
        self.follow(decisions);
        if self.should_save(&halt) {
            self.phase = Phase::Saving { halt, has_begun: false };
        } else {
            self.end(Ending { halt: Some(halt), saved: None });
        }
    }

    fn should_save(&self, halt: &Halt) -> bool {
        let is_worth_it = self.now >= FIRST_AFTER || self.checkpoints.saved_work().is_some();
        let is_wanted = match halt {
            Halt::Terminated => true,
            Halt::SavedWorkIsWrong(_) => false,
            // A reader that has seen enough, as `head` has, is no failure to come back from.
            Halt::Failed(error) | Halt::TaskFailed(scheduler::TaskFailure { error, .. }) => {
                is_worth_it && error.kind() != ErrorKind::Closed
            }
            Halt::StepFailed(..) | Halt::Interrupted => is_worth_it,
        };
        is_wanted && self.settings.journal == JournalUse::ReadWrite
    }

    fn save_and_end(&mut self) {
        let Phase::Saving { halt, has_begun } = &mut self.phase else { return };
        if self.checkpoints.is_open() {
            return;
        }
        let halt = halt.clone();
        if !std::mem::replace(has_begun, true) && self.has_unsaved_progress() {
            self.begin_checkpoint();
        } else {
            self.end(Ending { halt: Some(halt), saved: self.checkpoints.saved_work() });
        }
    }

    fn end(&mut self, ending: Ending) {
        self.phase = Phase::Ended;
        self.instructions.push(Instruction::End(ending));
    }
}
