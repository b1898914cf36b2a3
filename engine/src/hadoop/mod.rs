//! What differs when a job comes from Hadoop Streaming: its records are pairs.
//!
//! A pair passes through the same sorter and merger as any record. Its text is what a reducer
//! reads, and its sort key ends where Hadoop's key does, so the pair can be taken apart again:
//!
//! ```text
//! [partition][comparator's encoding][key][separator][value]
//! |------------- sort key --------------|
//!                                   |-------- text -------|
//! ```

mod aggregate;
mod combine;
mod comparator;
mod keyer;
mod map;
mod pairs;
mod partition;
mod program;
mod reduce;
mod selection;

pub(crate) use self::{
    combine::combine,
    map::{collect, map_only},
    reduce::Reduce,
};
