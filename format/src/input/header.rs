//! What stands before a file's first record: a BOM, a title, comment lines and a row of names.

use std::io::Read;

use bstr::ByteSlice;
use plimsoll_common::{
    Context, Error, Result,
    csv::Dialect,
    input::{Cleaning, Header, InputSpec, RecordForm},
};

use super::{BOM, Block, Cursor, clean, framing::Framing, origin::Origin, rows::check_quotes};

const SNIFFED_BYTES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileHeader {
    /// All of it, cleaned and in its framing.
    pub text: Vec<u8>,
    /// Its last record, which names the columns. `None` if the file has no header.
    pub names: Option<Vec<u8>>,
    pub has_bom: bool,
}

impl<R: Read> Cursor<R> {
    /// Passes all that precedes the records. The cursor must be at the top of its file.
    pub fn read_header(&mut self, header: &Header) -> Result<FileHeader> {
        self.read_top(header, None)
    }

    /// As [`Self::read_header`], for the file that shows how a job's table was saved: changes
    /// `spec` to that file's line ends and CSV dialect. Returns `None` if the file holds nothing.
    pub fn read_first_header(&mut self, spec: &mut InputSpec) -> Result<Option<FileHeader>> {
        let found = self.read_top(&spec.header.clone(), Some(spec))?;
        self.window.fill(1, 0)?;
        Ok((found.names.is_some() || !self.window.pending().is_empty()).then_some(found))
    }

    fn read_top(
        &mut self,
        header: &Header,
        mut adapted: Option<&mut InputSpec>,
    ) -> Result<FileHeader> {
        self.begin_text()?;
        self.skip_bom()?;
        let mut found = FileHeader { has_bom: self.bom_bytes > 0, ..FileHeader::default() };
        let is_csv = matches!(self.framing, Framing::Csv(_));
        let is_saved_text = self.framing.has_lines() && self.cleaning.is_for_saved_text();
        let has_structure =
            header.is_expected() || is_csv || matches!(self.framing, Framing::Started(_));
        if is_saved_text && has_structure && self.first_line()?.ends_in_cr {
            self.take_up_cr_lines(adapted.as_deref_mut())?;
        }
        let mut follows_header = adapted.as_ref().is_some_and(|spec| spec.table.follows_header);
        let mut lines_to_skip = header.skipped_lines;
        if is_csv && self.skip_separator_hint(follows_header)? {
            (follows_header, lines_to_skip) = (false, lines_to_skip.saturating_sub(1));
        }
        self.read_title_and_comments(lines_to_skip, &header.prefixes, &mut found)?;
        if header.first_record {
            if is_saved_text && matches!(self.framing, Framing::Byte(_)) {
                self.skip_empty_rows(b'\t')?;
            }
            self.skip_gaps()?;
            if let (Framing::Csv(given), Some(_)) = (&self.framing, &adapted) {
                let given = given.separator;
                let line = self.first_line()?;
                let separator = if follows_header { line.separator()? } else { given };
                self.set_dialect(line.dialect(separator));
                self.skip_gaps()?;
            }
        }
        if let (Framing::Csv(dialect), Some(spec)) = (&self.framing, adapted) {
            spec.form = RecordForm::Csv(*dialect);
        }
        if header.first_record {
            self.read_header_record(&mut found)?;
        }
        self.expect_record_start()?;
        Ok(found)
    }

    fn set_dialect(&mut self, dialect: Dialect) {
        self.framing = Framing::Csv(dialect);
        self.empty_row_separator = Some(dialect.separator);
    }

    fn skip_bom(&mut self) -> Result<()> {
        if self.cleaning == Cleaning::None || !self.framing.is_text() {
            return Ok(());
        }
        self.window.fill(SNIFFED_BYTES, 0)?;
        let head = self.window.pending();
        let head = &head[..head.len().min(SNIFFED_BYTES)];
        if head.starts_with(BOM) {
            self.window.consume(BOM.len());
            self.bom_bytes = BOM.len() as u64;
        } else if self.cleaning.is_for_saved_text()
            && !self.framing.terminator().contains(&0)
            && clean::is_utf16(head)
        {
            return Err(Error::input(
                "the text is UTF-16; save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8`",
            ));
        }
        Ok(())
    }

