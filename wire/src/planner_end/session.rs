//! A job's session on another machine, which lasts through broken connections.
//!
//! Only a failed `control` says that the node is lost. Tasks and reads try again until the planner
//! has taken note of that and abandons the session, so one loss never looks like many failures.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use plimsoll_common::{
    Context, Error, ErrorKind, Result,
    ids::{JobId, NodeId, RunId},
    io::ReadAt,
    task::{Outcome, TaskSpec},
};
use tokio::sync::watch;

use super::{
    Cluster,
    calls::{CallServer, Relay},
};
use crate::{
    protocol::{Call, Request, SessionToken, Span, receive_all},
    read_ahead::ReadAhead,
    runtime::{self, sleep, within},
    session::{Control, Host, NodeSession, Reply},
    transport::{DialFailure, Disconnect, Encoded, Exchange, RECONNECT_PAUSE},
};

/// A silent node gets one short try on a new connection, as this machine may have changed networks.
const LAST_TRY: Duration = Duration::from_secs(1);

pub(super) struct RemoteSession {
    this: Weak<Self>,
    cluster: Cluster,
    address: String,
    job: JobId,
    token: SessionToken,
    is_abandoned: watch::Sender<bool>,
    /// The nodes whose runs this one has fetched through the planner.
    relayed: Mutex<HashSet<NodeId>>,
}

impl RemoteSession {
    pub fn new(cluster: Cluster, address: String, job: JobId, token: SessionToken) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            cluster,
            address,
            job,
            token,
            is_abandoned: watch::Sender::new(false),
            relayed: Mutex::default(),
        })
    }

    /// `None` if the session is abandoned first.
    async fn unless_abandoned<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut is_abandoned = self.is_abandoned.subscribe();
        tokio::select! {
            biased;
            _ = is_abandoned.wait_for(|&is_abandoned| is_abandoned) => None,
            result = work => Some(result),
        }
    }

    async fn begin(&self, request: &Encoded, is_all: bool) -> Result<Exchange, DialFailure> {
        self.cluster.dialer().begin(&self.address, request, is_all).await
    }

    async fn begin_patiently(&self, request: &Encoded, is_all: bool) -> Exchange {
        loop {
            match self.begin(request, is_all).await {
                Ok(exchange) => return exchange,
                Err(_) => sleep(RECONNECT_PAUSE).await,
            }
        }
    }

    async fn ask(&self, request: &Encoded) -> Result<Reply> {
        let patience = self.cluster.dialer().settings().patience;
        let (mut limit, mut last_error) = (patience, Error::io("it did not answer in time"));
        loop {
            let reconnect = async {
                loop {
                    match self.begin(request, true).await {
                        Ok(exchange) => return Ok(exchange),
                        Err(failure) if failure.is_refusal => return Err(failure.error),
                        Err(failure) => last_error = failure.error,
                    }
                    sleep(RECONNECT_PAUSE).await;
                }
            };
            let Some(exchange) = within(limit, reconnect).await else { return Err(last_error) };
            let mut exchange = exchange?;
            last_error = match exchange.receive().await {
                Ok(reply) => return reply,
                Err(error) if error.kind() == ErrorKind::Io => error,
                Err(error) => return Err(error),
            };
            let was_silent = exchange.connection().disconnect() == Some(Disconnect::Silent);
            limit = if was_silent { LAST_TRY } else { patience };
        }
    }

    async fn await_outcome(&self, task: TaskSpec, host: Arc<dyn Host>) -> Result<Outcome> {
        let holders = task.work.runs().map(|run| (run.info.id, run.node)).collect();
        let relay = Relay { reader: self, holders };
        let request = Encoded::new(&Request::Task { session: self.token, task: Box::new(task) })?;
        loop {
            let exchange = self.begin_patiently(&request, false).await;
            match CallServer::new(&self.cluster, host.clone(), Some(&relay)).serve(exchange).await {
                Ok(Call::Finished(result)) => return *result,
                // The next poll finds that the session is closed.
                Ok(_) => std::future::pending().await,
                Err(error) if error.kind() == ErrorKind::Io => sleep(RECONNECT_PAUSE).await,
                Err(error) => return Err(error),
            }
        }
    }

    pub async fn read_run(&self, run: RunId, span: Span) -> Result<Vec<Bytes>> {
        let request = Encoded::new(&Request::ReadRun { job: self.job, run, span })?;
        let read = async {
            loop {
                let mut exchange = self.begin_patiently(&request, true).await;
                match receive_all(&mut exchange, span).await {
                    Err(error) if error.kind() == ErrorKind::Io => sleep(RECONNECT_PAUSE).await,
                    result => return result.flatten(),
                }
            }
        };
        let result = self.unless_abandoned(read).await;
        let result = result.unwrap_or_else(|| Err(Error::io("the node is lost")));
        result.context(|| format!("from {}", self.address))
    }

    pub fn note_relayed(&self, holder: NodeId) {
        self.relayed.lock().insert(holder);
    }
}

#[async_trait]
impl NodeSession for RemoteSession {
    async fn run(&self, task: TaskSpec, host: Arc<dyn Host>) -> Result<Outcome> {
        let outcome = self.unless_abandoned(self.await_outcome(task, host)).await;
        outcome.ok_or_else(Error::cancelled)?
    }

    async fn control(&self, control: Control) -> Result<Reply> {
        let request = Encoded::new(&Request::Control { session: self.token, control })?;
        self.unless_abandoned(self.ask(&request)).await.ok_or_else(Error::cancelled)?
    }

    fn open_run(&self, run: RunId) -> Result<Arc<dyn ReadAt>> {
        let session = self.this.upgrade().ok_or_else(Error::cancelled)?;
        let runtime = runtime::handle()?;
        Ok(Arc::new(ReadAhead::new(move |span| {
            let session = session.clone();
            runtime.spawn(async move { session.read_run(run, span).await })
        })))
    }

    fn abandon(&self) {
        self.is_abandoned.send_replace(true);
    }

    fn unreachable_peers(&self) -> usize {
        self.relayed.lock().len()
    }
}
