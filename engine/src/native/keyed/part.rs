//! Writes and reads the frames of a keyed part.

use std::{io::Write, sync::Arc};

use plimsoll_common::{
    Result,
    input::{Piece, Source},
    io::ReadAt,
    keyed::{KeyedMap, Trailer, corrupt},
};
use plimsoll_format::{input::Block, simd::with_avx2, text::Text};
use plimsoll_memory::Buffer;

use crate::{
    batch::Batch,
    bytes::{copy_short, u32_at},
    context::TaskContext,
    keys::PlainKey,
    record::{Keyed, check_length},
    run::{MAX_LENGTHS_BYTES, read_lengths, write_lengths},
};

const FRAME_HEADER_BYTES: usize = 4;

pub(super) struct FrameWriter<'a> {
    sink: &'a mut dyn Write,
    buffer: Buffer,
    end: usize,
    pub trailer: Trailer,
}

impl<'a> FrameWriter<'a> {
    /// `start` is how much the part holds already.
    pub fn new(task: &TaskContext<'_>, sink: &'a mut dyn Write, start: u64) -> Result<Self> {
        Ok(Self {
            sink,
            // A reader takes each frame together with the header of the next.
            buffer: task.budget.buffer(task.sizes.io_bytes - FRAME_HEADER_BYTES)?,
            end: FRAME_HEADER_BYTES,
            trailer: Trailer { start, end: start, ..Trailer::default() },
        })
    }

    #[inline(always)]
    pub fn push(&mut self, record: Keyed<'_>) -> Result<()> {
        self.push_with_key_at(record, 0)
    }

    /// The first `key_start` bytes of the record's key are no part of it. So a key that stands
    /// anywhere in the text needs no copy.
    #[inline(always)]
    pub fn push_with_key_at(&mut self, record: Keyed<'_>, key_start: usize) -> Result<()> {
        let lengths = [record.head.len(), record.text.len(), record.key_len, key_start];
        self.trailer.records += 1;
        let most_bytes = MAX_LENGTHS_BYTES + record.len();
        if self.end + most_bytes > self.buffer.len() {
            self.flush()?;
            if self.end + most_bytes > self.buffer.len() {
                return self.write_alone(record, lengths);
            }
        }
        let to = &mut self.buffer[self.end..];
        let head_start = write_lengths(to, lengths);
        let text_start = head_start + record.head.len();
        copy_short(&mut to[head_start..], record.head);
        record.text.copy_to(&mut to[text_start..]);
        self.end += text_start + record.text.len();
        Ok(())
    }

    /// A long record is a frame of its own, and passes by the buffer.
    #[cold]
    fn write_alone(&mut self, record: Keyed<'_>, lengths: [usize; 4]) -> Result<()> {
        check_length(record.len())?;
        let mut encoded = [0; MAX_LENGTHS_BYTES];
        let count = write_lengths(&mut encoded, lengths);
        let length = count + record.len();
        self.trailer.longest_frame = self.trailer.longest_frame.max(length as u64);
        let header = (length as u32).to_le_bytes();
        for bytes in [&header[..], &encoded[..count], record.head, &record.text] {
            self.sink.write_all(bytes)?;
            self.trailer.end += bytes.len() as u64;
        }
        Ok(())
    }

    #[inline(never)]
    fn flush(&mut self) -> Result<()> {
        let length = (self.end - FRAME_HEADER_BYTES) as u32;
        if length > 0 {
            self.buffer[..FRAME_HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
            self.sink.write_all(&self.buffer[..self.end])?;
            self.trailer.end += self.end as u64;
            self.end = FRAME_HEADER_BYTES;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        Ok(self.sink.write_all(&self.trailer.to_bytes())?)
    }
}

pub(super) fn first_number(map: &KeyedMap, split: usize) -> Result<u64> {
    map.first_numbers.get(split).copied().ok_or_else(corrupt)
}

/// Opens the whole file of a piece, and gives its size.
pub(super) fn open(task: &TaskContext<'_>, piece: &Piece) -> Result<(Arc<dyn ReadAt>, u64)> {
    match &piece.source {
        source @ Source::File(file) => Ok((task.inputs.open(source)?, file.size.unwrap_or(0))),
        _ => Err(corrupt()),
    }
}

/// Calls `take` with the stored records in `pieces`: frames of a part, or blocks of the user's files.
pub(super) fn for_each_block(
    task: &TaskContext<'_>,
    pieces: &[Piece],
    mut take: impl FnMut(Block<'_>) -> Result<()>,
) -> Result<()> {
    if pieces.iter().any(|piece| piece.source.dataset_file().is_some()) {
        let mut take_frame = |frame: &[u8]| take(Block::unframed(frame, 0));
        pieces.iter().try_for_each(|part| for_each_frame(task, part, &mut take_frame))
    } else {
        task.read_input_again(pieces, take)
    }
}

/// Calls `take` with each frame of a part, and reports the progress.
fn for_each_frame(
    task: &TaskContext<'_>,
    part: &Piece,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (part, part_bytes) = open(task, part)?;
    let trailer = Trailer::read(&*part, part_bytes)?;
    let mut buffer = task.budget.buffer(task.sizes.io_bytes)?;
    part.read_exact_at(&mut buffer[..FRAME_HEADER_BYTES], trailer.start)?;
    let (mut offset, mut length) = (trailer.start, u32_at(&buffer, 0) as usize);
    while offset < trailer.end {
        let with_header = length + FRAME_HEADER_BYTES;
        if offset + with_header as u64 > trailer.end {
            return Err(corrupt());
        }
        if with_header > buffer.len() {
            buffer.resize(0, 0)?;
            buffer.resize(with_header, 0)?;
        }
        // One read takes this frame and the next one's header. After the last comes the trailer.
        part.read_exact_at(&mut buffer[..with_header], offset + FRAME_HEADER_BYTES as u64)?;
        take(&buffer[..length])?;
        task.advance(with_header as u64)?;
        offset += with_header as u64;
        length = u32_at(&buffer, length) as usize;
    }
    Ok(())
}

/// Calls `take` with each record, and where its key starts. One that was not copied into a frame
/// has the key `plain`, or none.
#[inline(always)]
pub(super) fn for_each_record(
    block: &Block<'_>,
    plain: Option<PlainKey>,
    mut take: impl FnMut(Keyed<'_>, usize) -> Result<()>,
) -> Result<()> {
    if block.is_unframed() {
        return with_avx2(
            #[inline(always)]
            || for_each_in_frame(block.bytes(), take),
        );
    }
    Batch::Records(*block).for_each(
        #[inline(always)]
        |text| {
            let key = if let Some(key) = &plain { key.slice(text) } else { 0..0 };
            take(Keyed { head: &[], text, key_len: key.end }, key.start)
        },
    )
}

#[inline(always)]
fn for_each_in_frame(
    frame: &[u8],
    mut take: impl FnMut(Keyed<'_>, usize) -> Result<()>,
) -> Result<()> {
    let mut position = 0;
    while position < frame.len() {
        let ([head_len, text_len, key_len, key_start], count) = read_lengths(&frame[position..]);
        let text_start = position + count + head_len;
        position = text_start + text_len;
        if position > frame.len() {
            return Err(corrupt());
        }
        let head = &frame[text_start - head_len..text_start];
        take(Keyed { head, text: Text::within(frame, text_start..position), key_len }, key_start)?;
    }
    Ok(())
}
