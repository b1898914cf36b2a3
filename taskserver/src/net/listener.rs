//! Accepts connections, and hands each request to a task of the runtime.

use std::{sync::Arc, thread, time::Duration};

use plimsoll_common::Result;
use plimsoll_wire::{
    runtime,
    transport::{Acceptor, Secret},
};
use tokio::{net::TcpListener, sync::Semaphore};

use super::requests::TaskPort;
use crate::Server;

/// Strangers can hold no more connections than this, each only until its handshake's deadline.
const MAX_HANDSHAKES: usize = 256;
/// Accepting fails while descriptors are short, and would otherwise spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

impl Server {
    /// Serves the task port, on threads of its own, for as long as the process lives.
    pub fn listen(&self, listener: std::net::TcpListener, secret: &Secret) -> Result<()> {
        let runtime = runtime::handle()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        let accepting =
            accept_all(listener, Acceptor::new(secret), TaskPort::new(self.0.clone(), secret));
        thread::Builder::new().name("task port".into()).spawn(|| runtime.block_on(accepting))?;
        Ok(())
    }
}

async fn accept_all(listener: TcpListener, acceptor: Acceptor, port: Arc<TaskPort>) {
    let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let Ok(handshake) = handshakes.clone().try_acquire_owned() else { continue };
        let (acceptor, port) = (acceptor.clone(), port.clone());
        tokio::spawn(async move {
            let accepted = acceptor.accept(socket).await;
            drop(handshake);
            match accepted {
                Ok(incoming) => {
                    let answer = |exchange| drop(tokio::spawn(port.clone().answer(exchange)));
                    incoming.serve(answer).await;
                }
                Err(error) => tracing::info!(%peer, %error, "refused a connection"),
            }
        });
    }
}
