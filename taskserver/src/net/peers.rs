//! Connections that are kept for the next request, and runs that other nodes hold.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use plimsoll_common::{
    Context, Result,
    ids::{JobId, RunId},
    io::ReadAt,
};

use super::protocol::{Request, read_data};
use crate::transport::{Channel, Dialer};

/// A server closes a connection that brings no request for this long.
pub(super) const IDLE_LIMIT: Duration = Duration::from_secs(60);
/// Each holds a descriptor and buffers. Beyond this, the one that has waited longest is closed.
const MAX_IDLE: usize = 128;

#[derive(Clone)]
pub(crate) struct Peers(Arc<Shared>);

struct Shared {
    dialer: Dialer,
    /// How long a peer may be silent.
    patience: Duration,
    idle: Mutex<VecDeque<(String, Channel, Instant)>>,
}

impl Peers {
    pub(super) fn new(dialer: Dialer, patience: Duration) -> Self {
        Self(Arc::new(Shared { dialer, patience, idle: Mutex::default() }))
    }

    /// Lends a connection, and keeps it if `talk` leaves it in order.
    pub(super) fn with<T>(
        &self,
        address: &str,
        talk: impl FnOnce(&mut Channel) -> Result<T>,
    ) -> Result<T> {
        let mut idle = self.0.idle.lock();
        idle.retain(|(_, _, since)| since.elapsed() < IDLE_LIMIT / 2);
        let kept =
            idle.iter().rposition(|(peer, ..)| peer == address).and_then(|at| idle.remove(at));
        drop(idle);
        let mut channel = match kept {
            Some((_, channel, _)) => channel,
            None => self.0.dialer.connect(address)?,
        };
        channel.set_timeout(Some(self.0.patience));
        let result = talk(&mut channel)?;
        let mut idle = self.0.idle.lock();
        idle.push_back((address.into(), channel, Instant::now()));
        if idle.len() > MAX_IDLE {
            idle.pop_front();
        }
        Ok(result)
    }

    pub fn open(&self, address: &str, job: JobId, run: RunId) -> Arc<dyn ReadAt> {
        Arc::new(RemoteRun { peers: self.clone(), address: address.into(), job, run })
    }
}

struct RemoteRun {
    peers: Peers,
    address: String,
    job: JobId,
    run: RunId,
}

impl ReadAt for RemoteRun {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let Self { job, run, .. } = *self;
        let read = |channel: &mut Channel| {
            read_data(channel, buffer, offset, |span| Request::ReadRun { job, run, span })
        };
        self.peers.with(&self.address, read).flatten().context(|| format!("from {}", self.address))
    }
}
