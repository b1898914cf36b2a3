//! Exact decimal numbers for sums, minima and maxima.
//!
//! A number is an integer and a scale, the count of its digits after the point. A sum has the
//! largest scale of its terms and prints without an exponent: `1.50 + 2e1` is `21.50`.

use std::cmp::Ordering;

use num_bigint::{BigInt, BigUint, Sign};
use plimsoll_format::text::Text;

use crate::digits::{Digits, POWERS_OF_TEN, split_exponent, split_sign};

/// Text with a larger exponent or more digits is not taken for a number.
pub const MAX_EXPONENT: i64 = 999;
pub const MAX_DIGITS: usize = 10_000;

/// How many more places than its dividend a quotient may have.
const QUOTIENT_PLACES: u32 = 15;

/// `10^MAX_SMALL_SCALE` fits an `i64`.
const MAX_SMALL_SCALE: u32 = 18;

/// `[+-]DIGITS[.DIGITS][e[+-]DIGITS]`, with white space around it.
pub(crate) struct Literal<'a> {
    pub negative: bool,
    pub digits: Digits<'a>,
    pub exponent: i64,
}

impl<'a> Literal<'a> {
    #[inline]
    pub fn read(text: &'a [u8]) -> Option<Self> {
        Self::read_any_length(text).filter(|literal| literal.digits.len() <= MAX_DIGITS)
    }

    #[inline]
    fn read_any_length(text: &'a [u8]) -> Option<Self> {
        let (negative, text) = split_sign(text.trim_ascii());
        let digits = Digits::read(text);
        let (exponent, rest) = split_exponent(digits.rest);
        let valid = rest.is_empty() && digits.len() > 0 && exponent.abs() <= MAX_EXPONENT;
        valid.then_some(Self { negative, digits, exponent })
    }

    /// Negative where the digits are followed by implied zeros.
    #[inline]
    fn scale(&self) -> i64 {
        self.digits.fraction.len() as i64 - self.exponent
    }
}

/// A number of about 18 digits at most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Small {
    pub(crate) units: i64,
    pub(crate) scale: u32,
}

impl Small {
    /// `None` if the text is no number, or too large.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let literal = Literal::read(text)?;
        let (scale, Literal { negative, digits, .. }) = (literal.scale(), literal);
        let push =
            |units: i64, digit: u8| units.checked_mul(10)?.checked_add((digit - b'0').into());
        let mut units = digits.iter().try_fold(0, push)?;
        if scale < 0 {
            units = units.checked_mul(10i64.checked_pow(-scale as u32)?)?;
        }
        let (units, scale) = (if negative { -units } else { units }, scale.max(0) as u32);
        (scale <= MAX_SMALL_SCALE).then_some(Self { units, scale })
    }

    /// As [`Self::parse`], but quicker, and only for the usual form: a short `[-]DIGITS[.DIGITS]`.
    #[inline(always)]
    pub fn parse_usual(text: Text<'_>) -> Option<Self> {
        match text.digits() {
            Some(value) => Some(Self::from_count(value)),
            None => Self::parse_with_sign_or_point(text),
        }
    }

    fn parse_with_sign_or_point(text: Text<'_>) -> Option<Self> {
        if text.len() > MAX_SMALL_SCALE as usize {
            return None;
        }
        let negative = text.first() == Some(&b'-');
        let unsigned = text.part(usize::from(negative)..text.len());
        let (count, mut units) = unsigned.leading_digits();
        let mut scale = 0;
        match unsigned.get(count) {
            _ if count == 0 => return None,
            None => {}
            Some(b'.') => {
                let fraction = unsigned.part(count + 1..unsigned.len());
                scale = fraction.len();
                units = fraction.digits()? + units * POWERS_OF_TEN[scale];
            }
            Some(_) => return None,
        }
        Some(Self {
            units: if negative { -(units as i64) } else { units as i64 },
            scale: scale as u32,
        })
    }

    /// # Panics
    /// From 2^63 on, which no count of records reaches.
    #[inline]
    pub fn from_count(count: u64) -> Self {
        Self { units: count.try_into().expect("a count below 2^63"), scale: 0 }
    }

    #[inline]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let units = if self.scale == other.scale {
            self.units.checked_add(other.units)?
        } else {
            (self.units_at(scale) + other.units_at(scale)).try_into().ok()?
        };
        Some(Self { units, scale })
    }

    /// By value and then by scale, so that which of `1.0` and `1.00` wins never depends on order.
    #[inline]
    pub fn compare(&self, other: &Self) -> Ordering {
        if self.scale == other.scale {
            return self.units.cmp(&other.units);
        }
        let scale = self.scale.max(other.scale);
        (self.units_at(scale), self.scale).cmp(&(other.units_at(scale), other.scale))
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        // Where keys are many, most counts have one digit.
        if let Self { units: digit @ 0..10, scale: 0 } = *self {
            return out.push(b'0' + digit as u8);
        }
        let mut digits = itoa::Buffer::new();
        write(self.units < 0, digits.format(self.units.unsigned_abs()), self.scale, out);
    }

    fn units_at(self, scale: u32) -> i128 {
        i128::from(self.units) * i128::from(10i64.pow(scale - self.scale))
    }
}

/// A number of any size, which allocates only once it outgrows [`Small`].
#[derive(Clone, Debug)]
pub enum Decimal {
    Small(Small),
    Large { units: BigInt, scale: u32 },
}

impl Default for Decimal {
    fn default() -> Self {
        Self::Small(Small::default())
    }
}

