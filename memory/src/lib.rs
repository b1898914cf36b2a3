//! Memory that is counted before it is used.
//!
//! A [`Pool`] keeps a [`Ledger`] against three watermarks. A task gets a [`Budget`] from it when
//! admitted, and takes every large [`Buffer`] from that. Everything is returned when dropped.
//! A [`Spool`] keeps bytes in a pool while that has room, and otherwise in a [`ScratchFolder`].
//!
//! ```
//! use plimsoll_memory::{Budget, Pool};
//!
//! let pool = Pool::with_max("buf", 1 << 20);
//! let budget = Budget::new(pool.reservation());
//! let buffer = budget.buffer(768 << 10)?;
//! assert!(budget.buffer(768 << 10).is_err());
//!
//! drop(buffer);
//! assert!(budget.buffer(768 << 10).is_ok());
//! # Ok::<(), plimsoll_common::Error>(())
//! ```

mod budget;
mod disk;
mod folder;
mod ledger;
mod platform;
mod pool;
mod region;
mod segments;
mod spool;

pub use budget::{Budget, Buffer, Lease, memory_advice};
pub use disk::Disk;
pub use folder::{ScratchFolder, is_at, sweep};
pub use ledger::Ledger;
pub use pool::{Pool, Reservation};
pub use region::mapped_bytes;
pub use spool::{Spool, SpoolWriter, Spooler};
