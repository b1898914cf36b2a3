//! Bytes to records and back: codecs, framing, and finding where an input can be split.

pub mod codec;
pub mod input;
pub mod json;
pub mod row;
pub mod simd;
pub mod text;

/// The bytes of a source, decoded or not, read from front to back.
pub type Bytes = Box<dyn std::io::Read + Send>;
