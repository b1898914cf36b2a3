//! Sets aside the records that cannot be parsed, under `--max-bad-records`.
//!
//! Records are checked before any operator sees them, so none is ever half used.

use plimsoll_common::{
    Error, ErrorKind, Result,
    input::Piece,
    keyed::Payload,
    keys::Fields,
    step::{Mapper, Reducer, StepSpec},
    summary::{Position, Reject},
};
use plimsoll_format::{
    input::{Block, Mark, NO_PLACE, RowCheck, find_positions},
    json::Scanner,
};

use crate::{
    batch::Batch,
    context::TaskContext,
    decimal::Decimal,
    keys::{JsonKeys, KeyEncoder, NumberField},
};

/// How much of a record, and of its cause, is kept. Both travel to the planner and its journal.
pub(crate) const KEPT_BYTES: usize = 1000;

/// The bad records of some pieces, whose lines are yet to be found.
pub(crate) struct Rejects<'a> {
    task: &'a TaskContext<'a>,
    pieces: &'a [Piece],
    found: Vec<(Mark, Reject)>,
}

impl<'a> Rejects<'a> {
    pub fn new(task: &'a TaskContext<'a>, pieces: &'a [Piece]) -> Self {
        Self { task, pieces, found: Vec::new() }
    }

    /// Records must be added in order. Fails if this is one too many.
    pub fn add(&mut self, mark: Mark, record: &[u8], cause: &Error) -> Result<()> {
        let mut reject =
            reject(self.pieces[mark.piece].source.location().to_string(), record, cause);
        if let Some(limit) = self.reached_limit() {
            reject.position = self.positions(&[mark])?[0];
            return Err(reject.over_limit(limit));
        }
        self.found.push((mark, reject));
        Ok(())
    }

    /// The same for a record that stands in no file of the user's.
    pub fn add_unplaced(&mut self, record: &[u8], cause: &Error) -> Result<()> {
        let reject = reject("a dataset".into(), record, cause);
        if let Some(limit) = self.reached_limit() {
            return Err(reject.over_limit(limit));
        }
        self.task.watch.set_aside(vec![reject]);
        Ok(())
    }

    fn reached_limit(&self) -> Option<u64> {
        let limit = self.task.step.spec.tuning.max_bad_records;
        (self.task.watch.reject_count() + self.found.len() as u64 >= limit).then_some(limit)
    }

    /// Finds their lines, and adds them to the task's.
    pub fn finish(self) -> Result<()> {
        let marks: Vec<_> = self.found.iter().map(|(mark, _)| *mark).collect();
        let positions = self.positions(&marks)?;
        let placed = self.found.into_iter().zip(positions);
        let placed = placed.map(|((_, reject), position)| Reject { position, ..reject });
        self.task.watch.set_aside(placed.collect());
        Ok(())
    }

    pub fn positions(&self, marks: &[Mark]) -> Result<Vec<Position>> {
        let TaskContext { step, inputs, budget, .. } = self.task;
        let mut positions = Vec::new();
        for marks in marks.chunk_by(|a, b| a.piece == b.piece) {
            let piece = &self.pieces[marks[0].piece];
            positions.extend(find_positions(&step.spec.input, piece, *inputs, budget, marks)?);
        }
        Ok(positions)
    }
}

fn reject(file: String, record: &[u8], cause: &Error) -> Reject {
    let mut cause = cause.to_string();
    let end = (0..=KEPT_BYTES).rfind(|&end| cause.is_char_boundary(end));
    cause.truncate(end.unwrap_or(0));
    let record = record[..record.len().min(KEPT_BYTES)].to_vec();
    Reject { file, position: Position::Unknown, cause, record }
}

/// Passes on the records that can be parsed.
pub(crate) struct Sieve<'a> {
    rows: Option<RowCheck<'a>>,
    is_json: bool,
    numbers: NumberCheck,
    rejects: Rejects<'a>,
}

impl<'a> Sieve<'a> {
    pub fn new(task: &'a TaskContext<'a>, pieces: &'a [Piece]) -> Self {
        let spec = &task.step.spec;
        let keys_see_input = spec.mapper == Mapper::Identity;
        Self {
            rows: RowCheck::new(&spec.input),
            is_json: spec.input.is_json,
            numbers: if keys_see_input { NumberCheck::new(spec) } else { NumberCheck::default() },
            rejects: Rejects::new(task, pieces),
        }
    }

