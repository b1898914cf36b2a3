//! Where records begin and end, in bytes that start at a boundary. No I/O, and no state.

use std::ops::Range;

use bstr::ByteSlice;
use memchr::{memchr2, memmem::Finder, memrchr};
use plimsoll_common::{
    csv::Dialect,
    input::{Cleaning, InputSpec, RecordForm},
};

use super::{BOM, scan};
use crate::simd::{Level, Simd, baseline, dispatch};

pub(super) enum Framing {
    Byte(u8),
    /// Lines that end in LF, CRLF or a lone CR.
    AnyLine,
    /// Each record ends at the `count`th delimiter.
    Delimited {
        delimiter: Box<Finder<'static>>,
        count: usize,
    },
    Marked {
        open: Box<Finder<'static>>,
        close: Box<Finder<'static>>,
    },
    Fixed {
        length: usize,
        delimiter: Vec<u8>,
    },
    /// Each record ends at an LF that the start of the next follows. The finder holds both.
    Started(Box<Finder<'static>>),
    Csv(Dialect),
    Whole,
    Unframed,
}

pub(super) static LINES: Framing = Framing::Byte(b'\n');

/// Records found together, so that their consumer's loop holds no search.
pub(super) struct Batch {
    spans: [[usize; 2]; Self::RECORDS],
    count: usize,
}

impl Batch {
    const RECORDS: usize = 128;

    #[inline]
    pub fn new() -> Self {
        Self { spans: [[0, 0]; Self::RECORDS], count: 0 }
    }

    /// The start and end of each record, without its framing.
    #[inline]
    pub fn spans(&self) -> &[[usize; 2]] {
        &self.spans[..self.count]
    }
}

impl Framing {
    pub fn new(form: &RecordForm, cleaning: Cleaning) -> Self {
        let finder = |bytes: &[u8]| Box::new(Finder::new(bytes).into_owned());
        match form {
            RecordForm::Lines if cleaning == Cleaning::Hadoop => Self::AnyLine,
            RecordForm::Lines => Self::Byte(b'\n'),
            RecordForm::Delimited(delimiter) => match delimiter[..] {
                [byte] => Self::Byte(byte),
                _ => Self::Delimited { delimiter: finder(delimiter), count: 1 },
            },
            RecordForm::Grouped { delimiter, count } => {
                Self::Delimited { delimiter: finder(delimiter), count: *count }
            }
            RecordForm::Marked { open, close } => {
                Self::Marked { open: finder(open), close: finder(close) }
            }
            RecordForm::Fixed { length, delimiter } => {
                Self::Fixed { length: *length, delimiter: delimiter.clone() }
            }
            RecordForm::Started(start) => Self::Started(finder(&[b"\n", &start[..]].concat())),
            RecordForm::Csv(dialect) => Self::Csv(*dialect),
            RecordForm::Whole => Self::Whole,
            RecordForm::Unframed => Self::Unframed,
        }
    }

    /// What follows each record.
    pub fn terminator(&self) -> &[u8] {
        match self {
            Self::Byte(byte) => std::slice::from_ref(byte),
            Self::AnyLine | Self::Started(_) | Self::Csv(_) => b"\n",
            Self::Delimited { delimiter, .. } => delimiter.needle(),
            Self::Marked { close, .. } => close.needle(),
            Self::Fixed { delimiter, .. } => delimiter,
            Self::Whole | Self::Unframed => b"",
        }
    }

    /// What precedes each record.
    pub fn opener(&self) -> &[u8] {
        if let Self::Marked { open, .. } = self { open.needle() } else { b"" }
    }

    /// What must follow a terminator to make it one. It is part of the next record.
    pub fn lookahead(&self) -> &[u8] {
        if let Self::Started(finder) = self { &finder.needle()[1..] } else { b"" }
    }

    pub fn is_text(&self) -> bool {
        !matches!(self, Self::Fixed { .. } | Self::Whole | Self::Unframed)
    }

    /// Whether records are made of lines.
    pub fn has_lines(&self) -> bool {
        self.is_text() && self.terminator() == b"\n"
    }

    /// Visits each whole record and the boundary after it, until `visit` returns false.
    pub fn scan(&self, bytes: &[u8], visit: impl FnMut(Range<usize>, usize) -> bool) {
        self.scan_with(baseline(), bytes, visit);
    }

