//! The thread that keeps the ledgers true to the machine: it measures programs, the server itself
//! and the neighbours, and acts on what it finds.

use std::{
    mem,
    sync::{Arc, Weak},
    thread::{self, JoinHandle},
    time::Duration,
};

use plimsoll_common::{
    size::{GIB, MIB},
    status::PoolState,
};
use plimsoll_format::codec::decoder_bytes;
use plimsoll_memory::{Reservation, mapped_bytes};
use plimsoll_worker::Watch;

use crate::{loan::loan_bytes, platform, server::ServerState};

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A program that is being ramped up is judged by measurements this far apart.
const RAMP_PAUSE: Duration = Duration::from_millis(10);
/// About the fastest that one process can fill memory.
const GROWTH_BYTES_PER_SECOND: u64 = 4 * GIB;
const NEIGHBOUR_INTERVAL: Duration = Duration::from_millis(200);
/// A process that merely polls is seldom busy at so many looks in a row.
const BUSY_LOOKS: u32 = 3;
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// After this long without a task, cached buffers and idle guards are let go.
const IDLE_AFTER: Duration = Duration::from_secs(2);
/// A worker that has had no task for this long is ended. A server does not learn when the session
/// that it belongs to is over, but a session ends its own server's workers.
const WORKER_WAIT: Duration = Duration::from_secs(30);
const GUEST_WORKER_WAIT: Duration = Duration::from_secs(600);
/// Stacks and heap that no measurement has seen yet.
const OWN_MARGIN_BYTES: u64 = 2 * MIB;

pub(crate) struct Monitor {
    node: Weak<ServerState>,
    /// The server's memory outside its buffers.
    own: Reservation,
    /// What files in tmpfs hold that ended tasks have written.
    left_files: Reservation,
    activity: Activity,
    next_neighbours: Duration,
    next_probe: Duration,
    last_busy: Duration,
    mover: Option<JoinHandle<()>>,
}

/// What tells a process that works from one that waits, perhaps for another job.
#[derive(Default)]
struct Activity {
    cpu_time: Duration,
    busy_looks: u32,
}

impl Monitor {
    pub fn new(node: &Arc<ServerState>) -> Self {
        let now = node.now();
        let mut own = node.buf.reservation();
        own.set(node.own_bytes() + OWN_MARGIN_BYTES);
        Self {
            node: Arc::downgrade(node),
            own,
            left_files: node.buf.reservation(),
            activity: Activity::default(),
            next_neighbours: now + RAMP_PAUSE,
            next_probe: now + PROBE_INTERVAL,
            last_busy: now,
            mover: None,
        }
    }

    pub fn run(mut self) {
        // A job that is over by then has paid nothing for being watched.
        thread::sleep(RAMP_PAUSE);
        while let Some(node) = self.node.upgrade() {
            let own_bytes = node.own_bytes();
            let paid_by_tasks = mapped_bytes() + decoder_bytes();
            self.own.set(own_bytes.saturating_sub(paid_by_tasks) + OWN_MARGIN_BYTES);
            self.left_files.set(node.tasks.lock().left_bytes());
            let pause = self.watch_programs(&node, own_bytes);
            self.watch_machine(&node);
            lend_to_shm(&node);
            self.relieve_shm(&node);
            let mut tasks = node.tasks.lock();
            match pause {
                Some(pause) => drop(node.tasks_changed.wait_for(&mut tasks, pause)),
                None if tasks.programs.is_empty() => {
                    node.tasks_changed.wait_for(&mut tasks, LONGEST_PAUSE);
                }
                None => {}
            }
        }
    }

    /// Charges each program what it holds, stops tasks if that is too much, and says when to look
    /// again: before the programs could have used up what is left.
    fn watch_programs(&self, node: &ServerState, own_bytes: u64) -> Option<Duration> {
        let watches: Vec<_> = {
            let programs = &node.tasks.lock().programs;
            let each = programs.iter();
            each.map(|(&ticket, (watch, charge))| (ticket, watch.clone(), charge.bytes())).collect()
        };
        let spare_bytes = spare_bytes(node) / watches.len().max(1) as u64;
        let measure =
            |(_, watch, charged): &(_, Watch, u64)| watch.memory_bytes(charged + spare_bytes);
        let measured: Vec<_> = watches.iter().map(measure).collect();
        node.note_measured(own_bytes + measured.iter().sum::<u64>());
        let tasks = &mut *node.tasks.lock();
        let now = node.now();
        for ((ticket, ..), &bytes) in watches.iter().zip(&measured) {
            let charge = tasks.admission.measure(*ticket, bytes, now);
            tasks.programs.entry(*ticket).and_modify(|(_, reservation)| reservation.set(charge));
        }
        if now < self.last_busy + IDLE_AFTER
            || tasks.admission.running() > 0
            || !tasks.idle_workers.is_empty()
        {
            node.read_roster(tasks);
        }
        let longest_wait = if node.is_guest { GUEST_WORKER_WAIT } else { WORKER_WAIT };
        tasks.idle_workers.end_surplus(tasks.admission.capacity.cores, longest_wait, now);
        while tasks.admission.is_pressed(&node.buf.ledger(), now) && tasks.idle_workers.end_oldest()
        {
        }
        while let Some((ticket, reason)) = tasks.admission.victim(&node.buf.ledger(), now) {
            tracing::info!(%reason, "stopping a task");
            if let Some((watch, _)) = tasks.programs.get(&ticket) {
                watch.stop(reason);
            }
        }
        tasks.admission.is_blocked = platform::is_output_full();
        node.publish(tasks);
        if watches.is_empty() {
            return None;
        }
        // One program's workers can fill memory on every core.
        let growers = watches.len().max(tasks.admission.capacity.cores as usize) as u64;
        let seconds =
            node.buf.ledger().room_below_max() as f64 / (GROWTH_BYTES_PER_SECOND * growers) as f64;
        let is_waiting = tasks.admission.waiting(now).is_some();
        let longest = if is_waiting { RAMP_PAUSE } else { LONGEST_PAUSE };
        Some(Duration::from_secs_f64(seconds / 2.0).clamp(SHORTEST_PAUSE, longest))
    }

