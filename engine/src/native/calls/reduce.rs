//! The reducer: makes values of a partition's entries, and takes those through a chain.

use plimsoll_common::{
    Result,
    calls::{CallReduce, Grouping},
};
use plimsoll_functions::{
    key,
    protocol::Assignment,
    sum::Sum,
    value::{GROUP_MARK, Open, Shape, Value},
};

use super::{chain_run::ChainRun, join, stored};
use crate::{
    context::TaskContext,
    operator::{Operator, Part, Partition, Reduce},
};

pub(in crate::native) struct Groups<'a>(pub &'a CallReduce);

impl Operator for Groups<'_> {
    fn runs_outside(&self) -> bool {
        self.worker_key().is_some()
    }

    fn worker_key(&self) -> Option<u128> {
        Some(self.0.chain.worker.as_ref()?.key)
    }
}

impl Reduce for Groups<'_> {
    fn reads_text(&self) -> bool {
        false
    }

    fn reduce(
        &self,
        task: &TaskContext<'_>,
        records: &mut Partition<'_, '_>,
        part: &mut Part<'_>,
    ) -> Result<()> {
        let CallReduce { grouping, chain } = self.0;
        let assignment = Assignment {
            number: records.number(),
            first_number: 0,
            // A function of a group fails for no one record.
            sets_bad_records_aside: task.step.spec.tuning.max_bad_records > 0
                && !matches!(grouping, Grouping::Fold(_) | Grouping::Function(_)),
        };
        stored::write_part(chain, part, |output| {
            if records.is_empty() {
                return Ok(());
            }
            let mut output = |frame: &[u8], records| output(frame, records);
            let mut run =
                ChainRun::start(task, (chain, Some(grouping)), assignment, &[], &mut output)?;
            let fed = match *grouping {
                Grouping::Each => feed_payloads(records, &mut run, true),
                Grouping::First => feed_payloads(records, &mut run, false),
                Grouping::Total => feed_totals(records, &mut run),
                Grouping::Join { kind, marks_present } => {
                    join::feed(task, (kind, marks_present), records, &mut run)
                }
                Grouping::Fold(_) | Grouping::Function(_) => feed_groups(records, &mut run),
            };
            run.finish(fed)
        })
    }

    fn record_copies(&self) -> usize {
        4
    }

    fn extra_bytes(&self) -> usize {
        ChainRun::MEMORY_BYTES
    }
}

fn feed_payloads(
    records: &mut Partition<'_, '_>,
    run: &mut ChainRun<'_>,
    keeps_repeats: bool,
) -> Result<()> {
    records.for_each(|record, repeats| {
        if keeps_repeats || !repeats {
            run.frame.extend_from_slice(&record.text());
        }
        run.send_if_full()
    })
}

/// A payload is the key as a value, and then a number.
fn feed_totals(records: &mut Partition<'_, '_>, run: &mut ChainRun<'_>) -> Result<()> {
    // The pair that is being written, and its sum so far.
    let mut current: Option<(Open, Sum)> = None;
    let close = |current: Option<(Open, Sum)>, frame: &mut Vec<u8>| {
        if let Some((pair, sum)) = current {
            sum.write(frame);
            pair.close(frame);
        }
    };
    records.for_each(|record, repeats| {
        let mut payload = record.text().bytes();
        let label = Value::take(&mut payload);
        if !repeats {
            close(current.take(), &mut run.frame);
            run.send_if_full()?;
        }
        let (_, sum) = current.get_or_insert_with(|| {
            let pair = Open::new(Shape::Tuple, &mut run.frame);
            label.write(&mut run.frame);
            (pair, Sum::default())
        });
        sum.add(Value::read(payload));
        Ok(())
    })?;
    close(current, &mut run.frame);
    Ok(())
}

/// A payload is the key as a value, and then the record. An order may follow the key.
fn feed_groups(records: &mut Partition<'_, '_>, run: &mut ChainRun<'_>) -> Result<()> {
    let mut group = Vec::new();
    records.for_each(|record, _| {
        let mut payload = record.text().bytes();
        let label = Value::take(&mut payload);
        if group.is_empty() || !record.key().starts_with(&group) {
            record.key()[..key::length(record.key())].clone_into(&mut group);
            run.frame.push(GROUP_MARK);
            label.write(&mut run.frame);
        }
        run.frame.extend_from_slice(payload);
        run.send_if_full()
    })
}
