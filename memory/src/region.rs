//! Anonymous mappings. Unlike the heap's, their pages go back to the system when dropped.

use std::{
    ops::{Deref, DerefMut},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use memmap2::MmapMut;
use plimsoll_common::{Error, ErrorKind, Result, size::Size};

pub(super) const PAGE_BYTES: usize = 4 << 10;
pub(super) const HUGE_PAGE_BYTES: usize = 2 << 20;

static MAPPED_BYTES: AtomicU64 = AtomicU64::new(0);

/// The size of all buffers in this process. Whatever else it holds is heap and stacks.
pub fn mapped_bytes() -> u64 {
    MAPPED_BYTES.load(Relaxed)
}

/// What a buffer of `bytes` really occupies.
pub(super) fn footprint(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(PAGE_BYTES)
}

pub(super) struct Region(MmapMut);

pub(super) fn map(bytes: usize) -> Result<Region> {
    let region = MmapMut::map_anon(bytes).map_err(|error| {
        let size = Size(bytes as u64);
        Error::new(ErrorKind::Memory, format_args!("the system refused {size} of memory: {error}"))
    })?;
    crate::platform::prefer_huge_pages(&region);
    MAPPED_BYTES.fetch_add(bytes as u64, Relaxed);
    Ok(Region(region))
}

impl Deref for Region {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Region {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        MAPPED_BYTES.fetch_sub(self.0.len() as u64, Relaxed);
    }
}
