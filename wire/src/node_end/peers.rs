//! Runs that other nodes hold.
//!
//! A fetch that fails is tried again on a new connection, and then through the planner. The planner
//! reaches every node that it has not given up, so only its word makes a run count as lost.

use std::{collections::HashSet, ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use plimsoll_common::{
    Error, Result,
    ids::{JobId, RunId},
    io::ReadAt,
};

use super::RemotePlanner;
use crate::{
    protocol::{Request, Span, receive_all},
    read_ahead::ReadAhead,
    runtime::{self, sleep, within},
    transport::{Dialer, DialerSettings, Disconnect, Encoded, Secret},
};

/// How long fetches from an unreachable node go through the planner before it is tried again.
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const RETRIES: u32 = 30;
const DIALS_AT_ONCE: usize = 4;

/// A server's connections to the others, which all its jobs share.
#[derive(Clone)]
pub struct Peers {
    dialer: Dialer,
    unreachable: Arc<Mutex<HashSet<Arc<str>>>>,
}

impl Peers {
    pub fn new(secret: &Secret) -> Self {
        let settings = DialerSettings { most_dials_at_once: DIALS_AT_ONCE, ..Default::default() };
        Self { dialer: Dialer::with_settings(secret, settings), unreachable: Arc::default() }
    }

    pub fn open(
        &self,
        address: &str,
        (job, run): (JobId, RunId),
        planner: RemotePlanner,
    ) -> Result<Arc<dyn ReadAt>> {
        let (peers, address) = (self.clone(), Arc::<str>::from(address));
        let runtime = runtime::handle()?;
        let direct = ReadAhead::new(move |span| {
            runtime.spawn(peers.clone().fetch(address.clone(), (job, run), span))
        });
        Ok(Arc::new(RemoteRun { direct, planner, run }))
    }

    async fn fetch(
        self,
        address: Arc<str>,
        (job, run): (JobId, RunId),
        span: Span,
    ) -> Result<Vec<Bytes>> {
        let request = Encoded::new(&Request::ReadRun { job, run, span })?;
        for _ in 0..2 {
            if self.unreachable.lock().contains(&address) {
                break;
            }
            let Ok(mut exchange) = self.dialer.begin(&address, &request, true).await else { break };
            if let Ok(result) = receive_all(&mut exchange, span).await {
                return result;
            }
            if exchange.connection().disconnect() == Some(Disconnect::Silent) {
                break;
            }
        }
        if self.unreachable.lock().insert(address.clone()) {
            tracing::info!(peer = &*address, "cannot reach a node; fetching through the planner");
            tokio::spawn(self.await_return(address));
        }
        Err(Error::io("its node is unreachable"))
    }

    /// Tries the node in the background, so that no task waits for it. In the end the mark lapses,
    /// as no job may want that node any more.
    async fn await_return(self, address: Arc<str>) {
        let answers = async || {
            let request = Encoded::new(&Request::Status).ok()?;
            let mut exchange = self.dialer.begin(&address, &request, true).await.ok()?;
            exchange.is_finished_by_peer().await.then_some(())
        };
        for _ in 0..RETRIES {
            sleep(RETRY_PAUSE).await;
            if within(self.dialer.settings().patience, answers()).await.flatten().is_some() {
                break;
            }
        }
        self.unreachable.lock().remove(&address);
    }
}

struct RemoteRun<D> {
    direct: D,
    planner: RemotePlanner,
    run: RunId,
}

impl<D: ReadAt> ReadAt for RemoteRun<D> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        // Even a node that answers may be the wrong one, if its address means another from here.
        let direct = self.direct.read_at(buffer, offset);
        direct.or_else(|_| self.planner.relay(self.run, buffer, offset))
    }

    fn prefetch(&self, range: Range<u64>) {
        self.direct.prefetch(range);
    }
}
