//! What a search for bad records holds in scratch space: the mapper's input, and each try's output.

use std::{
    io::{self, BufReader, Read, Write},
    ops::Range,
    sync::Arc,
};

use plimsoll_common::{Result, ids::RunId, io::ReadAt, task::RunInfo};
use plimsoll_format::{
    Bytes,
    input::{Mark, OutputFraming, range_bytes},
};

use super::feed::MapperProcess;
use crate::{
    batch::Batch, context::TaskContext, operator::Emit, rejects::KEPT_BYTES, run::RunSink,
};

/// How far apart the entries of a [`Records`] index are.
const INDEX_STEP_BYTES: u64 = 256 << 10;

/// Bytes on their way into scratch space.
pub(super) struct Holder<'a> {
    task: &'a TaskContext<'a>,
    sink: Box<dyn RunSink + 'a>,
    pending: Vec<u8>,
    bytes: u64,
}

impl<'a> Holder<'a> {
    const PENDING_BYTES: usize = 32 << 10;

    pub fn new(task: &'a TaskContext<'a>) -> Result<Self> {
        Ok(Self { task, sink: task.scratch.create()?, pending: Vec::new(), bytes: 0 })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        if self.pending.len() + bytes.len() <= Self::PENDING_BYTES {
            self.pending.extend_from_slice(bytes);
            return Ok(());
        }
        self.sink.append(&self.pending)?;
        self.pending.clear();
        self.sink.append(bytes)
    }

    pub fn finish(mut self) -> Result<Held<'a>> {
        let scratch = self.task.scratch;
        self.sink.append(&self.pending)?;
        let id = self.sink.finish()?;
        let data = scratch.open(&scratch.locate(RunInfo { id, ..RunInfo::default() }))?;
        Ok(Held { task: self.task, id, data, bytes: self.bytes })
    }
}

/// Bytes in scratch space, until this is dropped.
pub(super) struct Held<'a> {
    task: &'a TaskContext<'a>,
    id: RunId,
    data: Arc<dyn ReadAt>,
    bytes: u64,
}

impl Held<'_> {
    fn read_from(&self, offset: u64) -> Bytes {
        range_bytes(self.data.clone(), offset..self.bytes)
    }

    pub fn emit(self, emit: &mut Emit<'_>) -> Result<()> {
        self.task.read_lines(&mut self.read_from(0), |block| emit(&Batch::Records(block)))
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.task.scratch.remove(self.id);
    }
}

/// A copy of the mapper's input, in which any record can be found without decoding a file again.
/// Each is an [`Entry`], and then the bytes that the mapper is fed.
pub(super) struct Records<'a> {
    header: Vec<u8>,
    held: Held<'a>,
    /// The number and the offset of some records, the first included.
    index: Vec<(u64, u64)>,
    pub count: u64,
}

#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Entry {
    offset: u64,
    piece: u32,
    records_before: u32,
    fed_bytes: u32,
    /// Where the record's own text lies in the bytes that are fed.
    text_start: u32,
    text_bytes: u64,
}

impl<'a> Records<'a> {
    pub fn read(process: &MapperProcess<'a>) -> Result<Self> {
        let task = process.task;
        let (mut header, mut holder) = (Vec::new(), Holder::new(task)?);
        let (mut index, mut count) = (vec![(0, 0)], 0);
        let opener_bytes = OutputFraming::of(&task.step.spec.input).open().len();
        task.read_input(process.pieces, |block| {
            let prefix = process.prefix(&block)?;
            let first = count;
            block.for_each_framed(|text, framed| {
                if block.is_header() {
                    header.extend([&prefix, &*framed].concat());
                    return Ok(());
                }
                if holder.bytes >= index[index.len() - 1].1 + INDEX_STEP_BYTES {
                    index.push((count, holder.bytes));
                }
                let mark = block.mark(count - first);
                count += 1;
                holder.append(bytemuck::bytes_of(&Entry {
                    offset: mark.offset,
                    piece: mark.piece as u32,
                    records_before: mark.records_before as u32,
                    fed_bytes: (prefix.len() + framed.len()) as u32,
                    text_start: (prefix.len() + opener_bytes) as u32,
                    text_bytes: text.len() as u64,
                }))?;
                holder.append(&prefix)?;
                holder.append(&framed)
            })
        })?;
        Ok(Self { header, held: holder.finish()?, index, count })
    }

    pub fn feed(&self, stretch: Range<u64>, input: &mut dyn Write) -> Result<()> {
        input.write_all(&self.header)?;
        let mut reader = self.open_at(stretch.start)?;
        for _ in stretch {
            let entry = read_entry(&mut reader)?;
            copy(&mut reader, entry.fed_bytes, input)?;
        }
        Ok(())
    }

    /// The mark of a record, and the start of its text.
    pub fn describe(&self, number: u64) -> Result<(Mark, Vec<u8>)> {
        let mut reader = self.open_at(number)?;
        let Entry { offset, piece, records_before, text_start, text_bytes, .. } =
            read_entry(&mut reader)?;
        copy(&mut reader, text_start, &mut io::sink())?;
        let mut text = vec![0; KEPT_BYTES.min(text_bytes as usize)];
        reader.read_exact(&mut text)?;
        Ok((Mark { piece: piece as usize, offset, records_before: records_before.into() }, text))
    }

    fn open_at(&self, number: u64) -> Result<BufReader<Bytes>> {
        let (first, offset) = self.index[self.index.partition_point(|&(at, _)| at <= number) - 1];
        let mut reader =
            BufReader::with_capacity(Holder::PENDING_BYTES, self.held.read_from(offset));
        for _ in first..number {
            let entry = read_entry(&mut reader)?;
            copy(&mut reader, entry.fed_bytes, &mut io::sink())?;
        }
        Ok(reader)
    }
}

fn read_entry(reader: &mut impl Read) -> Result<Entry> {
    let mut entry = Entry::default();
    reader.read_exact(bytemuck::bytes_of_mut(&mut entry))?;
    Ok(entry)
}

fn copy(reader: &mut impl Read, bytes: u32, sink: &mut dyn Write) -> Result<()> {
    io::copy(&mut reader.take(bytes.into()), sink)?;
    Ok(())
}
