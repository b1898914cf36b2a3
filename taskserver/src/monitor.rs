//! The thread that keeps the ledgers true to the machine: it measures programs, the server itself
//! and the neighbours, and acts on what it finds.

use std::{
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

use crate::{
    probe::{Probe, own_memory_bytes},
    server::ServerState,
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A program that is being ramped up is judged by measurements this far apart.
const RAMP_PAUSE: Duration = Duration::from_millis(10);
/// About the fastest that one process can fill memory.
const GROWTH_BYTES_PER_SECOND: u64 = 4 * GIB;
const NEIGHBOUR_INTERVAL: Duration = Duration::from_millis(200);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// After this long without a task, cached buffers and idle guards are let go.
const IDLE_AFTER: Duration = Duration::from_secs(2);
/// Stacks and heap that no measurement has seen yet.
const OWN_MARGIN_BYTES: u64 = 2 * MIB;

pub(crate) struct Monitor {
    node: Weak<ServerState>,
    probe: Probe,
    /// The server's memory outside its buffers.
    own: Reservation,
    next_neighbours: Duration,
    next_probe: Duration,
    last_busy: Duration,
    mover: Option<JoinHandle<()>>,
}

impl Monitor {
    pub fn new(node: &Arc<ServerState>, probe: Probe) -> Self {
        let mut own = node.buf.reservation();
        own.set(own_memory_bytes() + OWN_MARGIN_BYTES);
        Self {
            node: Arc::downgrade(node),
            probe,
            own,
            next_neighbours: RAMP_PAUSE,
            next_probe: PROBE_INTERVAL,
            last_busy: Duration::ZERO,
            mover: None,
        }
    }

    pub fn run(mut self) {
        // A job that is over by then has paid nothing for being watched.
        thread::sleep(RAMP_PAUSE);
        while let Some(node) = self.node.upgrade() {
            let own_bytes = own_memory_bytes();
            let paid_by_tasks = mapped_bytes() + decoder_bytes();
            self.own.set(own_bytes.saturating_sub(paid_by_tasks) + OWN_MARGIN_BYTES);
            let pause = self.watch_programs(&node, own_bytes);
            self.watch_machine(&node);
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
            programs.iter().map(|(&ticket, (watch, _))| (ticket, watch.clone())).collect()
        };
        let measured: Vec<_> = watches.iter().map(|(_, watch)| watch.memory_bytes()).collect();
        node.note_peak(own_bytes + measured.iter().sum::<u64>());
        let tasks = &mut *node.tasks.lock();
        for ((ticket, _), &bytes) in watches.iter().zip(&measured) {
            let charge = tasks.admission.measure(*ticket, bytes, node.now());
            tasks.programs.entry(*ticket).and_modify(|(_, reservation)| reservation.set(charge));
        }
        while let Some((ticket, reason)) = tasks.admission.victim(&node.buf.ledger()) {
            tracing::info!(%reason, "stopping a task");
            if let Some((watch, _)) = tasks.programs.get(&ticket) {
                watch.stop(reason);
            }
        }
        let buf = node.buf.ledger();
        let room = buf.marks().max.saturating_sub(buf.used());
        let growth = GROWTH_BYTES_PER_SECOND * watches.len() as u64;
        let is_waiting = tasks.admission.waiting(node.now()).is_some();
        let longest = if is_waiting { RAMP_PAUSE } else { LONGEST_PAUSE };
        let pause = || Duration::from_secs_f64(room as f64 / growth as f64 / 2.0);
        (growth > 0).then(|| pause().clamp(SHORTEST_PAUSE, longest))
    }

    fn watch_machine(&mut self, node: &ServerState) {
        let now = node.now();
        if now >= self.next_neighbours {
            self.next_neighbours = now + NEIGHBOUR_INTERVAL;
            self.watch_neighbours(node);
        }
        if now >= self.next_probe {
            self.next_probe = now + PROBE_INTERVAL;
            let machine = self.probe.machine();
            let setup = node.setup.read();
            let config = (machine != setup.machine).then(|| setup.config.clone());
            drop(setup);
            if let Some(config) = config {
                let (cores, memory_bytes) = (machine.cores.total, machine.memory.total_bytes);
                match node.configure(config, machine) {
                    Ok(()) => tracing::info!(cores, memory_bytes, "the machine has changed"),
                    Err(error) => tracing::info!(%error, "the config no longer fits the machine"),
                }
            }
        }
        if node.tasks.lock().admission.running() > 0 {
            self.last_busy = now;
        } else if now > self.last_busy + IDLE_AFTER {
            node.buf.drop_cache();
            node.shm.drop_cache();
            node.launcher.release_idle();
        }
    }

    fn watch_neighbours(&self, node: &ServerState) {
        let headroom = self.probe.headroom();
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
