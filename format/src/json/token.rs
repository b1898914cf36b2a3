//! Passes over one string, number or word. Each function takes its start and returns its end.

use super::fault::{Fault, Problem};
use crate::{
    simd::{Lanes, Level, Simd, dispatch, lanes, prelude::*, u8x64},
    text::{Text, digit_marks, padded_with_zeros},
};

/// A shorter number with an exponent of two digits at most is always in range.
const LONG_NUMBER_BYTES: usize = 200;
/// With this bit flipped, the quote is the next byte above the control characters.
const FLIP: u8 = 2;
/// A string that is longer is worth the call that looks at 64 bytes at once.
const SHORT_STRING_BYTES: usize = 64;

/// A line, and then perhaps its LF and more. No token passes an LF, so none looks for the end.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    pub bytes: &'a [u8],
}

/// What is rare in a line, and calls for a second look.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Notes {
    pub may_have_non_ascii: bool,
    pub has_rare_number: bool,
    pub has_rare_escape: bool,
}

impl<'a> Tokens<'a> {
    #[inline(always)]
    pub fn new(text: Text<'a>) -> Self {
        Self { bytes: text.onward_from(b'\n') }
    }

    /// Past the end this is 0, which no token allows.
    #[inline(always)]
    pub fn byte(self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or(0)
    }

    /// Past the end these are 0 too.
    #[inline(always)]
    fn lanes(self, at: usize) -> Lanes {
        match self.window(at) {
            Some(bytes) => lanes(*bytes),
            None => {
                let rest = self.bytes.get(at..).unwrap_or_default();
                lanes(padded_with_zeros(rest).to_le_bytes())
            }
        }
    }

