//! Pairs the two sides of each key. A payload is a byte for its side, and then the record.

use plimsoll_common::{
    Result,
    keyed::{JoinKind, Side},
};
use plimsoll_functions::value::{Open, Shape, Value};

use super::chain_run::ChainRun;
use crate::{context::TaskContext, native::keyed::Group, operator::Partition};

struct Joiner<'a> {
    kind: JoinKind,
    marks_present: bool,
    /// The right records of the current key, which come first.
    right: Group<'a>,
    has_right: bool,
    has_left: bool,
}

pub(super) fn feed(
    task: &TaskContext<'_>,
    (kind, marks_present): (JoinKind, bool),
    records: &mut Partition<'_, '_>,
    run: &mut ChainRun<'_>,
) -> Result<()> {
    let right = Group::new(task)?;
    let mut joiner = Joiner { kind, marks_present, right, has_right: false, has_left: false };
    records.for_each(|entry, repeats| {
        if !repeats {
            joiner.end_key(run)?;
        }
        let payload = entry.text().bytes();
        if payload[0] == Side::Left as u8 {
            joiner.add_left(&payload[1..], run)
        } else {
            joiner.add_right(&payload[1..])
        }
    })?;
    joiner.end_key(run)
}

impl Joiner<'_> {
    fn add_right(&mut self, record: &[u8]) -> Result<()> {
        self.has_right = true;
        if self.kind.is_filter() { Ok(()) } else { self.right.push(record) }
    }

    fn add_left(&mut self, left: &[u8], run: &mut ChainRun<'_>) -> Result<()> {
        self.has_left = true;
        let pairing = self.pairing();
        if self.kind.is_filter() {
            if self.has_right == (self.kind == JoinKind::Semi) {
                run.frame.extend_from_slice(left);
            }
            run.send_if_full()
        } else if self.has_right {
            self.right.for_each(|right| pairing.write([Some(left), Some(right)], run))
        } else if self.kind.keeps_unmatched(Side::Left) {
            pairing.write([Some(left), None], run)
        } else {
            Ok(())
        }
    }

    fn end_key(&mut self, run: &mut ChainRun<'_>) -> Result<()> {
        if !self.has_left && self.kind.keeps_unmatched(Side::Right) {
            let pairing = self.pairing();
            self.right.for_each(|right| pairing.write([None, Some(right)], run))?;
        }
        (self.has_left, self.has_right) = (false, false);
        self.right.clear()
    }

    /// A side may be missing where the other is kept without a match.
    fn pairing(&self) -> Pairing {
        let wraps = |other| self.marks_present && self.kind.keeps_unmatched(other);
        Pairing { wraps: [wraps(Side::Right), wraps(Side::Left)] }
    }
}

#[derive(Clone, Copy)]
struct Pairing {
    /// Whether the left record, and the right, is written as `Some`.
    wraps: [bool; 2],
}

impl Pairing {
    fn write(self, sides: [Option<&[u8]>; 2], run: &mut ChainRun<'_>) -> Result<()> {
        let frame = &mut run.frame;
        let pair = Open::new(Shape::Tuple, frame);
        for (side, wraps) in sides.into_iter().zip(self.wraps) {
            match side {
                Some(record) if wraps => {
                    let some = Open::new(Shape::Some, frame);
                    frame.extend_from_slice(record);
                    some.close(frame);
                }
                Some(record) => frame.extend_from_slice(record),
                None => Value::None.write(frame),
            }
        }
        pair.close(frame);
        run.send_if_full()
    }
}
