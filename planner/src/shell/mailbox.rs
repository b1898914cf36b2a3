//! How the threads of a job report to the one that owns the driver.

use std::{
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use plimsoll_common::{Context, Error, ErrorKind, Result, ids::NodeId, io::ReadAt};
use plimsoll_wire::session::Report;
use tracing::{Dispatch, dispatcher};

use super::node::JoinedNode;
use crate::{
    driver::{Event, Halt, InputRequest},
    plan::OpenStep,
    splits::PackedSplit,
};

pub(super) enum Message {
    Event(Event),
    Opened {
        request: InputRequest,
        result: Result<Arc<OpenStep>>,
    },
    Split {
        request: InputRequest,
        split: PackedSplit,
        hosts: Vec<String>,
        /// What the split reads, where it is cut from a stream.
        chunk: Option<Arc<dyn ReadAt>>,
    },
    Joined(Box<JoinedNode>),
    Report(NodeId, Box<Report>),
    /// A link has lost its node, or cannot reach it.
    Unreachable {
        link: usize,
        error: Error,
    },
    Closed(NodeId, Box<Report>),
}

pub(crate) struct Mailbox {
    sender: mpsc::Sender<Message>,
    receiver: mpsc::Receiver<Message>,
}

#[derive(Clone)]
pub(super) struct Sender(mpsc::Sender<Message>);

/// Stops a running job from another thread.
#[derive(Clone)]
pub struct Stopper(Sender);

impl Mailbox {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::channel();
        Self { sender, receiver }
    }

    pub fn stopper(&self) -> Stopper {
        Stopper(self.sender())
    }

    pub(super) fn sender(&self) -> Sender {
        Sender(self.sender.clone())
    }

    pub(super) fn receive(&self, patience: Duration) -> Option<Message> {
        self.receiver.recv_timeout(patience).ok()
    }
}

impl Sender {
    /// Fails once the job has ended.
    pub fn send(&self, message: Message) -> Result<()> {
        self.0.send(message).map_err(|_| Error::cancelled())
    }

    /// For a thread that has nothing more to do, whether or not the job has ended.
    pub fn event(&self, event: Event) {
        let _ = self.send(Message::Event(event));
    }
}

impl Stopper {
    /// Stops the job. It saves its finished work, unless it has only just begun.
    pub fn interrupt(&self) {
        self.0.event(Event::Halt(Halt::Interrupted));
    }

    /// Ends the job as a closed pipe does: its reader has all that it wants.
    pub fn dismiss(&self) {
        let closed = Error::new(ErrorKind::Closed, "the reader has stopped");
        self.0.event(Event::Halt(Halt::Failed(closed)));
    }

    /// Stops the job. It saves all its finished work.
    pub fn terminate(&self) {
        self.0.event(Event::Halt(Halt::Terminated));
    }
}

/// What the thread logs goes where this one's log goes, and so into the job's record.
pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let log = dispatcher::get_default(Dispatch::clone);
    let work = move || dispatcher::with_default(&log, work);
    thread::Builder::new().name(name.into()).spawn(work).context(|| "cannot start a thread")
}
