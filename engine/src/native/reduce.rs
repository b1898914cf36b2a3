//! The reducers: built in, or a user's program. None of them holds a group in memory.

use std::io::Write;

use plimsoll_common::{
    Error, Result,
    step::{Aggregate, Command, Reducer, ShuffleSpec},
    totals::TotalKind,
};
use plimsoll_format::text::Text;

use super::{
    columns::FoldColumns,
    top::RowWriter,
    totals::{fold_decimal, fold_small},
};
use crate::{
    bytes::PaddedText,
    context::TaskContext,
    decimal::{Decimal, Small},
    keyer::Keyer,
    operator::{Operator, Part, Partition, Reduce},
    writer::RecordWriter,
};

pub(super) fn operator(shuffle: &ShuffleSpec) -> Box<dyn Reduce + '_> {
    match &shuffle.reducer {
        Reducer::Identity | Reducer::Deferred(_) => Box::new(Identity),
        Reducer::Repeats => Box::new(super::keyed::ListRepeats),
        Reducer::Join(join) => Box::new(super::keyed::Join(join)),
        Reducer::Calls(reduce) => Box::new(super::calls::Groups(reduce)),
        Reducer::First => Box::new(First(shuffle)),
        Reducer::Aggregate(aggregate) => total(aggregate),
        Reducer::Program(command) => Box::new(Program(command)),
    }
}

fn total(aggregate: &Aggregate) -> Box<dyn Reduce + '_> {
    match (aggregate, aggregate.single()) {
        (Aggregate::Table(totals), None) => Box::new(FoldColumns(totals)),
        (_, single) => {
            let kind = single.map_or(TotalKind::Count, |(kind, _)| kind);
            Box::new(Total { kind, top: aggregate.top() })
        }
    }
}

struct Identity;

impl Operator for Identity {}

impl Reduce for Identity {
    fn reduce(
        &self,
        task: &TaskContext<'_>,
        records: &mut Partition<'_, '_>,
        part: &mut Part<'_>,
    ) -> Result<()> {
        copy_all(task, records, part)
    }
}

fn copy_all(
    task: &TaskContext<'_>,
    records: &mut Partition<'_, '_>,
    sink: &mut dyn Write,
) -> Result<()> {
    let mut writer = RecordWriter::new(task, sink)?;
    records.for_each(
        #[inline(always)]
        |record, _| writer.write(record.text()),
    )?;
    writer.finish()
}

struct First<'a>(&'a ShuffleSpec);

impl Operator for First<'_> {}

impl Reduce for First<'_> {
    fn reduce(
        &self,
        task: &TaskContext<'_>,
        records: &mut Partition<'_, '_>,
        part: &mut Part<'_>,
    ) -> Result<()> {
        let mut writer = RecordWriter::new(task, part)?;
        if self.0.presorted {
            // A record that was out of order carries another's key, so its own is taken again.
            let mut keyer = Keyer::new(self.0, task.step.hash_partitions);
            let (mut key, mut last) = (Vec::new(), Vec::new());
            records.for_each(|record, repeats| {
                keyer.key(record.text()).copy_key(&mut key);
                std::mem::swap(&mut key, &mut last);
                if repeats && key == last { Ok(()) } else { writer.write(record.text()) }
            })?;
        } else {
            records.for_each(
                #[inline(always)]
                |record, repeats| writer.write_if(!repeats, record.text()),
            )?;
        }
        writer.finish()
    }
}

/// Folds the `label TAB number` lines that the map side wrote. An empty cell has no number.
struct Total {
    kind: TotalKind,
    top: Option<u64>,
}

impl Operator for Total {}

impl Reduce for Total {
    fn reduce(
        &self,
        task: &TaskContext<'_>,
        records: &mut Partition<'_, '_>,
        part: &mut Part<'_>,
    ) -> Result<()> {
        let mut writer = RowWriter::new(task, part, self.top)?;
        let mut key = KeyTotal::new(self.kind);
        let mut has_key = false;
        records.for_each(
            #[inline(always)]
            |record, repeats| {
                if repeats {
                    return key.fold(record.text());
                }
                if std::mem::replace(&mut has_key, true) {
                    key.write(&mut writer)?;
                }
                key.line.set(record.text());
                Ok(())
            },
        )?;
        if has_key {
            key.write(&mut writer)?;
        }
        writer.finish()
    }
}

