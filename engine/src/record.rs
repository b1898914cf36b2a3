//! A record between the mapper and the reducer.
//!
//! It is one byte string. A prefix of it orders the record by `memcmp`, and a suffix of it is the
//! user's text. The two overlap wherever the text can serve as its own key:
//!
//! ```text
//! sort          [text                ]   key: all        text: all
//! run           [partition][text     ]   key: to the tab text: after the partition
//! sort -s -k2n  [encoded key][text   ]   key: the head   text: the rest
//! sort -k2n     [encoded key][text   ]   key: all        text: the rest
//! sort -k1,1    [text                ]   key: all        text: all (see `LeadingKey`)
//! ```

use plimsoll_common::{Error, Result, size::Size};
use plimsoll_format::text::Text;

use crate::bytes::PADDING;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// The record, followed by at least [`PADDING`] bytes that mean nothing.
    pub(crate) padded: &'a [u8],
    pub(crate) len: usize,
    pub(crate) key_len: usize,
    pub(crate) text_start: usize,
}

impl<'a> Record<'a> {
    pub(crate) const EMPTY: Self =
        Self { padded: &[0; PADDING], len: 0, key_len: 0, text_start: 0 };

    #[inline]
    pub fn key(&self) -> &'a [u8] {
        &self.padded[..self.key_len]
    }

    #[inline]
    pub fn text(&self) -> Text<'a> {
        Text::within(self.padded, self.text_start..self.len)
    }

    #[inline]
    pub fn keyed(&self) -> Keyed<'a> {
        Keyed { head: &self.padded[..self.text_start], text: self.text(), key_len: self.key_len }
    }
}

/// A record whose two halves have not been joined yet.
#[derive(Clone, Copy)]
pub struct Keyed<'a> {
    pub head: &'a [u8],
    pub text: Text<'a>,
    /// Counted from the start of `head`.
    pub key_len: usize,
}

impl Keyed<'_> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.head.len() + self.text.len()
    }

    /// Replaces the content of `key`.
    pub(crate) fn copy_key(&self, key: &mut Vec<u8>) {
        key.clear();
        key.extend_from_slice(self.head);
        key.extend_from_slice(&self.text[..self.key_len - self.head.len()]);
    }
}

/// Sort buffers and runs hold lengths in 32 bits, and add their headers to them.
const MAX_KEYED_BYTES: usize = u32::MAX as usize - (1 << 20);

/// Each key adds to a record's length, so `--max-record-size` alone does not bound it.
pub(crate) fn check_length(bytes: usize) -> Result<()> {
    if bytes <= MAX_KEYED_BYTES {
        return Ok(());
    }
    Err(Error::input(format_args!(
        "a record and its keys take {}, and must stay under 4 GiB; use fewer or shorter keys",
        Size(bytes as u64)
    )))
}

/// Where a map task puts its records.
pub trait RecordSink {
    /// Takes a record whose text goes on with `tail`, which is no part of its key. A caller that
    /// joined the two first would make the copy wait for its stores.
    fn push_with_tail(&mut self, record: Keyed<'_>, tail: &[u8]) -> Result<()>;

    #[inline(always)]
    fn push(&mut self, record: Keyed<'_>) -> Result<()> {
        self.push_with_tail(record, &[])
    }
}
