//! What the first line of a table shows of how it was saved.

use std::io::Read;

use plimsoll_common::{Error, Result, csv::Dialect};

use super::Cursor;

const FIRST_LOOK_BYTES: usize = 256;
/// No header is longer, and a first line that is need not be held.
const LAST_LOOK_BYTES: usize = 1 << 20;

pub(super) struct FirstLine {
    /// The line without what stands in quotes.
    unquoted: Vec<u8>,
    pub ends_in_cr: bool,
}

impl<R: Read> Cursor<R> {
    /// Looks at the next line without passing it.
    pub(super) fn first_line(&mut self) -> Result<FirstLine> {
        let mut bytes = FIRST_LOOK_BYTES;
        loop {
            self.window.fill(bytes, 0)?;
            let pending = self.window.pending();
            let is_all = pending.len() < bytes;
            let (unquoted, rest) = split_line(&pending[..pending.len().min(bytes)]);
            // Python on Windows may write CR CR LF.
            let after_crs = rest.iter().find(|&&byte| byte != b'\r');
            if after_crs.is_some() || is_all || bytes >= LAST_LOOK_BYTES {
                let ends_in_cr = !rest.is_empty() && after_crs != Some(&b'\n');
                return Ok(FirstLine { unquoted, ends_in_cr });
            }
            bytes *= 2;
        }
    }
}

/// The first line without what stands in quotes, and the text from its end on.
fn split_line(text: &[u8]) -> (Vec<u8>, &[u8]) {
    let (mut unquoted, mut is_inside, mut may_open) = (Vec::new(), false, true);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'"' if is_inside || may_open => {
                is_inside = !is_inside;
                unquoted.push(byte);
            }
            _ if is_inside => {}
            b'\r' | b'\n' => return (unquoted, &text[at..]),
            _ => {
                unquoted.push(byte);
                may_open = b",;\t|".contains(&byte) || (may_open && byte == b' ');
            }
        }
    }
    (unquoted, &[])
}

impl FirstLine {
    /// The separator of a header for which none was named.
    pub fn separator(&self) -> Result<u8> {
        let has = |byte: u8| self.unquoted.contains(&byte);
        match (has(b','), has(b';'), has(b'\t')) {
            (false, true, true) => Err(Error::usage(
                "the header holds both semicolons and tabs; name the separator with -t",
            )),
            (false, true, false) => Ok(b';'),
            (false, false, true) => Ok(b'\t'),
            _ => Ok(b','),
        }
    }

    /// Rows are taken to be spaced out if the header is.
    pub fn dialect(&self, separator: u8) -> Dialect {
        let skips_spaces =
            separator != b' ' && self.unquoted.windows(2).any(|pair| pair == [separator, b' ']);
        Dialect { separator, skips_spaces }
    }
}
