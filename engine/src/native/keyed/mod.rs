//! The operators of `dedup`, `shuf` and `join`, which meet in [keyed parts](plimsoll_common::keyed).
//!
//! ```text
//! shuf    store -> scatter, sort
//! dedup   store -> number, sort, list repeats -> sort the list -> drop the listed from the store
//! join    store each side -> forward, sort, join
//! ```

mod copies;
mod group;
mod join;
mod load;
mod numbered;
mod objects;
mod part;
mod repeats;
mod store;

pub(super) use self::{group::Group, join::Join, load::Load, repeats::ListRepeats, store::Store};
