//! Anonymous mappings. Unlike the heap's, their pages go back to the system when dropped.

use memmap2::MmapMut;
use plimsoll_common::{Error, ErrorKind, Result, size::Size};

pub(super) type Region = MmapMut;

const PAGE_BYTES: usize = 4 << 10;

/// What a buffer of `bytes` really occupies.
pub(super) fn footprint(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(PAGE_BYTES)
}

pub(super) fn map(bytes: usize) -> Result<Region> {
    let region = MmapMut::map_anon(bytes).map_err(|error| {
        let size = Size(bytes as u64);
        Error::new(ErrorKind::Memory, format_args!("the system refused {size} of memory: {error}"))
    })?;
    crate::platform::prefer_huge_pages(&region);
    Ok(region)
}
