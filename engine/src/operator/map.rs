//! The first operator: from a split to batches of records.

use plimsoll_common::{Result, input::Piece, summary::Counters};
use plimsoll_format::input::Block;

use super::{Operator, Part};
use crate::{batch::Batch, context::TaskContext, writer::RecordWriter};

/// Takes a mapper's output, on whichever thread reads it.
pub type Emit<'a> = dyn FnMut(&Batch<'_>) -> Result<()> + Send + 'a;

pub trait Map: Operator {
    /// Maps the `pieces` of split `number`.
    fn map(
        &self,
        task: &TaskContext<'_>,
        number: u32,
        pieces: &[Piece],
        emit: &mut Emit<'_>,
    ) -> Result<()>;

    /// The memory that it needs besides one buffer of `io_bytes` for its input.
    fn extra_bytes(&self, _io_bytes: usize) -> usize {
        0
    }

    /// Maps in a step without a shuffle, where the records make up a part. It may add to
    /// the task's counters.
    fn map_to_part(
        &self,
        task: &TaskContext<'_>,
        number: u32,
        pieces: &[Piece],
        part: &mut Part<'_>,
        counters: &mut Counters,
    ) -> Result<()> {
        let records = &mut counters.mapped_records;
        self.map(task, number, pieces, &mut |batch| match batch {
            Batch::Records(block) => {
                *records += count_records(block)?;
                Ok(part.write_all(block.bytes())?)
            }
            Batch::Words(_) => {
                let mut writer = RecordWriter::new(task, part)?;
                batch.for_each(|word| {
                    *records += 1;
                    writer.write(word)
                })?;
                writer.finish()
            }
        })
    }
}

fn count_records(block: &Block<'_>) -> Result<u64> {
    if block.is_lines() {
        return Ok(memchr::memchr_iter(b'\n', block.bytes()).count() as u64);
    }
    let mut records = 0;
    block.for_each_record(|_| {
        records += 1;
        Ok(())
    })?;
    Ok(records)
}
