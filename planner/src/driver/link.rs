//! One thread for each task node: it opens a session, keeps it alive, and opens another when it is
//! lost. The driver only ever queues work for it, and so never waits on a node.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use plimsoll_common::{
    Error, Result,
    ids::{AttemptId, NodeId, RunId},
    task::{Outcome, RunInfo, TaskSpec},
};
use plimsoll_taskserver::{
    Server,
    net::RemoteSession,
    session::{Control, Ending, Host, OpenJob, Reply, Report, Session},
    transport::Dialer,
};

use super::{
    Message,
    host::{AttemptHost, Holdings},
};
use crate::job::RECONNECT_PAUSE;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A job's session, in this process or another. The driver cannot tell.
pub(super) enum Node {
    Local(Arc<Session>),
    Remote(Box<RemoteSession>),
}

impl Node {
    pub fn run(&self, task: TaskSpec, host: &dyn Host) -> Result<Outcome> {
        match self {
            Self::Local(session) => session.run(&task, host),
            Self::Remote(session) => session.run(task, host),
        }
    }

    pub fn control(&self, control: Control) -> Result<Reply> {
        match self {
            Self::Local(session) => session.control(control),
            Self::Remote(session) => session.control(control),
        }
    }

    pub fn abandon(&self) {
        if let Self::Remote(session) = self {
            session.abandon();
        }
    }

    fn report(&self, control: Control) -> Result<Box<Report>> {
        let Reply::Report(report) = self.control(control)? else {
            return Err(Error::io("no report"));
        };
        Ok(report)
    }
}

pub(super) enum Order {
    Cancel(AttemptId),
    Release(Vec<RunId>),
    Control(Control),
    Close(Ending),
}

pub(crate) struct Connection {
    pub(super) link: usize,
    pub(super) id: NodeId,
    pub(super) node: Arc<Node>,
    pub(super) orders: mpsc::Sender<Order>,
    pub(super) report: Box<Report>,
    /// The runs of a resumed job that the node has.
    pub(super) adopted: HashSet<RunId>,
}

/// What all links share.
pub(super) struct Links {
    pub server: Server,
    pub dialer: Option<Dialer>,
    pub patience: Duration,
    pub open: OpenJob,
    pub holdings: Arc<Holdings>,
    pub saved_runs: Vec<RunInfo>,
    pub next_id: AtomicU32,
    pub sender: mpsc::Sender<Message>,
}

impl Links {
    /// Without an address, the node is this process.
    pub fn start(self: &Arc<Self>, link: usize, address: Option<String>) -> Result<()> {
        let links = self.clone();
        thread::Builder::new().name("link".into()).spawn(move || {
            while let Err(error) = links.serve(link, address.as_deref()) {
                if links.sender.send(Message::Unreachable { link, error }).is_err()
                    || address.is_none()
                {
                    return;
                }
                thread::sleep(RECONNECT_PAUSE);
            }
        })?;
        Ok(())
    }

    /// Runs one session until the job ends, or with an error, until the node is lost.
    fn serve(&self, link: usize, address: Option<&str>) -> Result<()> {
        let id = NodeId(self.next_id.fetch_add(1, Relaxed));
        let open = OpenJob { number: id, ..self.open.clone() };
        let host = AttemptHost::new(&self.holdings, AttemptId(0), HashSet::new());
        let node = Arc::new(match address.zip(self.dialer.as_ref()) {
            Some((address, dialer)) => Node::Remote(Box::new(RemoteSession::open(
                address,
                dialer,
                open,
                &host,
                self.patience,
            )?)),
            None => Node::Local(self.server.open(open, &host)?),
        });
        let result = self.keep_alive(link, id, &node);
        node.abandon();
        result.map_err(|error| error.about(address.unwrap_or("this machine")))
    }

    fn poll(&self, cancel: Vec<AttemptId>, release: Vec<RunId>) -> Control {
        Control::Poll { cancel, release, has_queue: self.holdings.has_queue.load(Relaxed) }
    }

    fn keep_alive(&self, link: usize, id: NodeId, node: &Arc<Node>) -> Result<()> {
        let mut adopted = HashSet::new();
        if !self.saved_runs.is_empty()
            && let Reply::Adopted(runs) = node.control(Control::Adopt(self.saved_runs.clone()))?
        {
            adopted.extend(runs);
        }
        let report = node.report(self.poll(Vec::new(), Vec::new()))?;
        let (orders, received) = mpsc::channel();
        let connection = Connection { link, id, node: node.clone(), orders, report, adopted };
        let mut sent = self.sender.send(Message::Connected(Box::new(connection)));
        while sent.is_ok() {
            let first = match received.recv_timeout(POLL_INTERVAL) {
                Err(RecvTimeoutError::Disconnected) => break,
                first => first.ok(),
            };
            let (mut cancel, mut release) = (Vec::new(), Vec::new());
            for order in first.into_iter().chain(received.try_iter()) {
                match order {
                    Order::Cancel(attempt) => cancel.push(attempt),
                    Order::Release(runs) => release.extend(runs),
                    Order::Control(control) => drop(node.control(control)?),
                    Order::Close(ending) => {
                        let report = node.report(Control::Close(ending)).ok();
                        let _ = self.sender.send(Message::Closed(id, report));
                        return Ok(());
                    }
                }
            }
            sent = self.sender.send(Message::Report(id, node.report(self.poll(cancel, release))?));
        }
        Ok(())
    }
}
