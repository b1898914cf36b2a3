//! `count`: each key and its total, in key order.

use std::{ffi::OsString, os::unix::ffi::OsStrExt};

use clap::Args;
use plimsoll_common::{
    Context, Result,
    keys::KeySpec,
    pipeline::Step,
    step::{
        Aggregate, Mapper, Partitioning, ProgramSettings, Reducer, ShuffleSpec, StepSpec, Ties,
    },
};

use super::verb::{Place, Verb};
use crate::args::{KeyArgs, StepArgs};

#[derive(Args, Clone, Debug, Default)]
pub struct Count {
    /// Files, folders, globs or URLs [default: standard input]
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<OsString>,

    /// Count words rather than records
    #[arg(long, conflicts_with_all = ["keys", "field_separator", "sum"])]
    pub words: bool,

    #[command(flatten)]
    pub keys: KeyArgs,

    /// Total this field exactly, rather than count
    #[arg(long, value_name = "FIELD")]
    pub sum: Option<OsString>,

    /// Write to this file, which appears only when complete
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<OsString>,

    #[command(flatten)]
    pub step: StepArgs,
}

impl Verb for Count {
    const NAME: &str = "count";
    const ABOUT: &str = "Count or sum records by key, as `sort | uniq -c` would";

    fn steps(&self, place: &Place) -> Result<Vec<Step>> {
        let fields = self.keys.fields();
        let keys = KeyArgs::parse(&fields, &self.keys.keys)?.unwrap_or_else(KeySpec::whole_record);
        let aggregate = match &self.sum {
            Some(field) => {
                Aggregate::Sum(KeySpec::parse_field(fields, field.as_bytes()).context(|| "--sum")?)
            }
            None => Aggregate::Count,
        };
        let spec = StepSpec {
            input: place.input(&self.inputs),
            mapper: if self.words { Mapper::Words } else { Mapper::Identity },
            shuffle: Some(ShuffleSpec {
                keys,
                ties: Ties::InputOrder,
                partitioning: Partitioning { partitions: None, key: None, total_order: true },
                combiner: None,
                reducer: Reducer::Aggregate(aggregate),
                presorted: false,
            }),
            output: self.step.output(place.stream(self.output.as_ref())),
            programs: ProgramSettings::default(),
            tuning: self.step.tuning(),
            hadoop: None,
        };
        let spec = self.keys.with_record_form(spec, &self.step.records)?;
        if self.keys.keys.is_empty() && self.sum.is_none() {
            let separator = [("-t", self.keys.has_separator_for_keys_only(&spec))];
            place.warn_unused(&separator, "without -k the whole record is the key");
        }
        Ok(vec![place.step(spec, &self.step)])
    }
}
