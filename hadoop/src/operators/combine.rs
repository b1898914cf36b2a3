//! Runs a Hadoop job's combiner, and cuts its lines so that every key stays whole.

use std::io::Write;

use bstr::ByteSlice;
use parking_lot::Mutex;
use plimsoll_common::{
    Result,
    hadoop::HadoopSpec,
    step::{Command, Mapper},
};
use plimsoll_engine::{
    context::TaskContext,
    operator::{Combine, Operator},
    record::RecordSink,
    run::RunWriter,
    sort::SortBuffer,
    writer::RecordWriter,
};

use super::{
    keyer::{PairKeyer, take_apart},
    pairs::{Pair, Splitter},
    program::{Role, Run},
};

pub(super) fn operator<'a>(spec: &'a HadoopSpec, command: &'a Command) -> Box<dyn Combine + 'a> {
    Box::new(PairCombiner { spec, command })
}

struct PairCombiner<'a> {
    spec: &'a HadoopSpec,
    command: &'a Command,
}

impl Operator for PairCombiner<'_> {
    fn runs_outside(&self) -> bool {
        true
    }
}

impl Combine for PairCombiner<'_> {
    fn combine(
        &self,
        task: &TaskContext<'_>,
        records: &mut SortBuffer,
        combined: &mut RunWriter<'_>,
    ) -> Result<()> {
        let Self { spec, command } = *self;
        let run = Run { task, spec, role: Role::Combiner, number: task.id.0 };
        let has_one_separator = spec.map_output.separator == spec.reduce_input_separator
            && spec.reduce_output.separator == spec.reduce_input_separator;
        if has_one_separator && matches!(task.step.spec.mapper, Mapper::Program(_)) {
            cut_as_the_mapper(&run, command, records, combined)
        } else {
            cut_at_first_separator(&run, command, records, combined)
        }
    }
}

fn cut_as_the_mapper(
    run: &Run<'_>,
    command: &Command,
    buffer: &mut SortBuffer,
    sink: &mut RunWriter<'_>,
) -> Result<()> {
    let Run { task, spec, .. } = *run;
    let feed = |input: &mut dyn Write| {
        let mut lines = RecordWriter::new(task, input)?;
        buffer.drain_sorted(|record| lines.write(record.text()))?;
        lines.finish()
    };
    let separator = &spec.reduce_input_separator[..];
    let splitter = Splitter::new(&spec.map_output, separator);
    let mut keyer = PairKeyer::new(spec, task.step.hash_partitions);
    run.pipe(command, feed, |block| {
        block.for_each_record(|line| {
            let mut pair = splitter.split(line);
            if pair.line.is_none() {
                // The key is short of fields, and this is the separator that it was fed with.
                pair.key = line.bytes().strip_suffix(separator).map_or(line, Into::into);
            }
            sink.push(keyer.key(pair)?)
        })
    })
}

/// The combiner may write the separator that it read, or the one that a reducer writes. A key that
/// holds either could not be found again in its lines, so its records go on as they are.
fn cut_at_first_separator(
    run: &Run<'_>,
    command: &Command,
    buffer: &mut SortBuffer,
    sink: &mut RunWriter<'_>,
) -> Result<()> {
    let Run { task, spec, .. } = *run;
    let separators = [&spec.reduce_output.separator, &spec.reduce_input_separator];
    let sink = Mutex::new(sink);
    let mut passed_over = false;
    let feed = |input: &mut dyn Write| {
        let mut lines = RecordWriter::new(task, input)?;
        buffer.drain_sorted(|record| {
            let (key, _) = take_apart(spec, record.keyed());
            if separators.iter().any(|separator| key.contains_str(separator)) {
                passed_over = true;
                return sink.lock().push(record.keyed());
            }
            lines.write(record.text())
        })?;
        lines.finish()
    };
    let mut keyer = PairKeyer::new(spec, task.step.hash_partitions);
    run.pipe(command, feed, |block| {
        let mut sink = sink.lock();
        block.for_each_record(|line| {
            let line = line.bytes();
            let cuts = separators.iter().filter_map(|separator| line.split_once_str(separator));
            let pair = cuts.min_by_key(|(key, _)| key.len()).unwrap_or((line, b""));
            sink.push(keyer.key(Pair::new(pair))?)
        })
    })?;
    if passed_over {
        let warning = "keys that hold the reducer's field separator went to the reducer without \
                       passing through the combiner, whose lines would be cut inside them";
        task.watch.warn(warning.into());
    }
    Ok(())
}
