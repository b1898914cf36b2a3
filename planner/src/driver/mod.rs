//! Runs a job: turns what happens into the scheduler's events, and its instructions into deeds.
//!
//! One thread owns the scheduler and waits only on its mailbox. Attempts, nodes, the reading of
//! streams and the journal each have threads of their own, which report there.

mod checkpoint;
mod chronicle;
mod destination;
mod ending;
mod feeder;
mod host;
mod index_output;
mod link;
mod ordered;
mod resume;
mod start;
mod trim;

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use plimsoll_common::{
    Error, ErrorKind, Result,
    ids::{AttemptId, NodeId, TaskId},
    input::Source,
    summary::{JobSummary, Progress},
    task::TaskSpec,
};
use plimsoll_taskserver::{session::Report, store::Spooler};

use self::{
    checkpoint::{Checkpoints, FIRST_AFTER},
    chronicle::{Chronicle, task_details, task_name},
    destination::Destination,
    feeder::Feeder,
    host::{AttemptHost, Holdings},
    link::{Connection, Order},
    trim::Trimmer,
};
use crate::{
    Job,
    graph::{Role, State},
    job::{is_hopeless, no_node},
    scheduler::{Event, Instruction, Scheduler},
    shape::Cut,
};

const TICK: Duration = Duration::from_millis(100);
/// Further failures that are retried are only counted.
const MAX_RETRY_WARNINGS: u32 = 5;

