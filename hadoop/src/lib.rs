//! Hadoop Streaming on Plimsoll.
//!
//! [`Arguments`] and [`StreamingJob`] turn Streaming's command line into a step, and
//! [`operators()`] makes the engine run that step as Hadoop would.

mod operators;
mod streaming;

pub use operators::operators;
pub use streaming::{Arguments, StreamingJob};