    #[inline(always)]
    fn scan_with(
        &self,
        simd: impl Simd,
        bytes: &[u8],
        mut visit: impl FnMut(Range<usize>, usize) -> bool,
    ) {
        let mut start = 0;
        let mut ends_at = |end, next| visit(std::mem::replace(&mut start, next)..end, next);
        match self {
            Self::Byte(byte) => scan::positions(simd, bytes, *byte, |end| ends_at(end, end + 1)),
            Self::Csv(dialect) => {
                scan::csv_line_ends(simd, bytes, *dialect, |end| ends_at(end, end + 1))
            }
            Self::Started(finder) => {
                finder.find_iter(bytes).all(|end| ends_at(end, end + 1));
            }
            Self::AnyLine => {
                let mut next = 0;
                while let Some(end) = memchr2(b'\n', b'\r', &bytes[next..]).map(|at| next + at) {
                    next = match bytes[end..] {
                        [b'\r'] => return,
                        [b'\r', b'\n', ..] => end + 2,
                        _ => end + 1,
                    };
                    if !ends_at(end, next) {
                        return;
                    }
                }
            }
            Self::Delimited { delimiter, count } => {
                let needle = delimiter.needle();
                let (mut left, mut next) = (*count, 0);
                scan::positions(simd, bytes, needle[0], |end| {
                    if end < next || !bytes[end..].iter().take(needle.len()).eq(needle) {
                        return true;
                    }
                    next = end + needle.len();
                    left -= 1;
                    left > 0 || {
                        left = *count;
                        ends_at(end, next)
                    }
                });
            }
            Self::Marked { open, close } => {
                let find = |marker: &Finder, from: usize| Some(from + marker.find(&bytes[from..])?);
                let mut next = 0;
                let opens_at =
                    |at: usize| bytes[at..].iter().take(open.needle().len()).eq(open.needle());
                while let Some(at) = if opens_at(next) { Some(next) } else { find(open, next) }
                    && let start = at + open.needle().len()
                    && let Some(end) = find(close, start)
                {
                    next = end + close.needle().len();
                    if !visit(start..end, next) {
                        return;
                    }
                }
            }
            Self::Fixed { length, delimiter } => {
                let stride = length + delimiter.len();
                (1..=bytes.len() / stride)
                    .all(|number| ends_at(number * stride - delimiter.len(), number * stride));
            }
            Self::Whole | Self::Unframed => {}
        }
    }

    /// The first boundary after the start, or 0 if `bytes` do not show one.
    pub fn first_boundary(&self, bytes: &[u8]) -> usize {
        let mut boundary = self.gap(bytes);
        if boundary == 0 {
            self.scan(bytes, |_, next| {
                boundary = next;
                false
            });
        }
        boundary
    }

    /// The last boundary that `bytes` show.
    pub fn last_boundary(&self, bytes: &[u8]) -> usize {
        let after = |byte: u8| memrchr(byte, bytes).map_or(0, |at| at + 1);
        match self {
            Self::Byte(byte) => after(*byte),
            Self::AnyLine if after(b'\n') > 0 => after(b'\n'),
            Self::Started(finder) => bytes.rfind(finder.needle()).map_or(0, |at| at + 1),
            Self::Csv(_) if memchr::memchr(b'"', bytes).is_none() => after(b'\n'),
            Self::Csv(dialect) => scan::last_csv_boundary(bytes, *dialect),
            Self::Delimited { count: 1, .. } | Self::Marked { .. }
                if self.ends_at_every_terminator() =>
            {
                let needle = self.terminator();
                let boundary =
                    memchr::memmem::rfind(bytes, needle).map_or(0, |at| at + needle.len());
                boundary + self.gap(&bytes[boundary..])
            }
            Self::Delimited { delimiter, count } if delimiter.needle().len() == 1 => {
                let ends = || memchr::memchr_iter(delimiter.needle()[0], bytes);
                ends().nth_back(ends().count() % count).map_or(0, |at| at + 1)
            }
            Self::Fixed { length, delimiter } => {
                bytes.len() - bytes.len() % (length + delimiter.len())
            }
            _ => {
                let mut boundary = 0;
                self.scan(bytes, |_, next| {
                    boundary = next;
                    true
                });
                boundary + self.gap(&bytes[boundary..])
            }
        }
    }