    /// A record is shorter than 4 GiB. Saying so leaves one comparison.
    #[inline(always)]
    pub fn window<const N: usize>(self, at: usize) -> Option<&'a [u8; N]> {
        let at = at as u32 as usize;
        self.bytes.get(at..at + N)?.first_chunk()
    }

    /// The next byte that is no white space, and its place.
    #[inline(always)]
    pub fn peek(self, mut at: usize) -> (u8, usize) {
        loop {
            let byte = self.byte(at);
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\r') {
                return (byte, at);
            }
            at += 1;
        }
    }

    #[inline(always)]
    pub fn string(self, start: usize, notes: &mut Notes) -> Result<usize, Fault> {
        let mut at = start + 1;
        for _ in 0..SHORT_STRING_BYTES / 16 {
            let lanes = self.lanes(at);
            // As signed bytes, those that are not ASCII are low too.
            let is_low = (lanes ^ FLIP).cast_signed().simd_lt(b'!' as i8);
            let marks = (is_low | lanes.simd_eq(b'\\')).to_bitmask();
            if marks != 0 {
                at += marks.trailing_zeros() as usize;
                if self.byte(at) == b'"' {
                    return Ok(at + 1);
                }
                break;
            }
            at += 16;
        }
        self.rest_of_string(at, notes)
    }

    /// For a string that is long, or has an escape or a byte that is not ASCII.
    #[inline(never)]
    fn rest_of_string(self, at: usize, notes: &mut Notes) -> Result<usize, Fault> {
        dispatch!(Level::new(), simd => self.string_from(simd, at, notes))
    }

    #[inline(always)]
    fn string_from<S: Simd>(
        self,
        simd: S,
        mut at: usize,
        notes: &mut Notes,
    ) -> Result<usize, Fault> {
        let mut seen = u8x64::splat(simd, 0);
        loop {
            let lanes = match self.window(at) {
                Some(bytes) => u8x64::load_array_ref(simd, bytes),
                None => u8x64::load_array(simd, self.last_window(at)),
            };
            seen |= lanes;
            let marks = ((lanes ^ FLIP).simd_le(b'"' ^ FLIP) | lanes.simd_eq(b'\\')).to_bitmask();
            if marks == 0 {
                at += 64;
                continue;
            }
            at += marks.trailing_zeros() as usize;
            match self.bytes.get(at) {
                Some(b'"') => {
                    notes.may_have_non_ascii |= seen.cast_signed().simd_lt(0).any_true();
                    return Ok(at + 1);
                }
                Some(b'\\') if matches!(self.byte(at + 1), b'"' | b'\\' | b'n' | b'r' | b't') => {
                    at += 2;
                }
                Some(b'\\') => {
                    notes.has_rare_escape = true;
                    at = read_escape(self.bytes, at)?.1;
                }
                Some(b'\n') | None => return Err(Problem::OpenString.at(at)),
                Some(_) => return Err(Problem::ControlCharacter.at(at)),
            }
        }
    }

    /// The fewer than 64 bytes from `at` on, and then zeros.
    #[cold]
    fn last_window(self, at: usize) -> [u8; 64] {
        let (mut window, rest) = ([0; 64], self.bytes.get(at..).unwrap_or_default());
        window[..rest.len()].copy_from_slice(rest);
        window
    }

    #[inline(always)]
    pub fn number(self, start: usize, notes: &mut Notes) -> Result<usize, Fault> {
        let first = start + usize::from(self.byte(start) == b'-');
        let mut at = self.digits(first)?;
        if self.byte(first) == b'0' && at > first + 1 {
            return Err(Problem::BadNumber.at(start));
        }
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        let mut is_rare = at - start > LONG_NUMBER_BYTES;
        if matches!(self.byte(at), b'e' | b'E') {
            let exponent = at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-'));
            at = self.digits(exponent)?;
            is_rare |= at - exponent > 2;
        }
        if is_rare {
            notes.has_rare_number = true;
            if !is_in_range(&self.bytes[start..at]) {
                return Err(Problem::HugeNumber.at(start));
            }
        }
        Ok(at)
    }

    /// One or more. Their count varies, so a branch for each would often be mispredicted.
    #[inline(always)]
    fn digits(self, start: usize) -> Result<usize, Fault> {
        let mut at = start;
        loop {
            let count = digit_marks(self.lanes(at)).trailing_ones();
            at += count as usize;
            if count < 16 {
                return if at > start { Ok(at) } else { Err(Problem::BadNumber.at(start)) };
            }
        }
    }

    #[inline(always)]
    pub fn word(self, start: usize, word: &[u8]) -> Result<usize, Fault> {
        if self.bytes[start..].starts_with(word) {
            Ok(start + word.len())
        } else {
            Err(Problem::NoValue.at(start))
        }
    }
}

#[cold]
fn is_in_range(number: &[u8]) -> bool {
    serde_json::from_slice::<f64>(number).is_ok()
}

/// The character that the backslash at `start` stands for, and the escape's end.
pub(super) fn read_escape(bytes: &[u8], start: usize) -> Result<(char, usize), Fault> {
    let letter = match bytes.get(start + 1) {
        Some(b'"') => '"',
        Some(b'\\') => '\\',
        Some(b'/') => '/',
        Some(b'b') => '\x08',
        Some(b'f') => '\x0c',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        _ => return read_unicode_escape(bytes, start),
    };
    Ok((letter, start + 2))
}

fn read_unicode_escape(bytes: &[u8], start: usize) -> Result<(char, usize), Fault> {
    let first = code_unit(bytes, start).ok_or_else(|| Problem::BadEscape.at(start))?;
    if let Some(letter) = char::from_u32(first.into()) {
        return Ok((letter, start + 6));
    }
    match char::decode_utf16([first, code_unit(bytes, start + 6).unwrap_or(0)]).next() {
        Some(Ok(letter)) => Ok((letter, start + 12)),
        _ => Err(Problem::HalfSurrogate.at(start)),
    }
}

fn code_unit(bytes: &[u8], start: usize) -> Option<u16> {
    let mut unit = 0;
    for &digit in bytes.get(start..start + 6)?.strip_prefix(b"\\u")? {
        unit = unit << 4 | char::from(digit).to_digit(16)? as u16;
    }
    Some(unit)
}
