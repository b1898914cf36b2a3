//! Passes over one string, number or word. Each function takes its start and returns its end.

use wide::u8x16;

use super::fault::{Fault, Problem};
use crate::text::Text;

/// A shorter number with an exponent of two digits at most is always in range.
const LONG_NUMBER_BYTES: usize = 200;

pub(super) struct Tokens<'a> {
    text: Text<'a>,
    pub bytes: &'a [u8],
    /// All lanes of all strings, joined by OR. A high bit calls for a check of the UTF-8.
    seen: u8x16,
    /// Where the latest backslash stood.
    pub last_escape: usize,
    pub has_rare_number: bool,
}

impl<'a> Tokens<'a> {
    #[inline(always)]
    pub fn new(text: Text<'a>) -> Self {
        let seen = u8x16::splat(0);
        Self { text, bytes: text.bytes(), seen, last_escape: 0, has_rare_number: false }
    }

    /// Past the end this is 0, which no token allows.
    #[inline(always)]
    pub fn byte(&self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or(0)
    }

    /// The next byte that is no white space, and its place.
    #[inline(always)]
    pub fn peek(&self, mut at: usize) -> (u8, usize) {
        loop {
            let byte = self.byte(at);
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
                return (byte, at);
            }
            at += 1;
        }
    }

    #[inline(always)]
    pub fn string(&mut self, start: usize) -> Result<usize, Fault> {
        let mut at = start + 1;
        while at < self.bytes.len() {
            let lanes = u8x16::from_array(self.text.lanes(at));
            self.seen |= lanes;
            // With this bit flipped, the quote is the next byte above the control characters.
            let flipped = lanes ^ u8x16::splat(2);
            let is_low = flipped.min(u8x16::splat(b'"' ^ 2)).simd_eq(flipped);
            let marks = (is_low | lanes.simd_eq(u8x16::splat(b'\\'))).to_bitmask();
            if marks == 0 {
                at += 16;
                continue;
            }
            at += marks.trailing_zeros() as usize;
            match self.bytes.get(at) {
                Some(b'"') => return Ok(at + 1),
                Some(b'\\') => {
                    self.last_escape = at;
                    at = read_escape(self.bytes, at)?.1;
                }
                Some(_) => return Err(Problem::ControlCharacter.at(at)),
                None => break,
            }
        }
        Err(Problem::OpenString.at(self.bytes.len()))
    }

    #[inline(always)]
    pub fn number(&mut self, start: usize) -> Result<usize, Fault> {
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
            self.has_rare_number = true;
            if !is_in_range(&self.bytes[start..at]) {
                return Err(Problem::HugeNumber.at(start));
            }
        }
        Ok(at)
    }

    /// One or more. Their count varies, so a branch for each would often be mispredicted.
    #[inline(always)]
    fn digits(&self, start: usize) -> Result<usize, Fault> {
        let mut at = start;
        while at < self.bytes.len() {
            let values = u8x16::from_array(self.text.lanes(at)) ^ u8x16::splat(b'0');
            let count = values.min(u8x16::splat(9)).simd_eq(values).to_bitmask().trailing_ones();
            at += count as usize;
            if count < 16 {
                break;
            }
        }
        at = at.min(self.bytes.len());
        if at > start { Ok(at) } else { Err(Problem::BadNumber.at(start)) }
    }

    #[inline(always)]
    pub fn word(&self, start: usize, word: &[u8]) -> Result<usize, Fault> {
        if self.bytes[start..].starts_with(word) {
            Ok(start + word.len())
        } else {
            Err(Problem::NoValue.at(start))
        }
    }

    /// Call last. Outside strings, any byte that is not ASCII has been refused already.
    #[inline(always)]
    pub fn check_utf8(&self) -> Result<(), Fault> {
        if self.seen.to_bitmask() == 0 {
            return Ok(());
        }
        match simdutf8::compat::from_utf8(self.bytes) {
            Ok(_) => Ok(()),
            Err(error) => Err(Problem::NotUtf8.at(error.valid_up_to())),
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
