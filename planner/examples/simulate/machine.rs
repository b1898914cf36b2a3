//! The hardware of a pretend node, and how long work takes on it.

use plimsoll_common::ids::NodeId;
use rand::{Rng, rngs::SmallRng};

const MB: f64 = 1e6;
/// What the slowest core maps and sorts in a second, and what it merges.
pub const MAP_RATE: f64 = 100.0 * MB;
pub const MERGE_RATE: f64 = 200.0 * MB;
/// A node has this much of each for every core, reading and writing together.
const DISK_RATE_PER_CORE: f64 = 300.0 * MB;
/// In each direction. For 16 cores it is about 25 Gbit/s.
const NETWORK_RATE_PER_CORE: f64 = 200.0 * MB;

#[derive(Clone, Copy)]
pub struct Machine {
    pub id: NodeId,
    pub cores: u32,
    /// Against the slowest.
    pub speed: f64,
    pub disk: Device,
    pub incoming: Device,
    pub outgoing: Device,
}

/// A disk or one direction of a link. It serves requests in the order that they come.
#[derive(Clone, Copy)]
pub struct Device {
    pub rate: f64,
    busy_until: f64,
}

impl Device {
    /// Returns when the bytes will have passed.
    pub fn transfer(&mut self, now: f64, bytes: u64) -> f64 {
        self.busy_until = self.busy_until.max(now) + bytes as f64 / self.rate;
        self.busy_until
    }
}

impl Machine {
    pub fn random(random: &mut SmallRng) -> Self {
        let cores = 4 << random.random_range(0..4);
        let device =
            |rate_per_core| Device { rate: f64::from(cores) * rate_per_core, busy_until: 0.0 };
        Self {
            id: NodeId(0),
            cores,
            speed: random.random_range(1.0..2.0),
            disk: device(DISK_RATE_PER_CORE),
            incoming: device(NETWORK_RATE_PER_CORE),
            outgoing: device(NETWORK_RATE_PER_CORE),
        }
    }
}

/// The least time in which all machines together could take `bytes` through one pass.
pub fn ideal_seconds(machines: &[Machine], bytes: u64, is_map: bool) -> f64 {
    let total = |rate: fn(&Machine) -> f64| machines.iter().map(rate).sum::<f64>();
    let cores = total(|machine| f64::from(machine.cores) * machine.speed);
    let computing = cores * if is_map { MAP_RATE } else { MERGE_RATE };
    // Every byte is read once and written once.
    let disks = total(|machine| machine.disk.rate) / 2.0;
    let network = if is_map { f64::INFINITY } else { total(|machine| machine.incoming.rate) };
    bytes as f64 / computing.min(disks).min(network)
}
