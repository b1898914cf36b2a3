//! The memory of one spool: segments that grow with it, so that it holds at most about twice its
//! length.

use std::ops::{Deref, DerefMut};

use plimsoll_common::Result;

use crate::{
    Budget, Buffer, Lease,
    region::{HUGE_PAGE_BYTES, PAGE_BYTES},
};

const LARGE_BYTES: usize = HUGE_PAGE_BYTES;
const MEDIUM_BYTES: usize = 256 << 10;

enum Segment {
    /// Less than a page, which is the least that a mapping takes.
    Heap {
        bytes: Box<[u8]>,
        _lease: Lease,
    },
    Mapped(Buffer),
}

impl Deref for Segment {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap { bytes, .. } => bytes,
            Self::Mapped(buffer) => buffer,
        }
    }
}

impl DerefMut for Segment {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap { bytes, .. } => bytes,
            Self::Mapped(buffer) => buffer,
        }
    }
}

#[derive(Default)]
pub(crate) struct Segments {
    /// Each with the offset at which it starts.
    segments: Vec<(usize, Segment)>,
    len: usize,
}

impl Segments {
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The offset of the first byte that is still held.
    pub fn start(&self) -> usize {
        self.segments.first().map_or(0, |(start, _)| *start)
    }

    /// The bytes from `offset` on.
    pub fn slices(&self, offset: usize) -> impl Iterator<Item = &[u8]> {
        let first = self.segments.partition_point(|(start, bytes)| start + bytes.len() <= offset);
        self.segments[first..].iter().filter_map(move |(start, bytes)| {
            bytes.get(offset.saturating_sub(*start)..bytes.len().min(self.len - start))
        })
    }

    /// Copies as much as fits in the last segment, and returns the rest.
    pub fn fill<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let Some((start, segment)) = self.segments.last_mut() else { return bytes };
        let free = &mut segment[self.len - *start..];
        let (now, later) = bytes.split_at(bytes.len().min(free.len()));
        free[..now.len()].copy_from_slice(now);
        self.len += now.len();
        later
    }

    /// The size of the next segment, when `wanted` more bytes are waiting.
    pub fn next_size(&self, wanted: usize, allows_large: bool) -> usize {
        if allows_large && self.len + wanted > LARGE_BYTES / 2 {
            return LARGE_BYTES;
        }
        let bytes = wanted.max(self.len).min(MEDIUM_BYTES);
        if bytes < PAGE_BYTES { bytes } else { bytes.next_multiple_of(PAGE_BYTES) }
    }

    /// Adds a segment after the last, which is full.
    pub fn grow(&mut self, bytes: usize, budget: &Budget) -> Result<()> {
        let segment = if bytes < PAGE_BYTES {
            Segment::Heap { _lease: budget.lease(bytes)?, bytes: vec![0; bytes].into() }
        } else {
            Segment::Mapped(budget.buffer(bytes)?)
        };
        self.segments.push((self.len, segment));
        Ok(())
    }

    /// Takes out the segments that hold only bytes before `offset`, for the caller to drop.
    pub fn remove_before(&mut self, offset: usize) -> impl Sized + use<> {
        let spent = self.segments.partition_point(|(start, bytes)| start + bytes.len() < offset);
        self.segments.drain(..spent).collect::<Vec<_>>()
    }
}
