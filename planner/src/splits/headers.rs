//! The one header that all files of a job must share.

use std::{
    io::{self, Read},
    sync::Arc,
};

use bstr::ByteSlice;
use parking_lot::Mutex;
use plimsoll_common::{
    Error, Result,
    file_list::FileList,
    input::InputSpec,
    keys::Fields,
    location::{InputFile, Location},
    step::StepSpec,
};
use plimsoll_format::{
    Bytes,
    input::{BOM, FileHeader, naming},
};

use super::{survey::Survey, table};

#[derive(Default)]
pub(super) struct Headers {
    /// The header of the first file that has one.
    first: Option<(Location, FileHeader)>,
    /// Comments that are merely dropped may differ.
    must_match: bool,
    /// How headers are cut, so that they compare by their values.
    fields: Option<Fields>,
    on_top: Vec<u8>,
    /// Pipes whose start was read for the header, ready to be read from the top again.
    peeked: Mutex<Vec<(Location, Bytes)>>,
}

impl Headers {
    /// Finds the first header, and completes `spec` with what it says.
    pub fn read_first(
        survey: &Survey,
        files: &FileList,
        spec: &mut StepSpec,
        is_on_top: bool,
    ) -> Result<Self> {
        let rule = &survey.input.header;
        let must_match = rule.first_record || rule.to_mappers || is_on_top;
        let mut headers = Self { must_match, ..Self::default() };
        let has_names = rule.first_record || !rule.prefixes.is_empty();
        if has_names || survey.input.is_table() {
            for file in files {
                let mut input = survey.input.clone();
                let found =
                    headers.peek(survey, &file, &mut input).map_err(naming(&file.location))?;
                if let Some(header) = found.filter(|header| header.names.is_some() || !has_names) {
                    headers.first = Some((file.location.clone(), header));
                    spec.input = input;
                    break;
                }
            }
        }
        let Some((location, header)) = &headers.first else {
            return table::complete_without_names(spec).map(|()| headers);
        };
        match &header.names {
            Some(names) => table::complete(spec, names).map_err(naming(location))?,
            None => table::complete_without_names(spec)?,
        }
        if rule.to_mappers {
            spec.input.header.text = header.text.clone();
        }
        if is_on_top {
            // Without it, Excel takes UTF-8 for another encoding.
            let bom = if header.has_bom && spec.input.is_table() { BOM } else { b"" };
            headers.on_top = [bom, &header.text].concat();
        }
        headers.fields = spec.input.table.columns.as_ref().map(|columns| columns.fields.clone());
        Ok(headers)
    }

    /// Checks each file's header, and returns where its records start if it is not compressed.
    pub fn check_files(&self, survey: &Survey, files: &FileList) -> Result<Vec<u64>> {
        let rule = &survey.input.header;
        if !rule.is_expected() {
            return Ok(Vec::new());
        }
        survey.each_file(files, |cursor, file| {
            if file.size.is_none() {
                return Ok(0);
            }
            let compressed = survey.open(cursor, file)?;
            let header = cursor.read_header(rule)?;
            self.check(&header)?;
            let has_top = header.names.is_some() || rule.first_record || rule.skipped_lines > 0;
            Ok(if has_top && !compressed { cursor.position() } else { 0 })
        })
    }

    fn peek(
        &self,
        survey: &Survey,
        file: &InputFile,
        input: &mut InputSpec,
    ) -> Result<Option<FileHeader>> {
        let mut cursor = survey.cursor()?;
        if file.size.is_some() {
            survey.open(&mut cursor, file)?;
            return cursor.read_first_header(input);
        }
        let tape = Recorder(Arc::new(Mutex::new((Vec::new(), survey.storage.open_stream(file)?))));
        cursor.open_stream(Box::new(tape.clone()), &file.location, input.decompression, 1)?;
        let header = cursor.read_first_header(input)?;
        self.peeked.lock().push((file.location.clone(), tape.rewind()));
        Ok(header)
    }

    /// The whole of a pipe that [`Self::read_first`] has opened.
    pub fn take_peeked(&self, location: &Location) -> Option<Bytes> {
        let mut peeked = self.peeked.lock();
        let position = peeked.iter().position(|(name, _)| name == location)?;
        Some(peeked.remove(position).1)
    }

    /// Only the row of names is compared: the comments above it often hold a date.
    pub fn check(&self, header: &FileHeader) -> Result<()> {
        if self.must_match
            && let Some((first, FileHeader { names: Some(expected), .. })) = &self.first
            && let Some(names) = &header.names
            && names != expected
            && self
                .fields
                .as_ref()
                .is_none_or(|fields| fields.values(names) != fields.values(expected))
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

    /// The last record of the header, without its framing.
    pub fn names(&self) -> Option<&[u8]> {
        self.first.as_ref()?.1.names.as_deref()
    }

    /// What goes on top of the output.
    pub fn on_top(&self) -> &[u8] {
        &self.on_top
    }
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