    /// Notes whether tasks are getting on, and which of the files that they left are gone.
    fn watch_tasks(&mut self, node: &ServerState) {
        let mut tasks = node.tasks.lock();
        tasks.idle_workers.measure();
        tasks.left_files.retain_mut(|(_, file)| file.is_still_held());
        let watches: Vec<_> = tasks.programs.values().map(|(watch, _)| watch.clone()).collect();
        drop(tasks);
        let cpu_time = platform::other_threads_cpu_time();
        let used = cpu_time.saturating_sub(mem::replace(&mut self.activity.cpu_time, cpu_time));
        let is_busy = used > NEIGHBOUR_INTERVAL / 10 || watches.iter().any(Watch::is_busy);
        self.activity.busy_looks = if is_busy { self.activity.busy_looks + 1 } else { 0 };
        if self.activity.busy_looks >= BUSY_LOOKS {
            node.tasks.lock().admission.last_active = node.now();
        }
    }

    fn watch_machine(&mut self, node: &ServerState) {
        let now = node.now();
        if now >= self.next_neighbours {
            self.next_neighbours = now + NEIGHBOUR_INTERVAL;
            self.watch_neighbours(node);
            self.watch_tasks(node);
        }
        if now >= self.next_probe {
            self.next_probe = now + PROBE_INTERVAL;
            node.tasks.lock().roster.renew();
            node.follow_machine();
            // A step that still writes runs soon fills it again.
            node.shm.drop_cache();
        }
        if node.tasks.lock().admission.running() > 0 {
            self.last_busy = now;
        } else if now > self.last_busy + IDLE_AFTER {
            node.buf.drop_cache();
            node.launcher.release_idle();
        }
    }

    fn watch_neighbours(&self, node: &ServerState) {
        let headroom = node.probe.headroom();
        let buf = node.buf.ledger();
        let available = headroom.available_bytes;
        // It takes twice the room to recover, so that the state does not flap.
        let margin = if buf.is_squeezed() { 2 } else { 1 };
        let reachable = available.saturating_add(buf.used() + node.shm.ledger().used());
        let squeezed = headroom.stalled
            || available < buf.marks().low / 4 * margin && reachable < buf.marks().max
            || reachable < buf.marks().low / 4 * (3 + margin);
        node.tasks.lock().admission.capacity.available_bytes = available;
        if squeezed != buf.is_squeezed() {
            tracing::info!(squeezed, available_bytes = available, "other processes' use changed");
            node.buf.set_squeezed(squeezed);
            node.shm.set_squeezed(squeezed);
        }
    }

    /// Runs leave memory when something else needs it. Merely being above the high mark only sends
    /// new runs to disk: moving old ones to make room for them would write as much, and copy more.
    fn relieve_shm(&mut self, node: &Arc<ServerState>) {
        let is_needed = |node: &ServerState| {
            let shm = node.shm.ledger();
            let is_pressed = shm.is_squeezed() || node.buf.ledger().state() == PoolState::Exhausted;
            shm.used() > 0 && (is_pressed || shm.used() > shm.marks().max)
        };
        if !is_needed(node) || self.mover.as_ref().is_some_and(|mover| !mover.is_finished()) {
            return;
        }
        let node = node.clone();
        // Writing may take long, and programs must be watched meanwhile.
        self.mover = thread::Builder::new()
            .spawn(move || {
                for session in node.live_sessions() {
                    let is_above_low = || node.shm.ledger().state() != PoolState::Normal;
                    while (is_needed(&node) || is_above_low())
                        && session.runs.evict_one() == Ok(true)
                    {
                        node.shm.drop_cache();
                    }
                }
            })
            .ok();
    }
}

/// Runs that a smaller loan leaves above the maximum are then moved to disk.
fn lend_to_shm(node: &ServerState) {
    let most_bytes = node.setup.read().settings.max_loan_bytes;
    let bytes = loan_bytes(&node.buf.ledger(), &node.shm.ledger(), most_bytes);
    // A program may take the whole limit, and sooner than runs can leave.
    let has_programs = || node.live_sessions().iter().any(|session| session.runs_programs);
    node.shm.set_loan(if bytes > 0 && has_programs() { 0 } else { bytes });
}

/// What programs can still take before a task must stop.
fn spare_bytes(node: &ServerState) -> u64 {
    let buf = node.buf.ledger();
    match buf.room_below_max() {
        0 => node.tasks.lock().admission.capacity.ram_bytes.saturating_sub(buf.used()),
        room => room,
    }
}
