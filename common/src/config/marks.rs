//! From the watermarks that are set, to all three.

use crate::status::Marks;

/// Fills the unset marks of a pool whose factors apply to `base_bytes`.
///
/// An unset mark keeps its default unless that is out of order; then it stands to its neighbour as
/// in 1 : 2 : 3. The marks that are set must be in order.
pub(super) fn complete([low, high, max]: [Option<u64>; 3], base_bytes: u64) -> Marks {
    let default = |quarters| scale(base_bytes, quarters, 4);
    let high = high.unwrap_or_else(|| match (low, max) {
        (low, Some(max)) if default(2) >= max => between(low, scale(max, 2, 3), max),
        (Some(low), max) if default(2) < low => {
            between(Some(low), scale(low, 2, 1), max.unwrap_or(u64::MAX))
        }
        _ => default(2),
    });
    Marks {
        low: low.unwrap_or(if default(1) < high { default(1) } else { high / 2 }),
        high,
        max: max.unwrap_or(if default(3) >= high { default(3) } else { scale(high, 3, 2) }),
    }
}

/// `wanted`, or the middle where the marks around it stand too close for that.
fn between(low: Option<u64>, wanted: u64, max: u64) -> u64 {
    let low = low.unwrap_or(0);
    if low < wanted && wanted < max { wanted } else { low.midpoint(max) }
}

fn scale(bytes: u64, times: u8, over: u8) -> u64 {
    (u128::from(bytes) * u128::from(times) / u128::from(over)).try_into().unwrap_or(u64::MAX)
}
