//! An entry in `dedup`'s list of repeats: several numbers of one *page*, which is a stretch of
//! 65,536 numbers.

use bytemuck::{Pod, Zeroable};
use plimsoll_common::{Result, keyed::LIST_ENTRY_BYTES};

/// A record's number is big-endian.
pub(super) const NUMBER_BYTES: usize = 6;
/// The last two bytes of a number are its offset in its page.
pub(super) const PAGE_NUMBERS: u64 = 1 << 16;
const ENTRY_OFFSETS: usize = 14;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    page: [u8; 4],
    /// In any order. Where there are fewer, the first one fills the rest.
    pub offsets: [[u8; 2]; ENTRY_OFFSETS],
}

const _: () = assert!(size_of::<Entry>() == LIST_ENTRY_BYTES);

impl Entry {
    pub fn page(&self) -> u64 {
        u32::from_be_bytes(self.page).into()
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct OpenEntry {
    entry: Entry,
    filled: u8,
}

impl OpenEntry {
    /// An entry that is full, or of another page, first goes to `write`.
    #[inline(always)]
    pub fn add(
        &mut self,
        [page @ .., high, low]: [u8; NUMBER_BYTES],
        write: impl FnOnce(&[u8]) -> Result<()>,
    ) -> Result<()> {
        if self.entry.page != page || usize::from(self.filled) % ENTRY_OFFSETS == 0 {
            self.close(write)?;
            self.entry = Entry { page, offsets: [[high, low]; ENTRY_OFFSETS] };
        }
        self.entry.offsets[usize::from(self.filled)] = [high, low];
        self.filled += 1;
        Ok(())
    }

    #[inline(always)]
    pub fn close(&mut self, write: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        if std::mem::take(&mut self.filled) == 0 {
            return Ok(());
        }
        write(bytemuck::bytes_of(&self.entry))
    }
}
