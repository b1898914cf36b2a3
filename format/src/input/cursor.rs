//! One left-to-right read of a source, from boundary to boundary.

use std::{fmt::Display, io::Read, ops::Range};

use bstr::ByteSlice;
use plimsoll_common::{
    Error, ErrorKind, Result,
    input::{Cleaning, InputSpec, RecordForm},
    keys::Fields,
    size::Size,
};
use plimsoll_memory::Budget;

use super::{
    clean,
    framing::{Framing, LINES},
    window::Window,
};
use crate::Bytes;

/// Bytes read in steps of this size are still in the core's cache when they are searched.
pub const STEP_BYTES: usize = 256 << 10;
/// How far past a piece's end its last record is first looked for.
pub(super) const OVERRUN_BYTES: u64 = 4 << 10;

pub struct Cursor<R = Bytes> {
    pub(super) window: Window<R>,
    pub(super) framing: Framing,
    pub(super) cleaning: Cleaning,
    pub(super) budget: Budget,
    pub(super) step: usize,
    keeps_offsets: bool,
    needs_whole_groups: bool,
    /// The separator of a table whose empty rows are dropped.
    pub(super) empty_row_separator: Option<u8>,
    /// The record at the cursor's position has caused an error.
    pub(super) is_at_fault: bool,
    /// How many of the lines just cleaned a CR alone had ended.
    pub(super) lone_crs: usize,
    pub(super) max_record_bytes: usize,
    /// The length of the BOM that the source began with.
    pub(super) bom_bytes: u64,
    /// The source is one record that has not been taken yet, even if it is empty.
    pub(super) owes_record: bool,
}

/// Whole records that a cursor has just passed, as a place in its buffer.
#[derive(Clone)]
pub(super) struct Passed {
    pub range: Range<usize>,
    /// The bytes at the end of `range` that the source lacked.
    pub added: usize,
    pub offset: u64,
}

impl<R: Read> Cursor<R> {
    pub(super) fn over(source: R, spec: &InputSpec, budget: &Budget, bytes: usize) -> Result<Self> {
        let framing = Framing::new(&spec.form, spec.cleaning);
        let window =
            Window::new(source, budget, bytes.min(STEP_BYTES), framing.terminator().len())?;
        Ok(Self {
            step: window.capacity().min(spec.max_record_bytes).max(1),
            window,
            framing,
            cleaning: spec.cleaning,
            budget: budget.clone(),
            lone_crs: 0,
            keeps_offsets: spec.offsets,
            needs_whole_groups: spec.needs_whole_groups,
            empty_row_separator: empty_row_separator(spec),
            is_at_fault: false,
            max_record_bytes: spec.max_record_bytes,
            bom_bytes: 0,
            owes_record: false,
        })
    }

    /// Goes on with another source, which begins at `position` of its file.
    pub fn restart(&mut self, source: R, position: u64) {
        *self.window.source_mut() = source;
        self.rewind(position);
    }

    pub(super) fn rewind(&mut self, position: u64) {
        self.window.rewind(position);
        (self.bom_bytes, self.is_at_fault) = (0, false);
        self.owes_record = matches!(self.framing, Framing::Whole);
    }

    /// Says that the source is text from here on, and no codec's header.
    pub fn begin_text(&mut self) -> Result<()> {
        if self.cleaning == Cleaning::Mac { self.window.start_replacing_crs() } else { Ok(()) }
    }

    pub fn position(&self) -> u64 {
        self.window.position
    }

    pub fn count_lines_from(&mut self, lines_before: u64) {
        self.window.lines = Some(lines_before);
    }

    pub fn lines(&self) -> u64 {
        self.window.lines.unwrap_or(0)
    }

    /// The position, as people would look for it.
    pub fn place(&self) -> String {
        match self.line() {
            Some(line) => format!("line {line}"),
            None => format!("byte {}", self.position()),
        }
    }