    /// Whether a boundary follows the terminator wherever that stands, whatever came before it.
    fn ends_at_every_terminator(&self) -> bool {
        let (open, close) = (self.opener(), self.terminator());
        let shares_bytes = || {
            runs_into(open, close)
                || runs_into(close, open)
                || open.contains_str(close)
                || close.contains_str(open)
        };
        match self {
            Self::Byte(_) | Self::Delimited { count: 1, .. } => !runs_into(close, close),
            Self::Marked { .. } => !runs_into(close, close) && !shares_bytes(),
            _ => false,
        }
    }

    /// How many leading bytes can pass without a record being whole.
    fn gap(&self, bytes: &[u8]) -> usize {
        match self {
            Self::Marked { open, .. } => {
                open.find(bytes).unwrap_or((bytes.len() + 1).saturating_sub(open.needle().len()))
            }
            Self::Unframed => bytes.len(),
            _ => 0,
        }
    }

    /// Finds the next records from `from`, and returns where to go on. `bytes` end with a record,
    /// whose terminator may be missing.
    #[inline(never)]
    pub fn fill(&self, batch: &mut Batch, bytes: &[u8], from: usize) -> usize {
        dispatch!(Level::new(), simd => self.fill_with(simd, batch, bytes, from))
    }

    #[inline(always)]
    fn fill_with(&self, simd: impl Simd, batch: &mut Batch, bytes: &[u8], from: usize) -> usize {
        let (mut count, mut boundary) = (0, 0);
        self.scan_with(
            simd,
            &bytes[from..],
            #[inline(always)]
            |record, next| {
                batch.spans[count % Batch::RECORDS] = [from + record.start, from + record.end];
                (count, boundary) = (count + 1, next);
                count < Batch::RECORDS
            },
        );
        batch.count = count;
        if count > 0 {
            return from + boundary;
        }
        let rest = &bytes[from..];
        let text = match self {
            Self::Marked { .. } => return bytes.len(),
            Self::Started(_) => rest.strip_suffix(b"\n").unwrap_or(rest),
            Self::AnyLine => rest.strip_suffix(b"\r").unwrap_or(rest),
            _ => rest,
        };
        (batch.spans[0], batch.count) = ([from, from + text.len()], 1);
        bytes.len()
    }
}

/// Whether `second` can begin inside `first` and end after it, as `==` after `==` in `===`.
fn runs_into(first: &[u8], second: &[u8]) -> bool {
    (1..second.len()).any(|length| first.ends_with(&second[..length]))
}

/// Whether the first terminator after any offset shows a boundary. If not, only a read from the
/// top can find one.
pub fn is_cut_at_terminators(form: &RecordForm) -> bool {
    let framing = Framing::new(form, Cleaning::None);
    framing.ends_at_every_terminator() && !BOM.contains(&framing.terminator()[0])
}

/// Whether a reader can find the next boundary from any offset. If not, pieces must be cut exactly.
pub fn is_seekable(form: &RecordForm) -> bool {
    match form {
        RecordForm::Fixed { .. } | RecordForm::Started(_) => true,
        RecordForm::Lines | RecordForm::Delimited(_) => is_cut_at_terminators(form),
        _ => false,
    }
}

/// What stands before and after a record that is written back in its own form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputFraming {
    open: Vec<u8>,
    close: Vec<u8>,
}

impl OutputFraming {
    pub fn of(spec: &InputSpec) -> Self {
        if spec.index.is_some() { Self::lines() } else { Self::of_form(&spec.form) }
    }

    pub fn of_form(form: &RecordForm) -> Self {
        let framing = Framing::new(form, Cleaning::None);
        Self { open: framing.opener().to_vec(), close: framing.terminator().to_vec() }
    }

    pub fn lines() -> Self {
        Self { open: Vec::new(), close: b"\n".to_vec() }
    }

    pub fn is_lines(&self) -> bool {
        self.open.is_empty() && self.close == b"\n"
    }

    #[inline]
    pub fn open(&self) -> &[u8] {
        &self.open
    }

    #[inline]
    pub fn close(&self) -> &[u8] {
        &self.close
    }
}
