//! The operators of [chains of calls](plimsoll_common::calls), which the Python and Rust APIs write.

mod chain_run;
mod connection;
mod join;
mod key;
mod map;
mod reduce;
mod source;
mod stored;

pub(super) use self::{key::ByEntries, map::Calls, reduce::Groups};
