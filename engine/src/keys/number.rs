//! Decimal numbers of any length, as `sort -n` and `sort -h` read them.
//!
//! A magnitude is a length byte, then twice the integer part in as few bytes as hold it, plus one
//! if a fraction follows. A six-digit integer takes four bytes. A negative number is inverted.

use plimsoll_format::text::Text;

use super::{invert, is_blank};
use crate::{
    bytes::append_first,
    decimal::{Literal, MAX_EXPONENT},
    digits::{Digits, split_exponent, split_sign, split_while},
};

const ZERO: u8 = 0x80;
/// The length byte of an integer part that is written digit by digit.
const LONG: u8 = ZERO + 9;
/// Twice a number of this many digits fits a `u64`.
const SHORT_DIGITS: usize = 18;

#[inline(always)]
pub(super) fn encode(key: Text<'_>, out: &mut Vec<u8>) {
    let (negative, start) = read_sign(&key);
    let unsigned = key.part(start..key.len());
    let (count, value) = unsigned.leading_digits();
    if count < 16 && unsigned.get(count) != Some(&b'.') {
        encode_integer(negative, value, out);
    } else {
        encode_any(negative, &unsigned, out);
    }
}

/// Whether a minus follows the leading blanks, and where the digits start.
#[inline(always)]
fn read_sign(key: &[u8]) -> (bool, usize) {
    let blanks = split_while(key, is_blank).0.len();
    let negative = key.get(blanks) == Some(&b'-');
    (negative, blanks + usize::from(negative))
}

#[inline(never)]
fn encode_any(negative: bool, unsigned: &[u8], out: &mut Vec<u8>) {
    encode_signed(negative, &Digits::read(unsigned), out);
}

/// For up to 16 digits, whose encoding fits one word.
#[inline(always)]
pub(super) fn encode_integer(negative: bool, value: u64, out: &mut Vec<u8>) {
    let (length, bytes) = shortest(2 * value);
    let word = u64::from(ZERO + length) << 56 | bytes >> 8;
    let word = word ^ u64::from(negative && value != 0).wrapping_neg();
    append_first(out, word.to_be_bytes(), 1 + usize::from(length));
}

/// How many bytes hold `value`, and those as the top of a word.
#[inline(always)]
fn shortest(value: u64) -> (u8, u64) {
    let unused = value.leading_zeros() / 8;
    (8 - unused as u8, value.wrapping_shl(8 * unused))
}

/// The unit decides before the number does, so `2000K` is less than `1M`.
pub(super) fn encode_human(key: &[u8], out: &mut Vec<u8>) {
    let (negative, start) = read_sign(key);
    let digits = Digits::read(&key[start..]);
    let unit = match digits.rest.first() {
        _ if digits.iter().all(|digit| digit == b'0') => 0,
        Some(b'k') => 1,
        unit => b"KMGTPEZYRQ".iter().position(|known| Some(known) == unit).map_or(0, |at| at + 1),
    } as u8;
    out.push(if negative { ZERO - unit } else { ZERO + unit });
    encode_signed(negative, &digits, out);
}

/// Like [`encode`], but reads a plus sign and an exponent too. `shifted` is scratch space.
pub fn encode_scientific(key: &[u8], shifted: &mut Vec<u8>, out: &mut Vec<u8>) {
    let (negative, text) = split_sign(key.trim_ascii_start());
    let digits = Digits::read(text);
    let exponent = split_exponent(digits.rest).0.clamp(-MAX_EXPONENT, MAX_EXPONENT);
    encode_literal(Literal { negative, digits, exponent }, shifted, out);
}

#[inline]
pub(super) fn encode_literal(literal: Literal<'_>, shifted: &mut Vec<u8>, out: &mut Vec<u8>) {
    let (negative, mut digits) = (literal.negative, literal.digits);
    let exponent = literal.exponent as isize;
    if exponent != 0 {
        let zeros = |count: isize| std::iter::repeat_n(b'0', count.max(0) as usize);
        shifted.clear();
        shifted.extend(zeros(-exponent).chain(digits.iter()).chain(zeros(exponent)));
        let point = digits.integer.len() + exponent.max(0) as usize;
        (digits.integer, digits.fraction) = shifted.split_at(point);
    }
    encode_signed(negative, &digits, out);
}

#[inline]
fn encode_signed(negative: bool, digits: &Digits, out: &mut Vec<u8>) {
    let start = out.len();
    let length = digits.fraction.iter().rposition(|&digit| digit != b'0').map_or(0, |at| at + 1);
    encode_magnitude(digits.integer, &digits.fraction[..length], out);
    if negative && out[start] != ZERO {
        invert(&mut out[start..]);
    }
}

/// `fraction` has no trailing zero.
#[inline]
pub(super) fn encode_magnitude(mut integer: &[u8], fraction: &[u8], out: &mut Vec<u8>) {
    if integer.len() > SHORT_DIGITS {
        integer = split_while(integer, |digit| digit == b'0').1;
    }
    let has_fraction = !fraction.is_empty();
    if integer.len() <= SHORT_DIGITS {
        let value = integer.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
        let (length, bytes) = shortest(2 * value + u64::from(has_fraction));
        out.push(ZERO + length);
        append_first(out, bytes.to_be_bytes(), length.into());
    } else {
        out.push(LONG);
        out.extend_from_slice(&(integer.len() as u64).to_be_bytes());
        encode_pairs(integer, out);
        out.push(u8::from(has_fraction));
    }
    if has_fraction {
        encode_pairs(fraction, out);
    }
}

/// Two digits a byte, whose lowest bit says that more follow.
fn encode_pairs(digits: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend(
        digits.chunks(2).map(|pair| {
            ((pair[0] - b'0') * 10 + pair.get(1).map_or(0, |digit| digit - b'0')) * 2 + 1
        }),
    );
    if let Some(last) = out[start..].last_mut() {
        *last -= 1;
    }
}
