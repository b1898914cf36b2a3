//! Memory that is counted before it is used.
//!
//! A [`Pool`] keeps a [`Ledger`] against three watermarks. A task gets a [`Budget`] from it when
//! admitted, and takes every large [`Buffer`] from that. Everything is returned when dropped.

mod budget;
mod ledger;
mod pool;
mod region;

pub use budget::{Budget, Buffer, Lease};
pub use ledger::Ledger;
pub use pool::{Pool, Reservation};
pub use region::mapped_bytes;
