//! Evening out whole records in place. Each function returns their new length.

use memchr::{memchr, memmem};

use super::framing::{Batch, Framing};

pub(super) const BOM: &[u8] = b"\xef\xbb\xbf";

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

/// Drops what belongs to no record: CSV's blank lines, and the text between markers.
pub(super) fn gaps(bytes: &mut [u8], framing: &Framing) -> usize {
    let keeps_empty = match framing {
        Framing::Marked { .. } => true,
        Framing::Csv { .. } if bytes.starts_with(b"\n") => false,
        Framing::Csv { .. } if memmem::find(bytes, b"\n\n").is_some() => false,
        _ => return bytes.len(),
    };
    let (before, after) = (framing.opener().len(), framing.terminator().len());
    let (mut batch, mut read, mut written) = (Batch::new(), 0, 0);
    while read < bytes.len() {
        read = framing.fill(&mut batch, bytes, read);
        for &(start, end) in batch.spans().iter().filter(|(start, end)| keeps_empty || start < end)
        {
            bytes.copy_within(start - before..end + after, written);
            written += before + (end - start) + after;
        }
    }
    written
}
