//! Whole records of one piece, ready for a mapper.

use plimsoll_common::Result;

use super::{
    framing::{Batch, Framing},
    origin::Origin,
};
use crate::text::Text;

#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub(super) bytes: &'a [u8],
    /// The length without a terminator that the source lacked. Searching that too could find
    /// the delimiter `==` a byte early after `a=`.
    pub(super) searched: usize,
    pub(super) framing: &'a Framing,
    pub(super) piece: usize,
    /// Where `bytes` began in the source, and where their first record counts as starting.
    pub(super) offset: u64,
    pub(super) first_offset: u64,
    pub(super) lone_crs: usize,
    pub(super) origin: Origin<'a>,
}

impl<'a> Block<'a> {
    /// Records that do not stand in any source as they do here.
    pub(super) fn made(
        bytes: &'a [u8],
        framing: &'a Framing,
        piece: usize,
        origin: Origin<'a>,
    ) -> Self {
        Self {
            bytes,
            searched: bytes.len(),
            framing,
            piece,
            offset: 0,
            first_offset: 0,
            lone_crs: 0,
            origin,
        }
    }

    /// The records in their framing: exactly what a mapper program is fed.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Visits the records without their framing.
    #[inline(always)]
    pub fn for_each_record(&self, mut visit: impl FnMut(Text<'a>) -> Result<()>) -> Result<()> {
        let bytes = &self.bytes[..self.searched];
        let (mut batch, mut from) = (Batch::new(), 0);
        // An empty block is an empty file that is one record.
        loop {
            from = self.framing.fill(&mut batch, bytes, from);
            for &(start, end) in batch.spans() {
                visit(Text::within(bytes, start..end))?;
            }
            if from == bytes.len() {
                return Ok(());
            }
        }
    }

    /// Whether each record is one line, ended by LF.
    pub fn is_lines(&self) -> bool {
        matches!(self.framing, Framing::Byte(b'\n'))
    }

    /// How many of these lines a CR alone ended, which only Hadoop's cleaning allows.
    pub fn lone_crs(&self) -> usize {
        self.lone_crs
    }

    /// Which of the reader's pieces this is from.
    pub fn piece(&self) -> usize {
        self.piece
    }

    /// Where a record of this block starts in its decoded file. Needs `InputSpec::offsets`.
    #[inline]
    pub fn offset_of(&self, record: &[u8]) -> u64 {
        match self.position_of(record) {
            0 => self.first_offset,
            position => self.offset + position as u64,
        }
    }

    /// Names the place of a slice of [`Self::bytes`]: `a.txt, line 17`. May read the file again.
    #[cold]
    pub fn locate(&self, part: &[u8]) -> String {
        let before = self.bytes.get(..self.position_of(part)).unwrap_or_default();
        let (mut records_before, mut start) = (0, 0);
        self.framing.scan(before, |_, next| {
            (records_before, start) = (records_before + 1, next);
            true
        });
        self.origin.locate(self.offset, records_before, &self.bytes[start..])
    }

    #[inline]
    fn position_of(&self, part: &[u8]) -> usize {
        part.as_ptr().addr().wrapping_sub(self.bytes.as_ptr().addr())
    }
}
