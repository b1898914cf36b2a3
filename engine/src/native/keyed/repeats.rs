//! The two ends of `dedup`'s list: the numbers of the records whose key came before.
//!
//! Repeats are found in the order of their keys and needed in the order of their numbers, so the
//! list is sorted in between. To make that sort small, one [`Entry`] holds several numbers.

use std::{ops::Range, sync::Arc};

use bytemuck::Zeroable;
use plimsoll_common::{
    Result,
    input::{Piece, RecordForm},
    io::ReadAt,
    keyed::{LIST_ENTRY_BYTES, corrupt},
};
use plimsoll_format::input::OutputFraming;
use plimsoll_memory::Buffer;

use super::{
    entry::{Entry, NUMBER_BYTES, OpenEntry, PAGE_NUMBERS},
    numbered::SeenKeys,
    part::{self, for_each_block, for_each_record},
};
use crate::{
    context::TaskContext,
    operator::{Operator, Part, Partition, Reduce},
    writer::RecordWriter,
};

/// So many pages can have an entry that is being filled. They fit the room of a run's writer.
const OPEN_ENTRIES: usize = 7000;
const GATHERED_REPEATS: usize = 256;

/// Reads [numbered](super::numbered) keys. Equal ones come in input order.
pub struct ListRepeats;

impl Operator for ListRepeats {}

impl Reduce for ListRepeats {
    fn reads_text(&self) -> bool {
        false
    }

    fn reduce(
        &self,
        task: &TaskContext<'_>,
        records: &mut Partition<'_, '_>,
        part: &mut Part<'_>,
    ) -> Result<()> {
        let form = RecordForm::Fixed { length: LIST_ENTRY_BYTES, delimiter: Vec::new() };
        let mut writer = RecordWriter::framed(task, part, OutputFraming::of_form(&form))?;
        let mut memory = task.budget.buffer(OPEN_ENTRIES * size_of::<OpenEntry>())?;
        memory.fill(0);
        let entries: &mut [OpenEntry] = bytemuck::cast_slice_mut(&mut memory);
        let mut seen = SeenKeys::new();
        // Each number is noted, and kept only if it repeats. That takes no branch.
        let (mut repeats, mut count) = ([[0; NUMBER_BYTES]; GATHERED_REPEATS], 0);
        records.for_each(
            #[inline(always)]
            |record, is_tied| {
                if record.key_len == 0 {
                    return writer.write(record.text());
                }
                let (number, is_repeat) = seen.see(record, is_tied)?;
                repeats[count] = number;
                count += usize::from(is_repeat);
                if count == GATHERED_REPEATS {
                    count = 0;
                    list(&repeats, entries, &mut writer)?;
                }
                Ok(())
            },
        )?;
        list(&repeats[..count], entries, &mut writer)?;
        for open in entries {
            open.close(|entry| writer.write(entry.into()))?;
        }
        writer.finish()
    }
}

/// Adds each number to the open entry of its page.
#[inline(never)]
fn list(
    numbers: &[[u8; NUMBER_BYTES]],
    entries: &mut [OpenEntry],
    writer: &mut RecordWriter<'_>,
) -> Result<()> {
    for &number @ [page @ .., _, _] in numbers {
        let open = &mut entries[u32::from_be_bytes(page) as usize % OPEN_ENTRIES];
        open.add(number, |entry| writer.write(entry.into()))?;
    }
    Ok(())
}

/// Copies the stored records in `pieces`, without those that the last piece lists.
pub(super) fn drop_listed(
    task: &TaskContext<'_>,
    first_number: u64,
    pieces: &[Piece],
    part: &mut Part<'_>,
) -> Result<()> {
    let (list, pieces) = pieces.split_last().ok_or_else(corrupt)?;
    let mut list = SortedList::open(task, list, first_number / PAGE_NUMBERS)?;
    let mut writer = RecordWriter::new(task, part)?;
    let mut number = first_number;
    for_each_block(task, pieces, |block| {
        for_each_record(
            &block,
            None,
            #[inline(always)]
            |record, _| {
                writer.write_if(!list.contains(number)?, record.text)?;
                number += 1;
                Ok(())
            },
        )
    })?;
    writer.finish()
}

struct SortedList {
    file: Arc<dyn ReadAt>,
    /// The bytes of the file that are not in the buffer yet, and those of the buffer that are unread.
    unfetched: Range<u64>,
    unread: Range<usize>,
    buffer: Buffer,
    /// The page that was read last, and which of its numbers are listed.
    page: Option<u64>,
    is_listed: Vec<bool>,
}

impl SortedList {
    fn open(task: &TaskContext<'_>, piece: &Piece, first_page: u64) -> Result<Self> {
        const STRIDE: u64 = LIST_ENTRY_BYTES as u64;
        let (file, bytes) = part::open(task, piece)?;
        let (mut low, mut high) = (0, bytes / STRIDE);
        while low < high {
            let (middle, mut entry) = (low.midpoint(high), Entry::zeroed());
            file.read_exact_at(bytemuck::bytes_of_mut(&mut entry), middle * STRIDE)?;
            if entry.page() < first_page {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        let buffer_bytes = task.sizes.io_bytes / LIST_ENTRY_BYTES * LIST_ENTRY_BYTES;
        Ok(Self {
            file,
            unfetched: low * STRIDE..bytes,
            unread: 0..0,
            buffer: task.budget.buffer(buffer_bytes)?,
            page: None,
            is_listed: vec![false; PAGE_NUMBERS as usize],
        })
    }

    /// Ask for each number in turn.
    #[inline(always)]
    fn contains(&mut self, number: u64) -> Result<bool> {
        if self.page != Some(number / PAGE_NUMBERS) {
            self.read_page(number / PAGE_NUMBERS)?;
        }
        Ok(self.is_listed[(number % PAGE_NUMBERS) as usize])
    }

    #[inline(never)]
    fn read_page(&mut self, page: u64) -> Result<()> {
        self.page = Some(page);
        self.is_listed.fill(false);
        while let Some(entry) = self.peek()?.filter(|entry| entry.page() == page) {
            for offset in entry.offsets {
                self.is_listed[usize::from(u16::from_be_bytes(offset))] = true;
            }
            self.unread.start += LIST_ENTRY_BYTES;
        }
        Ok(())
    }

    fn peek(&mut self) -> Result<Option<Entry>> {
        if self.unread.is_empty() && !self.unfetched.is_empty() {
            let left = self.unfetched.end - self.unfetched.start;
            let count = left.min(self.buffer.len() as u64) as usize;
            self.file.read_exact_at(&mut self.buffer[..count], self.unfetched.start)?;
            self.unfetched.start += count as u64;
            self.unread = 0..count;
        }
        let bytes = self.buffer[self.unread.clone()].get(..LIST_ENTRY_BYTES);
        Ok(bytes.map(bytemuck::pod_read_unaligned))
    }
}
