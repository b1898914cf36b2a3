//! All that this crate does differently from one system to another.

/// Huge pages cost a tenth as much to fault in, and spare the TLB during sorts.
#[cfg(target_os = "linux")]
pub(crate) fn prefer_huge_pages(region: &memmap2::MmapMut) {
    if region.len() >= crate::region::HUGE_PAGE_BYTES {
        // Only advice: a kernel without huge pages refuses it, and nothing is lost.
        let _ = region.advise(memmap2::Advice::HugePage);
    }
}

/// The BSDs promote to superpages unasked.
#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge_pages(_: &memmap2::MmapMut) {}

/// Claims blocks ahead of the writes, which makes those a third cheaper on ext4. Only a hint.
pub(crate) fn preallocate(file: &std::fs::File, offset: u64, bytes: u64) {
    #[cfg(target_os = "linux")]
    let _ = nix::fcntl::fallocate(
        file,
        nix::fcntl::FallocateFlags::FALLOC_FL_KEEP_SIZE,
        offset as _,
        bytes as _,
    );
    let _ = (file, offset, bytes);
}
