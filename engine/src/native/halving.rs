//! Finds the records that kill a mapper program, by halving its input.
//!
//! The output of each try is held in scratch space, and passed on only if the try succeeds. So
//! every good record is in the output of exactly one try, and in its counters.

use std::{
    io::{self, BufReader, Read, Write},
    ops::Range,
    sync::Arc,
    time::Instant,
};

use plimsoll_common::{Error, ErrorKind, Result, ids::RunId, io::ReadAt, task::RunInfo};
use plimsoll_format::{
    Bytes,
    input::{Block, Mark, OutputFraming, range_bytes},
};

use super::feed::MapperProcess;
use crate::{
    batch::Batch,
    context::TaskContext,
    operator::Emit,
    rejects::{KEPT_BYTES, NumberCheck, Rejects},
    run::RunSink,
};

/// A mapper that fails on this many records from all over its split is taken to fail on any.
const PROBES: u64 = 16;
/// How far apart the entries of a [`Records`] index are.
const INDEX_STEP_BYTES: u64 = 256 << 10;

pub(super) fn map(process: &MapperProcess<'_>, emit: &mut Emit<'_>) -> Result<()> {
    let task = process.task;
    let tries = Tries { process, start: Instant::now() };
    let failure = match tries.hold(|take| process.map_all(take), true)? {
        Try::Passed(output) => return output.emit(emit),
        Try::Failed(failure) => failure,
    };
    let records = Records::read(process)?;
    let Some(control) = tries.find_good_input(&records)? else {
        return Err(
            failure.with_note("  it fails on every record that was tried, so none is set aside")
        );
    };
    let mut rejects = Rejects::new(task, process.pieces);
    // The stretches that are still to be mapped, the first on top.
    let mut stretches = halves(0..records.count);
    while let Some(stretch) = stretches.pop() {
        let mut result = tries.run(&records, stretch.clone(), true)?;
        if matches!(result, Try::Failed(_)) && stretch.end - stretch.start <= 1 {
            // A record is blamed only if it fails twice, and the mapper works in between.
            if let Try::Failed(failure) = tries.run(&records, control.clone(), false)? {
                return Err(failure);
            }
            result = tries.run(&records, stretch.clone(), true)?;
        }
        match result {
            Try::Passed(output) => output.emit(emit)?,
            Try::Failed(cause) if stretch.is_empty() => return Err(cause),
            Try::Failed(cause) if stretch.end - stretch.start == 1 => {
                let (mark, text) = records.describe(stretch.start)?;
                rejects.add(mark, &text, &cause)?;
            }
            Try::Failed(_) => stretches.extend(halves(stretch)),
        }
    }
    rejects.finish()
}

/// The second half and then the first, or a stretch that is too short to halve.
fn halves(stretch: Range<u64>) -> Vec<Range<u64>> {
    let middle = stretch.start.midpoint(stretch.end);
    if middle == stretch.start {
        return vec![stretch];
    }
    vec![middle..stretch.end, stretch.start..middle]
}

enum Try<'a> {
    Passed(Held<'a>),
    Failed(Error),
}

type Take<'a> = dyn FnMut(Block<'_>) -> Result<()> + Send + 'a;

struct Tries<'a> {
    process: &'a MapperProcess<'a>,
    start: Instant,
}

impl<'a> Tries<'a> {
    /// Some input that the mapper succeeds on.
    fn find_good_input(&self, records: &Records<'_>) -> Result<Option<Range<u64>>> {
        let probes = records.count.min(PROBES);
        let numbers = (0..probes).map(|probe| probe * records.count / probes);
        // All of a few records may well be bad, as long as the program can run at all.
        let nothing = (records.count <= PROBES).then_some(0..0);
        for stretch in numbers.map(|number| number..number + 1).chain(nothing) {
            if let Try::Passed(_) = self.run(records, stretch.clone(), false)? {
                return Ok(Some(stretch));
            }
        }
        Ok(None)
    }

