//! Refuses the rows of a table that cannot be read as its header says.
//!
//! One vectorised pass picks the few rows that deserve a closer look.

use std::ops::Range;

use bstr::ByteSlice;
use plimsoll_common::{
    Error, Result,
    csv::Dialect,
    input::{Columns, InputSpec, RecordForm},
    keys::Fields,
};

use super::{Block, scan};
use crate::simd::{Level, Simd, dispatch};
use crate::text::excerpt;

pub struct RowCheck<'a> {
    csv: Option<Dialect>,
    columns: Option<&'a Columns>,
    /// How the header starts, however it is quoted.
    header_start: &'a [u8],
    value: Vec<u8>,
}

impl<'a> RowCheck<'a> {
    pub fn new(spec: &'a InputSpec) -> Option<Self> {
        let csv = match spec.form {
            RecordForm::Csv(dialect) => Some(dialect),
            _ => None,
        };
        let columns = spec.table.columns.as_ref();
        let first_name = columns.and_then(|columns| columns.names.first());
        let first_name = skip_decoration(first_name.map_or(&[], Vec::as_slice));
        let header_start = &first_name[..first_name.find_byte(b'"').unwrap_or(first_name.len())];
        let is_needed = spec.is_table() && (csv.is_some() || columns.is_some());
        is_needed.then_some(Self { csv, columns, header_start, value: Vec::new() })
    }

    pub fn check(&mut self, block: &Block<'_>) -> Result<()> {
        let is_quoted = self.csv.is_some() && block.bytes().find_byte(b'"').is_some();
        let dialect = match (self.csv, self.columns.map(|columns| &columns.fields)) {
            (Some(_), None) if !is_quoted => return Ok(()),
            (Some(dialect), _) => dialect,
            (_, Some(Fields::Blanks)) if block.is_lines() => Dialect::new(b'\t'),
            (_, Some(Fields::Separator(bytes))) if block.is_lines() && bytes.len() == 1 => {
                Dialect::new(bytes[0])
            }
            _ => {
                return block.for_each_record(|row| {
                    self.check_row(&row).map_err(|error| error.about(block.locate(&row)))
                });
            }
        };
        // Rows with this many separators fit the header. Blanks are not counted, only tabs.
        let fitting = match self.columns.filter(|columns| columns.are_picked) {
            Some(Columns { fields: Fields::Separator(_), names, .. }) => {
                names.len().saturating_sub(1)..names.len()
            }
            Some(Columns { names, .. }) => 0..names.len(),
            None => 0..usize::MAX,
        };
        dispatch!(Level::new(), simd => self.check_rows(simd, block, dialect, is_quoted, fitting))
    }

    /// Looks closely only at rows whose shape or start is suspect.
    #[inline(always)]
    fn check_rows(
        &mut self,
        simd: impl Simd,
        block: &Block<'_>,
        dialect: Dialect,
        is_quoted: bool,
        fitting: Range<usize>,
    ) -> Result<()> {
        scan::rows(
            simd,
            block.bytes(),
            dialect,
            is_quoted,
            #[inline(always)]
            |row, shape| {
                if fitting.contains(&shape.separators)
                    && !shape.has_text_after_quote
                    && !self.is_header(row)
                    && !starts_like_totals(row)
                {
                    return Ok(());
                }
                self.check_row(row).map_err(|error| error.about(block.locate(row)))
            },
        )
    }

    #[inline(never)]
    fn check_row(&mut self, row: &[u8]) -> Result<()> {
        if self.is_header(row) {
            return Err(Error::input(
                "the header comes again; give joined files as separate inputs, or if this row is \
                 data, pass over the header with --skip-lines 1 in place of --header",
            ));
        }
        if let Some(dialect) = self.csv {
            check_quotes(row, dialect, &mut self.value)?;
        }
        let Some(columns) = self.columns.filter(|columns| columns.are_picked) else {
            return Ok(());
        };
        if !columns.is_first_picked
            && starts_like_totals(row)
            && is_totals_row(row, &columns.fields)
        {
            return Err(Error::input(
                "this is a row of totals, and would be taken for data; remove it, or if it is \
                 data, pass over the header with --skip-lines 1 in place of --header",
            ));
        }
        self.check_width(row, columns)
    }

    #[inline(always)]
    fn is_header(&mut self, row: &[u8]) -> bool {
        let Some(columns) = self.columns else { return false };
        let start = skip_decoration(row);
        start.len() >= self.header_start.len()
            && start.iter().zip(self.header_start).all(|(a, b)| a == b)
            && self.has_values(row.strip_prefix(super::BOM).unwrap_or(row), columns)
    }

