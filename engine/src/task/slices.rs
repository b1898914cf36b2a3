//! Writes one part as several files: by size, and in a folder for each value of a field.
//!
//! One file is open at a time. For that, records are first grouped by their value in a stable sort,
//! which spills to runs like any other.

use std::io::Write;

use plimsoll_common::{
    Context, Result,
    files::{OutputBy, PartId, Slice, folder_name},
    io::PartSink,
    summary::PartFile,
    task::{Chain, KeyRange},
};
use plimsoll_format::{
    codec::Encoder,
    input::{Block, Reframer},
};
use plimsoll_memory::Buffer;

use super::shuffle::narrow;
use crate::{
    context::TaskContext,
    keys::KeyEncoder,
    merge::Merger,
    record::{Keyed, Record},
    run::RunWriter,
    sort::SortBuffer,
};

pub(super) struct SlicedPart<'a> {
    reframer: Reframer,
    groups: Option<Groups<'a>>,
    files: Files<'a>,
}

impl<'a> SlicedPart<'a> {
    pub fn new(task: &'a TaskContext<'a>, part: u32) -> Result<Self> {
        let spec = &task.step.spec;
        Ok(Self {
            reframer: Reframer::new(&spec.output_form(), &task.budget, task.sizes.io_bytes)?,
            groups: spec.output.shape.by.as_ref().map(|by| Groups::new(task, by)).transpose()?,
            files: Files::new(task, part)?,
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let Self { reframer, groups, files } = self;
        reframer.push(bytes, |block| match groups {
            Some(groups) => groups.add(&block),
            None => files.write_block(&block),
        })
    }

    pub fn finish(self) -> Result<Vec<PartFile>> {
        let Self { reframer, groups, mut files } = self;
        if let Some(mut groups) = groups {
            reframer.finish(|block| groups.add(&block))?;
            groups.write_to(&mut files)?;
        } else {
            reframer.finish(|block| files.write_block(&block))?;
        }
        files.close()?;
        Ok(files.finished)
    }
}

/// Records in their framing, keyed by the value of a field.
struct Groups<'a> {
    task: &'a TaskContext<'a>,
    name: &'a [u8],
    field: KeyEncoder,
    value: Vec<u8>,
    buffer: SortBuffer,
    runs: Vec<Chain>,
}

impl<'a> Groups<'a> {
    fn new(task: &'a TaskContext<'a>, by: &'a OutputBy) -> Result<Self> {
        Ok(Self {
            task,
            name: &by.name,
            field: KeyEncoder::new(&by.field),
            value: Vec::new(),
            buffer: SortBuffer::new(&task.budget, task.sizes.sort_bytes)?,
            runs: Vec::new(),
        })
    }

    fn add(&mut self, block: &Block<'_>) -> Result<()> {
        block.for_each_framed(|text, framed| {
            self.value.clear();
            self.field.value(block, text, &mut self.value).context(|| "--output-by")?;
            loop {
                let key_len = self.value.len();
                if self.buffer.push(Keyed { head: &self.value, text: framed, key_len }, &[])? {
                    return Ok(());
                }
                self.spill()?;
            }
        })
    }

    fn spill(&mut self) -> Result<()> {
        let task = self.task;
        let mut writer = RunWriter::new(task.scratch, &task.budget)?;
        self.buffer.drain_sorted(|record| writer.write(record))?;
        self.runs.extend(writer.finish()?.map(|run| vec![task.scratch.locate(run)]));
        task.advance(0)
    }