    /// Excel reads and writes `sep=;` as a first line. Tells whether there was one.
    fn skip_separator_hint(&mut self, follows_hint: bool) -> Result<bool> {
        self.window.fill(SNIFFED_BYTES, 0)?;
        let (hinted, length) = match *self.window.pending() {
            [b's', b'e', b'p', b'=', b'"' | b'\r' | b'\n', ..] => return Ok(false),
            [b's', b'e', b'p', b'=', hinted, b'\n', ..] => (hinted, 6),
            [b's', b'e', b'p', b'=', hinted, b'\r', b'\n', ..] => (hinted, 7),
            _ => return Ok(false),
        };
        if follows_hint {
            self.set_dialect(Dialect::new(hinted));
        } else if !matches!(self.framing, Framing::Csv(dialect) if dialect.separator == hinted) {
            let hinted = hinted.escape_ascii();
            return Err(Error::input(format_args!(
                "its first line says that the separator is '{hinted}'; read it with -t '{hinted}'"
            )));
        }
        self.window.consume(length);
        Ok(true)
    }

    /// Read at LFs, such a file would be one row, or all header.
    fn take_up_cr_lines(&mut self, adapted: Option<&mut InputSpec>) -> Result<()> {
        let has_rows = matches!(self.framing, Framing::Byte(_) | Framing::Csv(_));
        let Some(spec) = adapted.filter(|spec| spec.is_table() && has_rows) else {
            return Err(Error::input(
                "its lines end in CR alone, which only a table's can, and only in all of its \
                 files; convert them with `tr '\\r' '\\n'`",
            ));
        };
        (spec.cleaning, self.cleaning) = (Cleaning::Mac, Cleaning::Mac);
        self.begin_text()
    }

    /// Text above the first start would join another record once the records are reordered.
    fn expect_record_start(&mut self) -> Result<()> {
        let start = self.framing.lookahead().to_vec();
        if start.is_empty() {
            return Ok(());
        }
        self.window.fill(start.len(), 0)?;
        if !self.window.pending().starts_with(&start) {
            self.skip_empty_rows(b' ')?;
            self.window.fill(start.len(), 0)?;
        }
        if self.window.pending().is_empty() || self.window.pending().starts_with(&start) {
            return Ok(());
        }
        Err(self.fault(format_args!(
            "does not start with {:?}; pass over it with --skip-lines or --header-prefix",
            start.as_bstr()
        )))
    }

    /// These are single lines, whatever the records are made of.
    fn read_title_and_comments(
        &mut self,
        title_lines: u64,
        prefixes: &[Vec<u8>],
        found: &mut FileHeader,
    ) -> Result<()> {
        let records = (self.framing.has_lines() && !matches!(self.framing, Framing::AnyLine))
            .then(|| std::mem::replace(&mut self.framing, Framing::Byte(b'\n')));
        let separator = self.empty_row_separator.take();
        let result =
            self.skip_records(title_lines).and_then(|_| self.read_comments(prefixes, found));
        self.empty_row_separator = separator;
        if let Some(records) = records {
            self.framing = records;
        }
        result
    }

    fn read_comments(&mut self, prefixes: &[Vec<u8>], found: &mut FileHeader) -> Result<()> {
        let longest = prefixes.iter().map(Vec::len).max().unwrap_or(0);
        loop {
            self.window.fill(longest, self.step)?;
            if !prefixes.iter().any(|prefix| self.window.pending().starts_with(prefix)) {
                return Ok(());
            }
            if found.text.len() > self.max_record_bytes {
                return Err(self.fault("makes the header longer than --max-record-size"));
            }
            self.read_header_record(found)?;
        }
    }

    fn read_header_record(&mut self, found: &mut FileHeader) -> Result<()> {
        if let Some(mut passed) = self.pass_one()?
            && self.clean(&mut passed)?
        {
            let block = Block::passed(self, &passed, 0, Origin::Header);
            found.text.extend_from_slice(block.bytes());
            block.for_each_record(|record| {
                if let Framing::Csv(dialect) = self.framing {
                    check_quotes(&record, dialect, &mut Vec::new()).context(|| "the header")?;
                }
                found.names = Some(record.to_vec());
                Ok(())
            })?;
        }
        Ok(())
    }
}