struct KeyTotal {
    /// The key's first line. It is parsed only if a second one comes.
    line: PaddedText,
    is_parsed: bool,
    total: RunningTotal,
    digits: Vec<u8>,
}

impl KeyTotal {
    fn new(kind: TotalKind) -> Self {
        let total = RunningTotal { kind, small: None, large: None };
        Self { line: PaddedText::default(), is_parsed: false, total, digits: Vec::new() }
    }

    #[inline(always)]
    fn fold(&mut self, line: Text<'_>) -> Result<()> {
        if !std::mem::replace(&mut self.is_parsed, true) {
            self.total.fold(self.line.text())?;
        }
        self.total.fold(line)
    }

    #[inline(always)]
    fn write(&mut self, writer: &mut RowWriter<'_>) -> Result<()> {
        if std::mem::take(&mut self.is_parsed) {
            self.digits.clear();
            self.total.take_text(&mut self.digits);
            self.line.truncate(number_start(&self.line.text()));
            self.line.append(&self.digits);
        }
        let line = self.line.text();
        writer.write(line, || parse_total(&number_text(line)))
    }
}

/// Small numbers are folded apart from the others, since a [`Decimal`] is slow to move.
struct RunningTotal {
    kind: TotalKind,
    small: Option<Small>,
    large: Option<Decimal>,
}

impl RunningTotal {
    #[inline(always)]
    fn fold(&mut self, line: Text<'_>) -> Result<()> {
        let text = number_text(line);
        let folded = match (self.small, Small::parse_usual(text)) {
            (Some(total), Some(value)) => fold_small(self.kind, total, value),
            (_, value) => value,
        };
        if folded.is_some() {
            self.small = folded;
        } else if let Some(value) = parse_total(&text)? {
            self.fold_large(value);
        }
        Ok(())
    }

    #[cold]
    fn fold_large(&mut self, value: Decimal) {
        match &mut self.large {
            Some(total) => fold_decimal(self.kind, total, value),
            None => self.large = Some(value),
        }
    }

    /// Writes the total, if there is one, and starts again.
    #[inline(always)]
    fn take_text(&mut self, out: &mut Vec<u8>) {
        match self.small.take() {
            Some(small) if self.large.is_none() => return small.write(out),
            Some(small) => self.fold_large(small.into()),
            None => {}
        }
        if let Some(total) = self.large.take() {
            total.write(out);
        }
    }
}

#[inline(always)]
fn number_start(line: &[u8]) -> usize {
    line.iter().rposition(|&byte| byte == b'\t').map_or(0, |tab| tab + 1)
}

#[inline(always)]
fn number_text(line: Text<'_>) -> Text<'_> {
    line.part(number_start(&line)..line.len())
}

fn parse_total(text: &[u8]) -> Result<Option<Decimal>> {
    match Decimal::parse_total(text) {
        None if !text.is_empty() => Err(Error::io("a run holds a total that is no number")),
        number => Ok(number),
    }
}

struct Program<'a>(&'a Command);

impl Operator for Program<'_> {
    fn runs_outside(&self) -> bool {
        true
    }
}

impl Reduce for Program<'_> {
    fn reduce(
        &self,
        task: &TaskContext<'_>,
        records: &mut Partition<'_, '_>,
        part: &mut Part<'_>,
    ) -> Result<()> {
        let number = records.number();
        let env = [("PLIMSOLL_PARTITION".into(), number.to_string().into())];
        task.run_program(
            self.0,
            "reducer",
            &env,
            |input| copy_all(task, records, input),
            |output| task.read_lines(output, |block| Ok(part.write_all(block.bytes())?)),
        )
    }
}