    fn write_to(mut self, files: &mut Files<'_>) -> Result<()> {
        let (task, name) = (self.task, self.name);
        let mut value: Option<Vec<u8>> = None;
        let mut write = |record: Record<'_>| {
            if value.as_deref() != Some(record.key()) {
                files.enter(folder_name(name, record.key())?)?;
                value = Some(record.key().to_vec());
            }
            files.write(&record.text())
        };
        if self.runs.is_empty() {
            return self.buffer.drain_sorted(write);
        }
        self.spill()?;
        drop(self.buffer);
        let all = KeyRange::default();
        let least_bytes = Merger::min_bytes(&self.runs[..1]);
        let mut memory = task.budget.buffer(task.sizes.sort_bytes.max(least_bytes))?;
        let sources = narrow(task, self.runs.clone(), &all, &mut memory)?;
        let mut merger = Merger::new(&sources, &all, task.scratch, &mut memory)?;
        while let Some(record) = merger.current() {
            write(record)?;
            merger.advance()?;
        }
        for run in self.runs.iter().chain(&sources).flatten() {
            task.scratch.remove(run.info.id);
        }
        Ok(())
    }
}

/// The files of one part. Each is begun by its first record.
struct Files<'a> {
    task: &'a TaskContext<'a>,
    part: u32,
    folder: Option<String>,
    limit_bytes: u64,
    open: Option<Encoder<Box<dyn PartSink>>>,
    /// What the open file holds before compression, `pending` included.
    file_bytes: u64,
    pending: Buffer,
    pending_bytes: usize,
    finished: Vec<PartFile>,
}

impl<'a> Files<'a> {
    fn new(task: &'a TaskContext<'a>, part: u32) -> Result<Self> {
        let shape = &task.step.spec.output.shape;
        let mut files = Self {
            task,
            part,
            folder: None,
            limit_bytes: shape.part_bytes.unwrap_or(u64::MAX),
            open: None,
            file_bytes: 0,
            pending: task.budget.buffer(task.sizes.io_bytes)?,
            pending_bytes: 0,
            finished: Vec::new(),
        };
        // A table without rows keeps its header.
        if part == 0 && shape.by.is_none() && !task.step.header.is_empty() {
            files.begin()?;
        }
        Ok(files)
    }

    fn enter(&mut self, folder: String) -> Result<()> {
        self.close()?;
        self.folder = Some(folder);
        Ok(())
    }

    fn write_block(&mut self, block: &Block<'_>) -> Result<()> {
        if self.open.is_some() && self.file_bytes + (block.bytes().len() as u64) < self.limit_bytes
        {
            return self.append(block.bytes());
        }
        block.for_each_framed(|_, framed| self.write(&framed))
    }

    /// Writes one record, and ends the file if that fills it.
    fn write(&mut self, record: &[u8]) -> Result<()> {
        if self.open.is_none() {
            self.begin()?;
        }
        self.append(record)?;
        if self.file_bytes >= self.limit_bytes { self.close() } else { Ok(()) }
    }

    fn begin(&mut self) -> Result<()> {
        let task = self.task;
        task.advance(0)?;
        let slice = Slice { folder: self.folder.clone(), number: self.finished.len() as u32 };
        let sink = task.outputs.create(PartId { number: self.part, slice: Some(slice) })?;
        self.open = Some(Encoder::new(task.step.spec.output.compression, sink));
        self.append(&task.step.header)
    }

    fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.file_bytes += bytes.len() as u64;
        while self.pending_bytes + bytes.len() > self.pending.len() {
            let (now, later) = bytes.split_at(self.pending.len() - self.pending_bytes);
            self.pending[self.pending_bytes..].copy_from_slice(now);
            self.pending_bytes = self.pending.len();
            self.flush()?;
            bytes = later;
        }
        self.pending[self.pending_bytes..][..bytes.len()].copy_from_slice(bytes);
        self.pending_bytes += bytes.len();
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if let Some(file) = &mut self.open {
            file.write_all(&self.pending[..self.pending_bytes])?;
        }
        self.pending_bytes = 0;
        self.task.advance(0)
    }

    fn close(&mut self) -> Result<()> {
        self.flush()?;
        if let Some(file) = self.open.take() {
            self.finished.extend(file.finish()?.finish()?);
        }
        self.file_bytes = 0;
        Ok(())
    }
}
