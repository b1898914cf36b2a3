//! The few byte-level steps that the hot loops share.

use plimsoll_format::{simd::agreement, text::Text};

/// Room after the last byte of a buffer's data, so that a fixed-size load never needs a branch.
pub(crate) const PADDING: usize = 64;

/// Asks for the cache line at `place`, which is read soon.
#[inline(always)]
pub(crate) fn prefetch<T>(place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and changes nothing that the program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch(place.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) place, options(nostack, readonly));
    }
    let _ = place;
}

#[inline(always)]
pub(crate) fn array_at<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..at + N].try_into().expect("the slice has N bytes")
}

#[inline(always)]
pub(crate) fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(array_at(bytes, at))
}

/// The first `count` (at most 7) bytes from `at` as the top of a word. `bytes` must be padded.
#[inline(always)]
pub(crate) fn leading_word(bytes: &[u8], at: usize, count: usize) -> u64 {
    top_bytes(u64::from_be_bytes(array_at(bytes, at)), count)
}

/// Clears all but the first `count` (at most 7) bytes.
#[inline(always)]
pub(crate) fn top_bytes(word: u64, count: usize) -> u64 {
    word & !(u64::MAX >> (8 * count))
}

/// How many of the first `limit` bytes agree. Both slices must be padded past `limit`.
#[inline(always)]
pub(crate) fn common_prefix(a: &[u8], b: &[u8], limit: usize) -> usize {
    let mut at = 0;
    loop {
        let equal = agreement(&array_at(a, at), &array_at(b, at));
        at += equal.trailing_ones() as usize;
        if equal != u32::MAX || at >= limit {
            return at.min(limit);
        }
    }
}

/// How far past the end of a short record [`copy_padded`] and [`common_prefix`] read.
pub(crate) const STEP_BYTES: usize = 32;

/// Copies `count` bytes, and perhaps up to [`PADDING`] more. Both slices must be padded.
#[inline(always)]
pub(crate) fn copy_padded(to: &mut [u8], from: &[u8], count: usize) {
    to[..STEP_BYTES].copy_from_slice(&from[..STEP_BYTES]);
    if count <= STEP_BYTES {
        return;
    }
    if count <= PADDING {
        to[STEP_BYTES..PADDING].copy_from_slice(&from[STEP_BYTES..PADDING]);
    } else if count <= 2 * PADDING {
        to[STEP_BYTES..2 * PADDING].copy_from_slice(&from[STEP_BYTES..2 * PADDING]);
    } else {
        to[..count].copy_from_slice(&from[..count]);
    }
}

/// As `copy_from_slice` into the start of `to`, without a call for the usual lengths of a key.
#[inline(always)]
pub(crate) fn copy_short(to: &mut [u8], from: &[u8]) {
    /// Two copies that overlap cover any length from `N` to twice that.
    #[inline(always)]
    fn both_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..last + N].copy_from_slice(&from[last..]);
    }
    let length = from.len();
    if length >= 8 {
        match length {
            ..16 => both_ends::<8>(to, from),
            16..=32 => both_ends::<16>(to, from),
            33..=64 => both_ends::<32>(to, from),
            _ => to[..length].copy_from_slice(from),
        }
    } else if length >= 4 {
        both_ends::<4>(to, from);
    } else if length > 0 {
        for at in [0, length / 2, length - 1] {
            to[at] = from[at];
        }
    }
}

/// Appends the first `count` of `bytes`. One store of a fixed size, cut back, is cheaper than a copy
/// of a varying size.
#[inline(always)]
pub(crate) fn append_first<const N: usize>(out: &mut Vec<u8>, bytes: [u8; N], count: usize) {
    let end = out.len() + count;
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

/// As `extend_from_slice`, without a call for a short text.
#[inline(always)]
pub(crate) fn append_text(out: &mut Vec<u8>, text: Text<'_>) {
    match text.padded::<STEP_BYTES>() {
        Some(bytes) => append_first(out, *bytes, text.len()),
        None => out.extend_from_slice(&text),
    }
}

/// A copy of a text that can be added to. It keeps room after its end, so copies have a fixed size.
#[derive(Default)]
pub(crate) struct PaddedText {
    bytes: Vec<u8>,
    len: usize,
}

impl PaddedText {
    #[inline(always)]
    pub fn text(&self) -> Text<'_> {
        Text::within(&self.bytes, 0..self.len)
    }

    /// The text, and the room after it once anything has been added.
    #[inline(always)]
    pub fn padded(&self) -> &[u8] {
        &self.bytes
    }

    #[inline(always)]
    pub fn set(&mut self, text: Text<'_>) {
        self.len = 0;
        text.copy_to(self.grow(text.len()));
    }

    #[inline(always)]
    pub fn append(&mut self, bytes: &[u8]) {
        copy_short(self.grow(bytes.len()), bytes);
    }

    #[inline(always)]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Adds `count` bytes to the text, and returns them with the room that follows.
    #[inline(always)]
    fn grow(&mut self, count: usize) -> &mut [u8] {
        let start = self.len;
        self.len += count;
        if self.bytes.len() < self.len + 2 * PADDING {
            self.bytes.resize(self.len + 2 * PADDING, 0);
        }
        &mut self.bytes[start..]
    }
}
