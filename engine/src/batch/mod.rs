//! The unit in which records pass from one operator to the next.

mod words;

use plimsoll_common::Result;
use plimsoll_format::{input::Block, simd::with_avx2, text::Text};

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

    /// Where speed matters, mark `take` `#[inline(always)]`. See [`with_avx2`].
    #[inline(always)]
    pub fn for_each(&self, mut take: impl FnMut(Text<'_>) -> Result<()>) -> Result<()> {
        self.for_each_group(&mut |bytes, spans| {
            with_avx2(
                #[inline(always)]
                || {
                    for &[start, end] in spans {
                        take(bytes.part(start..end))?;
                    }
                    Ok(())
                },
            )
        })
    }

    pub(crate) fn for_each_group(&self, take: &mut TakeGroup<'_>) -> Result<()> {
        match self {
            Self::Records(block) => block.for_each_group(take),
            Self::Words(block) if block.is_lines() => {
                words::for_each_group(block.bytes().into(), take)
            }
            Self::Words(block) => block.for_each_record(|text| words::for_each_group(text, take)),
        }
    }
}

/// Takes some bytes, and where each of many records starts and ends in them.
pub(crate) type TakeGroup<'a> = dyn FnMut(Text<'_>, &[[usize; 2]]) -> Result<()> + 'a;