    pub fn sift(
        &mut self,
        block: Block<'_>,
        take: &mut dyn FnMut(Block<'_>) -> Result<()>,
    ) -> Result<()> {
        if block.is_header() || self.check(&block).is_ok() {
            return take(block);
        }
        // Where the next record starts, and where the good ones before it do: in bytes and records.
        let (mut next, mut good) = ((0, 0), (0, 0));
        block.for_each_framed(|text, framed| {
            let (start, number) = next;
            next = (start + framed.len(), number + 1);
            let Err(cause) = self.check(&block.part(start..next.0, number)) else { return Ok(()) };
            if good.0 < start {
                take(block.part(good.0..start, good.1))?;
            }
            good = next;
            self.rejects.add(block.mark(number), &text, &without_place(&cause))
        })?;
        if good.0 < next.0 { take(block.part(good.0..next.0, good.1)) } else { Ok(()) }
    }

    /// `read` is how the reading ended. A mapper may stop it early, and still succeed.
    pub fn finish(self, read: Result<()>) -> Result<()> {
        if read.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Closed) {
            self.rejects.finish()?;
        }
        read
    }

    fn check(&mut self, block: &Block<'_>) -> Result<()> {
        let block = block.unplaced();
        if let Some(rows) = &mut self.rows {
            rows.check(&block)?;
        }
        if self.is_json {
            Scanner::check(&block)?;
        }
        self.numbers.check(&block)
    }
}

/// A reject has its file and line, so its cause needs no stand-in for them.
fn without_place(cause: &Error) -> Error {
    let message = cause.to_string();
    Error::new(cause.kind(), message.strip_prefix(&format!("{NO_PLACE}: ")).unwrap_or(&message))
}

/// Refuses what a shuffle's keys and totals would refuse, without keying anything.
#[derive(Default)]
pub(crate) struct NumberCheck {
    keys: Vec<KeyEncoder>,
    totals: Vec<NumberField>,
    json_totals: Vec<JsonKeys>,
    encoded: Vec<u8>,
}

impl NumberCheck {
    pub fn new(spec: &StepSpec) -> Self {
        let mut check = Self::default();
        let Some(shuffle) = &spec.shuffle else { return check };
        if shuffle.reducer == Reducer::Deferred(Payload::Record) {
            return check;
        }
        for keys in std::iter::once(&shuffle.keys).chain(&shuffle.partitioning.key) {
            if keys.fields == Fields::Json
                || keys.keys.iter().any(|key| key.ordering.kind.is_numeric())
            {
                check.keys.push(KeyEncoder::new(keys));
            }
        }
        if let Reducer::Aggregate(aggregate) = &shuffle.reducer {
            for field in aggregate.distinct_fields().filter(|field| field.fields == Fields::Json) {
                check.keys.push(KeyEncoder::new(field));
            }
            for field in aggregate.number_fields() {
                match field.fields {
                    Fields::Json => check.json_totals.push(JsonKeys::new(field, &[])),
                    _ => check.totals.push(NumberField::new(field)),
                }
            }
        }
        check
    }

    pub fn check(&mut self, block: &Block<'_>) -> Result<()> {
        for keys in &mut self.keys {
            block.for_each_record(|text| {
                self.encoded.clear();
                keys.encode(text, &mut self.encoded);
                Ok(())
            })?;
            keys.check_numbers(&Batch::Records(*block))?;
        }
        for field in &mut self.json_totals {
            block.for_each_record(|text| {
                let number = field.scan(text).and_then(|()| field.number(text, 0));
                number.map(drop).map_err(|fault| fault.error(block, &text))
            })?;
        }
        for field in &mut self.totals {
            block.for_each_record(|text| {
                let is_bad =
                    field.read(text).is_some_and(|number| Decimal::parse(number).is_none());
                if is_bad { Err(field.error(block, text)) } else { Ok(()) }
            })?;
        }
        Ok(())
    }
}
