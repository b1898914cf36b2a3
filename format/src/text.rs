//! Bytes that know what follows them in their buffer.
//!
//! Records are often a few bytes long, and a branch on their length is mispredicted half the time.
//! With bytes to spare after it, a short record is searched, hashed or copied by one fixed load.

use std::ops::{Deref, Range};

use bstr::{BStr, ByteSlice};

use crate::simd::{Lanes, lanes, prelude::*};

#[derive(Clone, Copy)]
pub struct Text<'a> {
    /// The text, and whatever comes after it.
    onward: &'a [u8],
    len: usize,
}

impl<'a> Text<'a> {
    /// The longest text that [`Self::packed`] takes.
    pub const PACKED_BYTES: usize = 15;

    #[inline(always)]
    pub fn within(buffer: &'a [u8], place: Range<usize>) -> Self {
        Self { onward: &buffer[place.start..], len: place.end - place.start }
    }

    #[inline(always)]
    pub fn part(self, place: Range<usize>) -> Self {
        Self::within(self.onward, place)
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.onward[..self.len]
    }

    /// The 16 bytes from `from` on. Those past the end of the text mean nothing.
    #[inline(always)]
    pub fn lanes(self, from: usize) -> Lanes {
        let rest = &self.onward[from..];
        match rest.first_chunk() {
            Some(bytes) => lanes(*bytes),
            None => lanes(padded_with_zeros(rest).to_le_bytes()),
        }
    }

    /// The text with what follows it, if `N` bytes hold the text and the buffer has that many.
    #[inline(always)]
    pub fn padded<const N: usize>(self) -> Option<&'a [u8; N]> {
        self.onward.first_chunk().filter(|_| self.len <= N)
    }

    /// The first 16 bytes as a little-endian integer. Those past the end of the text mean nothing.
    #[inline(always)]
    fn word(self) -> u128 {
        match self.onward.first_chunk() {
            Some(bytes) => u128::from_le_bytes(*bytes),
            None => padded_with_zeros(self.onward),
        }
    }

    /// The text and all that follows it, if `terminator` follows first. Otherwise the text alone.
    #[inline(always)]
    pub fn onward_from(self, terminator: u8) -> &'a [u8] {
        if self.onward.get(self.len) == Some(&terminator) { self.onward } else { self.bytes() }
    }

    /// A short text as one little-endian integer: its bytes, zeros, and on top its length plus 1.
    #[inline(always)]
    pub fn packed(self) -> Option<u128> {
        const MASKS: [u128; 16] = {
            let (mut masks, mut len) = ([0; 16], 0);
            while len < 16 {
                masks[len] = (1 << (8 * len)) - 1;
                len += 1;
            }
            masks
        };
        let mask = MASKS.get(self.len)?;
        Some(self.word() & mask | (self.len as u128 + 1) << 120)
    }

    /// The value of a text of 1 to 16 digits.
    #[inline(always)]
    pub fn digits(self) -> Option<u64> {
        let (count, value) = self.leading_digits();
        (count == self.len && count > 0).then_some(value)
    }

    /// How many digits start the text, up to 16, and their value.
    #[inline(always)]
    pub fn leading_digits(self) -> (usize, u64) {
        let count = (digit_marks(self.lanes(0)).trailing_ones() as usize).min(self.len);
        // Each shift leaves the wanted digits at the top, after zeros.
        let first = self.word() as u64;
        if count <= 8 {
            return (count, join_digits(first.unbounded_shl(64 - 8 * count as u32)));
        }
        let last = self.onward[..count].last_chunk().map_or(0, |last| u64::from_le_bytes(*last));
        (count, join_digits(first << (128 - 8 * count)) * 100_000_000 + join_digits(last))
    }

    /// The first of `separators` at or after `from`, or the text's length.
    ///
    /// Fields are short, so this inlined search beats a call of `memchr`.
    #[inline(always)]
    pub fn field_end<const N: usize>(self, from: usize, separators: [u8; N]) -> usize {
        let step = (marks(self.lanes(from), separators) | 1 << 16).trailing_zeros() as usize;
        if step < 16 || from + step >= self.len {
            return (from + step).min(self.len);
        }
        self.long_field_end(from + step, separators)
    }

    /// Takes 64 bytes at a time, so that the number of steps is seldom mispredicted.
    #[inline]
    fn long_field_end<const N: usize>(self, mut from: usize, separators: [u8; N]) -> usize {
        while let Some(bytes) = self.onward[from..].first_chunk::<64>() {
            let found = wide_marks(bytes, separators);
            from += found.trailing_zeros() as usize;
            if found != 0 || from >= self.len {
                return from.min(self.len);
            }
        }
        let rest = &self.bytes()[from..];
        from + rest.iter().position(|byte| separators.contains(byte)).unwrap_or(rest.len())
    }

    /// The field after `skipped` others, if there are that many.
    #[inline(always)]
    pub fn field(self, skipped: usize, separator: u8) -> Option<Self> {
        let start = self.field_start(skipped, separator)?;
        Some(self.part(start..self.field_end(start, [separator])))
    }

    #[inline(always)]
    pub fn field_start(self, skipped: usize, separator: u8) -> Option<usize> {
        let (mut start, mut skipped) = (0, skipped);
        // One look at many bytes passes several fields, whatever their lengths.
        if skipped > 1
            && let Some(bytes) = self.onward.first_chunk()
        {
            let mut ends = wide_marks(bytes, [separator]);
            while skipped > 0 && ends != 0 {
                start = ends.trailing_zeros() as usize + 1;
                ends &= ends - 1;
                skipped -= 1;
            }
            if start > self.len {
                return None;
            }
        }
        for _ in 0..skipped {
            start = Some(self.field_end(start, [separator]) + 1).filter(|&at| at <= self.len)?;
        }
        Some(start)
    }

    /// Copies the text to the start of `to`, and may overwrite a few bytes after it.
    #[inline(always)]
    pub fn copy_to(self, to: &mut [u8]) {
        if !self.copy_in_one_step::<32>(to) && !self.copy_in_one_step::<112>(to) {
            to[..self.len].copy_from_slice(&self);
        }
    }

    /// False unless `N` bytes hold the text, and both sides have that many.
    #[inline(always)]
    fn copy_in_one_step<const N: usize>(self, to: &mut [u8]) -> bool {
        if let Some(from) = self.padded::<N>()
            && let Some(to) = to.first_chunk_mut()
        {
            *to = *from;
            return true;
        }
        false
    }
}