    /// The line of the position, if lines are counted and mean something.
    pub(super) fn line(&self) -> Option<u64> {
        let by_line = self.framing.has_lines() || matches!(self.framing, Framing::Marked { .. });
        self.window.lines.filter(|_| by_line).map(|lines| lines + 1)
    }

    pub(super) fn fault(&mut self, problem: impl Display) -> Error {
        self.is_at_fault = true;
        let error = Error::input(format_args!("the record at byte {} {problem}", self.position()));
        if self.window.lines.is_some() && self.has_records_of_lines() {
            return error.about(self.place());
        }
        error
    }

    /// Whether a record may have several lines, so that its first is worth naming.
    pub(super) fn has_records_of_lines(&self) -> bool {
        self.framing.has_lines() && !matches!(self.framing, Framing::Byte(_) | Framing::AnyLine)
    }

    /// Whether the last error was about the record at the cursor's position.
    pub fn is_at_fault(&self) -> bool {
        self.is_at_fault
    }

    /// Passes some of the records that start before `end`.
    pub(super) fn pass(&mut self, end: u64) -> Result<Option<Passed>> {
        let left = end.saturating_sub(self.position());
        if left == 0 {
            return Ok(None);
        }
        let wanted = left.saturating_add(OVERRUN_BYTES).min(self.step as u64) as usize;
        let mut length = self.last_boundary_within(left);
        if length == 0 {
            let pending = self.window.pending().len();
            if pending < self.step {
                self.window.make_room(self.step, self.window.capacity() > 4 * STEP_BYTES)?;
            }
            self.window.fill(wanted.min(pending + 1), wanted)?;
            length = self.last_boundary_within(left);
        }
        if length == 0 { self.pass_one() } else { Ok(Some(self.take(length))) }
    }

    fn last_boundary_within(&self, bytes: u64) -> usize {
        let pending = self.window.pending();
        self.framing
            .last_boundary(&pending[..pending.len().min(bytes.min(self.step as u64) as usize)])
    }

    /// Passes one record, or one gap between records.
    pub(super) fn pass_one(&mut self) -> Result<Option<Passed>> {
        match self.measure_one()? {
            0 => self.pass_last(),
            length => Ok(Some(self.take(length))),
        }
    }

    /// Reads up to the next boundary and returns its distance, or 0 if the source ends first.
    pub(super) fn measure_one(&mut self) -> Result<usize> {
        let framing_bytes = self.framing.opener().len() + self.framing.terminator().len();
        let most = self.max_record_bytes.saturating_add(framing_bytes);
        let lookahead = self.framing.lookahead().len();
        loop {
            let pending = self.window.pending().len();
            let length = self.framing.first_boundary(self.window.pending());
            let is_gap = length > 0 && !self.window.pending().starts_with(self.framing.opener());
            let undecided = if self.window.exhausted { 0 } else { lookahead };
            let known = if length > 0 { length } else { pending.saturating_sub(undecided) };
            if known > most && !is_gap {
                return Err(self.too_long());
            }
            if length > 0 || self.window.exhausted {
                return Ok(length);
            }
            // Doubling keeps the repeated searches linear.
            let least = (2 * pending).clamp(1, most.saturating_add(lookahead + 1));
            self.window.fill(least, self.step).map_err(|error| match error.kind() {
                ErrorKind::Memory => {
                    let (position, size) = (self.position(), Size(pending as u64));
                    error.about(format_args!("the record at byte {position} is over {size} long"))
                }
                _ => error,
            })?;
        }
    }

    pub(super) fn too_long(&mut self) -> Error {
        let limit = Size(self.max_record_bytes as u64);
        let cause = match self.framing {
            Framing::Csv(_) => "look for an unclosed quote, or raise",
            Framing::Marked { .. } => "look for a missing close marker, or raise",
            _ => "if that is right, raise",
        };
        self.fault(format_args!("is longer than the limit of {limit}; {cause} --max-record-size"))
    }

