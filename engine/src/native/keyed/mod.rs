//! The operators of `dedup`, `shuf` and `join`, which meet in [keyed parts](plimsoll_common::keyed).
//!
//! ```text
//! shuf    store -> scatter, sort
//! dedup   store -> number, sort, list repeats -> sort the list -> drop the listed from the store
//! join    store each side -> forward, sort, join
//! ```
//!
//! Where `dedup`'s keys fit in memory, [sets](key_set) find the repeats in place of the first sort.

mod compare;
mod copies;
mod entry;
mod group;
mod join;
mod key_set;
mod load;
mod numbered;
mod objects;
mod part;
mod repeats;
mod store;

pub(super) use self::{group::Group, join::Join, load::Load, repeats::ListRepeats, store::Store};
