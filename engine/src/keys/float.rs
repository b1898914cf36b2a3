//! `sort -g`: decimal and hexadecimal numbers rounded to the 80-bit `long double` of x86, on every platform.

use rustc_apfloat::{Float, ieee::X87DoubleExtended as LongDouble};

use super::invert;
use crate::digits::{Digits, split_exponent, split_marked_exponent, split_sign, split_while};

/// What is no number comes first, then NaN, then the numbers.
#[repr(u8)]
enum Class {
    NoNumber,
    NegativeNan,
    Nan,
    Negative,
    Zero,
    Positive,
}

/// No digit past these can change how a number rounds, save by being non-zero.
const DECIDING_DIGITS: usize = 12_000;

pub(super) fn encode(key: &[u8], out: &mut Vec<u8>) {
    let (negative, text) = split_sign(split_while(key, |b| matches!(b, b' ' | b'\t'..=b'\r')).1);
    let digits = Digits::read(text);
    let magnitude = if let Some(value) = read_hexadecimal(text) {
        value
    } else if digits.len() > 0 {
        round(&digits, split_exponent(digits.rest).0 - digits.fraction.len() as i64)
    } else {
        match text.first_chunk().map(|word: &[u8; 3]| word.map(|b| b.to_ascii_lowercase())) {
            Some([b'i', b'n', b'f']) => LongDouble::INFINITY,
            Some([b'n', b'a', b'n']) if negative => return out.push(Class::NegativeNan as u8),
            Some([b'n', b'a', b'n']) => return out.push(Class::Nan as u8),
            _ => return out.push(Class::NoNumber as u8),
        }
    };
    if magnitude.is_zero() {
        return out.push(Class::Zero as u8);
    }
    let mut bytes = magnitude.to_bits().to_be_bytes();
    if negative {
        invert(&mut bytes);
    }
    out.push(if negative { Class::Negative } else { Class::Positive } as u8);
    out.extend_from_slice(&bytes[6..]);
}

/// Reads `0xDIGITS[.DIGITS][p[SIGN]DIGITS]`. Without any digit it is 0.
fn read_hexadecimal(text: &[u8]) -> Option<LongDouble> {
    let [b'0', b'x' | b'X', text @ ..] = text else { return None };
    let (integer, rest) = split_while(text, |byte| byte.is_ascii_hexdigit());
    let (fraction, rest) = match rest {
        [b'.', rest @ ..] => split_while(rest, |byte| byte.is_ascii_hexdigit()),
        _ => (&[][..], rest),
    };
    let mut exponent = split_marked_exponent(b'p', rest).0 - 4 * fraction.len() as i64;
    let mut mantissa = 0u128;
    for &digit in integer.iter().chain(fraction) {
        let digit = u128::from(char::from(digit).to_digit(16)?);
        if mantissa >> 100 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // So far below the 64 bits that are kept, a digit counts only by being non-zero.
            mantissa |= u128::from(digit != 0);
            exponent += 4;
        }
    }
    // Past these bounds any mantissa gives zero or infinity.
    format!("0x{mantissa:x}p{}", exponent.clamp(-20_000, 20_000)).parse().ok()
}

/// The nearest `long double` to the digits, read as an integer, times `10^exponent`.
fn round(digits: &Digits, exponent: i64) -> LongDouble {
    let push = |value: u64, digit: u8| value.checked_mul(10)?.checked_add(u64::from(digit - b'0'));
    if let (Some(value), -27..=27) = (digits.iter().try_fold(0, push), exponent) {
        // Both operands are exact, so the one operation rounds correctly.
        let value = LongDouble::from_u128(value.into()).value;
        let power = LongDouble::from_u128(10u128.pow(exponent.unsigned_abs() as u32)).value;
        return if exponent < 0 { value / power } else { value * power }.value;
    }
    let mut significant = digits.iter().skip_while(|&digit| digit == b'0');
    let exponent = (exponent + significant.clone().count() as i64).clamp(-6000, 6000);
    let kept: String = significant.by_ref().take(DECIDING_DIGITS).map(char::from).collect();
    let sticky = u8::from(significant.any(|digit| digit != b'0'));
    format!("0.{kept}{sticky}e{exponent}").parse().expect("a well-formed decimal")
}
