//! Writes rows of totals: all of them, or those with the largest first total.

use std::{cmp::Ordering, collections::BinaryHeap, io::Write};

use plimsoll_common::Result;
use plimsoll_format::{input::OutputFraming, text::Text};
use plimsoll_memory::{Budget, Lease};

use crate::{context::TaskContext, decimal::Decimal, writer::RecordWriter};

const LEASE_BYTES: usize = 64 << 10;

pub(super) struct RowWriter<'a> {
    writer: RecordWriter<'a>,
    top: Option<Top<'a>>,
}

impl<'a> RowWriter<'a> {
    /// With `top`, this must see every key of the step. The sampler sees to that.
    pub fn new(
        task: &'a TaskContext<'a>,
        part: &'a mut dyn Write,
        top: Option<u64>,
    ) -> Result<Self> {
        let top = top.map(|limit| Top {
            limit,
            rows: BinaryHeap::new(),
            seen: 0,
            budget: &task.budget,
            leases: Vec::new(),
            held_bytes: 0,
        });
        Ok(Self { writer: RecordWriter::framed(task, part, OutputFraming::lines())?, top })
    }

    /// Rows come in key order.
    #[inline(always)]
    pub fn write(
        &mut self,
        row: Text<'_>,
        first_total: impl FnOnce() -> Result<Option<Decimal>>,
    ) -> Result<()> {
        match &mut self.top {
            Some(top) => top.offer(&row, first_total()?),
            None => self.writer.write(row),
        }
    }

    pub fn finish(mut self) -> Result<()> {
        if let Some(top) = self.top {
            for row in top.rows.into_sorted_vec() {
                self.writer.write((&row.text).into())?;
            }
        }
        self.writer.finish()
    }
}

struct Top<'a> {
    limit: u64,
    /// The row that would be printed last is on top.
    rows: BinaryHeap<Ranked>,
    seen: u64,
    budget: &'a Budget,
    leases: Vec<Lease>,
    held_bytes: usize,
}

impl Top<'_> {
    fn offer(&mut self, text: &[u8], total: Option<Decimal>) -> Result<()> {
        let mut row = Ranked { total, position: self.seen, text: Vec::new() };
        self.seen += 1;
        if self.seen > self.limit {
            if self.rows.peek().is_none_or(|last| *last < row) {
                return Ok(());
            }
            self.held_bytes -= self.rows.pop().map_or(0, |last| last.bytes());
        }
        row.text = text.to_vec();
        self.held_bytes += row.bytes();
        while self.leases.len() * LEASE_BYTES < self.held_bytes {
            let lease = self.budget.lease(LEASE_BYTES);
            self.leases.push(lease.map_err(|error| error.about("the rows of --top"))?);
        }
        self.rows.push(row);
        Ok(())
    }
}

/// Orders as the rows are printed: falling totals, then empty ones, and ties by key.
struct Ranked {
    total: Option<Decimal>,
    position: u64,
    text: Vec<u8>,
}

impl Ranked {
    /// The heap may be half empty, and a large total takes less than its digits do.
    fn bytes(&self) -> usize {
        2 * (size_of::<Self>() + self.text.len())
    }
}

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_total = match (&other.total, &self.total) {
            (Some(a), Some(b)) => a.compare_value(b),
            (a, b) => a.is_some().cmp(&b.is_some()),
        };
        by_total.then(self.position.cmp(&other.position))
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ranked {}
