//! Keys as bytes that `memcmp` orders as Python orders the values.
//!
//! Values that Python calls equal, such as `1`, `1.0` and `True`, get the same bytes. Kinds that it
//! cannot compare go in the order of the tags below. No key is the start of another, so keys can be
//! joined, and inverting their bytes reverses their order.

use num_bigint::{BigInt, Sign};
use plimsoll_common::{Error, Result};

use crate::{
    json_reader,
    sum::float_parts,
    value::{Shape, Value},
};

/// Ends a string or a tuple.
const END: u8 = 0;
const NONE: u8 = 1;
const NEGATIVE: u8 = 2;
const ZERO: u8 = 3;
const POSITIVE: u8 = 4;
const STR: u8 = 5;
const BYTES: u8 = 6;
const TUPLE: u8 = 7;

/// Inside a string, this precedes the bytes 0 and 1, which are then raised by one.
const ESCAPE: u8 = 1;
/// Added to the position of a number's highest bit, which for a float may be as low as -1074.
const EXPONENT_BIAS: i64 = 1100;
const INFINITE_EXPONENT: u16 = u16::MAX;

#[inline]
pub fn write(value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::Str(text) => write_string(STR, text, out),
        Value::Int(number) => write_number(number < 0, number.unsigned_abs(), 0, out),
        _ => return write_other(value, out),
    }
    Ok(())
}

/// Fails where [`write`] would.
#[inline(always)]
pub(crate) fn check(value: Value<'_>, scratch: &mut Vec<u8>) -> Result<()> {
    if matches!(value, Value::Str(_) | Value::Int(_)) {
        return Ok(());
    }
    scratch.clear();
    write_other(value, scratch)
}

pub(crate) fn reverse(key: &mut [u8]) {
    for byte in key {
        *byte = !*byte;
    }
}

/// The length of the key that `bytes` start with.
pub fn length(bytes: &[u8]) -> usize {
    match bytes[0] {
        NEGATIVE | POSITIVE => {
            let last_bit = u8::from(bytes[0] == NEGATIVE);
            4 + bytes[3..].iter().take_while(|&&byte| byte & 1 != last_bit).count()
        }
        STR | BYTES => 1 + memchr::memchr(END, bytes).expect("a string has its end"),
        TUPLE => {
            let mut position = 1;
            while bytes[position] != END {
                position += length(&bytes[position..]);
            }
            position + 1
        }
        _ => 1,
    }
}

/// Appends the key that `bytes` start with, for a person to read. A long number is rounded.
pub fn describe(bytes: &[u8], out: &mut Vec<u8>) {
    let key = &bytes[..length(bytes)];
    match key[0] {
        NONE => out.extend_from_slice(b"None"),
        ZERO => out.push(b'0'),
        NEGATIVE | POSITIVE => out.extend_from_slice(read_number(key).to_string().as_bytes()),
        STR | BYTES => out.extend_from_slice(&key[1..key.len() - 1]),
        _ => {
            out.push(b'(');
            let mut position = 1;
            while key[position] != END {
                if position > 1 {
                    out.extend_from_slice(b", ");
                }
                describe(&key[position..], out);
                position += length(&key[position..]);
            }
            out.push(b')');
        }
    }
}

fn read_number(key: &[u8]) -> f64 {
    let (sign, mask) = if key[0] == NEGATIVE { (-1.0, u8::MAX) } else { (1.0, 0) };
    let exponent = u16::from_be_bytes([key[1] ^ mask, key[2] ^ mask]);
    if exponent == INFINITE_EXPONENT {
        return sign * f64::INFINITY;
    }
    let digits = key[3..].iter().rev().map(|byte| f64::from((byte ^ mask) >> 1));
    let fraction = digits.fold(0.0, |lower, digit| (digit + lower) / 128.0);
    sign * 2.0 * fraction * ((i64::from(exponent) - EXPONENT_BIAS) as f64).exp2()
}

fn write_other(value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::Str(_) | Value::Int(_) => write(value, out)?,
        Value::None => out.push(NONE),
        Value::Bool(truth) => write_number(false, truth.into(), 0, out),
        Value::Float(number) => write_float(number, out)?,
        Value::BigInt(bytes) => write_big(&BigInt::from_signed_bytes_le(bytes), out)?,
        Value::Bytes(bytes) => write_string(BYTES, bytes, out),
        Value::Json(text) => write(Value::read(&json_reader::converted(text)), out)?,
        Value::Nested(Shape::Tuple | Shape::Struct | Shape::Variant | Shape::Some, items) => {
            out.push(TUPLE);
            for item in items {
                write(item, out)?;
            }
            out.push(END);
        }
        Value::Nested(Shape::List | Shape::Map, _) | Value::Opaque(_) | Value::Unsuited(_) => {
            return Err(Error::input(format_args!(
                "{} cannot be a key or a part of one; give a key function that returns None, a \
                 boolean, a number, a string, bytes or a tuple of these",
                value.kind()
            )));
        }
    }
    Ok(())
}

#[inline]
fn write_string(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    // A minimum has no early exit, so the compiler makes vector code of it.
    if bytes.iter().fold(u8::MAX, |least, &byte| least.min(byte)) > ESCAPE {
        out.extend_from_slice(bytes);
    } else {
        for &byte in bytes {
            match byte {
                END | ESCAPE => out.extend_from_slice(&[ESCAPE, byte + 1]),
                _ => out.push(byte),
            }
        }
    }
    out.push(END);
}