    fn has_values(&mut self, row: &[u8], columns: &Columns) -> bool {
        let names = columns.names.iter().map(Vec::as_slice);
        match &columns.fields {
            Fields::Blanks | Fields::Json => columns.fields.values(row) == columns.names,
            Fields::Separator(separator) => row.split_str(separator).eq(names),
            Fields::Csv(dialect) => {
                let mut rest = Some(row);
                for name in names {
                    let Some(text) = rest else { return false };
                    self.value.clear();
                    rest = dialect.take_value(text, &mut self.value);
                    if self.value != name {
                        return false;
                    }
                }
                rest.is_none()
            }
        }
    }

    /// An unquoted separator, as in `1,200.50`, shifts the values after it to other columns.
    fn check_width(&mut self, row: &[u8], columns: &Columns) -> Result<()> {
        let width = columns.names.len();
        // Separators may trail a row, as long as every value has a name above it.
        let named = columns.names.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1);
        let (mut count, mut has_unnamed_value) = (0, false);
        let mut see = |value: &[u8]| {
            count += 1;
            has_unnamed_value |= count > named && !value.trim_ascii().is_empty();
        };
        let separator = match &columns.fields {
            // The last column of `ps` holds blanks, so only tabs can be too many.
            Fields::Blanks | Fields::Json => &b"\t"[..],
            Fields::Separator(bytes) => bytes,
            Fields::Csv(dialect) => std::slice::from_ref(&dialect.separator),
        };
        if let Fields::Csv(dialect) = columns.fields {
            let mut rest = Some(row);
            while let Some(text) = rest {
                self.value.clear();
                rest = dialect.take_value(text, &mut self.value);
                see(&self.value);
            }
        } else {
            row.split_str(separator).for_each(see);
        }
        if count > width && has_unnamed_value {
            let quoting = if self.csv.is_some() { "quote it" } else { "quote it and add --csv" };
            return Err(Error::input(format_args!(
                "the row has more than the header's {width} columns; if a value holds {:?}, \
                 {quoting}; if a title stands above the header, add --skip-lines",
                separator.as_bstr()
            )));
        }
        let last = row.rsplit_str(separator).next().unwrap_or_default();
        let is_cut_short = count < width && matches!(columns.fields, Fields::Separator(_));
        if is_cut_short && last.starts_with(b"\"") && last.find_iter("\"").count() % 2 == 1 {
            return Err(Error::input(
                "the row ends inside a quoted value; add --csv to read line breaks in quotes",
            ));
        }
        Ok(())
    }
}

/// A quote that was never meant to open runs on to the next one, which more text then follows.
pub(super) fn check_quotes(row: &[u8], dialect: Dialect, value: &mut Vec<u8>) -> Result<()> {
    let mut rest = Some(row);
    while let Some(text) = rest {
        value.clear();
        let after = dialect.take_quoted(text, value);
        let length = after.find_byte(dialect.separator).unwrap_or(after.len());
        let has_swallowed = value.find_byteset([b'\n', dialect.separator]).is_some();
        if has_swallowed && !after[..length].trim_ascii().is_empty() {
            return Err(Error::input(format_args!(
                "the quote before {:?} is closed in the middle of a value, before {:?}; \
                 close it, or write a quote that is text as \"\" inside quotes",
                excerpt(value.lines().next().unwrap_or_default()),
                excerpt(&after[..length]),
            )));
        }
        rest = after.get(length + 1..);
    }
    Ok(())
}

/// Whether a row is like `Total,,1200.50`, which spreadsheets hold below their data.
fn is_totals_row(row: &[u8], fields: &Fields) -> bool {
    let values = fields.values(row);
    let Some((first, rest)) = values.split_first() else { return false };
    let word = first.trim_ascii().to_ascii_lowercase();
    let is_figure = |value: &Vec<u8>| !value.iter().any(u8::is_ascii_alphabetic);
    matches!(word.strip_suffix(b":").unwrap_or(&word), b"total" | b"totals")
        && rest.iter().all(is_figure)
        && rest.iter().any(|value| value.trim_ascii().is_empty())
        && rest.iter().flatten().any(u8::is_ascii_digit)
}

#[inline(always)]
fn starts_like_totals(row: &[u8]) -> bool {
    skip_decoration(row).first_chunk::<5>().is_some_and(|word| word.eq_ignore_ascii_case(b"total"))
}

/// Passes the quotes, blanks and bytes of a BOM that may stand before a first value.
#[inline(always)]
fn skip_decoration(mut text: &[u8]) -> &[u8] {
    while let [b'"' | b' ' | b'\t' | 0xef | 0xbb | 0xbf, rest @ ..] = text {
        text = rest;
    }
    text
}
