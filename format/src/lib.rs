//! Bytes to records and back: codecs, framing, and finding where an input can be split.

pub mod codec;
pub mod input;
pub mod text;