pub(crate) enum Message {
    Event(Event),
    Connected(Box<Connection>),
    Report(NodeId, Box<Report>),
    /// A link has lost its node, or cannot reach it.
    Unreachable {
        link: usize,
        error: Error,
    },
    Closed(NodeId, Option<Box<Report>>),
    Checkpointed,
    Failed(Error),
    Stop(Stop),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stop {
    Interrupt,
    Terminate,
}

/// Why a job ended before it was done.
enum Halt {
    Failed(Error),
    Stopped(Stop),
    /// It could go on, if it had a node.
    Stranded(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

struct Driver {
    job: Job,
    started: Instant,
    scheduler: Scheduler,
    holdings: Arc<Holdings>,
    destination: Arc<Destination>,
    spooler: Spooler,
    feeder: Feeder,
    checkpoints: Option<Checkpoints>,
    trimmer: Trimmer,
    chronicle: Chronicle,
    /// Messages that came before the scheduler was there to take them.
    backlog: VecDeque<Message>,
    nodes: HashMap<NodeId, Connection>,
    /// Why each link that has no node has none.
    link_errors: HashMap<usize, Error>,
    last_had_node: Duration,
    /// The map tasks whose chunk still holds the feeder back.
    open_chunks: HashSet<TaskId>,
    retry_warnings: u32,
}

pub(crate) fn run(job: Job, on_progress: &mut dyn FnMut(&Progress)) -> Result<JobSummary> {
    let sender = job.sender.clone();
    let _watch =
        plimsoll_common::panics::watch(move |error| drop(sender.send(Message::Failed(error))));
    let mut driver = Driver::start(job)?;
    let result = driver.drive(on_progress);
    driver.end(result)
}

fn connections(messages: &VecDeque<Message>) -> impl Iterator<Item = &Connection> {
    messages.iter().filter_map(|message| match message {
        Message::Connected(connection) => Some(&**connection),
        _ => None,
    })
}

impl Driver {
    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn drive(&mut self, on_progress: &mut dyn FnMut(&Progress)) -> Result<(), Halt> {
        let mut next_tick = self.now() + TICK;
        while !self.is_done()? {
            let wakeup = self.scheduler.next_wakeup().map_or(next_tick, |time| time.min(next_tick));
            let wait = wakeup.saturating_sub(self.now());
            match self.backlog.pop_front().or_else(|| self.job.receiver.recv_timeout(wait).ok()) {
                Some(message) => self.receive(message)?,
                None => self.handle(Event::Tick)?,
            }
            if self.now() >= next_tick {
                next_tick = self.now() + TICK;
                self.tick()?;
                on_progress(&self.chronicle.progress(self.scheduler.graph()));
            }
        }
        Ok(())
    }

    /// A part may be accepted while another attempt at it is still being written to a slow reader.
    fn is_done(&self) -> Result<bool> {
        match &self.holdings.stream {
            _ if !self.scheduler.graph().is_complete() => Ok(false),
            Some(stream) => stream.is_drained(),
            None => Ok(true),
        }
    }

    fn tick(&mut self) -> Result<(), Halt> {
        self.handle(Event::Tick)?;
        if !self.nodes.is_empty() {
            self.last_had_node = self.now();
        } else if self.now() > self.last_had_node + self.job.node_timeout() {
            return Err(self.stranded());
        }
        if self.checkpoints.as_ref().is_some_and(|checkpoints| checkpoints.is_due(self.now())) {
            self.begin_checkpoint()?;
        }
        Ok(())
    }

    fn stranded(&self) -> Halt {
        Halt::Stranded(no_node(self.link_errors.values()))
    }

    fn receive(&mut self, message: Message) -> Result<(), Halt> {
        match message {
            Message::Event(event) => self.handle(event),
            Message::Connected(connection) => self.on_connected(*connection),
            Message::Report(node, report) => self.on_report(node, report),
            Message::Unreachable { link, error } => self.on_unreachable(link, error),
            Message::Checkpointed => {
                self.end_checkpoint();
                Ok(())
            }
            Message::Closed(..) => Ok(()),
            Message::Failed(error) => Err(Halt::Failed(error)),
            Message::Stop(stop) => Err(Halt::Stopped(stop)),
        }
    }

    fn on_connected(&mut self, connection: Connection) -> Result<(), Halt> {
        let (node, status) = (connection.id, &connection.report.status);
        let address = self.job.options.nodes.get(connection.link);
        let host =
            address.and_then(|address| address.rsplit_once(':')).map(|(host, _)| host.into());
        let names = host.into_iter().chain([status.node.clone()]).collect();
        let slots = status.cores.total;
        self.chronicle.node_up(node, address.unwrap_or(&status.node));
        self.chronicle.report(node, &connection.report, self.now());
        if self.link_errors.remove(&connection.link).is_some() {
            tracing::warn!("{} has joined the job", self.chronicle.name(node));
        }
        self.nodes.insert(node, connection);
        self.handle(Event::NodeUp { node, slots, names })
    }

    fn on_report(&mut self, node: NodeId, report: Box<Report>) -> Result<(), Halt> {
        self.chronicle.report(node, &report, self.now());
        let Some(connection) = self.nodes.get_mut(&node) else { return Ok(()) };
        let slots = report.status.cores.total;
        match std::mem::replace(&mut connection.report, report).status.cores.total == slots {
            true => Ok(()),
            false => self.handle(Event::NodeResized { node, slots }),
        }
    }

    fn on_unreachable(&mut self, link: usize, error: Error) -> Result<(), Halt> {
        if self.job.options.nodes.is_empty() {
            return Err(Halt::Failed(error));
        }
        let lost = self.nodes.extract_if(|_, connection| connection.link == link).next();
        if self.link_errors.insert(link, error.clone()).is_none() {
            let what = if lost.is_some() { "lost" } else { "cannot use" };
            tracing::warn!("{what} {error}");
        }
        if self.link_errors.len() == self.job.options.nodes.len()
            && is_hopeless(self.link_errors.values())
        {
            return Err(self.stranded());
        }
        lost.map_or(Ok(()), |(node, _)| self.handle(Event::NodeLost(node)))
    }

    fn handle(&mut self, event: Event) -> Result<(), Halt> {
        let now = self.now();
        let (finished, new_split) = match &event {
            Event::Finished { attempt, result } => {
                (self.chronicle.finished(*attempt, result, now).filter(|_| result.is_ok()), None)
            }
            Event::Split { split, .. } => {
                let (graph, number) = (self.scheduler.graph(), self.scheduler.splits().len());
                if graph
                    .maps()
                    .get(number)
                    .is_some_and(|&map| graph.task(map).bytes != split.bytes())
                {
                    let problem = "the input is not cut as it was before the interruption; \
                                   the same command now starts afresh";
                    return Err(Error::input(problem).into());
                }
                (None, Some(number))
            }
            _ => (None, None),
        };
        let instructions = self.scheduler.handle(event, now);
        self.holdings.has_queue.store(self.scheduler.has_queue(), Relaxed);
        if let Some(task) = new_split.map(|number| self.scheduler.graph().maps()[number]) {
            self.open_chunks.insert(task);
            self.release_chunk(task);
        }
        if let Some(task) = finished {
            self.release_chunk(task);
            self.checkpoints.iter_mut().for_each(Checkpoints::note_progress);
        }
        instructions.into_iter().try_for_each(|instruction| self.carry_out(instruction))?;
        if finished.is_some() {
            self.trim_runs();
        }
        Ok(())
    }

    /// Only where a finished merge is never redone, and where its pace foretells the rest.
    fn trim_runs(&mut self) {
        let (graph, now) = (self.scheduler.graph(), self.now());
        if !self.job.options.nodes.is_empty() || self.job.spec.runs_programs() {
            return;
        }
        let deadline = if self.checkpoints.is_some() { FIRST_AFTER } else { Duration::MAX };
        if let Some(trim) = self.trimmer.next(graph, now, deadline)
            && let Some(&node) = self.nodes.keys().next()
        {
            self.order(node, Order::Control(trim));
        }
    }

    /// Lets the feeder go on once a task is done with its chunk.
    fn release_chunk(&mut self, task: TaskId) {
        let graph = self.scheduler.graph();
        let Role::Map { number } = graph.task(task).role else { return };
        if graph.task(task).state == State::Wanted || !self.open_chunks.remove(&task) {
            return;
        }
        for piece in &self.scheduler.splits()[number as usize].pieces {
            if let Source::Chunk { id, .. } = piece.source {
                if self.job.options.nodes.is_empty() || graph.shape.cut == Cut::BySplit {
                    self.holdings.chunks.lock().remove(&id);
                }
                self.feeder.chunk_used();
            }
        }
    }

    fn carry_out(&mut self, instruction: Instruction) -> Result<(), Halt> {
        match instruction {
            Instruction::Start { node, task, attempt } => {
                self.start_attempt(node, task, attempt)?
            }
            Instruction::Cancel { node, attempt } => self.order(node, Order::Cancel(attempt)),
            Instruction::Release { node, runs } => {
                let free = match &mut self.checkpoints {
                    Some(checkpoints) => checkpoints.release(node, runs),
                    None => Some(runs),
                };
                free.into_iter().for_each(|runs| self.order(node, Order::Release(runs)));
            }
            Instruction::Retrying { task, node, error } => {
                self.retry_warnings += 1;
                if self.retry_warnings <= MAX_RETRY_WARNINGS {
                    let (task, error) = (self.task_on_node(task, node), error.to_string());
                    tracing::warn!("{task} will run again: {}", error.lines().next().unwrap_or(""));
                }
            }
            Instruction::SetAside(node) => {
                tracing::warn!(
                    "{} keeps failing, and gets no more tasks",
                    self.chronicle.name(node)
                );
            }
            Instruction::Fail { task, node, attempts, error } => {
                return Err(Halt::Failed(self.explain(task, node, attempts, error)));
            }
        }
        Ok(())
    }

    fn order(&self, node: NodeId, order: Order) {
        self.nodes.get(&node).inspect(|connection| drop(connection.orders.send(order)));
    }

    fn start_attempt(&mut self, node: NodeId, id: TaskId, attempt: AttemptId) -> Result<()> {
        let work = self.scheduler.work(id);
        self.chronicle.started(attempt, id, work.kind(), node, self.now());
        let holders: HashSet<_> =
            work.runs().map(|run| run.node).filter(|&holder| holder != node).collect();
        // A resumed job's first task may read from a node whose arrival is still in the backlog.
        let address = |holder| {
            let connection = self
                .nodes
                .get(&holder)
                .or_else(|| connections(&self.backlog).find(|node| node.id == holder))?;
            Some((holder, self.job.options.nodes[connection.link].clone()))
        };
        let peers = holders.into_iter().filter_map(address).collect();
        let is_remote = !self.job.options.nodes.is_empty();
        let files = work.files().filter(|_| is_remote).cloned().collect();
        let host = AttemptHost::new(&self.holdings, attempt, files);
        let (node, sender) = (self.nodes[&node].node.clone(), self.job.sender.clone());
        thread::Builder::new().name("task".into()).spawn(move || {
            let result = node.run(TaskSpec { id, attempt, work, peers }, &host);
            let _ = sender.send(Message::Event(Event::Finished { attempt, result }));
        })?;
        Ok(())
    }

    fn task_on_node(&self, task: TaskId, node: NodeId) -> String {
        let name = task_name(self.scheduler.graph(), task);
        match self.job.options.nodes.is_empty() {
            true => name,
            false => format!("{name} on {}", self.chronicle.name(node)),
        }
    }

    /// Errors in the data or the output name their own place. The others need their task's.
    fn explain(&self, task: TaskId, node: NodeId, attempts: u32, error: Error) -> Error {
        let is_programs = error.kind() == ErrorKind::Program;
        if !is_programs && error.kind() != ErrorKind::Memory && self.job.options.nodes.is_empty()
            || matches!(error.kind(), ErrorKind::Input | ErrorKind::Output | ErrorKind::Closed)
        {
            return error;
        }
        let times = if attempts > 1 { format!(" {attempts} times") } else { String::new() };
        let command = self
            .job
            .options
            .command_line
            .as_deref()
            .filter(|_| is_programs && self.job.replay.is_none());
        let details = task_details(&self.scheduler, task, &error, command);
        Error::new(
            error.kind(),
            format_args!("{} failed{times}: {error}{details}", self.task_on_node(task, node)),
        )
    }

    fn begin_checkpoint(&mut self) -> Result<()> {
        let Some(checkpoints) = &mut self.checkpoints else { return Ok(()) };
        let nodes =
            self.nodes.iter().map(|(&id, connection)| (id, connection.node.clone())).collect();
        let (destination, sender) = (self.destination.clone(), self.job.sender.clone());
        checkpoints.begin(&self.holdings.job, self.scheduler.graph(), nodes, destination, sender)
    }

    fn end_checkpoint(&mut self) {
        let now = self.now();
        for (node, runs) in
            self.checkpoints.as_mut().map(|checkpoints| checkpoints.end(now)).unwrap_or_default()
        {
            self.order(node, Order::Release(runs));
        }
    }
}
