//! The reduce side of a Hadoop job: from sorted pairs to the lines of a part.

use std::io::Write;

use plimsoll_common::{
    Context, Result,
    hadoop::{HadoopSpec, ReduceClass},
    step::{Command, Reducer},
};
use plimsoll_engine::{
    context::TaskContext,
    operator::{Operator, Part, Partition, Reduce},
    writer::RecordWriter,
};
use plimsoll_format::input::{Block, OutputFraming};

use super::{
    aggregate::Fold,
    keyer::take_apart,
    pairs::{Pair, PairWriter, Splitter},
    program::{Role, Run, WARNINGS},
    selection::Selector,
};

type Writer<'a> = PairWriter<'a, &'a mut (dyn Write + Send)>;

pub(super) fn operator<'a>(spec: &'a HadoopSpec, reducer: &'a Reducer) -> Box<dyn Reduce + 'a> {
    Box::new(PairReducer { spec, reducer })
}

struct PairReducer<'a> {
    spec: &'a HadoopSpec,
    reducer: &'a Reducer,
}

impl Operator for PairReducer<'_> {
    fn runs_outside(&self) -> bool {
        matches!(self.reducer, Reducer::Program(_))
    }
}

impl Reduce for PairReducer<'_> {
    fn reduce(
        &self,
        task: &TaskContext<'_>,
        records: &mut Partition<'_, '_>,
        part: &mut Part<'_>,
    ) -> Result<()> {
        let Self { spec, reducer } = *self;
        let mut writer: Writer = PairWriter::new(part, &spec.output_separator);
        match (reducer, &spec.reduce_class) {
            (Reducer::Program(command), _) => {
                let number = records.number();
                let run = Run { task, spec, role: Role::Reducer, number };
                pipe(&run, command, records, &mut writer)
                    .context(|| format!("partition {number}"))?;
            }
            (_, Some(ReduceClass::Aggregate)) => aggregate(spec, records, &mut writer)?,
            (_, Some(ReduceClass::Selection(selection))) => {
                let mut selector = Selector::new(selection);
                // Hadoop writes no separator beside a key or value that the spec leaves out.
                let is_pair = !selection.key.is_empty() && !selection.value.is_empty();
                records.for_each(|record, _| {
                    let (key, value) = take_apart(spec, record.keyed());
                    let (key, value) = selector.select(Some(key), value);
                    let line = (!is_pair).then_some(if key.is_empty() { value } else { key });
                    writer.write(Pair { key: key.into(), value, line: line.map(Into::into) })
                })?;
            }
            (_, None) => {
                let is_ready = spec.reduce_input_separator == spec.output_separator;
                records.for_each(|record, _| {
                    let (key, value) = take_apart(spec, record.keyed());
                    writer.write(Pair {
                        key: key.into(),
                        value,
                        line: is_ready.then_some(record.text()),
                    })
                })?;
            }
        }
        writer.finish()
    }
}

fn pipe(
    run: &Run<'_>,
    command: &Command,
    records: &mut Partition<'_, '_>,
    writer: &mut Writer<'_>,
) -> Result<()> {
    if records.is_empty() {
        return run_without_input(run, command);
    }
    let splitter = Splitter::new(&run.spec.reduce_output, &run.spec.output_separator);
    let feed = |input: &mut dyn Write| {
        let mut lines = RecordWriter::framed(run.task, input, OutputFraming::lines())?;
        records.for_each(|record, _| lines.write(record.text()))?;
        lines.finish()
    };
    run.pipe(command, feed, |block| {
        block.for_each_record(|line| writer.write(splitter.split(line)))
    })
}

/// Hadoop runs a reducer that has no records, but discards its output and its counters.
fn run_without_input(run: &Run<'_>, command: &Command) -> Result<()> {
    let (watch, mut wrote) = (run.task.watch, false);
    let earlier = watch.take_counters();
    let note_output = |_: Block<'_>| {
        wrote = true;
        Ok(())
    };
    run.pipe(command, |_| Ok(()), note_output)?;
    let reported = !watch.take_counters().is_empty();
    for (group, counters) in &earlier {
        for (name, &total) in counters {
            watch.count(group, name, total)?;
        }
    }
    if wrote || reported {
        watch.count(
            WARNINGS,
            "reducers without input whose output is discarded, as in Hadoop",
            1,
        )?;
    }
    Ok(())
}

fn aggregate(
    spec: &HadoopSpec,
    records: &mut Partition<'_, '_>,
    writer: &mut Writer<'_>,
) -> Result<()> {
    let (mut fold, mut line) = (Fold::new(), Vec::new());
    let mut report_before = |fold: &mut Fold, next_key: Option<&[u8]>| {
        if !fold.holds_other_than(next_key) {
            return Ok(());
        }
        line.clear();
        fold.report(&spec.output_separator, &mut line)?;
        writer.write(Pair::whole((&line).into()))
    };
    records.for_each(|record, _| {
        let (key, value) = take_apart(spec, record.keyed());
        report_before(&mut fold, Some(key))?;
        fold.add(key, value)
    })?;
    report_before(&mut fold, None)
}
