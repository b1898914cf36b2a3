//! Finding record ends 64 bytes at a time, as bits of a mask.
//!
//! Records are often shorter than a vector, and then one `memchr` call each costs more than the
//! search itself.

use wide::u8x16;

const LANES: usize = 64;

#[inline(always)]
fn mask_of(lanes: &[u8; LANES], byte: u8) -> u64 {
    let (vectors, _) = lanes.as_chunks::<16>();
    let mask = |at: usize| {
        u64::from(u8x16::from_array(vectors[at]).simd_eq(u8x16::splat(byte)).to_bitmask())
            << (16 * at)
    };
    mask(0) | mask(1) | mask(2) | mask(3)
}

/// Visits each position that `mask` marks, until `visit` returns false.
#[inline(always)]
fn marked(
    bytes: &[u8],
    mut mask: impl FnMut(&[u8; LANES]) -> u64,
    mut visit: impl FnMut(usize) -> bool,
) {
    let mut padded = [0; LANES];
    let mut base = 0;
    while base < bytes.len() {
        let rest = &bytes[base..];
        let (lanes, valid) = match rest.first_chunk() {
            Some(lanes) => (lanes, u64::MAX),
            None => {
                padded[..rest.len()].copy_from_slice(rest);
                (&padded, (1 << rest.len()) - 1)
            }
        };
        let mut bits = mask(lanes) & valid;
        while bits != 0 {
            if !visit(base + bits.trailing_zeros() as usize) {
                return;
            }
            bits &= bits - 1;
        }
        base += LANES;
    }
}

#[inline(always)]
pub(super) fn positions(bytes: &[u8], byte: u8, visit: impl FnMut(usize) -> bool) {
    marked(bytes, |lanes| mask_of(lanes, byte), visit);
}

/// Visits each LF outside quotes. A quote opens only at the start of a field: `5" disk` has none.
#[inline(always)]
pub(super) fn csv_line_ends(bytes: &[u8], separator: u8, visit: impl FnMut(usize) -> bool) {
    // What the lanes before these ended with: all ones inside quotes, and 1 if a quote may open.
    let (mut was_inside, mut may_open) = (0u64, 1u64);
    let mask = |lanes: &[u8; LANES]| {
        let line_ends = mask_of(lanes, b'\n');
        let field_ends = line_ends | mask_of(lanes, separator);
        let mut quotes = mask_of(lanes, b'"');
        loop {
            let inside = running_parity(quotes) ^ was_inside;
            // A doubled quote closes and at once reopens.
            let openers = field_ends | quotes;
            let strays = quotes & inside & !(openers << 1 | may_open);
            if strays == 0 {
                (was_inside, may_open) = ((inside >> 63).wrapping_neg(), openers >> 63);
                return line_ends & !inside;
            }
            quotes ^= 1 << strays.trailing_zeros();
        }
    };
    marked(bytes, mask, visit);
}

/// Bit `n` tells whether bits `0..=n` hold an odd number of ones.
#[inline(always)]
fn running_parity(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

pub(super) fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
