//! What happens inside one task: reading records, keying, sorting, merging and running programs.
//!
//! Everything here is synchronous and knows nothing of networks or scheduling.

mod bytes;
pub mod codec;
pub mod decimal;
mod hadoop;
pub mod input;
pub mod keyer;
pub mod keys;
pub mod map;
pub mod memory;
pub mod merge;
pub mod output;
mod platform;
pub mod program;
pub mod record;
pub mod reduce;
pub mod run;
pub mod sort;
pub mod task;
pub mod text;
