//! The reduce side: a [`Reducer`] turns the records of one partition into one part.

mod partition;
mod reducers;

pub use partition::Partition;
pub use reducers::{Reducer, reducer_for};