impl From<Small> for Decimal {
    fn from(small: Small) -> Self {
        Self::Small(small)
    }
}

impl Decimal {
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        Small::parse(text).map(Self::Small).or_else(|| Self::large(Literal::read(text)?))
    }

    /// Reads what [`Self::write`] wrote, which may have more digits than any input.
    #[inline]
    pub fn parse_total(text: &[u8]) -> Option<Self> {
        Small::parse(text).map(Self::Small).or_else(|| Self::large(Literal::read_any_length(text)?))
    }

    fn large(literal: Literal<'_>) -> Option<Self> {
        let (scale, Literal { negative, digits, .. }) = (literal.scale(), literal);
        let units = BigUint::parse_bytes(&digits.iter().collect::<Vec<_>>(), 10)?;
        let units = BigInt::from_biguint(if negative { Sign::Minus } else { Sign::Plus }, units);
        let zeros = (-scale).max(0) as u32;
        Some(Self::Large { units: units * BigInt::from(10).pow(zeros), scale: scale.max(0) as u32 })
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        if let (Self::Small(total), Self::Small(term)) = (&mut *self, other)
            && let Some(sum) = total.checked_add(*term)
        {
            *total = sum;
        } else {
            let scale = self.scale().max(other.scale());
            *self = Self::Large { units: self.units_at(scale) + other.units_at(scale), scale };
        }
    }

    /// See [`Small::compare`].
    #[inline]
    pub fn compare(&self, other: &Self) -> Ordering {
        if let (Self::Small(a), Self::Small(b)) = (self, other) {
            return a.compare(b);
        }
        let scale = self.scale().max(other.scale());
        (self.units_at(scale), self.scale()).cmp(&(other.units_at(scale), other.scale()))
    }

    /// As [`Self::compare`], with `1.0` equal to `1.00`.
    pub fn compare_value(&self, other: &Self) -> Ordering {
        let scale = self.scale().max(other.scale());
        match (self, other) {
            (Self::Small(a), Self::Small(b)) => a.units_at(scale).cmp(&b.units_at(scale)),
            _ => self.units_at(scale).cmp(&other.units_at(scale)),
        }
    }

    /// Divides by a count. Halves round away from zero, and no zeros trail the point.
    pub fn divide(&self, count: &Self) -> Option<Self> {
        let divisor = Some(count.units_at(count.scale())).filter(|n| n.sign() == Sign::Plus)?;
        let mut scale = self.scale() + QUOTIENT_PLACES;
        let (dividend, half) = (self.units_at(scale), &divisor / 2u32);
        let rounded =
            if dividend.sign() == Sign::Minus { dividend - half } else { dividend + half };
        let mut units = rounded / divisor;
        while scale > 0 && (&units % 10u32).sign() == Sign::NoSign {
            units /= 10u32;
            scale -= 1;
        }
        Some(Self::Large { units, scale })
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Small(small) => small.write(out),
            Self::Large { units, scale } => write_large(units, *scale, out),
        }
    }

    fn scale(&self) -> u32 {
        let (Self::Small(Small { scale, .. }) | Self::Large { scale, .. }) = self;
        *scale
    }

    fn units_at(&self, scale: u32) -> BigInt {
        let power = BigInt::from(10).pow(scale - self.scale());
        match self {
            Self::Small(small) => power * small.units,
            Self::Large { units, .. } => power * units,
        }
    }
}

#[cold]
fn write_large(units: &BigInt, scale: u32, out: &mut Vec<u8>) {
    write(units.sign() == Sign::Minus, &units.magnitude().to_string(), scale, out);
}

fn write(negative: bool, digits: &str, scale: u32, out: &mut Vec<u8>) {
    let scale = scale as usize;
    if negative {
        out.push(b'-');
    }
    out.resize(out.len() + (scale + 1).saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Decimal {
        Decimal::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn sums_are_exact_in_either_order() {
        for (terms, expected) in [
            (&["0.1", "0.2"][..], "0.3"),
            (&[" +1.50\r", "2e1", "-.5", "3."], "24.00"),
            (&["-0.0"], "0.0"),
            (&["-25E-4", "0"], "-0.0025"),
            (&["9223372036854775807", "1", "-2"], "9223372036854775806"),
            (&["-9223372036854775808", "-1"], "-9223372036854775809"),
            (&["1e20", "1e-20"], "100000000000000000000.00000000000000000001"),
            (&["1e999", "7", "-1e999"], "7"),
        ] {
            for terms in [terms.to_vec(), terms.iter().rev().copied().collect()] {
                let (mut total, mut text) = (Decimal::default(), Vec::new());
                for term in terms.iter() {
                    total.add(&number(term));
                }
                total.write(&mut text);
                assert_eq!(String::from_utf8(text).unwrap(), expected);
            }
        }
    }

    #[test]
    fn numbers_order_by_value_and_then_by_scale() {
        let ascending = ["-1e30", "-2", "-1.5", "0", "1e-30", "1", "1.0", "1.01", "9e18", "1e19"];
        for (i, a) in ascending.iter().enumerate() {
            for (j, b) in ascending.iter().enumerate() {
                assert_eq!(number(a).compare(&number(b)), i.cmp(&j), "{a} and {b}");
            }
        }
    }

    #[test]
    fn other_text_is_no_number() {
        for text in ["", ".", "-", "1,5", "1 2", "1e", "e5", "0x10", "inf", "--1", "1e1000"] {
            assert!(Decimal::parse(text.as_bytes()).is_none(), "{text}");
        }
    }
}