fn write_float(number: f64, out: &mut Vec<u8>) -> Result<()> {
    if number.is_nan() {
        return Err(Error::input(
            "NaN cannot be a key, since it equals nothing; replace it, for example with None",
        ));
    }
    if number.is_infinite() {
        write_digits(number < 0.0, INFINITE_EXPONENT, [0].into_iter(), out);
    } else {
        let (mantissa, exponent) = float_parts(number);
        write_number(number < 0.0, mantissa, exponent, out);
    }
    Ok(())
}

/// Writes `magnitude` times two to the power of `exponent`.
#[inline]
fn write_number(is_negative: bool, magnitude: u64, exponent: i32, out: &mut Vec<u8>) {
    if magnitude == 0 {
        return out.push(ZERO);
    }
    let highest_bit = i64::from(magnitude.ilog2()) + i64::from(exponent);
    let mut bits = magnitude << magnitude.leading_zeros();
    let digits = std::iter::from_fn(|| {
        let digit = (bits != 0).then_some((bits >> 57) as u8);
        bits <<= 7;
        digit
    });
    write_digits(is_negative, (highest_bit + EXPONENT_BIAS) as u16, digits, out);
}

fn write_big(number: &BigInt, out: &mut Vec<u8>) -> Result<()> {
    let magnitude = number.magnitude();
    let Some(trailing_zeros) = magnitude.trailing_zeros() else {
        out.push(ZERO);
        return Ok(());
    };
    let exponent = u16::try_from(magnitude.bits() as i64 - 1 + EXPONENT_BIAS);
    let Some(exponent) = exponent.ok().filter(|&exponent| exponent < INFINITE_EXPONENT) else {
        return Err(Error::input("an integer in a key may have at most 19,000 digits"));
    };
    let bits = magnitude >> trailing_zeros;
    let padded = &bits << (bits.bits().next_multiple_of(7) - bits.bits());
    write_digits(number.sign() == Sign::Minus, exponent, padded.to_radix_be(128).into_iter(), out);
    Ok(())
}

/// `digits` are the number's bits from the highest on, seven at a time, without zeros at the end.
/// The lowest bit of each byte says whether another follows.
#[inline]
fn write_digits(
    is_negative: bool,
    exponent: u16,
    digits: impl Iterator<Item = u8>,
    out: &mut Vec<u8>,
) {
    out.push(if is_negative { NEGATIVE } else { POSITIVE });
    let start = out.len();
    out.extend_from_slice(&exponent.to_be_bytes());
    out.extend(digits.map(|digit| digit << 1 | 1));
    let last = out.len() - 1;
    out[last] &= !1;
    if is_negative {
        reverse(&mut out[start..]);
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;
    use crate::value::Items;

    fn key(value: Value<'_>) -> Vec<u8> {
        let mut key = Vec::new();
        write(value, &mut key).unwrap();
        assert_eq!(length(&[&key[..], b"\x05more"].concat()), key.len());
        key
    }

    fn big(number: BigInt) -> Vec<u8> {
        key(Value::BigInt(&number.to_signed_bytes_le()))
    }

    #[test]
    fn keys_order_by_kind_and_then_by_value() {
        let keys = [
            key(Value::None),
            key(Value::Float(f64::NEG_INFINITY)),
            big(-(BigInt::from(1) << 2000_u32)),
            key(Value::Int(i64::MIN)),
            key(Value::Float(-0.5)),
            key(Value::Int(0)),
            key(Value::Float(5e-324)),
            key(Value::Bool(true)),
            key(Value::Float(2_f64.powi(53))),
            key(Value::Int((1 << 53) + 1)),
            key(Value::Float(2_f64.powi(100))),
            big((BigInt::from(1) << 100_u32) + 1),
            key(Value::Float(f64::INFINITY)),
            key(Value::Str(b"")),
            key(Value::Str(b"a")),
            key(Value::Str(b"a\0")),
            key(Value::Str(b"a\x01")),
            key(Value::Str(b"a\x02")),
            key(Value::Bytes(b"")),
            key(Value::Nested(Shape::Tuple, Items(b""))),
            key(Value::Nested(Shape::Tuple, Items(b"\x81a"))),
            key(Value::Nested(Shape::Tuple, Items(b"\x81a\x80"))),
            key(Value::Nested(Shape::Tuple, Items(b"\x82a\0"))),
        ];
        assert!(keys.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_key_is_described_without_what_follows_it() {
        for (value, expected) in [
            (Value::Int(-1234567), "-1234567"),
            (Value::Float(0.375), "0.375"),
            (Value::Float(f64::INFINITY), "inf"),
            (Value::Nested(Shape::Tuple, Items(b"\x81a\x82bc")), "(a, bc)"),
        ] {
            let mut text = Vec::new();
            describe(&[key(value), key(Value::None)].concat(), &mut text);
            assert_eq!(text, expected.as_bytes());
        }
    }

    #[test]
    fn a_number_has_one_key_whatever_its_type() {
        let mut random = SmallRng::seed_from_u64(1);
        for _ in 0..10_000 {
            let [a, b] = [0; 2].map(|_| random.random::<i64>() >> random.random_range(11..64));
            assert_eq!(key(Value::Int(a)), key(Value::Float(a as f64)));
            assert_eq!(key(Value::Int(a)), big(a.into()));
            let eighths = key(Value::Float(b as f64 / 8.0));
            assert_eq!(key(Value::Int(a)).cmp(&eighths), (a * 8).cmp(&b));
        }
        assert_eq!(key(Value::Float(-0.0)), key(Value::Bool(false)));
    }
}
