//! Carries out the driver's instructions on real nodes and disks, and tells it what happens.
//!
//! One thread owns the driver and waits only on its mailbox. Attempts and links run where their
//! node puts them: on threads for the server in this process, and on one runtime for all others.
//! They report to the mailbox, as do the threads that read streams and write checkpoints.

mod destination;
mod ending;
mod event_log;
mod explain;
mod feeder;
mod host;
mod index_output;
mod inputs;
mod link;
mod mailbox;
mod news;
mod node;
mod nodes;
mod outputs;
mod placed_file;
mod progress;
mod saving;
mod start;
mod step_summary;
mod stream;
mod survey;
mod watching;

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use plimsoll_common::{
    Result,
    clock::Stopwatch,
    ids::{AttemptId, NodeId, TaskRef},
    panics,
    summary::{JobSummary, Progress},
    task::TaskSpec,
};
use plimsoll_memory::Spooler;
use plimsoll_storage::Storage;
use plimsoll_wire::{
    planner_end::Cluster,
    session::{Abilities, Control, LocalServer, TaskNode},
};

use self::{
    event_log::{EventLog, Running},
    host::{AttemptHost, JobHost},
    inputs::StepInput,
    mailbox::Message,
    node::Request,
    nodes::Nodes,
    outputs::Outputs,
    saving::Saver,
    watching::Watching,
};
use crate::{
    driver::{Driver, Ending, Event, Halt, Instruction},
    options::JobOptions,
    plan::Plan,
    record::Recorder,
    resume::EarlierRun,
    scheduler::NodeEvent,
};

pub(crate) use mailbox::Mailbox;
pub use mailbox::Stopper;
pub(crate) use survey::survey;

const TICK: Duration = Duration::from_millis(100);

/// What a job runs in.
pub(crate) struct Surroundings {
    pub options: JobOptions,
    /// The server in this process. It runs the tasks unless there are task nodes.
    pub server: Arc<dyn LocalServer>,
    pub cluster: Option<Cluster>,
    pub storage: Storage,
    pub mailbox: Mailbox,
    pub recorder: Recorder,
}

impl Surroundings {
    fn task_nodes(&self) -> Vec<Arc<dyn TaskNode>> {
        match &self.cluster {
            Some(cluster) => cluster.nodes(),
            None => vec![self.server.clone()],
        }
    }
}

struct Shell {
    plan: Arc<Plan>,
    surroundings: Surroundings,
    driver: Driver,
    started: Instant,
    /// The time of the driver and of timeouts, which leaves out any that the job was stopped for.
    running_time: Stopwatch,
    /// Messages that are to be taken before those in the mailbox.
    backlog: VecDeque<Message>,
    nodes: Nodes,
    /// What holds for all of them.
    abilities: Abilities,
    host: Arc<JobHost>,
    inputs: Vec<StepInput>,
    outputs: Outputs,
    saver: Saver,
    /// Holds chunks, and parts of a stream that are ahead of their turn.
    spooler: Spooler,
    log: EventLog,
    watching: Watching,
}

pub(crate) fn run(
    plan: Plan,
    earlier: EarlierRun,
    surroundings: Surroundings,
    on_progress: &mut dyn FnMut(&Progress),
) -> Result<JobSummary> {
    let sender = surroundings.mailbox.sender();
    let _watch = panics::watch(move |error| sender.event(Event::Halt(Halt::Failed(error))));
    let mut shell = Shell::start(plan, earlier, surroundings)?;
    shell.begin_watching();
    let ending = shell.drive(on_progress);
    shell.end(ending)
}

impl Shell {
    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn drive(&mut self, on_progress: &mut dyn FnMut(&Progress)) -> Ending {
        let mut next_tick = self.running_time.elapsed() + TICK;
        loop {
            let now = self.running_time.elapsed();
            let wakeup = self.driver.next_wakeup().map_or(next_tick, |time| time.min(next_tick));
            let event = if now >= next_tick {
                next_tick = now + TICK;
                on_progress(&self.watch());
                Some(self.on_tick(now))
            } else {
                match self.next_message(wakeup.saturating_sub(now)) {
                    Some(message) => self.receive(message),
                    None => Some(Event::Tick),
                }
            };
            if let Some(ending) = event.and_then(|event| self.handle(event)) {
                return ending;
            }
        }
    }

    fn next_message(&mut self, patience: Duration) -> Option<Message> {
        self.backlog.pop_front().or_else(|| self.surroundings.mailbox.receive(patience))
    }

    fn on_tick(&mut self, now: Duration) -> Event {
        self.nodes.poll_if_due(now);
        for event in self.nodes.review_isolation() {
            self.tell_driver(event);
        }
        match self.nodes.check_not_stranded(now) {
            Ok(()) => Event::Tick,
            Err(error) => Event::Halt(Halt::Failed(error)),
        }
    }

