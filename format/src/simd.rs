//! Vector instructions, chosen at run time.
//!
//! A kernel that gains from wide vectors is generic over [`Simd`], and [`dispatch!`] builds it for
//! each kind of processor. Code for one record looks at 16 [`Lanes`], which every processor has.

pub use fearless_simd::{Level, Simd, dispatch, i32x16, prelude, u8x16, u8x32, u8x64};

use self::prelude::*;

cfg_select! {
    target_arch = "x86_64" => {
        /// What every processor of this family has.
        pub type Baseline = fearless_simd::x86::Sse2;

        #[inline(always)]
        pub fn baseline() -> Baseline {
            Level::baseline().as_sse2().expect("x86-64 includes SSE2")
        }
    }
    target_arch = "aarch64" => {
        pub type Baseline = fearless_simd::aarch64::Neon;

        #[inline(always)]
        pub fn baseline() -> Baseline {
            Level::baseline().as_neon().expect("64-bit ARM includes NEON")
        }
    }
    _ => {
        pub type Baseline = fearless_simd::Fallback;

        #[inline(always)]
        pub fn baseline() -> Baseline {
            Baseline::new()
        }
    }
}

pub type Lanes = u8x16<Baseline>;

#[inline(always)]
pub fn lanes(bytes: [u8; 16]) -> Lanes {
    Lanes::load_array(baseline(), bytes)
}

/// One bit for each of 32 bytes in which `a` and `b` agree.
#[inline(always)]
pub fn agreement(a: &[u8; 32], b: &[u8; 32]) -> u32 {
    let [a, b] = [a, b].map(|bytes| u8x32::load_array_ref(baseline(), bytes));
    a.simd_eq(b).to_bitmask() as u32
}

/// Runs a loop over records with AVX2 and its instructions for bits, if the processor has them.
///
/// Only what is inlined into `work` gains, so mark its closures `#[inline(always)]`. Such a loop is
/// long and has little use for AVX-512, so it is built twice and no more.
#[inline(always)]
pub fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = Level::new().as_avx2() {
        return avx2.vectorize(work);
    }
    baseline().vectorize(work)
}

/// The instruction sets that this processor can run, for tests of a kernel in each.
pub fn levels() -> Vec<Level> {
    let mut levels = vec![Level::baseline(), Level::new()];
    #[cfg(target_arch = "x86_64")]
    {
        levels.extend(Level::new().as_sse4_2().map(Simd::level));
        levels.extend(Level::new().as_avx2().map(Simd::level));
    }
    levels.dedup_by_key(|level| std::mem::discriminant(level));
    levels
}
