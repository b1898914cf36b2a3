//! The map side: a [`Mapper`] turns a split into batches of records, and a collector keys them.
//!
//! Dynamic calls happen once per batch. Everything inside a batch is one inlined loop.

mod collect;
mod mappers;
mod sampler;
mod separator;
mod sorter;
mod table;
mod totals;
mod words;

pub(crate) use collect::collect;
pub(crate) use mappers::read;
pub use mappers::{Mapper, mapper_for};
use plimsoll_common::Result;
use plimsoll_format::{input::Block, text::Text};
pub(crate) use sorter::Sorter;

/// Some of a mapper's output.
pub enum Batch<'a> {
    Records(Block<'a>),
    /// The words of the records, which are found as they are used rather than copied out first.
    Words(Block<'a>),
}

impl<'a> Batch<'a> {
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

/// Takes a mapper's output, on whichever thread reads it.
pub type Emit<'a> = dyn FnMut(&Batch<'_>) -> Result<()> + Send + 'a;
