//! Bytes in their own order: the text and a 0, with its own 0 and 1 written as `1 1` and `1 2`.

use wide::u8x16;

#[inline]
pub(crate) fn encode(text: &[u8], out: &mut Vec<u8>) {
    if needs_escapes(text) {
        escape(text, out);
    } else {
        out.extend_from_slice(text);
    }
    out.push(0);
}

#[inline]
fn needs_escapes(text: &[u8]) -> bool {
    let Some(last) = text.last_chunk() else { return text.iter().any(|&byte| byte <= 1) };
    let chunks = text.as_chunks().0.iter();
    let least =
        chunks.fold(u8x16::from_array(*last), |least, chunk| least.min(u8x16::from_array(*chunk)));
    least.min(u8x16::splat(1)).simd_eq(least).to_bitmask() != 0
}

#[cold]
fn escape(text: &[u8], out: &mut Vec<u8>) {
    for &byte in text {
        match byte {
            0 | 1 => out.extend_from_slice(&[1, byte + 1]),
            _ => out.push(byte),
        }
    }
}
