//! One link for each node: it opens a session, passes on the planner's requests in order, and opens
//! another session when that one is lost.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use plimsoll_common::{
    Error, Result,
    ids::{AttemptId, NodeId, RunId},
    task::RunInfo,
};
use plimsoll_wire::session::{Control, NodeSession, OpenJob, Reply, Report, TaskNode};
use tokio::sync::mpsc;

use super::{
    host::JobHost,
    mailbox::{Message, Sender},
    node::{JoinedNode, Request},
};

/// What all links share.
pub(super) struct Links {
    pub nodes: Vec<Arc<dyn TaskNode>>,
    pub open: OpenJob,
    pub host: Arc<JobHost>,
    pub saved_runs: Vec<RunInfo>,
    pub next_id: AtomicU32,
    pub sender: Sender,
}

/// What goes with the next poll.
#[derive(Default)]
struct Pending {
    cancel: Vec<AttemptId>,
    release: Vec<RunId>,
}

impl Links {
    pub fn start(self) -> Result<()> {
        let links = Arc::new(self);
        for (link, node) in links.nodes.iter().enumerate() {
            node.spawn("link", Box::pin(links.clone().serve_until_the_end(link)))?;
        }
        Ok(())
    }

    async fn serve_until_the_end(self: Arc<Self>, link: usize) {
        let node = &self.nodes[link];
        loop {
            let id = NodeId(self.next_id.fetch_add(1, Relaxed));
            let open = OpenJob { number: id, ..self.open.clone() };
            let (error, session) = match node.open(open, self.host.clone()).await {
                Ok(session) => match self.serve(link, id, &session).await {
                    Ok(()) => return session.abandon(),
                    Err(error) => {
                        (error.about(node.address().unwrap_or("this machine")), Some(session))
                    }
                },
                Err(error) => (error, None),
            };
            // The driver must hear of the loss before the tasks and reads that it ends.
            let is_heard = self.sender.send(Message::Unreachable { link, error }).is_ok();
            if let Some(session) = session {
                session.abandon();
            }
            if !is_heard || !node.abilities().may_be_lost {
                return;
            }
        }
    }

    /// Serves one session until the job ends, or with an error, until the node is lost.
    async fn serve(&self, link: usize, id: NodeId, session: &Arc<dyn NodeSession>) -> Result<()> {
        let mut adopted = Vec::new();
        if !self.saved_runs.is_empty()
            && let Reply::Adopted(runs) =
                session.control(Control::Adopt(self.saved_runs.clone())).await?
        {
            adopted = runs;
        }
        let mut seen_status = 0;
        let report = self.poll(&**session, Pending::default(), &mut seen_status).await?;
        let (requests, mut received) = mpsc::unbounded_channel();
        let node = self.nodes[link].clone();
        let name = node.address().unwrap_or(&report.status.node).to_owned();
        let joined = JoinedNode {
            link,
            id,
            node,
            name,
            session: session.clone(),
            requests,
            report,
            adopted,
        };
        let mut is_heard = self.sender.send(Message::Joined(Box::new(joined))).is_ok();
        let mut batch = Vec::new();
        while is_heard && received.recv_many(&mut batch, usize::MAX).await > 0 {
            let mut pending = Pending::default();
            for request in batch.drain(..) {
                match request {
                    Request::Poll => {}
                    Request::Cancel(attempt) => pending.cancel.push(attempt),
                    Request::Release(runs) => pending.release.extend(runs),
                    Request::Control(control) => drop(session.control(control).await?),
                    Request::Close(reason) => {
                        // Saved runs outlast the session unless they are released.
                        self.report(id, &**session, pending, &mut seen_status, true).await?;
                        let report = report_of(session.control(Control::Close(reason)).await?)?;
                        let _ = self.sender.send(Message::Closed(id, report));
                        return Ok(());
                    }
                }
            }
            is_heard = self.report(id, &**session, pending, &mut seen_status, false).await?;
        }
        Ok(())
    }

    /// Passes a node's report on, and returns whether the job is still there to take it. The last
    /// one is followed by what is left of the programs' standard error.
    async fn report(
        &self,
        id: NodeId,
        session: &dyn NodeSession,
        mut pending: Pending,
        seen_status: &mut u64,
        is_last: bool,
    ) -> Result<bool> {
        loop {
            let report = self.poll(session, std::mem::take(&mut pending), seen_status).await?;
            let polls_again = is_last && report.has_more_stderr;
            let is_heard = self.sender.send(Message::Report(id, report)).is_ok();
            if !(is_heard && polls_again) {
                return Ok(is_heard);
            }
        }
    }

    async fn poll(
        &self,
        session: &dyn NodeSession,
        pending: Pending,
        seen_status: &mut u64,
    ) -> Result<Box<Report>> {
        let Pending { cancel, release } = pending;
        let poll = Control::Poll {
            cancel,
            release,
            has_queue: self.host.has_queue(),
            status: self.host.news.status_after(seen_status),
            stderr_bytes: self.host.news.stderr_room(),
        };
        report_of(session.control(poll).await?)
    }
}

fn report_of(reply: Reply) -> Result<Box<Report>> {
    let Reply::Report(report) = reply else { return Err(Error::io("no report")) };
    Ok(report)
}
