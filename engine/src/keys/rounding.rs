//! Rounds a decimal number to a 64-bit mantissa with one multiplication.
//!
//! The powers of ten are known to about 115 bits. That settles the rounding unless the number lies
//! almost halfway between two mantissas, and then the caller must work it out exactly.

/// Covers all that a `double` prints, and stays far inside the range of a `long double`.
const MAX_EXPONENT: usize = 350;
/// More than the error of a product, in units of its last bit.
const DOUBT: u64 = 1 << 16;

/// `mantissa * 2^exponent`, where the mantissa's top bit is set.
#[derive(Clone, Copy)]
pub(super) struct Binary<T> {
    pub mantissa: T,
    pub exponent: i32,
}

const fn normalized(mantissa: u128, exponent: i32) -> Binary<u128> {
    let shift = mantissa.leading_zeros();
    Binary { mantissa: mantissa << shift, exponent: exponent - shift as i32 }
}

/// From the least power to the greatest. Each step away from 1 loses less than 2^-124 of the value.
static POWERS: [Binary<u128>; 2 * MAX_EXPONENT + 1] = {
    let mut powers = [normalized(1, 0); 2 * MAX_EXPONENT + 1];
    let mut step = 0;
    while step < MAX_EXPONENT {
        let (above, below) = (powers[MAX_EXPONENT + step], powers[MAX_EXPONENT - step]);
        step += 1;
        powers[MAX_EXPONENT + step] = normalized((above.mantissa >> 3) * 5, above.exponent + 4);
        powers[MAX_EXPONENT - step] = normalized(below.mantissa / 5, below.exponent - 1);
    }
    powers
};

/// The number nearest to `digits * 10^exponent`, if that is sure. `digits` is not zero.
#[inline(always)]
pub(super) fn nearest(digits: u64, exponent: i64) -> Option<Binary<u64>> {
    let power = POWERS.get(usize::try_from(exponent + MAX_EXPONENT as i64).ok()?)?;
    let shift = digits.leading_zeros();
    let digits = u128::from(digits << shift);
    let (high, low) = (power.mantissa >> 64, power.mantissa & u128::from(u64::MAX));
    let product = digits * high + ((digits * low) >> 64);
    let missing = u32::from(product >> 127 == 0);
    let product = product << missing;
    let exponent = power.exponent + 128 - (shift + missing) as i32;

    let (mantissa, rest) = ((product >> 64) as u64, product as u64);
    if rest.abs_diff(1 << 63) < DOUBT {
        return None;
    }
    let (mantissa, overflows) = mantissa.overflowing_add(rest >> 63);
    Some(Binary { mantissa: mantissa | 1 << 63, exponent: exponent + i32::from(overflows) })
}
