//! Evening out whole records in place. Each function returns their new length.

use memchr::memchr;

use super::{
    framing::{Batch, Framing},
    scan,
};
use crate::simd::{Level, Simd, dispatch};

/// A byte order mark alone is not proof: bytes that are not text pass through.
pub(super) fn is_utf16(head: &[u8]) -> bool {
    matches!(head, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) && head.contains(&0)
}

pub(super) fn count_lone_crs(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\r', bytes).filter(|&at| bytes.get(at + 1) != Some(&b'\n')).count()
}

/// Turns CRLF into LF, and a lone CR into `lone_cr`.
pub(super) fn line_ends(bytes: &mut [u8], lone_cr: u8) -> usize {
    let (mut read, mut written) = (0, 0);
    while let Some(cr) = memchr(b'\r', &bytes[read..]).map(|at| read + at) {
        let end = if bytes.get(cr + 1) == Some(&b'\n') {
            cr
        } else {
            bytes[cr] = lone_cr;
            cr + 1
        };
        bytes.copy_within(read..end, written);
        written += end - read;
        read = cr + 1;
    }
    if read > written {
        bytes.copy_within(read.., written);
    }
    written + bytes.len() - read
}

/// Whether `text` starts with a row of nothing but separators and blanks, as spreadsheets
/// write below their data.
#[inline]
pub(super) fn starts_empty_row(text: &[u8], separator: u8) -> bool {
    let first =
        text.iter().find(|&&byte| byte != separator && !matches!(byte, b' ' | b'\t' | b'\r'));
    first == Some(&b'\n')
}

/// Whether any line is like an empty row. It may still be inside quotes.
#[inline(always)]
fn has_empty_line(simd: impl Simd, bytes: &[u8], separator: u8) -> bool {
    let mut found = starts_empty_row(bytes, separator);
    scan::positions(
        simd,
        bytes,
        b'\n',
        #[inline(always)]
        |end| {
            found = found || starts_empty_row(&bytes[end + 1..], separator);
            !found
        },
    );
    found
}

/// Drops what belongs to no record: the text between markers, and the empty rows of a table that
/// has this `separator`.
pub(super) fn gaps(bytes: &mut [u8], framing: &Framing, separator: Option<u8>) -> usize {
    let has_empty_rows = separator.is_some_and(
        |separator| dispatch!(Level::new(), simd => has_empty_line(simd, bytes, separator)),
    );
    if !has_empty_rows && !matches!(framing, Framing::Marked { .. }) {
        return bytes.len();
    }
    let (before, after) = (framing.opener().len(), framing.terminator().len());
    let (mut batch, mut read, mut written) = (Batch::new(), 0, 0);
    while read < bytes.len() {
        read = framing.fill(&mut batch, bytes, read);
        for &[start, end] in batch.spans() {
            if separator.is_some_and(|separator| starts_empty_row(&bytes[start..], separator)) {
                continue;
            }
            if start - before > written {
                bytes.copy_within(start - before..end + after, written);
            }
            written += before + (end - start) + after;
        }
    }
    written
}
