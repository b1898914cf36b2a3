//! Refuses records that have another separator than the job's, whose keys would all be wrong.

use bstr::ByteSlice;
use plimsoll_common::{
    Error, Result,
    keys::Fields,
    step::{Mapper, Reducer, ShuffleSpec, StepSpec},
};
use plimsoll_format::{input::Block, text::excerpt};

pub(super) struct SeparatorCheck<'a> {
    separator: &'a [u8],
    /// A record that lacks the separator must not hold one of these.
    others: &'static [u8],
    is_from_program: bool,
}

impl<'a> SeparatorCheck<'a> {
    /// `None` where a header shows the separator, and for `sort` on plain lines, to which a field
    /// that is missing is simply empty.
    pub fn new(spec: &StepSpec, shuffle: &'a ShuffleSpec) -> Option<Self> {
        if spec.mapper == Mapper::Identity && spec.input.table.columns.is_some() {
            return None;
        }
        let is_from_program = matches!(spec.mapper, Mapper::Program(_));
        let is_grouped = matches!(
            shuffle.reducer,
            Reducer::Aggregate(_) | Reducer::Program(_) | Reducer::Deferred(_)
        );
        let has_later_key = shuffle.keys.keys.iter().any(|key| key.span.start.field > 0);
        let (separator, others): (&[u8], &[u8]) = match &shuffle.keys.fields {
            Fields::Csv(dialect) if has_later_key => {
                (std::slice::from_ref(&dialect.separator), b"\t,;|")
            }
            Fields::Separator(bytes) if has_later_key && is_grouped => (bytes, b"\t,;| "),
            // Here `-t` was probably meant for the input.
            Fields::Separator(bytes) if is_from_program && bytes != b"\t" => (bytes, b"\t"),
            _ => return None,
        };
        Some(Self { separator, others, is_from_program })
    }

    pub fn check(&self, block: &Block<'_>) -> Result<()> {
        block.for_each_record_without(self.separator, |record| {
            let text = record.trim_ascii();
            let is_other = |byte: &&u8| self.others.contains(byte) && self.separator != [**byte];
            let Some(&other) = text.iter().find(is_other) else { return Ok(()) };
            let source = if self.is_from_program { "the mapper's output, " } else { "" };
            Err(Error::input(format_args!(
                "{source}{}: {:?} holds no {:?} to cut its keys at; if {other:?} separates its \
                 fields, give -t {other:?}",
                block.locate(record),
                excerpt(record),
                self.separator.as_bstr(),
                other = char::from(other),
            )))
        })
    }
}
