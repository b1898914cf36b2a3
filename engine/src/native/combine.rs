//! A user's program as the combiner.

use std::io::{Read, Write};

use plimsoll_common::{
    Context, Result,
    input::RecordForm,
    step::{Command, Mapper, Reducer, ShuffleSpec, StepSpec},
};

use crate::{
    batch::Batch,
    context::{TaskContext, mapped_framing},
    keyer::Keyer,
    operator::{Combine, Operator},
    record::RecordSink,
    run::RunWriter,
    sort::SortBuffer,
    writer::RecordWriter,
};

/// A combiner may run zero times. It is left out where a hash table has done its work, and where
/// records are not the lines that it would write back.
pub(super) fn operator<'a>(
    spec: &StepSpec,
    shuffle: &'a ShuffleSpec,
) -> Option<Box<dyn Combine + 'a>> {
    let command = shuffle.combiner.as_ref()?;
    let may_span_lines = spec.mapper == Mapper::Identity
        && spec.input.index.is_none()
        && matches!(
            spec.input.form,
            RecordForm::Grouped { .. } | RecordForm::Started(_) | RecordForm::Csv(_)
        );
    let is_folded = matches!(shuffle.reducer, Reducer::Aggregate(_));
    if is_folded || may_span_lines || !mapped_framing(spec).is_lines() {
        return None;
    }
    Some(Box::new(Program { command, shuffle }))
}

struct Program<'a> {
    command: &'a Command,
    shuffle: &'a ShuffleSpec,
}

impl Operator for Program<'_> {
    fn runs_outside(&self) -> bool {
        true
    }
}

impl Combine for Program<'_> {
    fn combine(
        &self,
        task: &TaskContext<'_>,
        records: &mut SortBuffer,
        combined: &mut RunWriter<'_>,
    ) -> Result<()> {
        let mut keyer = Keyer::new(self.shuffle, task.step.hash_partitions);
        let feed = |input: &mut dyn Write| {
            let mut lines = RecordWriter::new(task, input)?;
            records.drain_sorted(|record| lines.write(record.text()))?;
            lines.finish()
        };
        let drain = |output: &mut dyn Read| {
            task.read_lines(output, |block| {
                block.for_each_record(|text| combined.push(keyer.key(text)))?;
                keyer.check_numbers(&Batch::Records(block)).context(|| "the combiner's output")
            })
        };
        task.run_program(self.command, "combiner", &[], feed, drain)
    }
}
