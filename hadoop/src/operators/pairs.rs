//! Cutting a line into a key and a value, and joining them again.

use std::io::{BufWriter, Write};

use memchr::memmem::Finder;
use plimsoll_common::{Result, hadoop::KeyCut};
use plimsoll_format::text::Text;

const WRITE_BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub key: Text<'a>,
    pub value: &'a [u8],
    /// The two with the next stage's separator between them, where they stand so already.
    pub line: Option<Text<'a>>,
}

impl<'a> Pair<'a> {
    #[inline]
    pub fn new((key, value): (&'a [u8], &'a [u8])) -> Self {
        Self { key: key.into(), value, line: None }
    }

    /// A line that is written as it is.
    #[inline]
    pub fn whole(line: Text<'a>) -> Self {
        Self { key: line, value: b"", line: Some(line) }
    }

    #[inline(always)]
    pub fn joined(self, separator: &[u8], scratch: &'a mut Vec<u8>) -> Text<'a> {
        self.line.unwrap_or_else(|| {
            scratch.clear();
            scratch.extend_from_slice(&self.key);
            match separator {
                &[byte] => scratch.push(byte),
                _ => scratch.extend_from_slice(separator),
            }
            if !self.value.is_empty() {
                scratch.extend_from_slice(self.value);
            }
            (&*scratch).into()
        })
    }
}

pub(super) struct Splitter<'a> {
    cut: &'a KeyCut,
    finder: Finder<'a>,
    keeps_separator: bool,
}

impl<'a> Splitter<'a> {
    pub fn new(cut: &'a KeyCut, next_separator: &[u8]) -> Self {
        let keeps_separator = cut.separator == next_separator;
        Self { cut, finder: Finder::new(&cut.separator), keeps_separator }
    }

    #[inline(always)]
    pub fn split<'l>(&self, line: Text<'l>) -> Pair<'l> {
        let (mut key_end, mut value_start) = (0, 0);
        for _ in 0..self.cut.fields {
            key_end = match self.cut.separator[..] {
                [byte] => line.field_end(value_start, [byte]),
                _ => {
                    self.finder.find(&line[value_start..]).map_or(line.len(), |at| value_start + at)
                }
            };
            if key_end == line.len() {
                return Pair { key: line, value: b"", line: None };
            }
            value_start = key_end + self.cut.separator.len();
        }
        let (key, value) = (line.part(0..key_end), &line.bytes()[value_start..]);
        Pair { key, value, line: self.keeps_separator.then_some(line) }
    }
}

/// Writes each pair as a line.
pub(super) struct PairWriter<'a, W: Write> {
    sink: BufWriter<W>,
    separator: &'a [u8],
}

impl<'a, W: Write> PairWriter<'a, W> {
    pub fn new(sink: W, separator: &'a [u8]) -> Self {
        Self { sink: BufWriter::with_capacity(WRITE_BUFFER_BYTES, sink), separator }
    }

    #[inline(always)]
    pub fn write(&mut self, pair: Pair<'_>) -> Result<()> {
        match pair.line {
            Some(line) => self.sink.write_all(&line)?,
            None => {
                let parts = [&pair.key, self.separator, pair.value];
                parts.iter().try_for_each(|part| self.sink.write_all(part))?;
            }
        }
        Ok(self.sink.write_all(b"\n")?)
    }

    /// Does not flush the sink, which would cut a compressor's block short.
    pub fn finish(self) -> Result<()> {
        self.sink.into_inner().map_err(|failure| failure.into_error())?;
        Ok(())
    }
}
