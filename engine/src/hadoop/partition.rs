//! The hashes by which Hadoop assigns a key to a reducer.

use bstr::ByteSlice;
use plimsoll_common::{hadoop, keys::Span};

use crate::keys::Cutter;

pub(super) enum Partitioner {
    Text,
    Long,
    String,
    Fields(Cutter, Vec<Span>),
}

impl Partitioner {
    pub fn new(spec: &hadoop::Partitioner) -> Self {
        match spec {
            hadoop::Partitioner::Text => Self::Text,
            hadoop::Partitioner::Long => Self::Long,
            hadoop::Partitioner::String => Self::String,
            hadoop::Partitioner::Fields(spec) => {
                Self::Fields(Cutter::new(&spec.fields), spec.keys.iter().map(|k| k.span).collect())
            }
        }
    }

    #[inline]
    pub fn partition(&mut self, key: &[u8], partitions: u32) -> u32 {
        let hash = match self {
            Self::Text => hash_bytes(1, key),
            Self::Long => key.iter().fold(0, |low: u32, digit| {
                low.wrapping_mul(10).wrapping_add(u32::from(digit & 0xf))
            }),
            Self::String => utf16(key).fold(0, |hash, unit| step(hash, unit.into())),
            Self::Fields(cutter, spans) => {
                // Hadoop goes through a Java string, which replaces what is not UTF-8.
                let key = key.to_str_lossy();
                cutter.start();
                spans
                    .iter()
                    .fold(0, |hash, span| hash_bytes(hash, cutter.cut(key.as_bytes(), span)))
            }
        };
        (hash & 0x7fff_ffff) % partitions
    }
}

/// The units of the Java string that the bytes decode to.
pub(super) fn utf16(text: &[u8]) -> impl Iterator<Item = u16> {
    text.chars().flat_map(|character| {
        let mut units = [0; 2];
        let length = character.encode_utf16(&mut units).len();
        units.into_iter().take(length)
    })
}

/// Java's bytes are signed.
#[inline]
fn hash_bytes(start: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(start, |hash, &byte| step(hash, byte as i8 as u32))
}

#[inline]
fn step(hash: u32, value: u32) -> u32 {
    hash.wrapping_mul(31).wrapping_add(value)
}
