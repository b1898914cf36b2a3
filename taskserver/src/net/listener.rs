//! The server's end of the task port: one thread for each connection.

use std::{
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use plimsoll_common::{Error, Result, io::ReadAt};

use super::{
    Peers,
    host::RemoteHost,
    peers::IDLE_LIMIT,
    protocol::{Call, Request, send_data},
};
use crate::{
    Server,
    session::{Ending, Session},
    transport::{Acceptor, Dialer, Secret},
};

/// Strangers can hold no more threads than this, each only until its handshake's deadline.
const MAX_HANDSHAKES: usize = 256;
/// Accepting fails while descriptors are short, and would otherwise spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

struct Port {
    server: Server,
    acceptor: Acceptor,
    dialer: Dialer,
    handshakes: AtomicUsize,
}

impl Server {
    /// Serves the task port, on threads of its own, for as long as the process lives.
    pub fn listen(&self, listener: TcpListener, secret: &Secret) -> Result<()> {
        let port = Arc::new(Port {
            server: self.clone(),
            acceptor: Acceptor::new(secret),
            dialer: Dialer::new(secret),
            handshakes: AtomicUsize::new(0),
        });
        thread::Builder::new().name("task port".into()).spawn(move || {
            for socket in listener.incoming() {
                if socket.and_then(|socket| port.start(socket)).is_err() {
                    thread::sleep(ACCEPT_PAUSE);
                }
            }
        })?;
        Ok(())
    }
}

impl Port {
    fn start(self: &Arc<Self>, socket: TcpStream) -> std::io::Result<()> {
        if self.handshakes.load(Relaxed) >= MAX_HANDSHAKES {
            return Ok(());
        }
        self.handshakes.fetch_add(1, Relaxed);
        let port = self.clone();
        let spawned = thread::Builder::new().spawn(move || {
            let peer = socket.peer_addr().ok().map(tracing::field::display);
            let accepted = port.acceptor.accept(socket);
            port.handshakes.fetch_sub(1, Relaxed);
            match accepted {
                Ok(channel) => port.converse(&RemoteHost(Arc::new(Mutex::new(channel)))),
                Err(error) => tracing::info!(peer, %error, "refused a connection"),
            }
        });
        spawned.map(drop).inspect_err(|_| {
            self.handshakes.fetch_sub(1, Relaxed);
        })
    }

    fn converse(&self, planner: &RemoteHost) {
        let mut opened = None;
        let mut buffer = Vec::new();
        let error = loop {
            if let Err(error) = self.answer(planner, &mut opened, &mut buffer) {
                break error;
            }
        };
        if let Some((session, _)) = opened.filter(|(session, _)| session.is_open()) {
            tracing::info!(job = %session.job, %error, "the planner is gone");
            session.close(Ending::Suspended);
        }
    }

    fn answer(
        &self,
        planner: &RemoteHost,
        opened: &mut Option<(Arc<Session>, Duration)>,
        buffer: &mut Vec<u8>,
    ) -> Result<()> {
        let (node, channel) = (&self.server.0, &planner.0);
        channel.lock().set_timeout(Some(opened.as_ref().map_or(IDLE_LIMIT, |(_, wait)| *wait)));
        let (request, _) = channel.lock().receive()?;
        let find = |token| {
            let found = node.live_sessions().into_iter().find(|session| session.token == token);
            found.ok_or_else(|| Error::io("the server has closed the job, or has restarted"))
        };
        match request {
            Request::Status => channel.lock().send(&node.status(), &[]),
            Request::Open { job, patience } => {
                let peers = Peers::new(self.dialer.clone(), patience);
                let token = Session::open(node, *job, planner, Some(peers)).map(|session| {
                    let token = session.token;
                    opened
                        .replace((session, patience))
                        .inspect(|(earlier, _)| earlier.close(Ending::Suspended));
                    token
                });
                channel.lock().send(&Call::Opened(token), &[])
            }
            Request::Control { session, control } => {
                let reply = find(session).and_then(|session| session.control(control));
                channel.lock().send(&reply, &[])
            }
            Request::Task { session, task } => {
                let session = find(session);
                // The planner's own output may hold a task up for any time. If the planner is gone,
                // the end of its session closes this connection.
                channel.lock().set_timeout(session.as_ref().map_or(Some(IDLE_LIMIT), |_| None));
                let closer = channel.lock().closer();
                let result = session.and_then(|session| {
                    session.connections.lock().insert(task.attempt, closer);
                    let result = session.run(&task, planner);
                    session.connections.lock().remove(&task.attempt);
                    result
                });
                channel.lock().send(&Call::Finished(Box::new(result)), &[])
            }
            Request::ReadRun { job, run, span } => {
                let sessions = node.live_sessions();
                let mut holders = sessions.iter().filter(|session| session.job == job);
                let spool = holders.find_map(|session| session.runs.get(run).ok());
                let data = spool.as_deref().map(|spool| spool as &dyn ReadAt);
                let data = data.ok_or_else(|| Error::io("its node no longer has it"));
                send_data(&mut channel.lock(), data, span, buffer)
            }
        }
    }
}
