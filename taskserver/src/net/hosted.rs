//! The session of a planner on another machine, which outlives that planner's connection.
//!
//! Without a planner, the session's tasks soon stop, as others may want the cores. Its runs and
//! finished results stay: briefly if the connection was closed, since a planner that still lives
//! comes back at once, and for long if it fell silent, since that is how a sleeping one looks.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use plimsoll_common::{Result, ids::AttemptId, task::Outcome};
use plimsoll_wire::{
    runtime::within,
    session::CloseReason,
    transport::{Connection, Disconnect},
};
use tokio::sync::{Notify, watch};

use super::requests::on_own_thread;
use crate::session::JobSession;

/// How long tasks go on after the planner's connection was closed.
const RECONNECT_GRACE: Duration = Duration::from_secs(1);
/// Enough for a night.
const LONGEST_SLEEP: Duration = Duration::from_secs(12 * 60 * 60);

/// Empty while the attempt runs.
type ResultSlot = watch::Sender<Option<Result<Outcome>>>;

pub(super) struct HostedSession {
    pub session: Arc<JobSession>,
    /// The latest on which the planner has named the session.
    connection: watch::Sender<Connection>,
    /// How long the planner may be silent.
    patience: Duration,
    /// Kept until the planner is known to have them.
    results: Mutex<HashMap<AttemptId, ResultSlot>>,
    closed: Notify,
}

impl HostedSession {
    pub fn new(session: Arc<JobSession>, connection: Connection, patience: Duration) -> Self {
        connection.set_patience(patience);
        let connection = watch::Sender::new(connection);
        Self { session, connection, patience, results: Mutex::default(), closed: Notify::new() }
    }

    pub fn attach(&self, connection: &Connection) {
        self.connection.send_if_modified(|current| {
            if !connection.is_newer_than(current) {
                return false;
            }
            connection.set_patience(self.patience);
            // Tasks that still wait on the old one would wait for nothing.
            std::mem::replace(current, connection.clone()).end(Disconnect::Closed);
            true
        });
    }

    pub fn is_connected(&self) -> bool {
        self.connection.borrow().disconnect().is_none()
    }

    /// Where the attempt's result is or will be, and whether the attempt is still to be started.
    pub fn result_of(&self, attempt: AttemptId) -> (ResultSlot, bool) {
        let mut results = self.results.lock();
        let is_new = !results.contains_key(&attempt);
        (results.entry(attempt).or_insert_with(|| ResultSlot::new(None)).clone(), is_new)
    }

    pub fn forget_result(&self, attempt: AttemptId) {
        self.results.lock().remove(&attempt);
    }

    /// It blocks until the tasks have stopped.
    pub fn close(&self, reason: CloseReason) {
        self.session.close(reason);
        self.notice_if_closed();
    }

    pub fn notice_if_closed(&self) {
        if !self.session.is_open() {
            self.closed.notify_one();
        }
    }

    /// Returns once the session is closed.
    pub async fn keep_for_planner(&self) {
        tokio::select! {
            () = self.closed.notified() => return,
            () = self.until_planner_is_gone() => {}
        }
        tracing::info!(job = %self.session.short_id, "the planner is gone");
        self.in_background(|session| session.close(CloseReason::Suspended)).await;
    }

    async fn until_planner_is_gone(&self) {
        let mut connections = self.connection.subscribe();
        loop {
            let connection = connections.borrow_and_update().clone();
            let cause = connection.ended().await;
            let (grace, wait) = match cause {
                Disconnect::Closed => (RECONNECT_GRACE, self.patience),
                Disconnect::Silent => (Duration::ZERO, LONGEST_SLEEP),
            };
            if within(grace, connections.changed()).await.is_some() {
                continue;
            }
            tracing::info!(job = %self.session.short_id, ?cause, "waiting for the planner");
            self.session.pause();
            if cause == Disconnect::Silent {
                tokio::select! {
                    () = self.in_background(|session| session.free_memory_while_paused()) => {}
                    _ = connections.changed() => connections.mark_changed(),
                }
            }
            if within(wait, connections.changed()).await.is_none() {
                return;
            }
            self.session.unpause();
            tracing::info!(job = %self.session.short_id, "the planner is back");
        }
    }

    async fn in_background(&self, work: impl FnOnce(&JobSession) + Send + 'static) {
        let session = self.session.clone();
        let work = move || {
            work(&session);
            Ok(())
        };
        if let Err(error) = on_own_thread("session", work).await {
            tracing::warn!(job = %self.session.short_id, %error, "cannot tend the job");
        }
    }
}
