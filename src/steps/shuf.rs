//! `shuf`: the records in a random order.

use std::ffi::OsString;

use clap::Args;
use plimsoll_common::{
    Result,
    keyed::{KeyedAction, Payload},
    keys::KeySpec,
    pipeline::Step,
    step::Reducer,
};

use super::{
    inner,
    verb::{Place, Verb},
};
use crate::args::{KeyArgs, StepArgs, unescape};

#[derive(Args, Clone, Debug, Default)]
pub struct Shuf {
    /// Files, folders, globs or URLs [default: standard input]
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<OsString>,

    /// The same seed and records give the same order [default: drawn at random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,

    /// What separates the fields of a table; escapes such as \0 and \x1f work
    #[arg(short = 't', long, value_name = "SEP", alias = "separator", allow_hyphen_values = true)]
    pub field_separator: Option<OsString>,

    /// Write to this file, which appears only when complete
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<OsString>,

    #[command(flatten)]
    pub step: StepArgs,
}

impl Verb for Shuf {
    const NAME: &str = "shuf";
    const ABOUT: &str = "Put records in a random order, which a seed makes repeatable";

    fn steps(&self, place: &Place) -> Result<Vec<Step>> {
        let cutting = KeyArgs { field_separator: self.field_separator.clone(), keys: Vec::new() };
        let keys = KeySpec { fields: cutting.fields(), ..KeySpec::whole_record() };
        let output = self.step.output(place.stream(self.output.as_ref()));
        let input = place.input(&self.inputs);
        let mut spec = inner::storing_spec(input, keys, Payload::Record, output, &self.step);
        let separator = self.field_separator.as_ref().map(unescape);
        self.step.records.apply(&mut spec, separator.as_deref(), false)?;
        let (read, output) = inner::storing_step(place, "read", spec);

        let action = KeyedAction::Scatter { seed: self.seed };
        let spec = inner::loading_spec(action, Some(Reducer::Identity), output, &self.step);
        let last = inner::step(place.name.clone(), &[&read], spec);
        Ok(vec![read, last])
    }
}