    /// Passes what follows the source's last boundary, and gives it the terminator it lacks.
    fn pass_last(&mut self) -> Result<Option<Passed>> {
        let rest = self.window.pending();
        let terminator = self.framing.terminator();
        let (length, mut missing) = (rest.len(), terminator.len());
        if length == 0 && !self.owes_record {
            return Ok(None);
        }
        match &self.framing {
            Framing::Marked { .. } if rest.starts_with(self.framing.opener()) => {
                return Err(self.fault("has no close marker"));
            }
            Framing::Marked { .. } => missing = 0,
            &Framing::Fixed { length: full, .. } if length != full => {
                let problem = format_args!("is partial: {length} bytes are left, not {full}");
                return Err(self.fault(problem));
            }
            Framing::Started(_) if rest.ends_with(b"\n") => missing = 0,
            &Framing::Delimited { count: count @ 2.., .. } => {
                let parts: Vec<_> = rest.split_str(terminator).collect();
                let is_ended = parts.last().is_some_and(|last| last.is_empty());
                let found = parts.len() - usize::from(is_ended);
                if found < count && parts.iter().all(|part| part.trim_ascii().is_empty()) {
                    self.window.consume(length);
                    return Ok(None);
                }
                if found < count && self.needs_whole_groups {
                    let unit = if terminator == b"\n" { "lines" } else { "fields" };
                    let problem = format_args!("is partial: it has {found} of {count} {unit}");
                    return Err(self.fault(problem));
                }
                if is_ended {
                    return Ok(Some(Passed { added: missing, ..self.take(length) }));
                }
            }
            _ => {}
        }
        let start = self.window.consume(0).start;
        let range = start..start + length + missing;
        let buffer = self.window.buffer_mut();
        buffer[start + length..range.end].copy_from_slice(&terminator[..missing]);
        if matches!(self.framing, Framing::Csv(_))
            && self.framing.first_boundary(&buffer[range.clone()]) == 0
        {
            return Err(self.fault("has an unclosed quote"));
        }
        self.owes_record = false;
        Ok(Some(Passed { range, added: missing, ..self.take(length) }))
    }

    fn take(&mut self, length: usize) -> Passed {
        Passed { offset: self.position(), range: self.window.consume(length), added: 0 }
    }

    pub(super) fn bytes(&self, passed: &Passed) -> &[u8] {
        &self.window.buffer()[passed.range.clone()]
    }

    /// Cleans what was just passed, and tells whether any record remains.
    pub(super) fn clean(&mut self, passed: &mut Passed) -> Result<bool> {
        let rewrites_lines = self.framing.has_lines() && !self.keeps_offsets;
        let bytes = &mut self.window.buffer_mut()[passed.range.clone()];
        if let Framing::Fixed { length, delimiter } = &self.framing
            && !delimiter.is_empty()
            && let stride = length + delimiter.len()
            && let Some(bad) =
                bytes.chunks(stride).position(|one| !one[*length..].iter().eq(delimiter))
        {
            let offset = passed.offset + (bad * stride) as u64;
            return Err(Error::input(format_args!(
                "the record at byte {offset} is not followed by its delimiter after {length} bytes"
            )));
        }
        if let Framing::AnyLine = self.framing {
            self.lone_crs = clean::count_lone_crs(bytes);
        }
        let length = match (self.cleaning, &self.framing) {
            (Cleaning::Windows | Cleaning::Mac, _) if rewrites_lines => {
                clean::line_ends(bytes, b'\r')
            }
            (_, Framing::AnyLine) if rewrites_lines => clean::line_ends(bytes, b'\n'),
            _ => bytes.len(),
        };
        if rewrites_lines
            && matches!(self.framing, Framing::AnyLine | Framing::Byte(_) | Framing::Started(_))
        {
            passed.added = 0;
        }
        let length = clean::gaps(&mut bytes[..length], &self.framing, self.empty_row_separator);
        passed.range.end = passed.range.start + length;
        Ok(length > 0 || matches!(self.framing, Framing::Whole))
    }

