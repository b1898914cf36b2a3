//! One thread for each task node: it opens a session, keeps it alive, and opens another when it is
//! lost.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use plimsoll_common::{
    Result,
    ids::{AttemptId, NodeId, RunId},
    task::RunInfo,
};
use plimsoll_taskserver::{
    Server,
    net::RemoteSession,
    session::{Control, OpenJob, Reply},
};

use super::{
    cluster::{Cluster, RECONNECT_PAUSE},
    host::JobHost,
    mailbox::{Message, Sender, spawn},
    node::{Connection, Request, Session},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What all links share.
pub(super) struct Links {
    pub server: Server,
    /// `None` if the one node is the server in this process.
    pub cluster: Option<Cluster>,
    pub open: OpenJob,
    pub host: Arc<JobHost>,
    pub saved_runs: Vec<RunInfo>,
    pub next_id: AtomicU32,
    pub sender: Sender,
}

impl Links {
    /// Returns how many links there are.
    pub fn start(self) -> Result<usize> {
        let count = self.cluster.as_ref().map_or(1, |cluster| cluster.addresses.len());
        let links = Arc::new(self);
        for link in 0..count {
            let links = links.clone();
            spawn("link", move || links.serve_until_the_end(link))?;
        }
        Ok(count)
    }

    fn serve_until_the_end(&self, link: usize) {
        while let Err(error) = self.serve(link) {
            let is_heard = self.sender.send(Message::Unreachable { link, error }).is_ok();
            if !is_heard || self.cluster.is_none() {
                return;
            }
            thread::sleep(RECONNECT_PAUSE);
        }
    }

    /// Runs one session until the job ends, or with an error, until the node is lost.
    fn serve(&self, link: usize) -> Result<()> {
        let id = NodeId(self.next_id.fetch_add(1, Relaxed));
        let open = OpenJob { number: id, ..self.open.clone() };
        let session = Arc::new(match &self.cluster {
            Some(Cluster { addresses, dialer, patience, .. }) => {
                let address = &addresses[link];
                let session = RemoteSession::open(address, dialer, open, &*self.host, *patience)?;
                Session::Remote(Box::new(session))
            }
            None => Session::Local(self.server.open(open, &*self.host)?),
        });
        let address = self.cluster.as_ref().map(|cluster| cluster.addresses[link].clone());
        let result = self.keep_alive(link, id, address.clone(), &session);
        session.abandon();
        result.map_err(|error| error.about(address.as_deref().unwrap_or("this machine")))
    }

    fn poll(&self, cancel: Vec<AttemptId>, release: Vec<RunId>) -> Control {
        Control::Poll { cancel, release, has_queue: self.host.has_queue() }
    }

    fn keep_alive(
        &self,
        link: usize,
        id: NodeId,
        address: Option<String>,
        session: &Arc<Session>,
    ) -> Result<()> {
        let mut adopted = Vec::new();
        if !self.saved_runs.is_empty()
            && let Reply::Adopted(runs) =
                session.control(Control::Adopt(self.saved_runs.clone()))?
        {
            adopted = runs;
        }
        let report = session.report(self.poll(Vec::new(), Vec::new()))?;
        let (requests, received) = mpsc::channel();
        let name = address.clone().unwrap_or_else(|| report.status.node.clone());
        let session_handle = session.clone();
        let connection = Connection {
            link,
            id,
            address,
            name,
            session: session_handle,
            requests,
            report,
            adopted,
        };
        let mut sent = self.sender.send(Message::Connected(Box::new(connection)));
        while sent.is_ok() {
            let first = match received.recv_timeout(POLL_INTERVAL) {
                Err(RecvTimeoutError::Disconnected) => break,
                first => first.ok(),
            };
            let (mut cancel, mut release) = (Vec::new(), Vec::new());
            for request in first.into_iter().chain(received.try_iter()) {
                match request {
                    Request::Cancel(attempt) => cancel.push(attempt),
                    Request::Release(runs) => release.extend(runs),
                    Request::Control(control) => drop(session.control(control)?),
                    Request::Close(ending) => {
                        // Saved runs outlast the session unless they are released.
                        let released = session.control(self.poll(cancel, release));
                        let report = released.and_then(|_| session.report(Control::Close(ending)));
                        let _ = self.sender.send(Message::Closed(id, report.ok()));
                        return Ok(());
                    }
                }
            }
            let report = session.report(self.poll(cancel, release))?;
            sent = self.sender.send(Message::Report(id, report));
        }
        Ok(())
    }
}
