//! A record on its way into a shuffle: the lengths of its key and its payload, and then both.

use crate::varint;

#[inline(always)]
pub(crate) fn write(key: &[u8], payload: &[u8], out: &mut Vec<u8>) {
    varint::write(key.len() as u64, out);
    varint::write(payload.len() as u64, out);
    out.extend_from_slice(key);
    out.extend_from_slice(payload);
}

/// Takes the first entry off `bytes`, and returns the length of its key and of its payload.
/// `bytes` is left at the key.
#[inline(always)]
pub fn take_lengths(bytes: &mut &[u8]) -> (usize, usize) {
    (varint::take(bytes) as usize, varint::take(bytes) as usize)
}