    fn run(&self, records: &Records<'_>, stretch: Range<u64>, counts: bool) -> Result<Try<'a>> {
        let MapperProcess { task, command, env, .. } = self.process;
        let run = |take: &mut Take<'_>| {
            let feed = |input: &mut dyn Write| records.feed(stretch, input);
            task.run_program(command, "mapper", env, feed, |output| task.read_lines(output, take))
        };
        self.hold(run, counts)
    }

    /// Holds the output of `run`. What it reports is kept only if it succeeds, and `counts`.
    fn hold(&self, run: impl FnOnce(&mut Take<'_>) -> Result<()>, counts: bool) -> Result<Try<'a>> {
        let task = self.process.task;
        let (counters, earlier_rejects) = (task.watch.take_counters(), task.watch.reject_count());
        let mut output = Holder::new(task)?;
        let mut numbers = NumberCheck::new(&task.step.spec);
        let result = run(&mut |block| {
            numbers.check(&block)?;
            output.append(block.bytes())
        });
        if result.is_err() || !counts {
            task.watch.take_counters();
            let mut rejects = task.watch.take_rejects();
            rejects.truncate(earlier_rejects as usize);
            task.watch.set_aside(rejects);
        }
        for (group, values) in &counters {
            for (name, &value) in values {
                task.watch.count(group, name, value)?;
            }
        }
        // Once the task's time is up, every try fails, whatever its records.
        let is_late = task.step.spec.programs.timeout.is_some_and(|it| self.start.elapsed() >= it);
        match result {
            Ok(()) => Ok(Try::Passed(output.finish()?)),
            Err(error) if error.kind() == ErrorKind::Program && !is_late => Ok(Try::Failed(error)),
            Err(error) => Err(error),
        }
    }
}

/// Bytes on their way into scratch space.
struct Holder<'a> {
    task: &'a TaskContext<'a>,
    sink: Box<dyn RunSink + 'a>,
    pending: Vec<u8>,
    bytes: u64,
}

impl<'a> Holder<'a> {
    const PENDING_BYTES: usize = 32 << 10;

    fn new(task: &'a TaskContext<'a>) -> Result<Self> {
        Ok(Self { task, sink: task.scratch.create()?, pending: Vec::new(), bytes: 0 })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        if self.pending.len() + bytes.len() <= Self::PENDING_BYTES {
            self.pending.extend_from_slice(bytes);
            return Ok(());
        }
        self.sink.append(&self.pending)?;
        self.pending.clear();
        self.sink.append(bytes)
    }

    fn finish(mut self) -> Result<Held<'a>> {
        let scratch = self.task.scratch;
        self.sink.append(&self.pending)?;
        let id = self.sink.finish()?;
        let data = scratch.open(&scratch.locate(RunInfo { id, ..RunInfo::default() }))?;
        Ok(Held { task: self.task, id, data, bytes: self.bytes })
    }
}

/// Bytes in scratch space, until this is dropped.
struct Held<'a> {
    task: &'a TaskContext<'a>,
    id: RunId,
    data: Arc<dyn ReadAt>,
    bytes: u64,
}

impl Held<'_> {
    fn read_from(&self, offset: u64) -> Bytes {
        range_bytes(self.data.clone(), offset..self.bytes)
    }

    fn emit(self, emit: &mut Emit<'_>) -> Result<()> {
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
struct Records<'a> {
    header: Vec<u8>,
    held: Held<'a>,
    /// The number and the offset of some records, the first included.
    index: Vec<(u64, u64)>,
    count: u64,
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
    fn read(process: &MapperProcess<'a>) -> Result<Self> {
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

    fn feed(&self, stretch: Range<u64>, input: &mut dyn Write) -> Result<()> {
        input.write_all(&self.header)?;
        let mut reader = self.open_at(stretch.start)?;
        for _ in stretch {
            let entry = read_entry(&mut reader)?;
            copy(&mut reader, entry.fed_bytes, input)?;
        }
        Ok(())
    }

    /// The mark of a record, and the start of its text.
    fn describe(&self, number: u64) -> Result<(Mark, Vec<u8>)> {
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
