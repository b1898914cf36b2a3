//! The slow half of a checkpoint: saving runs, syncing outputs and writing the journal.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread::JoinHandle,
};

use parking_lot::Mutex;
use plimsoll_common::{
    Error, Result,
    ids::{NodeId, RunId, StepId},
};
use plimsoll_taskserver::session::{Control, Reply};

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
    threads: Vec<JoinHandle<()>>,
    sender: Sender,
}

impl Saver {
    pub fn new(journal: Option<JournalFile>, sender: Sender) -> Self {
        Self { journal: journal.map(Mutex::new).map(Arc::new), threads: Vec::new(), sender }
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
        self.threads.retain(|thread| !thread.is_finished());
        let sender = self.sender.clone();
        let spawned = spawn("checkpoint", move || {
            let result = catch_unwind(AssertUnwindSafe(work));
            sender.event(answer(result.unwrap_or_else(|_| Err(Error::io("saving panicked")))));
        });
        match spawned {
            Ok(thread) => self.threads.push(thread),
            Err(error) => self.sender.event(answer(Err(error))),
        }
    }

    pub fn wait(&mut self) {
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }

    pub fn remove_journal(&self) {
        if let Some(journal) = &self.journal {
            journal.lock().remove();
        }
    }
}

impl Shell {
    pub(super) fn save_runs(&mut self, node: NodeId, runs: Vec<RunId>) {
        let session = self.nodes.session(node);
        let answer = move |reply| match reply {
            Ok(Reply::Saved { runs, error }) => Event::RunsSaved { node, saved: runs, error },
            other => Event::RunsSaved { node, saved: Vec::new(), error: other.err() },
        };
        self.saver.in_background(move || session?.control(Control::Save(runs)), answer);
    }

    pub(super) fn sync_parts(&mut self, step: StepId, files: PartFiles) {
        let destination = self.outputs.destination(step).clone();
        let answer = move |result| Event::PartsSynced { step, result };
        self.saver.in_background(move || destination.sync_parts(&files), answer);
    }

    pub(super) fn sync_stream(&mut self, step: StepId, bytes: u64) {
        let destination = self.outputs.destination(step).clone();
        let rewinds = self.outputs.stream(step).rewinds();
        let answer = move |result| Event::StreamSynced { step, result };
        self.saver.in_background(move || destination.sync_stream(bytes, rewinds), answer);
    }
}
