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
