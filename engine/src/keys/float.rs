//! `sort -g`: decimal and hexadecimal numbers rounded to the 80-bit `long double` of x86, on every platform.

use plimsoll_format::text::Text;
use rustc_apfloat::{Float, ieee::X87DoubleExtended as LongDouble};

use super::rounding::{Binary, nearest};
use crate::{
    bytes::append_first,
    digits::{
        Digits, POWERS_OF_TEN, split_exponent, split_marked_exponent, split_sign, split_while,
    },
};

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

/// The stored exponent of a number whose mantissa is read as an integer.
const EXPONENT_BIAS: i32 = 16_383 + 63;

#[inline(always)]
pub(super) fn encode(key: Text<'_>, out: &mut Vec<u8>) {
    let signed = split_while(&key, |byte| matches!(byte, b' ' | b'\t'..=b'\r')).1;
    let (negative, unsigned) = split_sign(signed);
    let unsigned = key.part(key.len() - unsigned.len()..key.len());
    match read_usual(unsigned) {
        Some(bits) => encode_bits(negative, bits, out),
        None => encode_any(negative, &unsigned, out),
    }
}

/// The bits of a decimal number that is not zero, and has at most 19 digits that count.
#[inline(always)]
fn read_usual(text: Text<'_>) -> Option<u128> {
    let (mut end, mut digits) = read_digits(text, 0, 0)?;
    let mut places = 0;
    if text.get(end) == Some(&b'.') {
        let start = end + 1;
        (end, digits) = read_digits(text, start, digits)?;
        places = (end - start) as i64;
    }
    if digits == 0 {
        return None;
    }
    let Binary { mantissa, exponent } = nearest(digits, split_exponent(&text[end..]).0 - places)?;
    Some(((exponent + EXPONENT_BIAS) as u128) << 64 | u128::from(mantissa))
}

/// Appends the digits from `at` on to `value`, and gives their end too. `None` if they do not fit.
#[inline(always)]
fn read_digits(text: Text<'_>, mut at: usize, mut value: u64) -> Option<(usize, u64)> {
    loop {
        let (count, digits) = text.part(at..text.len()).leading_digits();
        value = value.checked_mul(POWERS_OF_TEN[count])?.checked_add(digits)?;
        at += count;
        if count < 16 {
            return Some((at, value));
        }
    }
}

/// The class, and then the ten bytes of a magnitude that is not zero.
#[inline(always)]
fn encode_bits(negative: bool, bits: u128, out: &mut Vec<u8>) {
    let class = if negative { Class::Negative } else { Class::Positive };
    let bits = (bits ^ u128::from(negative).wrapping_neg()) << 48 >> 8;
    append_first(out, ((class as u128) << 120 | bits).to_be_bytes(), 11);
}

#[inline(never)]
fn encode_any(negative: bool, text: &[u8], out: &mut Vec<u8>) {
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
    encode_bits(negative, magnitude.to_bits(), out);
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
    if digits.iter().all(|digit| digit == b'0') {
        return LongDouble::ZERO;
    }
    let mut significant = digits.iter().skip_while(|&digit| digit == b'0');
    let exponent = (exponent + significant.clone().count() as i64).clamp(-6000, 6000);
    let kept: String = significant.by_ref().take(DECIDING_DIGITS).map(char::from).collect();
    let sticky = u8::from(significant.any(|digit| digit != b'0'));
    format!("0.{kept}{sticky}e{exponent}").parse().expect("a well-formed decimal")
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn the_quick_reading_rounds_as_the_exact_one_does() {
        let mut random = SmallRng::seed_from_u64(1);
        let mut texts: Vec<String> =
            ["0.5", "1", "2.", ".25e1x", "1e", "1e350", "1e-350", "18446744073709551615"]
                .map(String::from)
                .into();
        for _ in 0..20_000 {
            let digits = (random.random::<u64>() >> random.random_range(0..64) | 1).to_string();
            let (integer, fraction) = digits.split_at(random.random_range(0..=digits.len()));
            let range = [3, 30, 330][random.random_range(0..3)];
            texts.push(format!("{integer}.{fraction}e{}", random.random_range(-range..range)));
        }
        let mut unsure = 0;
        for text in texts {
            let (mut quick, mut exact) = (Vec::new(), Vec::new());
            encode(format!("-{text}").as_bytes().into(), &mut quick);
            encode_any(true, text.as_bytes(), &mut exact);
            assert_eq!(quick, exact, "{text}");
            unsure += usize::from(read_usual(text.as_bytes().into()).is_none());
        }
        // These lie exactly halfway, as 10 times an odd number of 62 bits does.
        assert!((1..200).contains(&unsure), "{unsure}");
    }
}
