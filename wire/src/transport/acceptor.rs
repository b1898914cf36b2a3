//! The end of a connection that answers requests.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use plimsoll_common::{Error, Result};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{
    CONNECTION_WINDOW_BYTES, Connection, Disconnect, Exchange, FRAME_BYTES,
    MAX_STREAM_WINDOW_BYTES, Secret,
    exchange::STREAM_QUEUE_BYTES,
    handshake,
    identity::Identity,
    socket::{Silence, Socket},
};
use crate::{protocol::VERSION, runtime::within};

/// How long a connection may be silent, unless a job's session says otherwise.
pub(super) const IDLE_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Acceptor {
    tls: TlsAcceptor,
    pub(super) limit: Duration,
}

/// A peer that has proved that it holds the secret.
pub struct Incoming {
    streams: h2::server::Connection<TlsStream<Socket>, Bytes>,
    silence: Silence,
}

impl Acceptor {
    pub fn new(secret: &Secret) -> Self {
        Self { tls: Arc::new(Identity::of(secret).server()).into(), limit: handshake::LIMIT }
    }

    pub async fn accept(&self, stream: TcpStream) -> Result<Incoming> {
        let shake_hands = async {
            let (socket, silence) = Socket::new(stream)?;
            let mut stream = self.tls.accept(socket).await.map_err(handshake::explain)?;
            handshake::greet(&mut stream, VERSION).await?;
            let streams = h2::server::Builder::new()
                .initial_window_size(MAX_STREAM_WINDOW_BYTES)
                .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
                .max_frame_size(FRAME_BYTES)
                .max_send_buffer_size(STREAM_QUEUE_BYTES)
                // These limits are meant for strangers, and a peer may give up many reads at once.
                .max_pending_accept_reset_streams(usize::MAX)
                .max_local_error_reset_streams(None)
                .handshake(stream)
                .await
                .map_err(Error::io)?;
            Ok(Incoming { streams, silence })
        };
        within(self.limit, shake_hands).await.ok_or_else(handshake::late)?
    }
}

impl Incoming {
    /// Hands over each request as it comes, until the connection ends. `take` must not block.
    pub async fn serve(self, mut take: impl FnMut(Exchange)) {
        let Self { mut streams, mut silence } = self;
        let connection = Connection::new(IDLE_LIMIT);
        let accept_all = async {
            while let Some(Ok((request, mut response))) = streams.accept().await {
                // This fails only for a request that has been given up already.
                if let Ok(sender) = response.send_response(http::Response::new(()), false) {
                    take(Exchange::accepted(sender, request.into_body(), connection.clone()));
                }
            }
        };
        let cause = tokio::select! {
            () = accept_all => Disconnect::Closed,
            () = async { while silence.tick().await < connection.patience() {} } => {
                Disconnect::Silent
            }
            cause = connection.ended() => cause,
        };
        connection.end(cause);
    }
}
