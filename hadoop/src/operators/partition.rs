//! The hashes by which Hadoop assigns a key to a reducer.

use bstr::ByteSlice;
use plimsoll_common::{hadoop, keys::Span};
use plimsoll_engine::keys::Cutter;
use plimsoll_format::{simd::prelude::*, text::Text};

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
    pub fn partition(&mut self, key: Text<'_>, partitions: u32) -> u32 {
        let hash = match self {
            Self::Text => hash_bytes(1, key),
            Self::Long => key.iter().fold(0, |low: u32, digit| {
                low.wrapping_mul(10).wrapping_add(u32::from(digit & 0xf))
            }),
            Self::String => utf16(&key).fold(0, |hash, unit| step(hash, unit.into())),
            Self::Fields(cutter, spans) => {
                // Hadoop goes through a Java string, which replaces what is not UTF-8.
                let key = key.to_str_lossy();
                cutter.start();
                spans
                    .iter()
                    .fold(0, |hash, span| hash_bytes(hash, cutter.cut(key.as_bytes().into(), span)))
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

/// [`step`] for each of Java's signed bytes, sixteen at a time so that no loop ends with the key.
#[inline(always)]
fn hash_bytes(mut hash: u32, bytes: Text<'_>) -> u32 {
    // For `count` bytes, the weight of each lane: falling powers of 31, and then zeros.
    const WEIGHTS: [u32; 33] = {
        let (mut weights, mut power) = ([0; 33], 0);
        while power <= 16 {
            weights[16 - power] = 31u32.wrapping_pow(power as u32);
            power += 1;
        }
        weights
    };
    for from in (0..bytes.len()).step_by(16) {
        let weights = &WEIGHTS[16 - (bytes.len() - from).min(16)..][..17];
        let terms = bytes.lanes(from).to_array().into_iter().zip(&weights[1..]);
        hash = terms.fold(hash.wrapping_mul(weights[0]), |sum, (byte, weight)| {
            sum.wrapping_add(weight.wrapping_mul(byte as i8 as u32))
        });
    }
    hash
}

#[inline]
fn step(hash: u32, value: u32) -> u32 {
    hash.wrapping_mul(31).wrapping_add(value)
}
