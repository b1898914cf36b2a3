//! Sorts a few integers by counting, for each, how many are smaller.
//!
//! That takes quadratic time, but it fills the processor's vectors and has no branch to mispredict.

use plimsoll_format::simd::{Simd, i32x16, prelude::*};

/// Above this, a radix pass is cheaper.
pub(super) const LIMIT: usize = 128;
const LANES: usize = 16;

/// Gives the first `count` of `keys`, which all differ, their places in sorted order.
#[inline(always)]
pub(super) fn rank<S: Simd>(simd: S, keys: &[i32; LIMIT], count: usize, ranks: &mut [i32; LIMIT]) {
    let vectors = keys.as_chunks::<LANES>().0.iter().zip(ranks.as_chunks_mut::<LANES>().0);
    for (own, ranks) in vectors.take(count.div_ceil(LANES)) {
        let own = i32x16::load_array_ref(simd, own);
        let mut smaller = i32x16::splat(simd, 0);
        for &key in &keys[..count] {
            // A comparison that holds gives -1.
            smaller -= own.simd_gt(key).to_vector();
        }
        smaller.store_array(ranks);
    }
}
