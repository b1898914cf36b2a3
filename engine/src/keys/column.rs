//! One whole column of a row, found without a copy and left as the row spells it.

use plimsoll_common::{
    csv::Dialect,
    keys::{Fields, Span},
};
use plimsoll_format::text::Text;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Column {
    number: usize,
    dialect: Dialect,
    has_quoting: bool,
}

impl Column {
    /// `None` unless `span` is one whole field between one-byte separators.
    pub fn of(fields: &Fields, span: &Span) -> Option<Self> {
        let (dialect, has_quoting) = match fields {
            Fields::Csv(dialect) => (*dialect, true),
            Fields::Separator(bytes) if bytes.len() == 1 => (Dialect::new(bytes[0]), false),
            _ => return None,
        };
        let number = span.start.field;
        (*span == Span::fields(number, number)).then_some(Self { number, dialect, has_quoting })
    }

    /// The column with its quotes, if it has any. It is empty in a row that ends before it.
    #[inline(always)]
    pub fn spelt<'a>(&self, row: Text<'a>) -> Text<'a> {
        if !self.has_quoting {
            return row.field(self.number, self.dialect.separator).unwrap_or(row.part(0..0));
        }
        let mut start = 0;
        for _ in 0..self.number {
            start = self.end(row, start) + 1;
            if start > row.len() {
                return row.part(0..0);
            }
        }
        row.part(start..self.end(row, start))
    }

    #[inline(always)]
    fn end(&self, row: Text<'_>, mut start: usize) -> usize {
        if matches!(row.get(start), Some(b'"' | b' ')) {
            start = self.after_quotes(row, start);
        }
        row.field_end(start, [self.dialect.separator])
    }

    /// Passes what [`Dialect::take_quoted`] takes.
    #[inline(always)]
    fn after_quotes(&self, row: Text<'_>, mut at: usize) -> usize {
        while self.dialect.skips_spaces && row.get(at) == Some(&b' ') {
            at += 1;
        }
        while row.get(at) == Some(&b'"') {
            at = row.field_end(at + 1, [b'"']) + 1;
        }
        at.min(row.len())
    }
}
