//! Exact sums, so that no way of splitting a job changes one.
//!
//! Every finite float is a whole multiple of 2^-1074. A sum keeps all of its bits and is rounded
//! once, at the end, as by Python's `math.fsum`.

use bytemuck::{Pod, Zeroable};
use num_bigint::{BigInt, Sign};
use plimsoll_common::{Error, Result};

use crate::value::Value;

const LEAST_EXPONENT: i32 = -1074;
/// The low bits of a [`Share`]: its exponent, and below that whether a float went into it.
const TAG_BITS: u32 = 13;
const MANTISSA_BITS: u32 = 96 - TAG_BITS;

/// A part of a sum that fits a slot of a hash table: a signed mantissa times a power of two.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Share {
    pub low: u64,
    pub high: i32,
}

impl Share {
    pub const ONE: Self = Self::new(1, 0, false);

    #[inline(always)]
    const fn new(mantissa: i128, exponent: i32, is_float: bool) -> Self {
        let tag = (exponent - LEAST_EXPONENT) << 1 | is_float as i32;
        let bits = mantissa << TAG_BITS | tag as i128;
        Self { low: bits as u64, high: (bits >> 64) as i32 }
    }

    /// `None` for a number that only a [`Sum`] can take.
    #[inline(always)]
    pub fn of(number: Value<'_>) -> Option<Self> {
        match number {
            Value::Bool(truth) => Some(Self::new(truth.into(), 0, false)),
            Value::Int(number) => Some(Self::new(number.into(), 0, false)),
            Value::Float(0.0) => Some(Self::new(0, 0, true)),
            Value::Float(number) if number.is_finite() => {
                let (magnitude, exponent) = float_parts(number);
                let zeros = magnitude.trailing_zeros();
                let mantissa = i128::from(magnitude >> zeros) * number.signum() as i128;
                Some(Self::new(mantissa, exponent + zeros as i32, true))
            }
            Value::Bytes(bytes) => Some(bytemuck::pod_read_unaligned(bytes)),
            _ => None,
        }
    }

    /// Appends a value that [`Self::of`] reads.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        match i64::try_from(self.mantissa()) {
            Ok(number) if !self.is_float() => Value::Int(number).write(out),
            _ => Value::Bytes(bytemuck::bytes_of(&self)).write(out),
        }
    }

    /// `None` if the result has too many bits.
    #[inline(always)]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let (exponent, mantissa) = if self.exponent() == other.exponent() {
            (self.exponent(), self.mantissa() + other.mantissa())
        } else {
            let exponent = self.exponent().min(other.exponent());
            (exponent, self.mantissa_at(exponent)? + other.mantissa_at(exponent)?)
        };
        let fits = mantissa.unsigned_abs() < 1 << (MANTISSA_BITS - 1);
        fits.then(|| Self::new(mantissa, exponent, self.is_float() || other.is_float()))
    }

    #[inline(always)]
    fn mantissa(self) -> i128 {
        (i128::from(self.high) << 64 | i128::from(self.low)) >> TAG_BITS
    }

    #[inline(always)]
    fn mantissa_at(self, exponent: i32) -> Option<i128> {
        let shift = (self.exponent() - exponent) as u32;
        (shift < 126 - MANTISSA_BITS).then(|| self.mantissa() << shift)
    }

    #[inline(always)]
    fn exponent(self) -> i32 {
        ((self.low & ((1 << TAG_BITS) - 1)) >> 1) as i32 + LEAST_EXPONENT
    }

    #[inline(always)]
    fn is_float(self) -> bool {
        self.low & 1 == 1
    }
}

/// Fails unless a [`Sum`] can add this value of a user's.
#[inline(always)]
pub(crate) fn check(value: Value<'_>) -> Result<()> {
    match value {
        Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::BigInt(_) => Ok(()),
        _ => Err(Error::input(format_args!(
            "sum_by adds integers and floats, not {}; give a function that returns a number as \
             its value, or use reduce_by",
            value.kind()
        ))),
    }
}

