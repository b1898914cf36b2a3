//! The mapper that reads the user's input, and writes it as a keyed part.

use plimsoll_common::{
    Error, Result,
    input::Piece,
    json::PathsSeen,
    keyed::{JoinKind, Payload, Side, name_split},
    step::ShuffleSpec,
    summary::Counters,
    task::HashPartitions,
};
use plimsoll_format::{row::RowCutter, text::excerpt};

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

const SAMPLED_BYTES: u64 = 64 << 10;
const LONG_LINE_BYTES: usize = 1000;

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
        if task.step.spec.input.may_be_read_again && self.is_cheap_to_key_again(task, pieces)? {
            let mut records = 0;
            let (mut json, mut key) = (self.json_key(), Vec::new());
            let mut copies = Copies::new(task, 1);
            *counters.paths = self.for_each_batch(task, pieces, &mut hot_keys, |batch| {
                let Some(json) = &mut json else {
                    records += batch.block().count_records()?;
                    return Ok(());
                };
                // Only this step can name the line of a fault.
                copies.cover(batch.block().bytes().len())?;
                batch.for_each(|text| {
                    records += 1;
                    json.identify(batch.block(), text, &mut key).map(drop)
                })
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
    fn is_cheap_to_key_again(&self, task: &TaskContext<'_>, pieces: &[Piece]) -> Result<bool> {
        Ok(match self.payload {
            Payload::Record => true,
            Payload::RecordAndKey if self.json_key().is_some() => {
                starts_with_long_lines(task, pieces)?
            }
            Payload::RecordAndKey => KeyEncoder::new(&self.shuffle.keys).plain().is_some(),
            Payload::JoinRow(..) => false,
        })
    }

    fn json_key(&self) -> Option<JsonKeys> {
        JsonKeys::of_one_exact_key(&self.shuffle.keys)
            .filter(|_| self.payload == Payload::RecordAndKey)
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
                batch.for_each(|text| {
                    let key = key.slice(text);
                    frames.push_with_key_at(Keyed { head: &[], text, key_len: key.end }, key.start)
                })
            });
        }
        let mut copies = Copies::new(task, 1);
        if let Some(mut json) = self.json_key() {
            let mut key = Vec::new();
            return self.for_each_batch(task, pieces, hot_keys, |batch| {
                copies.cover(batch.block().bytes().len())?;
                batch.for_each(|text| {
                    let (record, key_start) = json.identify(batch.block(), text, &mut key)?;
                    frames.push_with_key_at(record, key_start)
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

/// Long lines of JSON are mostly text, which takes less time to scan again than to keep.
fn starts_with_long_lines(task: &TaskContext<'_>, pieces: &[Piece]) -> Result<bool> {
    let Some(piece) = pieces.first() else { return Ok(false) };
    let mut start = vec![0; piece.length.min(SAMPLED_BYTES) as usize];
    let count = task.inputs.open(&piece.source)?.read_at(&mut start, piece.offset)?;
    Ok(count > LONG_LINE_BYTES * memchr::memchr_iter(b'\n', &start).count())
}
