//! What happens inside one task: mapping, keying, sorting, merging and reducing.
//!
//! [`task::execute`] runs a task with a set of [`operator`]s, such as the [`native`] ones.
//! Everything here is synchronous and knows nothing of networks or scheduling.

pub mod batch;
mod bytes;
pub mod context;
pub mod decimal;
mod digits;
mod key_sampler;
pub mod keyer;
pub mod keys;
pub mod merge;
pub mod native;
pub mod operator;
pub mod output;
mod partial;
pub mod record;
mod rejects;
pub mod run;
pub mod sort;
pub mod task;
pub mod writer;
