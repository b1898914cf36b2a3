//! Opens a channel: TLS first, then each end names its version, all within one deadline.
//!
//! A wrong secret or version is an [`ErrorKind::Usage`](plimsoll_common::ErrorKind::Usage), which
//! no retry mends. Anything else is `Io`.

use std::{
    io,
    net::{TcpStream, ToSocketAddrs},
    sync::Arc,
    time::{Duration, Instant},
};

use plimsoll_common::{Context, Error, Result};
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection};

use super::{Channel, Secret, identity::Identity};

/// Messages carry no field names, so only equal versions understand each other.
const VERSION: &str = env!("CARGO_PKG_VERSION");
const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Dialer {
    pub(super) config: Arc<ClientConfig>,
    pub(super) version: &'static str,
}

impl Dialer {
    pub fn new(secret: &Secret) -> Self {
        Self { config: Arc::new(Identity::of(secret).client()), version: VERSION }
    }

    /// `address` is `host:port`. Errors start with it.
    pub fn connect(&self, address: &str) -> Result<Channel> {
        let open = || {
            let socket = connect_to_any(address)?;
            let name = socket.peer_addr()?.ip().into();
            let tls = ClientConnection::new(self.config.clone(), name).map_err(Error::io)?;
            greet(Channel::new(tls.into(), socket)?, self.version, HANDSHAKE_LIMIT)
        };
        open().context(|| address)
    }
}

fn connect_to_any(address: &str) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in address.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_LIMIT));
    }
    outcome
}

#[derive(Clone)]
pub struct Acceptor {
    pub(super) config: Arc<ServerConfig>,
    pub(super) limit: Duration,
}

impl Acceptor {
    pub fn new(secret: &Secret) -> Self {
        Self { config: Arc::new(Identity::of(secret).server()), limit: HANDSHAKE_LIMIT }
    }

    /// Waits for the client, so call it on the connection's own thread.
    pub fn accept(&self, socket: TcpStream) -> Result<Channel> {
        let tls = ServerConnection::new(self.config.clone()).map_err(Error::io)?;
        greet(Channel::new(tls.into(), socket)?, VERSION, self.limit)
    }
}

fn greet(mut channel: Channel, version: &str, limit: Duration) -> Result<Channel> {
    channel.set_deadline(Some(Instant::now() + limit));
    channel.complete_tls()?;
    channel.send(&version, &[])?;
    let (theirs, _) = channel.receive::<String>()?;
    if theirs != version {
        return Err(Error::usage(format_args!(
            "the other end runs Plimsoll {}, and this one {version}; all nodes need one version",
            theirs.escape_debug()
        )));
    }
    channel.set_deadline(None);
    Ok(channel)
}
