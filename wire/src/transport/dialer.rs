//! The end of a connection that sends requests. It keeps one connection to each address.

use std::{
    collections::HashMap,
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::FutureExt;
use h2::{Ping, PingPong, client::SendRequest};
use parking_lot::Mutex;
use plimsoll_common::{Error, ErrorKind, Result};
use tokio::{
    net::{TcpStream, lookup_host},
    sync::Semaphore,
};
use tokio_rustls::TlsConnector;

use super::{
    CONNECTION_WINDOW_BYTES, Connection, Disconnect, Encoded, Exchange, FRAME_BYTES,
    MAX_STREAM_WINDOW_BYTES, Secret,
    acceptor::IDLE_LIMIT,
    exchange::{STREAM_QUEUE_BYTES, stream_error},
    handshake,
    identity::Identity,
    socket::{Silence, Socket},
};
use crate::{protocol::VERSION, runtime::within};

/// An address that has just failed is not tried again any sooner.
pub const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
const CONNECT_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct DialerSettings {
    /// How long the other end may leave a ping unanswered.
    pub patience: Duration,
    pub stream_window_bytes: u32,
    /// Whether connections are kept alive while they carry no request.
    pub keeps_idle: bool,
    /// When all nodes turn to each other at once, their handshakes must not crowd out the pings.
    pub most_dials_at_once: usize,
}

impl Default for DialerSettings {
    fn default() -> Self {
        Self {
            patience: Duration::from_secs(5),
            stream_window_bytes: MAX_STREAM_WINDOW_BYTES,
            keeps_idle: false,
            most_dials_at_once: Semaphore::MAX_PERMITS,
        }
    }
}

/// Clones share their connections, which end with the last clone.
#[derive(Clone)]
pub struct Dialer {
    pub(super) tls: TlsConnector,
    pub(super) version: u32,
    settings: DialerSettings,
    dials: Arc<Semaphore>,
    slots: Arc<Mutex<HashMap<String, Arc<Slot>>>>,
}

/// It is locked during a dial, so that all who wait share the outcome.
type Slot = tokio::sync::Mutex<Option<LastDial>>;

enum LastDial {
    Succeeded(Outgoing),
    Failed(DialFailure, Instant),
}

#[derive(Clone)]
pub(crate) struct DialFailure {
    pub error: Error,
    /// The other end answered: nothing listens there, or it turns this end away.
    pub is_refusal: bool,
}

struct Outgoing {
    requests: SendRequest<Bytes>,
    connection: Connection,
    /// Each exchange holds a clone.
    users: Arc<()>,
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.connection.end(Disconnect::Closed);
    }
}

impl From<Error> for DialFailure {
    fn from(error: Error) -> Self {
        Self { is_refusal: error.kind() != ErrorKind::Io, error }
    }
}

impl Dialer {
    pub fn new(secret: &Secret) -> Self {
        Self::with_settings(secret, DialerSettings::default())
    }

    pub fn with_settings(secret: &Secret, settings: DialerSettings) -> Self {
        let tls = Arc::new(Identity::of(secret).client()).into();
        let dials = Arc::new(Semaphore::new(settings.most_dials_at_once));
        Self { tls, version: VERSION, settings, dials, slots: Arc::default() }
    }

    pub fn settings(&self) -> DialerSettings {
        self.settings
    }

    /// Sends `request` to `address`, which is `host:port`. With `is_all`, nothing more is sent.
    pub(crate) async fn begin(
        &self,
        address: &str,
        request: &Encoded,
        is_all: bool,
    ) -> Result<Exchange, DialFailure> {
        let (requests, connection, user) = self.connect(address).await?;
        let broken = |error| {
            // This is also how a connection ends that has used up its stream numbers.
            connection.end(Disconnect::Closed);
            stream_error(error, &connection).with_kind(ErrorKind::Io)
        };
        let mut requests = requests.ready().await.map_err(broken)?;
        let head = http::Request::post("https://plimsoll/").body(()).expect("the address is valid");
        let (response, sender) = requests.send_request(head, false).map_err(broken)?;
        let mut exchange = Exchange::begun(sender, response, connection, user);
        exchange.send_encoded(request, is_all)?;
        Ok(exchange)
    }

