//! An output file to which the nodes add their own parts, so that the planner carries none.
//!
//! One thread takes the driver's orders in turn. It fetches the part of a node that cannot write to
//! the file. A node that never answered may still be writing, so the output then moves to a new
//! file before anything is added.

use std::{
    collections::HashMap,
    sync::{Arc, mpsc},
};

use parking_lot::Mutex;
use plimsoll_common::{
    Error, ErrorKind, Result,
    checksum::Checksum,
    ids::{AttemptId, RunId, StepId},
    task::{RunInfo, RunRef},
};
use plimsoll_storage::{FileOutput, FileTail};
use plimsoll_wire::session::{Control, NodeSession, Reply, TaskNode};

use super::{
    Shell,
    mailbox::{Sender, spawn},
};
use crate::driver::{Event, Halt};

pub(super) struct PlacedFile {
    state: Arc<State>,
    orders: mpsc::Sender<Order>,
}

struct State {
    /// `None` once the job has ended.
    output: Mutex<Option<FileOutput>>,
    /// The checksum up to the end of each part, by the length up to there.
    checksums: Mutex<HashMap<u64, Checksum>>,
}

enum Order {
    /// An empty part has no run.
    Place(AttemptId, Option<HeldPart>),
    Restart,
}

struct HeldPart {
    run: RunId,
    checksum: Checksum,
    node: Arc<dyn TaskNode>,
    session: Arc<dyn NodeSession>,
}

struct Placer {
    state: Arc<State>,
    step: StepId,
    written: Checksum,
    /// Whether a node that did not answer may have the file open.
    is_exposed: bool,
}

impl PlacedFile {
    /// The output holds what `written` covers, and nothing more.
    pub fn start(
        output: FileOutput,
        written: Checksum,
        step: StepId,
        sender: Sender,
    ) -> Result<Self> {
        let checksums = Mutex::new(HashMap::from([(written.bytes, written)]));
        let state = Arc::new(State { output: Mutex::new(Some(output)), checksums });
        let placer = Placer { state: state.clone(), step, written, is_exposed: false };
        let (orders, received) = mpsc::channel();
        spawn("placer", move || placer.serve(&received, &sender))?;
        Ok(Self { state, orders })
    }

    pub fn restart(&self) {
        self.order(Order::Restart);
    }

    /// Makes the file survive a loss of power, and returns the checksum of its first `bytes`.
    pub fn sync(&self, bytes: u64) -> Result<Checksum> {
        let checksum = self.state.checksums.lock().get(&bytes).copied();
        self.with_output(|output| Ok(output.file().try_clone()?))?.sync_data()?;
        // The driver takes no notice of the answer for a stream that has been restarted.
        checksum.ok_or_else(Error::cancelled)
    }

    pub fn with_output<T>(&self, act: impl FnOnce(&mut FileOutput) -> Result<T>) -> Result<T> {
        self.state.with_output(act)
    }

    /// Leaves the staged file for a run that resumes.
    pub fn keep(self) {
        if let Some(output) = self.state.output.lock().take() {
            output.keep();
        }
    }

    fn order(&self, order: Order) {
        // A placer that has ended has told the driver why.
        let _ = self.orders.send(order);
    }
}

impl Drop for PlacedFile {
    /// The placer may outlast the job, as it waits for a node.
    fn drop(&mut self) {
        self.state.output.lock().take();
    }
}

impl State {
    fn with_output<T>(&self, act: impl FnOnce(&mut FileOutput) -> Result<T>) -> Result<T> {
        act(self.output.lock().as_mut().ok_or_else(Error::cancelled)?)
    }
}

impl Placer {
    fn serve(mut self, orders: &mpsc::Receiver<Order>, sender: &Sender) {
        for order in orders {
            let answer = match order {
                Order::Place(attempt, part) => self.place(attempt, part).map(Some),
                Order::Restart => self.restart().map(|()| None),
            };
            match answer {
                Ok(Some(event)) => sender.event(event),
                Ok(None) => {}
                Err(error) => {
                    let error = error.with_kind(ErrorKind::Output);
                    return sender.event(Event::Halt(Halt::Failed(error)));
                }
            }
        }
    }

    fn restart(&mut self) -> Result<()> {
        self.written = Checksum::default();
        *self.state.checksums.lock() = HashMap::from([(0, self.written)]);
        self.state.with_output(|output| output.renew(0))
    }

    /// Returns what the driver is to hear. An error is the output's own.
    fn place(&mut self, attempt: AttemptId, part: Option<HeldPart>) -> Result<Event> {
        let step = self.step;
        if std::mem::take(&mut self.is_exposed) {
            self.state.with_output(|output| output.renew(self.written.bytes))?;
        }
        if let Some(part) = part {
            match self.append(&part) {
                Ok(()) => self.written = self.written.followed_by(part.checksum),
                Err(error) if error.kind() == ErrorKind::Output => return Err(error),
                Err(error) => return Ok(Event::NotPlaced { step, run: part.run, error }),
            }
            self.tail()?;
            self.state.checksums.lock().insert(self.written.bytes, self.written);
        }
        Ok(Event::Emitted { step, attempt, bytes: self.written.bytes })
    }

    fn append(&mut self, part: &HeldPart) -> Result<()> {
        let (run, bytes) = (part.run, part.checksum.bytes);
        let control = Control::Place { step: self.step, run, bytes, tail: self.tail()? };
        match part.ask(control) {
            Ok(Reply::Done) => return Ok(()),
            Ok(_) => self.cut_back()?,
            Err(error) => {
                self.is_exposed = true;
                return Err(error);
            }
        }
        let tail = self.tail()?;
        match part.session.open_run(run).and_then(|data| tail.append(&*data, bytes)) {
            Ok(()) => Ok(()),
            Err(error) if error.kind() == ErrorKind::Output => {
                Err(error.about(self.state.with_output(|output| Ok(output.location().clone()))?))
            }
            Err(error) => self.cut_back().and(Err(error)),
        }
    }

    /// Fails unless the file is as long as the parts so far.
    fn tail(&self) -> Result<FileTail> {
        self.state.with_output(|output| output.tail(self.written.bytes))
    }

    fn cut_back(&self) -> Result<()> {
        self.state.with_output(|output| output.cut_back(self.written.bytes))
    }
}

impl HeldPart {
    fn ask(&self, control: Control) -> Result<Reply> {
        let (session, (answer, answered)) = (self.session.clone(), mpsc::channel());
        let ask = async move { drop(answer.send(session.control(control).await)) };
        self.node.spawn("place", Box::pin(ask))?;
        answered.recv().unwrap_or_else(|_| Err(Error::cancelled()))
    }
}

impl Shell {
    pub(super) fn place(&mut self, step: StepId, attempt: AttemptId, run: Option<RunRef>) {
        let mut part = None;
        if let Some(RunRef { info, node }) = run {
            let RunInfo { id: run, block_bytes: bytes, plain_hash, .. } = info;
            let joined = match self.nodes.get(node) {
                Ok(joined) => joined,
                Err(error) => return self.tell_driver(Event::NotPlaced { step, run, error }),
            };
            part = Some(HeldPart {
                run,
                checksum: Checksum { bytes, hash: plain_hash.expect("a part is a plain run") },
                node: joined.node.clone(),
                session: joined.session.clone(),
            });
        }
        self.outputs.placed_file(step).order(Order::Place(attempt, part));
    }
}
