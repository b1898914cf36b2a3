//! The mapper that reads the user's input, and writes it as a keyed part.

use std::ops::Range;

use plimsoll_common::{
    Error, Result,
    input::Piece,
    json::PathsSeen,
    keyed::{JoinKind, Payload, Side, name_split},
    step::ShuffleSpec,
    summary::Counters,
    task::HashPartitions,
};
use plimsoll_format::{
    row::RowCutter,
    text::{Text, excerpt},
};

use super::{copies::Copies, join::Row, part::FrameWriter};
use crate::{
    batch::Batch,
    context::TaskContext,
    key_sampler::{self, KeySampler},
    keyer::Keyer,
    keys::{JsonKeys, KeyEncoder},
    native::separator::SeparatorCheck,
    operator::{Emit, Map, Operator, Part},
    record::Keyed,
    task::PathWatch,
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
        counters: &mut Counters,
    ) -> Result<()> {
        let description_bytes = if number == 0 { task.step.header.len() as u64 } else { 0 };
        let labeller =
            (self.payload != Payload::Record).then(|| key_sampler::by_fields(&self.shuffle.keys));
        let bytes = pieces.iter().map(|piece| piece.length).sum();
        let mut hot_keys = KeySampler::new(task, bytes, labeller);
        if task.step.spec.input.may_be_read_again && self.is_cheap_to_key_again() {
            let mut records = 0;
            *counters.paths = self.for_each_batch(task, pieces, &mut hot_keys, |batch| {
                records += batch.block().count_records()?;
                Ok(())
            })?;
            counters.mapped_records = records;
            counters.hot_keys = hot_keys.finish(records);
            return Ok(part.write_all(&name_split(description_bytes, pieces, records))?);
        }
        let mut frames = FrameWriter::new(task, part, description_bytes)?;
        *counters.paths = match self.payload {
            Payload::Record => self.for_each_batch(task, pieces, &mut hot_keys, |batch| {
                batch.for_each(|text| frames.push(Keyed { head: &[], text, key_len: 0 }))
            })?,
            Payload::RecordAndKey => {
                self.store_with_keys(task, pieces, &mut frames, &mut hot_keys)?
            }
            Payload::JoinRow(side, kind) => {
                self.store_rows(task, pieces, side, kind, &mut frames, &mut hot_keys)?
            }
        };
        counters.mapped_records = frames.trailer.records;
        counters.hot_keys = hot_keys.finish(counters.mapped_records);
        frames.finish()
    }

    fn extra_bytes(&self, io_bytes: usize) -> usize {
        io_bytes
    }
}

impl Store<'_> {
    fn is_cheap_to_key_again(&self) -> bool {
        match self.payload {
            Payload::Record => true,
            Payload::RecordAndKey => KeyEncoder::new(&self.shuffle.keys).plain().is_some(),
            Payload::JoinRow(..) => false,
        }
    }

    fn store_with_keys(
        &self,
        task: &TaskContext<'_>,
        pieces: &[Piece],
        frames: &mut FrameWriter<'_>,
        hot_keys: &mut KeySampler<'_>,
    ) -> Result<PathsSeen> {
        let mut keyer = Keyer::new(self.shuffle, HashPartitions(1));
        if let Some(key) = keyer.plain() {
            return self.for_each_batch(task, pieces, hot_keys, |batch| {
                batch.for_each(|text| push_in_place(frames, text, key.slice(text)))
            });
        }
        let mut copies = Copies::new(task, 1);
        if let Some(mut json) = JsonKeys::of_one_exact_key(&self.shuffle.keys) {
            let mut key = Vec::new();
            return self.for_each_batch(task, pieces, hot_keys, |batch| {
                copies.cover(batch.block().bytes().len())?;
                batch.for_each(|text| match json.identify(text, &mut key) {
                    Ok(Some(place)) => push_in_place(frames, text, place),
                    Ok(None) => frames.push(Keyed { head: &key, text, key_len: key.len() }),
                    Err(fault) => Err(fault.error(batch.block(), &text)),
                })
            });
        }
        self.for_each_batch(task, pieces, hot_keys, |batch| {
            copies.cover(batch.block().bytes().len())?;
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
        hot_keys: &mut KeySampler<'_>,
    ) -> Result<PathsSeen> {
        let input = &task.step.spec.input;
        let width = input.table.columns.as_ref().map(|columns| columns.names.len());
        let mut cutter = RowCutter::new(&self.shuffle.keys, width);
        let mut keys = KeyEncoder::new(&self.shuffle.keys);
        let (mut key, mut row) = (Vec::new(), Vec::new());
        let mut copies = Copies::new(task, 2);
        self.for_each_batch(task, pieces, hot_keys, |batch| {
            copies.cover(batch.block().bytes().len())?;
            batch.for_each(|text| {
                key.clear();
                keys.encode(text, &mut key);
                if kind.is_filter() {
                    Row::write_whole(side, if side == Side::Left { &text } else { &[] }, &mut row);
                } else if input.is_json {
                    let object = text.trim_ascii();
                    if !object.starts_with(b"{") {
                        // That it is no JSON at all would say more.
                        keys.check_numbers(batch)?;
                        let place = batch.block().locate(&text);
                        return Err(Error::input(format_args!(
                            "{place}: join merges objects, and {:?} is none",
                            excerpt(object)
                        )));
                    }
                    Row::write_whole(side, object, &mut row);
                } else {
                    let other_fields = Row::write_cut(side, text, &mut cutter, &mut row);
                    if frames.trailer.other_fields.is_none() && !text.is_empty() {
                        frames.trailer.note_first_row(&text, other_fields);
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
        hot_keys: &mut KeySampler<'_>,
        mut take: impl FnMut(&Batch<'_>) -> Result<()>,
    ) -> Result<PathsSeen> {
        let separator = SeparatorCheck::new(&task.step.spec, self.shuffle);
        let mut paths = PathWatch::new(&task.step.spec);
        task.read_input(pieces, |block| {
            if let Some(separator) = &separator {
                separator.check(&block)?;
            }
            let batch = Batch::Records(block);
            paths.see(&batch)?;
            hot_keys.see(&batch);
            take(&batch)
        })?;
        Ok(paths.finish())
    }
}

#[inline(always)]
fn push_in_place(frames: &mut FrameWriter<'_>, text: Text<'_>, key: Range<usize>) -> Result<()> {
    frames.push_with_key_at(Keyed { head: &[], text, key_len: key.end }, key.start)
}
