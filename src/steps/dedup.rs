//! `dedup`: the first record of each key, in input order.
//!
//! Only keys and the numbers of their records are sorted. The records are written once and read
//! back in the order that they came.

use std::ffi::OsString;

use clap::Args;
use plimsoll_common::{
    Result,
    ids::inner_name,
    input::{Decompression, InputSpec, RecordForm},
    keyed::{KeyedAction, LIST_ENTRY_BYTES, Payload},
    keys::KeySpec,
    pipeline::Step,
    step::{Layout, Mapper, Reducer, StepSpec},
};

use super::{
    inner,
    verb::{Place, Verb},
};
use crate::args::{KeyArgs, StepArgs};

#[derive(Args, Clone, Debug, Default)]
pub struct Dedup {
    /// Files, folders, globs or URLs [default: standard input]
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<OsString>,

    #[command(flatten)]
    pub keys: KeyArgs,

    /// Write to this file, which appears only when complete
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<OsString>,

    #[command(flatten)]
    pub step: StepArgs,
}

impl Verb for Dedup {
    const NAME: &str = "dedup";
    const ABOUT: &str = "Keep the first record of each key, in input order";

    fn steps(&self, place: &Place) -> Result<Vec<Step>> {
        let fields = self.keys.fields();
        let keys = KeyArgs::parse(&fields, &self.keys.keys)?;
        let keys = keys.unwrap_or(KeySpec { fields, ..KeySpec::whole_record() });
        let output = self.step.output(place.stream(self.output.as_ref()));
        let input = place.input(&self.inputs);
        let spec = inner::storing_spec(input, keys, Payload::RecordAndKey, output, &self.step);
        let spec = self.keys.with_record_form(spec, &self.step.records)?;
        if self.keys.keys.is_empty() {
            let separator = [("-t", self.keys.has_separator_for_keys_only(&spec))];
            place.warn_unused(&separator, "without -k the whole record is the key");
        }
        let (read, output) = inner::storing_step(place, "read", spec);

        let list = inner::unwritten(Layout::OneFile);
        let spec =
            inner::loading_spec(KeyedAction::Number, Some(Reducer::Repeats), list, &self.step);
        let compare = inner::step(inner_name(&place.name, "compare"), &[&read], spec);

        let spec = StepSpec {
            input: InputSpec {
                form: RecordForm::Fixed { length: LIST_ENTRY_BYTES, delimiter: Vec::new() },
                decompression: Decompression::Never,
                ..InputSpec::default()
            },
            mapper: Mapper::Identity,
            shuffle: Some(inner::sorted_by(KeySpec::whole_record(), Reducer::Identity)),
            ..compare.spec.clone()
        };
        let repeats = inner::step(inner_name(&place.name, "repeats"), &[&compare], spec);

        let spec = inner::loading_spec(KeyedAction::DropListed, None, output, &self.step);
        let last = inner::step(place.name.clone(), &[&read, &repeats], spec);
        Ok(vec![read, compare, repeats, last])
    }
}
