//! Finds the records that kill a mapper program, by halving its input.
//!
//! The output of each try is held in scratch space, and passed on only if the try succeeds. So
//! every good record is in the output of exactly one try, and in its counters.

use std::{io::Write, ops::Range, time::Instant};

use plimsoll_common::{Error, ErrorKind, Result};
use plimsoll_format::input::Block;

use super::{
    feed::MapperProcess,
    held::{Held, Holder, Records},
};
use crate::{
    operator::Emit,
    rejects::{NumberCheck, Rejects},
};

/// A mapper that fails on this many records from all over its split is taken to fail on any.
const PROBES: u64 = 16;

pub(super) fn map(process: &MapperProcess<'_>, emit: &mut Emit<'_>) -> Result<()> {
    let task = process.task;
    let tries = Tries { process, start: Instant::now() };
    let failure = match tries.hold(|take| process.map_all(take), true)? {
        Try::Passed(output) => return output.emit(emit),
        Try::Failed(failure) => failure,
    };
    let records = Records::read(process)?;
    let Some(control) = tries.find_good_input(&records)? else {
        return Err(
            failure.with_note("  it fails on every record that was tried, so none is set aside")
        );
    };
    let mut rejects = Rejects::new(task, process.pieces);
    // The stretches that are still to be mapped, the first on top.
    let mut stretches = halves(0..records.count);
    while let Some(stretch) = stretches.pop() {
        let mut result = tries.run(&records, stretch.clone(), true)?;
        if matches!(result, Try::Failed(_)) && stretch.end - stretch.start <= 1 {
            // A record is blamed only if it fails twice, and the mapper works in between.
            if let Try::Failed(failure) = tries.run(&records, control.clone(), false)? {
                return Err(failure);
            }
            result = tries.run(&records, stretch.clone(), true)?;
        }
        match result {
            Try::Passed(output) => output.emit(emit)?,
            Try::Failed(cause) if stretch.is_empty() => return Err(cause),
            Try::Failed(cause) if stretch.end - stretch.start == 1 => {
                let (mark, text) = records.describe(stretch.start)?;
                rejects.add(mark, &text, &cause)?;
            }
            Try::Failed(_) => stretches.extend(halves(stretch)),
        }
    }
    rejects.finish()
}

/// The second half and then the first, or a stretch that is too short to halve.
fn halves(stretch: Range<u64>) -> Vec<Range<u64>> {
    let middle = stretch.start.midpoint(stretch.end);
    if middle == stretch.start {
        return vec![stretch];
    }
    vec![middle..stretch.end, stretch.start..middle]
}

enum Try<'a> {
    Passed(Held<'a>),
    Failed(Error),
}

type Take<'a> = dyn FnMut(Block<'_>) -> Result<()> + Send + 'a;

struct Tries<'a> {
    process: &'a MapperProcess<'a>,
    start: Instant,
}

impl<'a> Tries<'a> {
    /// Some input that the mapper succeeds on.
    fn find_good_input(&self, records: &Records<'_>) -> Result<Option<Range<u64>>> {
        let probes = records.count.min(PROBES);
        let numbers = (0..probes).map(|probe| probe * records.count / probes);
        // All of a few records may well be bad, as long as the program can run at all.
        let nothing = (records.count <= PROBES).then_some(0..0);
        for stretch in numbers.map(|number| number..number + 1).chain(nothing) {
            if let Try::Passed(_) = self.run(records, stretch.clone(), false)? {
                return Ok(Some(stretch));
            }
        }
        Ok(None)
    }

    fn run(&self, records: &Records<'_>, stretch: Range<u64>, counts: bool) -> Result<Try<'a>> {
        let MapperProcess { task, command, env, .. } = self.process;
        let run = |take: &mut Take<'_>| {
            let feed = |input: &mut dyn Write| records.feed(stretch, input);
            task.run_program(command, "mapper", env, feed, |output| task.read_lines(output, take))
        };
        self.hold(run, counts)
    }

    /// Holds the output of `run`. What it reports is kept only if it succeeds, and `counts`.
    fn hold(&self, run: impl FnOnce(&mut Take<'_>) -> Result<()>, counts: bool) -> Result<Try<'a>> {
        let task = self.process.task;
        let (counters, earlier_rejects) = (task.watch.take_counters(), task.watch.reject_count());
        let mut output = Holder::new(task)?;
        let mut numbers = NumberCheck::new(&task.step.spec);
        let result = run(&mut |block| {
            numbers.check(&block)?;
            output.append(block.bytes())
        });
        if result.is_err() || !counts {
            task.watch.take_counters();
            let mut rejects = task.watch.take_rejects();
            rejects.truncate(earlier_rejects as usize);
            task.watch.set_aside(rejects);
        }
        for (group, values) in &counters {
            for (name, &value) in values {
                task.watch.count(group, name, value)?;
            }
        }
        // Once the task's time is up, every try fails, whatever its records.
        let is_late = task.step.spec.programs.timeout.is_some_and(|it| self.start.elapsed() >= it);
        match result {
            Ok(()) => Ok(Try::Passed(output.finish()?)),
            Err(error) if error.kind() == ErrorKind::Program && !is_late => Ok(Try::Failed(error)),
            Err(error) => Err(error),
        }
    }
}
