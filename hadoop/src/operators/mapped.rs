//! Finds the pairs in a mapper's input and in its output.

use plimsoll_common::{
    Result,
    hadoop::{HadoopSpec, InputKey},
    step::Mapper,
};
use plimsoll_format::input::Block;

use super::{
    pairs::{Pair, Splitter},
    selection::Selector,
};

/// How the batches of a mapper become pairs.
pub(super) enum MappedPairs<'a> {
    /// They are the lines that a program wrote.
    Lines(Splitter<'a>),
    /// They are input records, of which a class may select fields.
    Input(InputKey, Option<Selector<'a>>),
}

impl<'a> MappedPairs<'a> {
    /// `next_separator` is the one that the next stage puts between a key and its value.
    pub fn new(spec: &'a HadoopSpec, mapper: &Mapper, next_separator: &[u8]) -> Self {
        match mapper {
            Mapper::Program(_) => Self::Lines(Splitter::new(&spec.map_output, next_separator)),
            _ => Self::Input(spec.input_key, spec.map_selection.as_ref().map(Selector::new)),
        }
    }

    #[inline(always)]
    pub fn for_each(
        &mut self,
        block: &Block<'_>,
        mut take: impl FnMut(Pair<'_>) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Lines(splitter) => block.for_each_record(|line| take(splitter.split(line))),
            Self::Input(input_key, selector) => {
                for_each_input(*input_key, block, |key, value| match selector {
                    Some(selector) => take(Pair::new(selector.select(key, value))),
                    None => take(Pair::new((key.unwrap_or_default(), value))),
                })
            }
        }
    }
}

/// Visits the key, if there is one, and the value of each input record.
pub(super) fn for_each_input(
    input_key: InputKey,
    block: &Block<'_>,
    mut take: impl FnMut(Option<&[u8]>, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut digits = itoa::Buffer::new();
    block.for_each_record(|record| match input_key {
        InputKey::None => take(None, &record),
        InputKey::Offset => take(Some(digits.format(block.offset_of(&record)).as_bytes()), &record),
        InputKey::Before(separator) => {
            let (key, rest) = record.split_at(record.field_end(0, [separator]));
            take(Some(key), rest.get(1..).unwrap_or_default())
        }
    })
}
