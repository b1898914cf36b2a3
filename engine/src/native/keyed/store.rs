//! The mapper that reads the user's input, and writes it as a keyed part.

use plimsoll_common::{
    Error, Result,
    input::Piece,
    keyed::{JoinKind, Payload, Side},
    step::ShuffleSpec,
    task::HashPartitions,
};
use plimsoll_format::row::RowCutter;

use super::{join::Row, part::FrameWriter};
use crate::{
    batch::Batch,
    context::TaskContext,
    keyer::Keyer,
    keys::KeyEncoder,
    native::separator::SeparatorCheck,
    operator::{Emit, Map, Operator, Part},
    record::Keyed,
};

pub struct Store<'a> {
    pub shuffle: &'a ShuffleSpec,
    pub payload: Payload,
}

impl Operator for Store<'_> {}

impl Map for Store<'_> {
    fn map(&self, _: &TaskContext<'_>, _: u32, _: &[Piece], _: &mut Emit<'_>) -> Result<()> {
        Err(Error::usage("a step that keeps its records for later has no shuffle"))
    }

    fn map_to_part(
        &self,
        task: &TaskContext<'_>,
        number: u32,
        pieces: &[Piece],
        part: &mut Part<'_>,
    ) -> Result<()> {
        let description_bytes = if number == 0 { task.step.header.len() as u64 } else { 0 };
        let mut frames = FrameWriter::new(task, part, description_bytes)?;
        match self.payload {
            Payload::Record => task.read_input(pieces, |block| {
                block.for_each_record(|text| frames.push(Keyed { head: &[], text, key_len: 0 }))
            })?,
            Payload::RecordAndKey => self.store_with_keys(task, pieces, &mut frames)?,
            Payload::JoinRow(side, kind) => {
                self.store_rows(task, pieces, side, kind, &mut frames)?;
            }
        }
        frames.finish()
    }

    fn extra_buffers(&self) -> usize {
        1
    }
}

impl Store<'_> {
    fn store_with_keys(
        &self,
        task: &TaskContext<'_>,
        pieces: &[Piece],
        frames: &mut FrameWriter<'_>,
    ) -> Result<()> {
        let mut keyer = Keyer::new(self.shuffle, HashPartitions(1));
        self.for_each_batch(task, pieces, |batch| {
            batch.for_each(|text| frames.push(keyer.key(text)))?;
            keyer.check_numbers(batch)
        })
    }

    /// Keys are always encoded here, as both sides must write the same key in the same way.
    fn store_rows(
        &self,
        task: &TaskContext<'_>,
        pieces: &[Piece],
        side: Side,
        kind: JoinKind,
        frames: &mut FrameWriter<'_>,
    ) -> Result<()> {
        let columns = task.step.spec.input.table.columns.as_ref();
        let width = columns.map(|columns| columns.names.len());
        let mut cutter = RowCutter::new(&self.shuffle.keys, width);
        let mut keys = KeyEncoder::new(&self.shuffle.keys);
        let (mut key, mut row) = (Vec::new(), Vec::new());
        self.for_each_batch(task, pieces, |batch| {
            batch.for_each(|text| {
                key.clear();
                keys.encode(text, &mut key);
                if kind.is_filter() {
                    Row::write_whole(side, if side == Side::Left { &text } else { &[] }, &mut row);
                } else {
                    let other_fields = Row::write_cut(side, text, &mut cutter, &mut row);
                    if frames.trailer.records == 0 {
                        frames.trailer.other_fields = other_fields as u64;
                    }
                }
                frames.push(Keyed { head: &key, text: (&row).into(), key_len: key.len() })
            })?;
            keys.check_numbers(batch)
        })
    }

    fn for_each_batch(
        &self,
        task: &TaskContext<'_>,
        pieces: &[Piece],
        mut take: impl FnMut(&Batch<'_>) -> Result<()>,
    ) -> Result<()> {
        let separator = SeparatorCheck::new(&task.step.spec, self.shuffle);
        task.read_input(pieces, |block| {
            if let Some(separator) = &separator {
                separator.check(&block)?;
            }
            take(&Batch::Records(block))
        })
    }
}
