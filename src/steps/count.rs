//! `count`: each key and its totals, in key order.

use std::ffi::OsString;

use clap::{Args, ValueEnum, value_parser};
use plimsoll_common::{
    Error, Result,
    keys::KeySpec,
    pipeline::Step,
    step::{
        Aggregate, Mapper, Partitioning, ProgramSettings, Reducer, ShuffleSpec, StepSpec, Ties,
    },
    totals::{TableFormat, Totals},
};

use super::verb::{Place, Verb};
use crate::args::{KeyArgs, StepArgs, TotalArgs};

#[derive(Args, Clone, Debug, Default)]
pub struct Count {
    /// Files, folders, globs or URLs [default: standard input]
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<OsString>,

    /// Count words rather than records
    #[arg(long, conflicts_with_all = ["keys", "field_separator", "sum", "min", "max", "mean", "distinct"])]
    pub words: bool,

    #[command(flatten)]
    pub keys: KeyArgs,

    #[command(flatten)]
    pub totals: TotalArgs,

    /// Keep the N keys with the largest first total, largest first
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub top: Option<u64>,

    /// csv and jsonl name their columns [default: tsv]
    #[arg(long, value_name = "FORMAT")]
    pub output_format: Option<OutputFormat>,

    /// Write to this file, which appears only when complete
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<OsString>,

    #[command(flatten)]
    pub step: StepArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum OutputFormat {
    Tsv,
    Csv,
    Jsonl,
}

impl Verb for Count {
    const NAME: &str = "count";
    const ABOUT: &str = "Count or sum records by key, as `sort | uniq -c` would";

    fn steps(&self, place: &Place) -> Result<Vec<Step>> {
        let fields = self.keys.fields();
        let keys = KeyArgs::parse(&fields, &self.keys.keys)?.unwrap_or_else(KeySpec::whole_record);
        let format = match self.output_format {
            None | Some(OutputFormat::Tsv) => TableFormat::Tsv,
            Some(OutputFormat::Csv) => TableFormat::Csv,
            Some(OutputFormat::Jsonl) => TableFormat::Jsonl,
        };
        if format != TableFormat::Tsv && self.step.records.index.index_output {
            return Err(Error::usage("--index-output needs --output-format tsv"));
        }
        let totals = Totals { columns: self.totals.parse(&fields)?, top: self.top, format };
        // One task must see every key to choose the largest.
        let partitions = self.top.map(|_| 1);
        let spec = StepSpec {
            input: place.input(&self.inputs),
            mapper: if self.words { Mapper::Words } else { Mapper::Identity },
            shuffle: Some(ShuffleSpec {
                keys,
                ties: Ties::InputOrder,
                partitioning: Partitioning { partitions, key: None, total_order: true },
                combiner: None,
                reducer: Reducer::Aggregate(Aggregate::Table(Box::new(totals))),
                presorted: false,
            }),
            output: self.step.output(place.stream(self.output.as_ref())),
            programs: ProgramSettings::default(),
            tuning: self.step.tuning(),
            hadoop: None,
        };
        let spec = self.keys.with_record_form(spec, &self.step.records)?;
        if self.keys.keys.is_empty() && !self.totals.has_fields() {
            let separator = [("-t", self.keys.has_separator_for_keys_only(&spec))];
            place.warn_unused(&separator, "without -k the whole record is the key");
        }
        Ok(vec![place.step(spec, &self.step)])
    }
}
