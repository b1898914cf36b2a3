//! The task nodes of one job, and the opening of sessions on them.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use plimsoll_common::{Context, Error, Result, ids::NodeId, status::NodeStatus};
use plimsoll_memory::Pool;
use tokio::task::JoinSet;

use super::{calls::CallServer, questions::ask, session::RemoteSession};
use crate::{
    protocol::{Call, Request, SessionToken},
    runtime::{self, sleep, within},
    session::{Abilities, Host, NodeSession, OpenJob, TaskNode},
    transport::{
        Dialer, DialerSettings, Encoded, MAX_STREAM_WINDOW_BYTES, RECONNECT_PAUSE, Secret,
    },
};

/// A server gives its planner this many times the patience that the planner has with it.
const SERVER_PATIENCE_FACTOR: u32 = 2;
/// Parts on their way to the planner should fit in a quarter of its pool, with 16 tasks on a node.
const WINDOWS_PER_NODE: u64 = 4 * 16;
const MIN_STREAM_WINDOW_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    addresses: Vec<String>,
    dialer: Dialer,
    buffers: Pool,
    sessions: Mutex<HashMap<NodeId, Weak<RemoteSession>>>,
}

impl Cluster {
    /// `patience` is how long a node may be silent. `buffers` pays for data on its way here.
    pub fn new(addresses: Vec<String>, secret: &Secret, patience: Duration, buffers: Pool) -> Self {
        let share = buffers.ledger().marks().max / WINDOWS_PER_NODE / addresses.len().max(1) as u64;
        let window = share.clamp(MIN_STREAM_WINDOW_BYTES, MAX_STREAM_WINDOW_BYTES.into());
        let settings = DialerSettings {
            patience,
            stream_window_bytes: window as u32,
            keeps_idle: true,
            ..DialerSettings::default()
        };
        let dialer = Dialer::with_settings(secret, settings);
        Self(Arc::new(Shared { addresses, dialer, buffers, sessions: Mutex::default() }))
    }

    pub fn nodes(&self) -> Vec<Arc<dyn TaskNode>> {
        let node = |address: &String| -> Arc<dyn TaskNode> {
            let (cluster, address) = (self.clone(), address.clone());
            Arc::new(RemoteNode { cluster, address, history: Mutex::default() })
        };
        self.0.addresses.iter().map(node).collect()
    }

    /// Asks every node for its status. While none gives it, and `may_mend` says so of their errors,
    /// they are asked again, for as long as a node may be silent.
    pub fn survey(
        &self,
        straggler_wait: Duration,
        may_mend: impl Fn(&[Error]) -> bool,
    ) -> Result<(Vec<NodeStatus>, Vec<Error>)> {
        let runtime = runtime::handle()?;
        let patience = runtime.spawn(sleep(self.0.dialer.settings().patience));
        Ok(runtime.block_on(async {
            loop {
                let (found, errors) = self.ask_all(straggler_wait).await;
                if !found.is_empty() || !may_mend(&errors) || patience.is_finished() {
                    patience.abort();
                    return (found, errors);
                }
                sleep(RECONNECT_PAUSE).await;
            }
        }))
    }

    /// Once one node has given its status, each further answer is awaited for `straggler_wait`.
    async fn ask_all(&self, straggler_wait: Duration) -> (Vec<NodeStatus>, Vec<Error>) {
        let mut asked = JoinSet::new();
        for address in self.0.addresses.clone() {
            let dialer = self.0.dialer.clone();
            asked.spawn(async move { ask(&address, &dialer, &Request::Status).await });
        }
        let (mut found, mut errors) = (Vec::new(), Vec::new());
        loop {
            let limit = if found.is_empty() { Duration::MAX } else { straggler_wait };
            match within(limit, asked.join_next()).await.flatten() {
                Some(Ok(Ok(status))) => found.push(status),
                Some(Ok(Err(error))) => errors.push(error),
                Some(Err(panic)) => errors.push(Error::io(panic)),
                None => break,
            }
        }
        // The job will use the connections that are still being made.
        asked.detach_all();
        (found, errors)
    }

    pub(super) fn dialer(&self) -> &Dialer {
        &self.0.dialer
    }

    pub(super) fn buffers(&self) -> &Pool {
        &self.0.buffers
    }

    pub(super) fn session(&self, node: NodeId) -> Option<Arc<RemoteSession>> {
        self.0.sessions.lock().get(&node)?.upgrade()
    }
}

struct RemoteNode {
    cluster: Cluster,
    address: String,
    history: Mutex<History>,
}

#[derive(Clone, Copy, Default)]
struct History {
    was_tried: bool,
    last_session: Option<SessionToken>,
}

impl RemoteNode {
    async fn ask_to_open(&self, job: OpenJob, host: Arc<dyn Host>) -> Result<SessionToken> {
        let History { was_tried, last_session } = *self.history.lock();
        self.history.lock().was_tried = true;
        if was_tried {
            sleep(RECONNECT_PAUSE).await;
        }
        let dialer = self.cluster.dialer();
        let request = Encoded::new(&Request::Open {
            job: Box::new(job),
            patience: dialer.settings().patience.saturating_mul(SERVER_PATIENCE_FACTOR),
            supersedes: last_session,
        })?;
        let begun = dialer.begin(&self.address, &request, false).await;
        let exchange = begun.map_err(|failure| failure.error)?;
        match CallServer::new(&self.cluster, host, None).serve(exchange).await? {
            Call::Opened(token) => token,
            _ => Err(Error::usage("the server answered another request than it was sent")),
        }
    }
}

#[async_trait]
impl TaskNode for RemoteNode {
    fn abilities(&self) -> Abilities {
        Abilities { may_be_lost: true, shares_process: false }
    }

    fn address(&self) -> Option<&str> {
        Some(&self.address)
    }

    fn spawn(&self, _name: &str, work: BoxFuture<'static, ()>) -> Result<()> {
        runtime::handle()?.spawn(work);
        Ok(())
    }

    async fn open(&self, job: OpenJob, host: Arc<dyn Host>) -> Result<Arc<dyn NodeSession>> {
        let (id, number) = (job.id, job.number);
        let token = self.ask_to_open(job, host).await.context(|| &self.address)?;
        self.history.lock().last_session = Some(token);
        let session = RemoteSession::new(self.cluster.clone(), self.address.clone(), id, token);
        self.cluster.0.sessions.lock().insert(number, Arc::downgrade(&session));
        Ok(session)
    }
}
