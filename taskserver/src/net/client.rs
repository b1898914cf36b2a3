//! The planner's end of the task port.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use plimsoll_common::{
    Context, Error, Result,
    ids::{JobId, RunId},
    io::ReadAt,
    status::NodeStatus,
    task::{Outcome, TaskSpec},
};

use super::{
    Peers, host,
    protocol::{Call, Request, ask},
};
use crate::{
    session::{Control, Host, OpenJob, Reply},
    transport::{Channel, Closer, Dialer},
};

const STATUS_PATIENCE: Duration = Duration::from_secs(5);
/// A server gives its planner this many times the patience that the planner has with it.
const SERVER_PATIENCE_FACTOR: u32 = 2;

pub fn node_status(address: &str, dialer: &Dialer) -> Result<NodeStatus> {
    let mut channel = dialer.connect(address)?;
    channel.set_timeout(Some(STATUS_PATIENCE));
    ask(&mut channel, &Request::Status).context(|| address)
}

/// A job's session on another machine.
pub struct RemoteSession {
    address: String,
    job: JobId,
    token: u64,
    /// The connection that keeps the session alive.
    lifeline: Mutex<Channel>,
    others: Peers,
    /// The connections of requests that may wait without limit. `None` once abandoned.
    waiting: Mutex<Option<HashMap<u64, Closer>>>,
}

impl RemoteSession {
    /// `patience` is how long the server may be silent before it counts as lost.
    pub fn open(
        address: &str,
        dialer: &Dialer,
        job: OpenJob,
        host: &dyn Host,
        patience: Duration,
    ) -> Result<Self> {
        let id = job.id;
        let mut channel = dialer.connect(address)?;
        channel.set_timeout(Some(patience));
        channel.send(
            &Request::Open { job: Box::new(job), patience: patience * SERVER_PATIENCE_FACTOR },
            &[],
        )?;
        let Call::Opened(token) = host::serve(&mut channel, host).context(|| address)? else {
            return Err(out_of_turn());
        };
        Ok(Self {
            address: address.into(),
            job: id,
            token: token.context(|| address)?,
            lifeline: Mutex::new(channel),
            others: Peers::new(dialer.clone(), patience),
            waiting: Mutex::new(Some(HashMap::new())),
        })
    }

    pub fn control(&self, control: Control) -> Result<Reply> {
        let is_slow = matches!(control, Control::Save(_));
        let request = Request::Control { session: self.token, control };
        match is_slow {
            true => self.patiently(|channel| ask(channel, &request))?,
            false => ask(&mut self.lifeline.lock(), &request)?,
        }
    }

    pub fn run(&self, task: TaskSpec, host: &dyn Host) -> Result<Outcome> {
        let last = self.patiently(|channel| {
            channel.send(&Request::Task { session: self.token, task: Box::new(task) }, &[])?;
            host::serve(channel, host)
        })?;
        let Call::Finished(result) = last else { return Err(out_of_turn()) };
        *result
    }

    pub fn open_run(&self, run: RunId) -> Arc<dyn ReadAt> {
        self.others.open(&self.address, self.job, run)
    }

    /// Makes every open and later request fail, for a server that no longer answers.
    pub fn abandon(&self) {
        let waiting = self.waiting.lock().take();
        waiting.iter().flat_map(HashMap::values).for_each(Closer::close);
    }

    fn patiently<T>(&self, talk: impl FnOnce(&mut Channel) -> Result<T>) -> Result<T> {
        self.others.with(&self.address, |channel| {
            let key = rand::random();
            let mut waiting = self.waiting.lock();
            waiting.as_mut().ok_or_else(Error::cancelled)?.insert(key, channel.closer());
            drop(waiting);
            channel.set_timeout(None);
            let result = talk(channel);
            self.waiting.lock().as_mut().map(|waiting| waiting.remove(&key));
            result
        })
    }
}

fn out_of_turn() -> Error {
    Error::io("the server answered another request than it was sent")
}