/// At most 16 bytes as a little-endian integer. Were this inlined, or an array returned, the
/// compiler would load the usual case byte by byte too.
#[cold]
#[inline(never)]
pub(crate) fn padded_with_zeros(bytes: &[u8]) -> u128 {
    let mut padded = [0; 16];
    padded[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(padded)
}

/// One bit for each of `lanes` that is among `bytes`.
#[inline(always)]
fn marks<const N: usize>(lanes: Lanes, bytes: [u8; N]) -> u32 {
    let mut marks = lanes.simd_eq(bytes[0]);
    for &byte in &bytes[1..] {
        marks |= lanes.simd_eq(byte);
    }
    marks.to_bitmask() as u32
}

#[inline(always)]
fn wide_marks<const N: usize>(bytes: &[u8; 64], separators: [u8; N]) -> u64 {
    let mut found = 0;
    for (number, bytes) in bytes.as_chunks().0.iter().enumerate() {
        found |= u64::from(marks(lanes(*bytes), separators)) << (16 * number);
    }
    found
}

/// The value of eight digits or zero bytes, which are joined in pairs, fours and eights.
#[inline(always)]
fn join_digits(digits: u64) -> u64 {
    let values = digits & 0x0f0f_0f0f_0f0f_0f0f;
    let pairs = (values.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// One bit for each of `lanes` that is a digit.
#[inline(always)]
pub(crate) fn digit_marks(lanes: Lanes) -> u32 {
    (lanes ^ b'0').simd_le(9).to_bitmask() as u32
}

impl<'a> From<&'a [u8]> for Text<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { onward: bytes, len: bytes.len() }
    }
}

impl<'a> From<&'a Vec<u8>> for Text<'a> {
    #[inline(always)]
    fn from(bytes: &'a Vec<u8>) -> Self {
        bytes.as_slice().into()
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        self.bytes()
    }
}

/// As much of a text as a message shows.
pub fn excerpt(text: &[u8]) -> &BStr {
    text[..text.len().min(60)].as_bstr()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_follows_a_text_changes_no_result() {
        let buffer = b"/:\xfa9876543210123456789\tabcdefghijklmnopqrstuvwxyz\t\0\0ABCDEFGHIJ";
        let buffer = &[&buffer[..], &[b'x'; 150], buffer].concat();
        for start in 0..buffer.len() {
            for end in start..=buffer.len() {
                let (text, alone) = (Text::within(buffer, start..end), &buffer[start..end]);
                assert_eq!(text.packed(), Text::from(alone).packed());
                let count = alone.iter().take(16).take_while(|byte| byte.is_ascii_digit()).count();
                let leading = String::from_utf8_lossy(&alone[..count]).parse().unwrap_or(0);
                assert_eq!(text.leading_digits(), (count, leading));
                let is_short_number = alone.len() <= 16 && alone.iter().all(u8::is_ascii_digit);
                let number = String::from_utf8_lossy(alone).parse().ok();
                assert_eq!(text.digits(), number.filter(|_| is_short_number));
                for separator in [b'\t', 0] {
                    let found = alone.iter().position(|&byte| byte == separator);
                    assert_eq!(text.field_end(0, [separator]), found.unwrap_or(alone.len()));
                    for skipped in 0..4 {
                        let field = alone.split(|&byte| byte == separator).nth(skipped);
                        assert_eq!(text.field(skipped, separator).map(Text::bytes), field);
                    }
                }
                let mut copy = [0xff; 320];
                text.copy_to(&mut copy);
                assert_eq!(&copy[..alone.len()], alone);
            }
        }
    }
}
