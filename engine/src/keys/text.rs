//! Bytes in their own order: the text and a 0, with its own 0 and 1 written as `1 1` and `1 2`.

use plimsoll_format::{
    simd::{baseline, lanes, prelude::*, u8x32},
    text::Text,
};

use crate::bytes::append_first;

#[inline]
pub fn encode(text: &[u8], out: &mut Vec<u8>) {
    if needs_escapes(text, 1) {
        escape(text, 1, out);
    } else {
        out.extend_from_slice(text);
    }
    out.push(0);
}

/// As [`encode`], without a call or a branch on the length of a short text.
#[inline(always)]
pub(crate) fn encode_padded(text: Text<'_>, out: &mut Vec<u8>) {
    if let Some(bytes) = text.padded() {
        let escaped = u8x32::load_array_ref(baseline(), bytes).simd_le(1).to_bitmask();
        if escaped.trailing_zeros() as usize >= text.len() {
            append_first(out, *bytes, text.len());
            return out.push(0);
        }
    }
    encode(&text, out);
}

#[inline(always)]
pub(super) fn needs_escapes(text: &[u8], escape: u8) -> bool {
    let Some(last) = text.last_chunk() else { return text.iter().any(|&byte| byte <= escape) };
    let chunks = text.as_chunks().0.iter();
    let least = chunks.fold(lanes(*last), |least, chunk| least.min(lanes(*chunk)));
    least.simd_le(escape).any_true()
}

/// Writes each byte up to `escape` as two, of which neither is 0.
pub(super) fn escape(text: &[u8], escape: u8, out: &mut Vec<u8>) {
    let mut end = out.len();
    out.resize(end + 2 * text.len(), 0);
    for &byte in text {
        out[end..end + 2].copy_from_slice(&[byte.max(escape), byte.wrapping_add(1)]);
        end += 1 + usize::from(byte <= escape);
    }
    out.truncate(end);
}
