//! The two ends of `dedup`'s list: the numbers of the records whose key came before.

use std::sync::Arc;

use plimsoll_common::{
    Result,
    input::{Piece, RecordForm},
    io::ReadAt,
    keyed::NUMBER_BYTES,
};
use plimsoll_format::input::OutputFraming;
use plimsoll_memory::Buffer;

use super::part::{self, for_each_frame, for_each_record};
use crate::{
    context::TaskContext,
    operator::{Operator, Part, Partition, Reduce},
    writer::RecordWriter,
};

/// Reads keys whose text ends in their record's number. Equal keys come in input order.
pub struct ListRepeats;

impl Operator for ListRepeats {}

impl Reduce for ListRepeats {
    fn reduce(
        &self,
        task: &TaskContext<'_>,
        records: &mut Partition<'_, '_>,
        part: &mut Part<'_>,
    ) -> Result<()> {
        let form = RecordForm::Fixed { length: NUMBER_BYTES, delimiter: Vec::new() };
        let mut writer = RecordWriter::framed(task, part, OutputFraming::of_form(&form))?;
        records.for_each(|record, repeats| {
            if repeats {
                let text = record.text();
                writer.write(text.part(text.len() - NUMBER_BYTES..text.len()))?;
            }
            Ok(())
        })?;
        writer.finish()
    }
}

/// Copies the keyed part in `pieces[0]` without the records that `pieces[1]` lists.
pub(super) fn drop_listed(
    task: &TaskContext<'_>,
    first_number: u64,
    pieces: &[Piece],
    part: &mut Part<'_>,
) -> Result<()> {
    let mut list = SortedList::open(task, pieces.get(1), first_number)?;
    let mut writer = RecordWriter::new(task, part)?;
    let (mut number, mut listed) = (first_number, list.take()?);
    for_each_frame(task, pieces, |frame| {
        for_each_record(frame, |record| {
            if listed == Some(number) {
                listed = list.take()?;
            } else {
                writer.write(record.text)?;
            }
            number += 1;
            Ok(())
        })
    })?;
    writer.finish()
}

struct SortedList {
    file: Arc<dyn ReadAt>,
    /// The bytes of the file that are not in the buffer yet, and those of the buffer that are unread.
    unfetched: std::ops::Range<u64>,
    unread: std::ops::Range<usize>,
    buffer: Buffer,
}

impl SortedList {
    /// Starts at the first number that is at least `least`.
    fn open(task: &TaskContext<'_>, piece: Option<&Piece>, least: u64) -> Result<Self> {
        const STRIDE: u64 = NUMBER_BYTES as u64;
        let (file, bytes) = part::open(task, piece)?;
        let (mut low, mut high) = (0, bytes / STRIDE);
        while low < high {
            let (middle, mut stored) = (low.midpoint(high), [0; NUMBER_BYTES]);
            file.read_exact_at(&mut stored, middle * STRIDE)?;
            if decode(&stored) < least {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        let buffer = task.budget.buffer(task.sizes.io_bytes / NUMBER_BYTES * NUMBER_BYTES)?;
        Ok(Self { file, unfetched: low * STRIDE..bytes, unread: 0..0, buffer })
    }

    #[inline(always)]
    fn take(&mut self) -> Result<Option<u64>> {
        if self.unread.is_empty() {
            self.fetch()?;
        }
        let Some(stored) = self.buffer[self.unread.clone()].first_chunk() else { return Ok(None) };
        self.unread.start += NUMBER_BYTES;
        Ok(Some(decode(stored)))
    }

    #[inline(never)]
    fn fetch(&mut self) -> Result<()> {
        let left = self.unfetched.end - self.unfetched.start;
        let count = left.min(self.buffer.len() as u64) as usize;
        if count > 0 {
            self.file.read_exact_at(&mut self.buffer[..count], self.unfetched.start)?;
        }
        self.unfetched.start += count as u64;
        self.unread = 0..count;
        Ok(())
    }
}

#[inline(always)]
fn decode(stored: &[u8; NUMBER_BYTES]) -> u64 {
    let mut bytes = [0; size_of::<u64>()];
    bytes[size_of::<u64>() - NUMBER_BYTES..].copy_from_slice(stored);
    u64::from_be_bytes(bytes)
}
