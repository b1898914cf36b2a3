//! Finds a key's bytes in a record, passing over each field at most once.

use memchr::memmem::Finder;
use plimsoll_common::{
    csv::Dialect,
    keys::{Fields, Position, Span},
};
use plimsoll_format::text::Text;

use super::{BLANKS, is_blank, spans_fields};
use crate::digits::split_while;

#[derive(Clone, Debug)]
enum Form {
    Blanks,
    Byte(u8),
    Bytes(Box<Finder<'static>>),
    Csv(Dialect),
}

#[derive(Clone, Debug)]
pub struct Cutter {
    form: Form,
    separator: Vec<u8>,
    /// The bytes between one field's end and the next one's start.
    gap: usize,
    /// Where each field found so far ends, in the record or in `unquoted`.
    ends: Vec<usize>,
    /// Where the next field starts in the record; past its end when none is left.
    next: usize,
    /// The CSV values found so far, joined by the separator.
    unquoted: Vec<u8>,
}

impl Cutter {
    pub fn new(fields: &Fields) -> Self {
        let (form, separator) = match fields {
            Fields::Blanks => (Form::Blanks, vec![b' ']),
            // A line of JSON is not cut, and so is one field.
            Fields::Json => (Form::Byte(b'\n'), vec![b'\t']),
            Fields::Separator(bytes) if bytes.len() == 1 => (Form::Byte(bytes[0]), bytes.clone()),
            Fields::Separator(bytes) => {
                (Form::Bytes(Box::new(Finder::new(bytes).into_owned())), bytes.clone())
            }
            Fields::Csv(dialect) => (Form::Csv(*dialect), vec![dialect.separator]),
        };
        let gap = if matches!(form, Form::Blanks) { 0 } else { separator.len() };
        Self { form, separator, gap, ends: Vec::new(), next: 0, unquoted: Vec::new() }
    }

    pub fn separator(&self) -> &[u8] {
        &self.separator
    }

    /// Forgets the last record.
    #[inline]
    pub fn start(&mut self) {
        self.ends.clear();
        self.unquoted.clear();
        self.next = 0;
    }

    #[inline(always)]
    pub fn cut<'a>(&'a mut self, record: Text<'a>, span: &Span) -> Text<'a> {
        let (text, start, end) = self.locate(record, span);
        text.part(start..end)
    }

    #[inline(always)]
    pub fn is_csv(&self) -> bool {
        matches!(self.form, Form::Csv(_))
    }

    /// Whether the span may cover several CSV columns.
    #[inline]
    pub fn spans_columns(&self, span: &Span) -> bool {
        self.is_csv() && spans_fields(span)
    }

    pub fn for_each_column(&mut self, record: Text<'_>, span: &Span, mut visit: impl FnMut(&[u8])) {
        let (_, mut start, end) = self.locate(record, span);
        for &column_end in &self.ends {
            if (start..end).contains(&column_end) {
                visit(&self.unquoted[start..column_end]);
                start = column_end + 1;
            }
        }
        visit(&self.unquoted[start..end]);
    }

    /// The text that the span lies in, and its start and end there.
    #[inline(always)]
    pub fn locate<'a>(&'a mut self, record: Text<'a>, span: &Span) -> (Text<'a>, usize, usize) {
        let csv = self.is_csv();
        let fields = match span.end {
            Some(end) => span.start.field.max(end.field) + 1,
            None if csv => usize::MAX,
            None => span.start.field,
        };
        while self.ends.len() < fields && self.next <= record.len() {
            self.find_field(record);
        }
        let text = if csv { Text::from(&self.unquoted) } else { record };
        let end_of = |field: usize| self.ends.get(field).copied().unwrap_or(text.len());
        let start_of =
            |field: usize| field.checked_sub(1).map_or(0, |before| end_of(before) + self.gap);
        if let Some(end) = span.end
            && (span.start.offset | end.offset == 0) & !span.start.skip_blanks
        {
            let start = start_of(span.start.field).min(text.len());
            return (text, start, end_of(end.field).max(start));
        }
        let place = |at: Position| {
            let mut place = start_of(at.field);
            if at.skip_blanks {
                place += split_while(text.get(place..).unwrap_or_default(), is_blank).0.len();
            }
            // As in `sort`, an offset may reach into later fields; in CSV it may not.
            (place + at.offset).min(if csv { end_of(at.field) } else { text.len() })
        };
        let start = place(span.start);
        let end = match span.end {
            None => text.len(),
            Some(end) if end.offset == 0 => end_of(end.field),
            Some(end) => place(end),
        };
        (text, start, end.max(start))
    }

    #[inline(always)]
    fn find_field(&mut self, record: Text<'_>) {
        let rest = || &record[self.next..];
        let end = match &self.form {
            Form::Byte(separator) => record.field_end(self.next, [*separator]),
            Form::Bytes(finder) => self.next + finder.find(rest()).unwrap_or(rest().len()),
            Form::Blanks => {
                record.field_end(self.next + split_while(rest(), is_blank).0.len(), BLANKS)
            }
            Form::Csv(dialect) => return self.find_column(record, *dialect),
        };
        self.ends.push(end);
        self.next = if end == record.len() { usize::MAX } else { end + self.gap };
    }

    fn find_column(&mut self, record: Text<'_>, dialect: Dialect) {
        if !self.ends.is_empty() {
            self.unquoted.push(dialect.separator);
        }
        let start =
            record.len() - dialect.take_quoted(&record[self.next..], &mut self.unquoted).len();
        let end = record.field_end(start, [dialect.separator]);
        self.unquoted.extend_from_slice(&record[start..end]);
        self.ends.push(self.unquoted.len());
        self.next = end + 1;
    }
}
