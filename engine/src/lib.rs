//! What happens inside one task: mapping, keying, sorting, merging and reducing.
//!
//! Everything here is synchronous and knows nothing of networks or scheduling.

mod bytes;
pub mod decimal;
mod hadoop;
pub mod keyer;
pub mod keys;
pub mod map;
pub mod merge;
pub mod output;
pub mod record;
pub mod reduce;
pub mod run;
pub mod sort;
pub mod task;
