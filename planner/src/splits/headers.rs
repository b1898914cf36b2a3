//! The one header that all files of a job must share.

use std::{
    io::{self, Read},
    sync::Arc,
};

use bstr::ByteSlice;
use parking_lot::Mutex;
use plimsoll_common::{
    Error, Result,
    input::RecordForm,
    job::{JobSpec, Mapper},
    keys::{Fields, KeySpec, Span, csv_values},
    location::{InputFile, Location},
};
use plimsoll_engine::input::{Bytes, FileHeader, naming};

use super::survey::Survey;

#[derive(Default)]
pub(super) struct Headers {
    /// The header of the first file that has one.
    first: Option<(Location, FileHeader)>,
    /// Comments that are merely dropped may differ.
    must_match: bool,
    /// Pipes whose start was read for the header, ready to be read from the top again.
    peeked: Mutex<Vec<(Location, Bytes)>>,
}

impl Headers {
    /// Also returns where the records of each uncompressed file start, if that is not 0.
    pub fn read(survey: &Survey, files: &[InputFile], on_top: bool) -> Result<(Self, Vec<u64>)> {
        let rule = &survey.input.header;
        let must_match = rule.first_record || rule.to_mappers || on_top;
        let mut headers = Self { must_match, ..Self::default() };
        if !rule.is_expected() {
            return Ok((headers, Vec::new()));
        }
        for file in files {
            let header = headers.peek(survey, file).map_err(naming(&file.location))?;
            if header.names.is_some() {
                headers.first = Some((file.location.clone(), header));
                break;
            }
        }
        let starts = survey.each_file(files, |cursor, file| {
            if file.size.is_none() {
                return Ok(0);
            }
            let compressed = survey.open(cursor, file)?;
            let header = cursor.read_header(rule)?;
            headers.check(&header)?;
            Ok(if compressed || header.names.is_none() { 0 } else { cursor.position() })
        })?;
        Ok((headers, starts))
    }

    fn peek(&self, survey: &Survey, file: &InputFile) -> Result<FileHeader> {
        let (mut cursor, input) = (survey.cursor()?, survey.input);
        if file.size.is_some() {
            survey.open(&mut cursor, file)?;
            return cursor.read_header(&input.header);
        }
        let tape = Recorder(Arc::new(Mutex::new((Vec::new(), survey.storage.open_stream(file)?))));
        cursor.open_stream(Box::new(tape.clone()), &file.location, input.decompression, 1)?;
        let header = cursor.read_header(&input.header)?;
        self.peeked.lock().push((file.location.clone(), tape.rewind()));
        Ok(header)
    }

    /// The whole of a pipe that [`Self::read`] has opened.
    pub fn take_peeked(&self, location: &Location) -> Option<Bytes> {
        let mut peeked = self.peeked.lock();
        let position = peeked.iter().position(|(name, _)| name == location)?;
        Some(peeked.remove(position).1)
    }

    /// Only the row of names is compared: the comments above it often hold a date.
    pub fn check(&self, header: &FileHeader) -> Result<()> {
        if self.must_match
            && let Some((first, FileHeader { names: Some(expected), .. })) = &self.first
            && let Some(names) = header.names.as_ref().filter(|names| *names != expected)
        {
            let same = names.iter().zip(expected).take_while(|(a, b)| a == b).count();
            let excerpt = |text: &[u8]| {
                let shown = &text[same.saturating_sub(60)..text.len().min(same + 60)];
                format!("{:?}", shown.as_bstr())
            };
            let (here, there) = (excerpt(names), excerpt(expected));
            return Err(Error::input(format_args!(
                "its header differs from that of {first}: it has {here}, and not {there}"
            )));
        }
        Ok(())
    }

    pub fn text(&self) -> &[u8] {
        self.first.as_ref().map_or(&[], |(_, header)| &header.text)
    }

    /// Gives the job its header, and turns the names of columns into numbers.
    pub fn complete(&self, spec: &mut JobSpec) -> Result<()> {
        let rule = &mut spec.input.header;
        if rule.to_mappers {
            rule.text = self.text().to_vec();
        }
        if let (true, RecordForm::Csv { separator }) = (rule.first_record, &spec.input.form)
            && let Some((_, FileHeader { names: Some(names), .. })) = &self.first
        {
            rule.columns = csv_values(names, *separator).count();
        }
        let (expected, is_first_record, columns) =
            (rule.is_expected(), rule.first_record, rule.columns);
        let keys_see_input = spec.mapper == Mapper::Identity;
        for keys in spec.key_specs_mut() {
            if is_first_record
                && let Some((location, FileHeader { names: Some(names), .. })) = &self.first
            {
                check_columns(keys, names, columns).map_err(naming(location))?;
            }
            let Some(name) = keys.unresolved_name().map(ByteSlice::as_bstr) else { continue };
            if !keys_see_input {
                return Err(Error::usage(format_args!(
                    "keys are taken from the mapper's output, which has no column {name:?}: give a field's number"
                )));
            }
            if !expected {
                return Err(Error::usage(format_args!(
                    "{name:?} is not a field's number; to use a column's name, add --header"
                )));
            }
            match &self.first {
                Some((location, FileHeader { names: Some(names), .. })) => {
                    keys.resolve_names(names).map_err(naming(location))?;
                }
                // Not even a first record: the input is empty, and any column will do.
                _ if is_first_record => keys.keys.iter_mut().for_each(|key| key.name = None),
                _ => {
                    return Err(Error::input(format_args!(
                        "no input has a header to name {name:?}"
                    )));
                }
            }
        }
        Ok(())
    }
}

/// A key past the last column is always empty, which mostly means another separator.
fn check_columns(keys: &KeySpec, names: &[u8], columns: usize) -> Result<()> {
    let Fields::Csv(separator) = keys.fields else { return Ok(()) };
    let wanted = keys.keys.iter().map(|key| key.span.start.field + 1).max().unwrap_or(1);
    let other = names.iter().find(|byte| b";\t|,".contains(byte) && **byte != separator);
    let uses_columns =
        keys.keys.iter().any(|key| key.name.is_some() || key.span != Span::default());
    let problem = match other {
        Some(other) if columns == 1 && uses_columns => {
            format!(
                "the header is one column; if {0:?} separates its columns, add -t {0:?}",
                char::from(*other)
            )
        }
        _ if wanted > columns => format!("there is no column {wanted}: the header has {columns}"),
        _ => return Ok(()),
    };
    Err(Error::usage(problem))
}

/// Keeps what is read through it.
#[derive(Clone)]
struct Recorder(Arc<Mutex<(Vec<u8>, Bytes)>>);

impl Recorder {
    fn rewind(self) -> Bytes {
        let (recorded, rest) =
            std::mem::replace(&mut *self.0.lock(), (Vec::new(), Box::new(io::empty())));
        Box::new(io::Cursor::new(recorded).chain(rest))
    }
}

impl Read for Recorder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (recorded, source) = &mut *self.0.lock();
        let count = source.read(buffer)?;
        recorded.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}
