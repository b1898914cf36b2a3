//! The reducer of `join`. In each key it holds the right rows, and then streams the left ones.

use plimsoll_common::{
    Result,
    keyed::{JoinKind, JoinSpec, Side},
    keys::Fields,
};
use plimsoll_format::{row::RowCutter, text::Text};

use super::{copies::Copies, group::Group, objects::ObjectMerger};
use crate::{
    bytes::u32_at,
    context::TaskContext,
    operator::{Operator, Part, Partition, Reduce},
    writer::RecordWriter,
};

/// A row in the shuffle: its side (u8), the length of `key` (u32), `key` and `rest`.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    side: Side,
    /// The key's fields as they were written. Empty if the row is not cut.
    key: &'a [u8],
    /// The other fields, each after its separator, or else the whole record.
    rest: &'a [u8],
}

impl<'a> Row<'a> {
    const KEY_START: usize = 5;

    /// Replaces the content of `out`.
    #[inline]
    pub fn write_whole(side: Side, record: &[u8], out: &mut Vec<u8>) {
        out.clear();
        out.extend_from_slice(&[side as u8, 0, 0, 0, 0]);
        out.extend_from_slice(record);
    }

    /// Replaces the content of `out`, and returns how many fields the row has besides its key.
    #[inline]
    pub fn write_cut(
        side: Side,
        row: Text<'_>,
        cutter: &mut RowCutter,
        out: &mut Vec<u8>,
    ) -> usize {
        Self::write_whole(side, &[], out);
        cutter.cut(row);
        cutter.write_key(&row, out);
        let key_len = (out.len() - Self::KEY_START) as u32;
        out[1..Self::KEY_START].copy_from_slice(&key_len.to_le_bytes());
        cutter.write_others(&row, out)
    }

    #[inline(always)]
    fn read(bytes: &'a [u8]) -> Self {
        let side = if bytes[0] == Side::Left as u8 { Side::Left } else { Side::Right };
        let (key, rest) = bytes[Self::KEY_START..].split_at(u32_at(bytes, 1) as usize);
        Self { side, key, rest }
    }
}

pub struct Join<'a>(pub &'a JoinSpec);

impl Operator for Join<'_> {}

impl Reduce for Join<'_> {
    fn reads_text(&self) -> bool {
        false
    }

    fn reduce(
        &self,
        task: &TaskContext<'_>,
        records: &mut Partition<'_, '_>,
        part: &mut Part<'_>,
    ) -> Result<()> {
        let writer = RecordWriter::new(task, part)?;
        let objects = task.step.spec.input.is_json.then(|| ObjectMerger::new(self.0));
        let mut joiner = Joiner {
            kind: self.0.kind,
            rights: Group::new(task)?,
            has_left: false,
            has_right: false,
            output: Output {
                spec: self.0,
                objects,
                copies: Copies::new(task, 1),
                writer,
                line: Vec::new(),
            },
        };
        records.for_each(|record, repeats| {
            if !repeats {
                joiner.end_key()?;
            }
            joiner.add(&record.text())
        })?;
        joiner.end_key()?;
        joiner.output.writer.finish()
    }

    /// A run of right rows takes two to write or to read, and a merged object two more.
    fn record_copies(&self) -> usize {
        match self.0.left.keys.fields {
            _ if self.0.kind.is_filter() => 0,
            Fields::Json => 3,
            _ => 1,
        }
    }
}

struct Joiner<'a> {
    kind: JoinKind,
    rights: Group<'a>,
    has_left: bool,
    has_right: bool,
    output: Output<'a>,
}

impl Joiner<'_> {
    #[inline(always)]
    fn add(&mut self, stored: &[u8]) -> Result<()> {
        let row = Row::read(stored);
        if row.side == Side::Right {
            self.has_right = true;
            return if self.kind.is_filter() { Ok(()) } else { self.rights.push(stored) };
        }
        self.has_left = true;
        match (self.kind, self.has_right) {
            (JoinKind::Semi, true) | (JoinKind::Anti, false) => {
                self.output.writer.write(row.rest.into())
            }
            (JoinKind::Anti, true) => Ok(()),
            (_, true) => self.rights.for_each(|right| self.output.pair(row, Row::read(right))),
            (kind, false) if kind.keeps_unmatched(Side::Left) => self.output.unmatched(row),
            (_, false) => Ok(()),
        }
    }

    #[inline]
    fn end_key(&mut self) -> Result<()> {
        if !self.has_left && self.kind.keeps_unmatched(Side::Right) {
            self.rights.for_each(|right| self.output.unmatched(Row::read(right)))?;
        }
        (self.has_left, self.has_right) = (false, false);
        self.rights.clear()
    }
}

struct Output<'a> {
    spec: &'a JoinSpec,
    objects: Option<ObjectMerger<'a>>,
    writer: RecordWriter<'a>,
    /// A merged object, and the memory for it.
    line: Vec<u8>,
    copies: Copies,
}

impl Output<'_> {
    #[inline]
    fn pair(&mut self, left: Row<'_>, right: Row<'_>) -> Result<()> {
        let Some(objects) = &self.objects else {
            return self.writer.write_joined([left.key, left.rest, right.rest]);
        };
        self.copies.cover(left.rest.len() + right.rest.len())?;
        self.line.clear();
        objects.merge(left.rest, right.rest, &mut self.line);
        self.writer.write((&self.line).into())
    }

    fn unmatched(&mut self, row: Row<'_>) -> Result<()> {
        let JoinSpec { left, right, .. } = self.spec;
        match row.side {
            Side::Left => self.writer.write_joined([row.key, row.rest, &right.filler]),
            Side::Right => self.writer.write_joined([row.key, &left.filler, row.rest]),
        }
    }
}
