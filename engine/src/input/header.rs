//! What stands before a file's first record: a BOM, comment lines and a row of names.

use std::io::Read;

use plimsoll_common::{
    Error, Result,
    input::{Cleaning, Header},
};

use super::{
    Cursor,
    clean::{self, BOM},
    framing::Framing,
    origin::Origin,
};

const SNIFFED_BYTES: usize = 32;
const FIRST_LINE_BYTES: usize = 4 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileHeader {
    /// All of it, cleaned and in its framing.
    pub text: Vec<u8>,
    /// Its last record, which names the columns. `None` if the file has no header.
    pub names: Option<Vec<u8>>,
}

impl<R: Read> Cursor<R> {
    /// Passes all that precedes the records. The cursor must be at the top of its file.
    pub fn read_header(&mut self, header: &Header) -> Result<FileHeader> {
        self.skip_bom()?;
        if let Framing::Csv { separator } = self.framing {
            self.skip_separator_hint(separator)?;
        }
        if self.framing.has_lines()
            && self.cleaning == Cleaning::Windows
            && (header.is_expected() || matches!(self.framing, Framing::Csv { .. }))
        {
            self.refuse_cr_lines()?;
        }
        let mut found = FileHeader::default();
        if let Some(prefix) = &header.prefix {
            // Comments are single lines, whatever the records are made of.
            let records = (self.framing.has_lines() && !matches!(self.framing, Framing::AnyLine))
                .then(|| std::mem::replace(&mut self.framing, Framing::Byte(b'\n')));
            let result = self.read_comments(prefix, &mut found);
            if let Some(records) = records {
                self.framing = records;
            }
            result?;
        }
        if header.first_record {
            self.skip_gaps()?;
            self.read_header_record(&mut found)?;
        }
        Ok(found)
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
        } else if self.cleaning == Cleaning::Windows
            && !self.framing.terminator().contains(&0)
            && clean::is_utf16(head)
        {
            return Err(Error::input(
                "the text is UTF-16; save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8`",
            ));
        }
        Ok(())
    }

    /// Excel reads and writes `sep=;` as a first line.
    fn skip_separator_hint(&mut self, separator: u8) -> Result<()> {
        self.window.fill(SNIFFED_BYTES, 0)?;
        let (hinted, length) = match *self.window.pending() {
            [b's', b'e', b'p', b'=', hinted, b'\n', ..] => (hinted, 6),
            [b's', b'e', b'p', b'=', hinted, b'\r', b'\n', ..] => (hinted, 7),
            _ => return Ok(()),
        };
        if hinted != separator {
            let hinted = hinted.escape_ascii();
            return Err(Error::input(format_args!(
                "its first line says that the separator is '{hinted}'; add -t '{hinted}'"
            )));
        }
        self.window.consume(length);
        Ok(())
    }

    /// Such a file would be one row, or all header.
    fn refuse_cr_lines(&mut self) -> Result<()> {
        self.window.fill(FIRST_LINE_BYTES, 0)?;
        let head = self.window.pending();
        let head = &head[..head.len().min(FIRST_LINE_BYTES)];
        let head = head.strip_suffix(b"\r").unwrap_or(head);
        let unquoted =
            |end: u8| head.split(|&byte| byte == b'"').step_by(2).any(|text| text.contains(&end));
        if unquoted(b'\r') && !unquoted(b'\n') {
            return Err(Error::input(
                "its lines end in CR alone, as on old Macs; convert them with `tr '\\r' '\\n'`",
            ));
        }
        Ok(())
    }

    fn read_comments(&mut self, prefix: &[u8], found: &mut FileHeader) -> Result<()> {
        loop {
            self.window.fill(prefix.len(), self.step)?;
            if !self.window.pending().starts_with(prefix) {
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
            let block = self.block(&passed, 0, Origin::Header);
            found.text.extend_from_slice(block.bytes());
            block.for_each_record(|record| {
                found.names = Some(record.to_vec());
                Ok(())
            })?;
        }
        Ok(())
    }
}
