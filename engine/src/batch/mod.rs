//! The unit in which records pass from one operator to the next.

mod words;

use plimsoll_common::Result;
use plimsoll_format::{input::Block, text::Text};

/// Some of a mapper's output.
pub enum Batch<'a> {
    Records(Block<'a>),
    /// The words of the records, which are found as they are used rather than copied out first.
    Words(Block<'a>),
}

impl<'a> Batch<'a> {
    #[inline]
    pub fn block(&self) -> &Block<'a> {
        let (Self::Records(block) | Self::Words(block)) = self;
        block
    }

    #[inline(always)]
    pub fn for_each(&self, mut take: impl FnMut(Text<'_>) -> Result<()>) -> Result<()> {
        match self {
            Self::Records(block) => block.for_each_record(take),
            Self::Words(block) if block.is_lines() => words::for_each(block.bytes().into(), take),
            Self::Words(block) => block.for_each_record(|text| words::for_each(text, &mut take)),
        }
    }
}