    async fn connect(
        &self,
        address: &str,
    ) -> Result<(SendRequest<Bytes>, Connection, Arc<()>), DialFailure> {
        let slot = self.slots.lock().entry(address.into()).or_default().clone();
        let mut last = slot.lock().await;
        last.take_if(|last| match last {
            LastDial::Succeeded(outgoing) => outgoing.connection.disconnect().is_some(),
            LastDial::Failed(_, time) => time.elapsed() >= RECONNECT_PAUSE,
        });
        let outcome = match last.take() {
            Some(outcome) => outcome,
            None => match self.dial(address).await {
                Ok(outgoing) => LastDial::Succeeded(outgoing),
                Err(failure) => LastDial::Failed(failure, Instant::now()),
            },
        };
        match last.insert(outcome) {
            LastDial::Succeeded(Outgoing { requests, connection, users }) => {
                Ok((requests.clone(), connection.clone(), users.clone()))
            }
            LastDial::Failed(failure, _) => Err(failure.clone()),
        }
    }

    async fn dial(&self, address: &str) -> Result<Outgoing, DialFailure> {
        let _turn = self.dials.acquire().await;
        let stream = connect_to_any(address).await.map_err(|error| DialFailure {
            is_refusal: error.kind() == io::ErrorKind::ConnectionRefused,
            error: error.into(),
        })?;
        let outgoing = within(handshake::LIMIT, self.shake_hands(stream)).await;
        Ok(outgoing.ok_or_else(handshake::late)??)
    }

    async fn shake_hands(&self, stream: TcpStream) -> Result<Outgoing> {
        let name = stream.peer_addr()?.ip().into();
        let (socket, silence) = Socket::new(stream)?;
        let mut stream = self.tls.connect(name, socket).await.map_err(handshake::explain)?;
        handshake::greet(&mut stream, self.version).await?;
        let (requests, mut streams) = h2::client::Builder::new()
            .initial_window_size(self.settings.stream_window_bytes)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .max_send_buffer_size(STREAM_QUEUE_BYTES)
            .max_local_error_reset_streams(None)
            .enable_push(false)
            .handshake(stream)
            .await
            .map_err(Error::io)?;
        let connection = Connection::new(self.settings.patience);
        let users = Arc::new(());
        let keep_alive = KeepAlive {
            pings: streams.ping_pong().expect("nothing else has taken it"),
            silence,
            users: users.clone(),
            settings: self.settings,
        };
        let outgoing = Outgoing { requests, connection: connection.clone(), users };
        tokio::spawn(async move {
            let cause = tokio::select! {
                _ = &mut streams => Disconnect::Closed,
                cause = keep_alive.run() => cause,
                cause = connection.ended() => cause,
            };
            connection.end(cause);
        });
        Ok(outgoing)
    }
}

async fn connect_to_any(address: &str) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the name has no address");
    for address in lookup_host(address).await? {
        match within(CONNECT_LIMIT, TcpStream::connect(address)).await {
            Some(Ok(stream)) => return Ok(stream),
            Some(Err(error)) => failure = error,
            None => failure = io::Error::new(io::ErrorKind::TimedOut, "connection timed out"),
        }
    }
    Err(failure)
}

/// Pings a quiet peer. Pings are outside flow control, so no stalled stream holds them up.
struct KeepAlive {
    pings: PingPong,
    silence: Silence,
    users: Arc<()>,
    settings: DialerSettings,
}

impl KeepAlive {
    /// Returns once the connection should end.
    async fn run(mut self) -> Disconnect {
        loop {
            // This and the dialer's slot hold one each.
            let is_idle = || Arc::strong_count(&self.users) <= 2 && !self.settings.keeps_idle;
            let was_idle = is_idle();
            let silence = self.silence.tick().await;
            if is_idle() {
                if silence >= IDLE_LIMIT / 2 {
                    return Disconnect::Closed;
                }
            } else if was_idle {
                self.silence.forget();
            } else if silence >= self.settings.patience {
                return Disconnect::Silent;
            } else {
                // A ping is refused until the answer to the last one has been taken.
                std::future::poll_fn(|context| self.pings.poll_pong(context)).now_or_never();
                let _ = self.pings.send_ping(Ping::opaque());
            }
        }
    }
}