#[derive(Default)]
pub struct Sum {
    share: Option<Share>,
    /// What did not fit the share, in units of 2^-1074.
    rest: BigInt,
    has_float: bool,
    /// The sum of the floats that are not finite.
    unbounded: f64,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, number: Value<'_>) {
        let Some(share) = Share::of(number) else {
            match number {
                Value::Float(number) => self.unbounded += number,
                Value::BigInt(bytes) => {
                    self.rest += BigInt::from_signed_bytes_le(bytes) << -LEAST_EXPONENT;
                }
                _ => unreachable!("only numbers are summed"),
            }
            return;
        };
        self.has_float |= share.is_float();
        let sum = self.share.and_then(|sum| sum.checked_add(share));
        if sum.is_none() {
            self.move_share_to_rest();
        }
        self.share = sum.or(Some(share));
    }

    fn move_share_to_rest(&mut self) {
        if let Some(share) = self.share.take() {
            self.rest += BigInt::from(share.mantissa()) << (share.exponent() - LEAST_EXPONENT);
        }
    }

    /// Appends the sum: an integer, unless a float went into it.
    #[inline]
    pub fn write(mut self, out: &mut Vec<u8>) {
        if self.unbounded != 0.0 {
            return Value::Float(self.unbounded).write(out);
        }
        if let Some(share) = self.share.filter(|_| self.rest.sign() == Sign::NoSign) {
            if self.has_float {
                return Value::Float(scaled(share.mantissa() as f64, share.exponent())).write(out);
            }
            if let Ok(number) = share.mantissa().try_into() {
                return Value::Int(number).write(out);
            }
        }
        self.move_share_to_rest();
        if self.has_float {
            return Value::Float(rounded(&self.rest)).write(out);
        }
        write_integer(&(self.rest >> -LEAST_EXPONENT), out);
    }
}

pub fn write_integer(number: &BigInt, out: &mut Vec<u8>) {
    match number.try_into() {
        Ok(number) => Value::Int(number).write(out),
        Err(_) => Value::BigInt(&number.to_signed_bytes_le()).write(out),
    }
}

/// A finite float's magnitude, as a mantissa and the power of two that it is multiplied by.
#[inline(always)]
pub(crate) fn float_parts(number: f64) -> (u64, i32) {
    let fraction = number.to_bits() & ((1 << 52) - 1);
    match (number.to_bits() >> 52 & 0x7ff) as i32 {
        0 => (fraction, LEAST_EXPONENT),
        biased => (fraction | 1 << 52, biased - 1 + LEAST_EXPONENT),
    }
}

/// The float nearest to so many units of 2^-1074.
fn rounded(units: &BigInt) -> f64 {
    let magnitude = units.magnitude();
    let dropped = magnitude.bits().saturating_sub(64);
    let top = u64::try_from(magnitude >> dropped).expect("64 bits are left");
    // Any dropped bit breaks a tie, so it is kept as the lowest.
    let is_inexact = magnitude.trailing_zeros().is_some_and(|zeros| zeros < dropped);
    let exponent = dropped.min(4096) as i32 + LEAST_EXPONENT;
    let result = scaled((top | u64::from(is_inexact)) as f64, exponent);
    if units.sign() == Sign::Minus { -result } else { result }
}

/// The power is applied in halves, since it may be no float by itself.
fn scaled(number: f64, exponent: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((exponent.min(1023) + 1023) as u64) << 52);
    number * power(exponent / 2) * power(exponent - exponent / 2)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng, seq::SliceRandom};

    use super::*;

    fn sum<'a>(numbers: impl IntoIterator<Item = Value<'a>>) -> String {
        let (mut sum, mut out) = (Sum::default(), Vec::new());
        numbers.into_iter().for_each(|number| sum.add(number));
        sum.write(&mut out);
        Value::read(&out).to_string()
    }

    #[test]
    fn sums_are_rounded_once() {
        assert_eq!(sum([Value::Float(0.1); 10]), "1.0");
        assert_eq!(sum([1e300, 1.5, -1e300].map(Value::Float)), "1.5");
        assert_eq!(sum([2_f64.powi(53), 1.0, 1e-200].map(Value::Float)), "9007199254740994.0");
        assert_eq!(sum([5e-324, 5e-324].map(Value::Float)), "1e-323");
        assert_eq!(sum([f64::MAX, f64::MAX].map(Value::Float)), "inf");
        assert_eq!(sum([f64::INFINITY, f64::NEG_INFINITY].map(Value::Float)), "NaN");
        assert_eq!(sum([Value::Int(1), Value::Float(-0.25), Value::Bool(true)]), "1.75");
        assert_eq!(sum([Value::Int(i64::MAX); 4]), "36893488147419103228");
    }

    #[test]
    fn no_order_changes_a_sum() {
        let mut random = SmallRng::seed_from_u64(2);
        for _ in 0..300 {
            let mut number =
                || (random.random::<f64>() - 0.5) * 2_f64.powi(random.random_range(-90..90));
            let (kept, cancelled) = (number(), [0; 20].map(|_| number()));
            let mut numbers = [&[kept][..], &cancelled, &cancelled.map(|it| -it)].concat();
            numbers.shuffle(&mut random);
            assert_eq!(sum(numbers.into_iter().map(Value::Float)), format!("{kept:?}"));
        }
    }
}
