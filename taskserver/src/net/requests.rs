//! Answers the requests of planners and of other nodes.

use std::{collections::HashMap, sync::Arc, thread, time::Duration};

use parking_lot::Mutex;
use plimsoll_common::{
    Context, Error, Result,
    ids::{JobId, RunId},
    task::TaskSpec,
};
use plimsoll_wire::{
    node_end::{Peers, RemotePlanner},
    protocol::{Call, Medium, Request, SessionToken, Span, send_data},
    runtime::blocking,
    session::{CloseReason, Control, OpenJob, Reply},
    transport::{Exchange, Secret},
};
use tokio::sync::oneshot;

use super::hosted::HostedSession;
use crate::{server::ServerState, session::JobSession};

pub(super) struct TaskPort {
    server: Arc<ServerState>,
    peers: Peers,
    sessions: Mutex<HashMap<SessionToken, Arc<HostedSession>>>,
}

impl TaskPort {
    pub fn new(server: Arc<ServerState>, secret: &Secret) -> Arc<Self> {
        Arc::new(Self { server, peers: Peers::new(secret), sessions: Mutex::default() })
    }

    pub async fn answer(self: Arc<Self>, exchange: Exchange) {
        if let Err(error) = self.try_answer(exchange).await {
            tracing::debug!(%error, "a request went unanswered");
        }
    }

    async fn try_answer(self: Arc<Self>, mut exchange: Exchange) -> Result<()> {
        match exchange.receive().await? {
            Request::Status => exchange.send_last(&self.server.status()),
            Request::Inspect { history_since_ms } => {
                exchange.send_last(&self.server.view(history_since_ms))
            }
            Request::Cancel { job, by } => exchange.send_last(&self.server.cancel(&job, &by)),
            Request::Open { job, patience, supersedes } => {
                self.open(exchange, *job, patience, supersedes).await
            }
            Request::Control { session, control } => {
                let reply = match self.attach(session, &exchange) {
                    Some(hosted) => control_session(&hosted, control).await,
                    None => Err(Error::io("the server has closed the job, or has restarted")),
                };
                exchange.send_last(&reply)
            }
            Request::Task { session, task } => match self.attach(session, &exchange) {
                Some(hosted) => self.run_task(&hosted, exchange, *task).await,
                None => exchange.send_last(&Call::SessionClosed),
            },
            Request::ReadRun { job, run, span } => {
                let result = self.send_run(&mut exchange, job, run, span).await?;
                exchange.send_last(&result)
            }
        }
    }

    fn attach(&self, token: SessionToken, exchange: &Exchange) -> Option<Arc<HostedSession>> {
        let hosted = self.sessions.lock().get(&token).cloned()?;
        hosted.attach(exchange.connection());
        hosted.session.is_open().then_some(hosted)
    }

    async fn open(
        self: Arc<Self>,
        exchange: Exchange,
        job: OpenJob,
        patience: Duration,
        supersedes: Option<SessionToken>,
    ) -> Result<()> {
        let connection = exchange.connection().clone();
        let outdated = self.outdated_sessions(&job, supersedes);
        let planner = RemotePlanner::new(exchange);
        let (server, host) = (self.server.clone(), planner.clone());
        let opened = on_own_thread("open", move || {
            for hosted in outdated {
                hosted.close(CloseReason::Suspended);
            }
            JobSession::open(&server, job, &host, true)
        });
        let token = opened.await.map(|session| {
            let token = SessionToken(rand::random());
            let hosted = Arc::new(HostedSession::new(session, connection, patience));
            self.sessions.lock().insert(token, hosted.clone());
            tokio::spawn(async move {
                hosted.keep_for_planner().await;
                self.sessions.lock().remove(&token);
            });
            token
        });
        let mut exchange = planner.finish()?;
        exchange.send_last(&Call::Opened(token))?;
        exchange.is_finished_by_peer().await;
        Ok(())
    }

    /// The sessions that wait for a planner which, now that `job` opens, will never want them.
    fn outdated_sessions(
        &self,
        job: &OpenJob,
        supersedes: Option<SessionToken>,
    ) -> Vec<Arc<HostedSession>> {
        let mut outdated = Vec::new();
        for (&token, hosted) in self.sessions.lock().iter() {
            let is_same_job = [Some(job.id), job.replaces].contains(&Some(hosted.session.job));
            if Some(token) == supersedes || is_same_job && !hosted.is_connected() {
                outdated.push(hosted.clone());
            }
        }
        outdated
    }

    async fn run_task(
        &self,
        hosted: &HostedSession,
        mut exchange: Exchange,
        task: TaskSpec,
    ) -> Result<()> {
        let attempt = task.attempt;
        let (result, is_new) = hosted.result_of(attempt);
        if is_new {
            let planner = RemotePlanner::new(exchange);
            let (session, peers, host) =
                (hosted.session.clone(), self.peers.clone(), planner.clone());
            let outcome = on_own_thread("task", move || session.run_remote(&task, &host, &peers));
            result.send_replace(Some(outcome.await));
            exchange = planner.finish()?;
        }
        let outcome = result.subscribe().wait_for(Option::is_some).await.map(|it| it.clone());
        let outcome = outcome.ok().flatten().ok_or_else(Error::cancelled)?;
        exchange.send_last(&Call::Finished(Box::new(outcome)))?;
        if exchange.is_finished_by_peer().await {
            hosted.forget_result(attempt);
        }
        Ok(())
    }

    async fn send_run(
        &self,
        exchange: &mut Exchange,
        job: JobId,
        run: RunId,
        span: Span,
    ) -> Result<Result<()>> {
        let mut sessions = self.server.live_sessions();
        sessions.retain(|session| session.job == job);
        if let Some(spool) = sessions.iter().find_map(|session| session.runs.get_if_in_memory(run))
        {
            return send_data(exchange, spool, Medium::Memory, span).await;
        }
        let find = move || {
            let spool = sessions.iter().find_map(|session| session.runs.get(run).ok());
            spool.ok_or_else(|| Error::io("its node no longer has it"))
        };
        match blocking(find).await {
            Ok(spool) => send_data(exchange, spool, Medium::Storage, span).await,
            Err(error) => Ok(Err(error)),
        }
    }
}

async fn control_session(hosted: &HostedSession, control: Control) -> Result<Reply> {
    let session = hosted.session.clone();
    let reply = match control {
        Control::Poll { .. } => blocking(move || session.control(control)).await,
        _ => on_own_thread("control", move || session.control(control)).await,
    };
    hosted.notice_if_closed();
    reply
}

/// For work that may take so long that it must not occupy the shared pool.
pub(super) async fn on_own_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, result) = oneshot::channel();
    let spawned = thread::Builder::new().name(name.into()).spawn(move || drop(sender.send(work())));
    spawned.context(|| "cannot start a thread")?;
    result.await.map_err(|_| Error::io("a thread panicked; this is a fault in Plimsoll"))?
}
