//! The slow half of a checkpoint: saving runs, syncing outputs and writing the journal.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use plimsoll_common::{
    Error, Result,
    ids::{NodeId, RunId, StepId},
};
use plimsoll_wire::session::{Control, Reply};

use super::{
    Shell,
    destination::PartFiles,
    mailbox::{Sender, spawn},
};
use crate::{
    driver::Event,
    journal::{JournalFile, Record},
};

pub(super) struct Saver {
    /// `None` for a job that could never resume.
    journal: Option<Arc<Mutex<JournalFile>>>,
    /// Each save holds a clone, so the receiver learns when all are over.
    unfinished: mpsc::Sender<()>,
    all_finished: mpsc::Receiver<()>,
    sender: Sender,
}

impl Saver {
    pub fn new(journal: Option<JournalFile>, sender: Sender) -> Self {
        let (unfinished, all_finished) = mpsc::channel();
        Self { journal: journal.map(Mutex::new).map(Arc::new), unfinished, all_finished, sender }
    }

    pub fn has_journal(&self) -> bool {
        self.journal.is_some()
    }

    pub fn write_journal(&mut self, records: Vec<Record>, replaces: bool) {
        let journal = self.journal.clone();
        let write = move || match journal {
            Some(journal) => journal.lock().write(&records, replaces),
            None => Err(Error::io("the job has no journal")),
        };
        self.in_background(write, Event::JournalWritten);
    }

    /// The driver waits for the answer, so it gets one whatever becomes of the work.
    fn in_background<T>(
        &mut self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
        answer: impl Fn(Result<T>) -> Event + Copy + Send + 'static,
    ) {
        let (sender, unfinished) = (self.sender.clone(), self.unfinished.clone());
        let spawned = spawn("checkpoint", move || {
            let result = catch_unwind(AssertUnwindSafe(work));
            sender.event(answer(result.unwrap_or_else(|_| Err(panicked()))));
            drop(unfinished);
        });
        if let Err(error) = spawned {
            self.sender.event(answer(Err(error)));
        }
    }

    pub fn wait(&mut self) {
        let (unfinished, all_finished) = mpsc::channel();
        self.unfinished = unfinished;
        let _ = std::mem::replace(&mut self.all_finished, all_finished).recv();
    }

    pub fn remove_journal(&self) {
        if let Some(journal) = &self.journal {
            journal.lock().remove();
        }
    }
}

impl Shell {
    pub(super) fn save_runs(&mut self, node: NodeId, runs: Vec<RunId>) {
        let answer = move |reply| match reply {
            Ok(Reply::Saved { runs, error }) => Event::RunsSaved { node, saved: runs, error },
            other => Event::RunsSaved { node, saved: Vec::new(), error: other.err() },
        };
        let (sender, unfinished) = (self.saver.sender.clone(), self.saver.unfinished.clone());
        let spawned = self.nodes.get(node).and_then(|joined| {
            let session = joined.session.clone();
            let save = async move {
                let reply = AssertUnwindSafe(session.control(Control::Save(runs))).catch_unwind();
                sender.event(answer(reply.await.unwrap_or_else(|_| Err(panicked()))));
                drop(unfinished);
            };
            joined.node.spawn("checkpoint", Box::pin(save))
        });
        if let Err(error) = spawned {
            self.saver.sender.event(answer(Err(error)));
        }
    }

    pub(super) fn sync_parts(&mut self, step: StepId, files: PartFiles) {
        let destination = self.outputs.destination(step).clone();
        let answer = move |result| Event::PartsSynced { step, result };
        self.saver.in_background(move || destination.sync_parts(&files), answer);
    }

    pub(super) fn sync_stream(&mut self, step: StepId, bytes: u64) {
        let destination = self.outputs.destination(step).clone();
        let rewinds = destination.stream().map_or(0, |stream| stream.rewinds());
        let answer = move |result| Event::StreamSynced { step, result };
        self.saver.in_background(move || destination.sync_stream(bytes, rewinds), answer);
    }
}

fn panicked() -> Error {
    Error::io("saving panicked")
}