    /// Takes note of a message, and returns what the driver must know of it.
    fn receive(&mut self, message: Message) -> Option<Event> {
        match message {
            Message::Event(mut event) => {
                if let Event::Finished { attempt, result } = &mut event {
                    self.note_finished(*attempt, result);
                }
                Some(event)
            }
            Message::Opened { request, result } => self.on_opened(request, result),
            Message::Split { request, split, hosts, chunk } => {
                self.inputs[request.step.index()].keep_chunk(request, chunk);
                Some(Event::Split { request, split, hosts })
            }
            Message::Joined(joined) => {
                self.note_joined(joined.id, &joined.name, &joined.report);
                Some(self.nodes.on_joined(*joined))
            }
            Message::Report(node, report) => {
                self.take_report(node, &report);
                self.nodes.on_report(node, &report)
            }
            Message::Unreachable { link, error } => {
                let event = self.nodes.on_unreachable(link, error.clone());
                if let Some(Event::Node(NodeEvent::Lost(node))) = event {
                    self.log.node_lost(node, &error, self.now());
                }
                event
            }
            Message::Closed(..) => None,
        }
    }

    /// Returns how the job has ended, if it has.
    fn handle(&mut self, event: Event) -> Option<Ending> {
        let instructions = self.driver.handle(event, self.running_time.elapsed());
        self.host.set_has_queue(self.driver.has_queue());
        for instruction in instructions {
            if let Instruction::End(ending) = instruction {
                return Some(ending);
            }
            if let Err(error) = self.carry_out(instruction) {
                self.tell_driver(Event::Halt(Halt::Failed(error)));
            }
        }
        None
    }

    fn tell_driver(&mut self, event: Event) {
        self.backlog.push_back(Message::Event(event));
    }

    fn carry_out(&mut self, instruction: Instruction) -> Result<()> {
        match instruction {
            Instruction::Open { request, datasets, guesses_cuts } => {
                self.open(request, &datasets, guesses_cuts)?;
            }
            Instruction::Feed { request, datasets } => self.feed(request, &datasets)?,
            Instruction::StopFeed(step) => self.inputs[step.index()].stop_feed(),
            Instruction::ChunkUsed { step, number, is_kept } => {
                self.inputs[step.index()].chunk_used(number, is_kept);
            }

            Instruction::Start { node, task, attempt } => {
                self.start_attempt(node, task, attempt)?
            }
            Instruction::Cancel { node, attempt } => self.nodes.ask(node, Request::Cancel(attempt)),
            Instruction::Release { node, runs } => self.nodes.ask(node, Request::Release(runs)),
            Instruction::Shelve { node, runs } => {
                self.nodes.ask(node, Request::Control(Control::Shelve(runs)));
            }
            Instruction::Trim { node, runs, key } => {
                self.nodes.ask(node, Request::Control(Control::Trim { runs, key }));
            }

            Instruction::Emit { step, attempt } => self.outputs.stream(step).emit(attempt)?,
            Instruction::Withdraw { step, attempt } => {
                self.outputs.stream(step).withdraw(attempt)?
            }
            Instruction::Discard { step, attempt } => self.outputs.stream(step).discard(attempt),
            Instruction::Place { step, attempt, run } => self.place(step, attempt, run),
            Instruction::RestartStream(step) => self.outputs.destination(step).restart()?,

            Instruction::SaveRuns { node, runs } => self.save_runs(node, runs),
            Instruction::SyncParts { step, files } => self.sync_parts(step, files),
            Instruction::SyncStream { step, bytes } => self.sync_stream(step, bytes),
            Instruction::WriteJournal { records, replaces } => {
                tracing::info!(job = %self.surroundings.recorder.id(), "saving finished work");
                self.saver.write_journal(records, replaces);
            }

            Instruction::Seal => {
                tracing::info!(job = %self.surroundings.recorder.id(), "all tasks are done; committing");
                let result = self.seal();
                self.tell_driver(Event::Committed(result));
            }
            Instruction::Publish => {
                let result = self.publish();
                self.tell_driver(Event::Committed(result));
            }
            Instruction::Tell(notice) => self.show(notice),
            Instruction::End(_) => {}
        }
        Ok(())
    }

    fn start_attempt(&mut self, node: NodeId, task: TaskRef, attempt: AttemptId) -> Result<()> {
        let (work, input) = (self.driver.work(task), &self.inputs[task.step.index()]);
        let peers = self.nodes.addresses(work.runs().map(|run| run.node), node);
        let spec = TaskSpec { step: input.planned(), id: task.id, attempt, work, peers };
        let host = AttemptHost::new(&self.host, &spec, input.chunk_of(&spec.work));
        let (name, parts, start) = (spec.name(), spec.work.parts(), self.now());
        self.note_started(
            attempt,
            Running { task, name, parts, node, start, read_bytes: 0, is_reported: false },
        );
        let (joined, sender) = (self.nodes.get(node)?, self.surroundings.mailbox.sender());
        let session = joined.session.clone();
        let run = async move {
            let result = session.run(spec, Arc::new(host)).await;
            sender.event(Event::Finished { attempt, result });
        };
        joined.node.spawn("task", Box::pin(run))
    }
}
