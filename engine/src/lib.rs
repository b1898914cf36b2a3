//! What happens inside one task: reading records, keying, sorting, merging and running programs.
//!
//! Everything here is synchronous and knows nothing of networks or scheduling.

pub mod codec;
pub mod decimal;
pub mod input;
pub mod keys;
pub mod memory;
mod platform;
pub mod program;
mod bytes;
pub mod keyer;
pub mod map;
pub mod merge;
pub mod output;
pub mod record;
pub mod reduce;
pub mod run;
pub mod sort;
pub mod task;
