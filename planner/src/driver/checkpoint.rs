//! Saves finished work in the background, and then writes the journal that names it.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use plimsoll_common::{
    Result,
    ids::{AttemptId, NodeId, RunId},
    task::PlannedJob,
};
use plimsoll_taskserver::session::Control;

use super::{Message, destination::Destination, link::Node};
use crate::{
    graph::{Graph, State},
    journal::{Identity, Journal, Snapshot},
};

/// A job that is over sooner pays nothing.
pub(super) const FIRST_AFTER: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_secs(3);

pub(super) type Releases = Vec<(NodeId, Vec<RunId>)>;

pub(super) struct Checkpoints {
    identity: Identity,
    /// Away with `writer` while a checkpoint is being taken.
    journal: Option<Journal>,
    writer: Option<JoinHandle<(Journal, Result<()>)>>,
    due: Duration,
    is_stale: bool,
    /// Whether there is a journal that a later run could resume from.
    pub exists: bool,
    has_warned: bool,
    saved: HashSet<AttemptId>,
    /// Runs that the journal on disk still names, and so must stay until one without them is there.
    held: Releases,
    held_for_writer: Releases,
}

impl Checkpoints {
    pub fn new(journal: Journal, identity: Identity, resumed: Option<&Graph>) -> Self {
        let results =
            resumed.into_iter().flat_map(Graph::tasks).filter_map(|(_, task)| task.result.as_ref());
        Self {
            identity,
            journal: Some(journal),
            writer: None,
            due: FIRST_AFTER,
            is_stale: false,
            exists: resumed.is_some(),
            has_warned: false,
            saved: results.map(|result| result.attempt).collect(),
            held: Vec::new(),
            held_for_writer: Vec::new(),
        }
    }

    pub fn note_progress(&mut self) {
        self.is_stale = true;
    }

    pub fn is_due(&self, now: Duration) -> bool {
        self.is_stale && self.writer.is_none() && now >= self.due
    }

    /// Returns the runs if they may be released now.
    pub fn release(&mut self, node: NodeId, runs: Vec<RunId>) -> Option<Vec<RunId>> {
        if runs.iter().any(|run| self.saved.contains(&run.attempt)) {
            self.held.push((node, runs));
            return None;
        }
        Some(runs)
    }

    /// Does nothing if there is nothing new. It must not be called while a checkpoint is open.
    pub fn begin(
        &mut self,
        job: &PlannedJob,
        graph: &Graph,
        nodes: HashMap<NodeId, Arc<Node>>,
        destination: Arc<Destination>,
        sender: mpsc::Sender<Message>,
    ) -> Result<()> {
        let Some(mut journal) = self.journal.take_if(|_| self.is_stale) else { return Ok(()) };
        self.is_stale = false;
        let (mut runs, mut parts) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (_, task) in graph.tasks() {
            if let (State::Done { node, runs: held }, Some(result)) = (&task.state, &task.result)
                && self.saved.insert(result.attempt)
            {
                held.iter().for_each(|run| runs.entry(*node).or_default().push(run.id));
                parts.extend(
                    result
                        .parts
                        .iter()
                        .flat_map(|part| job.part_names(part.number))
                        .map(|name| (result.attempt, name)),
                );
            }
        }
        let (identity, emitted) = (self.identity, destination.emitted());
        let (job, graph) = (job.id, graph.clone());
        self.held_for_writer.append(&mut self.held);
        self.writer = Some(thread::Builder::new().name("journal".into()).spawn(move || {
            // What a node fails to save is found missing by the run that resumes, and made again.
            thread::scope(|scope| {
                for (node, runs) in
                    runs.into_iter().filter_map(|(id, runs)| Some((nodes.get(&id)?, runs)))
                {
                    scope.spawn(move || node.control(Control::Save(runs)));
                }
            });
            let result = destination.sync(&parts, emitted).and_then(|emitted| {
                journal.write(&Snapshot { job, identity, emitted, graph: &graph }.encode())
            });
            let _ = sender.send(Message::Checkpointed);
            (journal, result)
        })?);
        Ok(())
    }

    pub fn is_writing(&self) -> bool {
        self.writer.is_some()
    }

    /// Waits for the open checkpoint, and returns the runs that are now free to go.
    pub fn end(&mut self, now: Duration) -> Releases {
        if let Some(writer) = self.writer.take() {
            let (journal, result) = writer.join().expect("writing the journal does not panic");
            self.journal = Some(journal);
            self.exists |= result.is_ok();
            if let Some(error) =
                result.err().filter(|_| !std::mem::replace(&mut self.has_warned, true))
            {
                tracing::warn!("this job may not resume if it is interrupted: {error}");
            }
            self.due = now + INTERVAL;
        }
        std::mem::take(&mut self.held_for_writer)
    }

    pub fn discard(&mut self) {
        self.journal.iter_mut().for_each(Journal::clear);
    }
}
