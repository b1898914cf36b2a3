//! All that the engine does differently from one system to another.

pub(crate) mod processes;

/// Huge pages cost a tenth as much to fault in, and spare the TLB during sorts.
#[cfg(target_os = "linux")]
pub(crate) fn prefer_huge_pages(region: &memmap2::MmapMut) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    if region.len() >= HUGE_PAGE_BYTES {
        // Only advice: a kernel without huge pages refuses it, and nothing is lost.
        let _ = region.advise(memmap2::Advice::HugePage);
    }
}

/// The BSDs promote to superpages unasked.
#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge_pages(_: &memmap2::MmapMut) {}