    /// Passes and cleans the next records that start before `end`.
    pub(super) fn next_records(&mut self, end: u64) -> Result<Option<Passed>> {
        while let Some(mut passed) = self.pass(end)? {
            if self.clean(&mut passed)? {
                return Ok(Some(passed));
            }
        }
        Ok(None)
    }

    /// The framing in which the records that have passed now stand.
    pub(super) fn passed_framing(&self) -> &Framing {
        match &self.framing {
            Framing::AnyLine if !self.keeps_offsets => &LINES,
            framing => framing,
        }
    }

    /// Moves to the first boundary at or after `offset`, or to the end of the source.
    pub fn skip_to_boundary(&mut self, offset: u64) -> Result<()> {
        while self.pass(offset)?.is_some() {}
        Ok(())
    }

    /// Passes `count` records, and returns how many there were.
    pub fn skip_records(&mut self, count: u64) -> Result<u64> {
        for skipped in 0..count {
            self.skip_gaps()?;
            if self.pass_one()?.is_none() {
                return Ok(skipped);
            }
        }
        Ok(count)
    }

    /// Passes the empty rows of a table, or the text before an open marker.
    pub(super) fn skip_gaps(&mut self) -> Result<()> {
        if let Some(separator) = self.empty_row_separator {
            return self.skip_empty_rows(separator);
        }
        while matches!(self.framing, Framing::Marked { .. }) {
            let length = self.measure_one()?;
            if length == 0 || self.window.pending()[..length].starts_with(self.framing.opener()) {
                break;
            }
            self.window.consume(length);
        }
        Ok(())
    }

    pub(super) fn skip_empty_rows(&mut self, separator: u8) -> Result<()> {
        loop {
            let pending = self.window.pending();
            let blanks = [separator, b' ', b'\t', b'\r'];
            match pending.iter().position(|byte| !blanks.contains(byte)) {
                Some(end) if pending[end] == b'\n' => drop(self.window.consume(end + 1)),
                None if !self.window.exhausted && pending.len() <= self.max_record_bytes => {
                    self.window.fill(2 * pending.len() + 1, 0)?;
                }
                _ => return Ok(()),
            }
        }
    }

    /// Moves to `offset` or the end of the source, whatever the records.
    pub fn skip_bytes_to(&mut self, offset: u64) -> Result<()> {
        while self.position() < offset {
            let left = (offset - self.position()).min(self.step as u64) as usize;
            self.window.fill(1, left)?;
            if self.window.consume(self.window.pending().len().min(left)).is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// From inside a record, moves past the next terminator, or to `end` if that comes first.
    /// The record is another piece's, so it is not held.
    pub fn find_boundary(&mut self, end: u64) -> Result<()> {
        let overlap = self.framing.terminator().len() + self.framing.lookahead().len();
        while self.position() < end {
            let wanted =
                (end - self.position()).saturating_add(OVERRUN_BYTES).min(self.step as u64);
            self.window.fill(overlap + 1, wanted as usize)?;
            let pending = self.window.pending().len();
            match self.framing.first_boundary(self.window.pending()) {
                0 if !self.window.exhausted => self.window.consume(pending - overlap),
                length => {
                    self.window.consume(if length == 0 { pending } else { length });
                    break;
                }
            };
        }
        Ok(())
    }
}

fn empty_row_separator(spec: &InputSpec) -> Option<u8> {
    if let RecordForm::Csv(dialect) = spec.form {
        return Some(dialect.separator);
    }
    if spec.is_json {
        return Some(b' ');
    }
    let columns = spec.table.columns.as_ref().filter(|columns| columns.drops_empty_rows)?;
    match &columns.fields {
        Fields::Separator(bytes) if bytes.len() == 1 => Some(bytes[0]),
        _ => Some(b' '),
    }
}
