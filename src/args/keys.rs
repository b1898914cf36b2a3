//! How `run` and `count` cut records into fields and choose their keys.

use std::{ffi::OsString, os::unix::ffi::OsStrExt};

use clap::Args;
use plimsoll_common::{
    Result,
    input::{Cleaning, RecordForm},
    keys::{Fields, KeyFlags, KeySpec},
    step::StepSpec,
};

use super::{records::RecordArgs, values::unescape};

#[derive(Args, Clone, Debug, Default)]
pub struct KeyArgs {
    /// Cut fields at SEP rather than at tabs; escapes such as \0 and \x1f work
    #[arg(short = 't', long, value_name = "SEP", alias = "separator", allow_hyphen_values = true)]
    pub field_separator: Option<OsString>,

    /// A key, as in sort: 2,2 is field 2, 3,3nr is field 3 as a falling number; repeatable
    #[arg(short, long = "key", value_name = "KEY")]
    pub keys: Vec<OsString>,
}

impl KeyArgs {
    pub fn fields(&self) -> Fields {
        self.field_separator
            .as_ref()
            .map_or_else(Fields::tabs, |text| Fields::Separator(unescape(text)))
    }

    /// A job on lines as the record flags change it. Lines lose a BOM and end in LF.
    pub fn with_record_form(&self, mut spec: StepSpec, records: &RecordArgs) -> Result<StepSpec> {
        spec.input.cleaning = Cleaning::Windows;
        let separator = self.field_separator.as_ref().map(unescape);
        records.apply(&mut spec, separator.as_deref(), !self.keys.is_empty())?;
        Ok(spec)
    }

    /// Whether `-t` is given, and says nothing about how the input is read.
    pub fn has_separator_for_keys_only(&self, spec: &StepSpec) -> bool {
        let describes_input =
            spec.input.form != RecordForm::Lines || spec.input.header.first_record;
        self.field_separator.is_some() && !describes_input && spec.output.shape.by.is_none()
    }

    /// The keys that `texts` name, or `None` if there are none.
    pub fn parse(fields: &Fields, texts: &[OsString]) -> Result<Option<KeySpec>> {
        let texts: Vec<_> = texts.iter().map(|text| text.as_bytes()).collect();
        let spec = KeySpec::parse(fields.clone(), &texts, KeyFlags::default())?;
        Ok((!texts.is_empty()).then_some(spec))
    }
}
