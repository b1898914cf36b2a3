//! One reader that cuts pipes and compressed files into chunks of whole records.

use plimsoll_common::{
    ErrorKind, Result,
    input::{InputSpec, Piece, RecordForm, Source, Split, Splitting},
    location::InputFile,
    size::MIB,
};
use plimsoll_format::{
    input::{Chunk, Cursor, STEP_BYTES, naming},
    json,
};

use super::{Feed, equal::Sizing, gauge::Gauge, headers::Headers, survey::Survey};

type Take<'a> = dyn FnMut(Feed) -> Result<()> + 'a;

/// A task that was handed over but had not begun may take the memory once more.
const TRIES: usize = 4;
/// A look this far ahead spares a long input the many tiny chunks that would suit a short one.
const LOOKAHEAD_BYTES: u64 = 4 * MIB;

pub(super) struct Chunker<'a> {
    survey: &'a Survey<'a>,
    sizing: &'a Sizing,
    headers: &'a Headers,
    gauge: &'a Gauge,
    max_bytes: u64,
    /// How much has been cut, and how much the streams are known to hold.
    bytes: u64,
    known_bytes: u64,
}

impl<'a> Chunker<'a> {
    pub fn new(
        survey: &'a Survey,
        sizing: &'a Sizing,
        headers: &'a Headers,
        gauge: &'a Gauge,
        max_bytes: usize,
    ) -> Self {
        gauge.reset();
        Self {
            survey,
            sizing,
            headers,
            gauge,
            max_bytes: max_bytes.max(1) as u64,
            bytes: 0,
            known_bytes: 0,
        }
    }

    pub fn cut(&mut self, file: &InputFile, take: &mut Take) -> Result<()> {
        let named = naming(&file.location);
        let mut cursor = self.open(file, take).map_err(&named)?;
        let (mut is_first, mut has_only_array) = (self.survey.input.is_json, false);
        while let Some(chunk) = patiently(take, || self.next_chunk(&mut cursor)).map_err(&named)? {
            let Chunk { bytes, len, bytes_before, lines_before } = chunk;
            if std::mem::take(&mut is_first) {
                has_only_array = json::is_one_array(&bytes[..len]);
            } else if has_only_array {
                has_only_array = bytes[..len].trim_ascii().is_empty();
            }
            let stream = file.location.clone();
            self.bytes += len as u64;
            self.gauge.note_cut(self.bytes);
            let source = Source::Chunk { stream, bytes_before, lines_before };
            let piece = Piece { source, offset: 0, length: len as u64, entries: None };
            take(Feed::Chunk { split: Split { pieces: vec![piece] }, bytes, len })?;
        }
        if has_only_array { Err(named(json::one_array_error())) } else { Ok(()) }
    }

    fn open(&mut self, file: &InputFile, take: &mut Take) -> Result<Cursor> {
        let Survey { input, storage, budget } = self.survey;
        // One program must get all of a whole file, so that is one chunk.
        let form =
            if input.form == RecordForm::Unframed { RecordForm::Whole } else { input.form.clone() };
        let cutting = InputSpec {
            form,
            max_record_bytes: input.max_record_bytes,
            cleaning: input.cleaning,
            ..InputSpec::default()
        };
        let bytes = STEP_BYTES.min(self.next_bytes());
        let mut cursor = patiently(take, || Cursor::new(&cutting, budget, bytes))?;
        let peeked = self.headers.take_peeked(&file.location);
        let stream = self.gauge.counting(peeked.map_or_else(|| storage.open_stream(file), Ok)?);
        cursor.open_stream(stream, &file.location, input.decompression, self.survey.threads())?;
        let ahead = LOOKAHEAD_BYTES.saturating_sub(self.bytes).clamp(1, self.max_bytes);
        self.known_bytes =
            self.bytes + patiently(take, || cursor.read_ahead(ahead as usize))? as u64;
        // A first record's offset is 0 even after a BOM, so its task must see that.
        if !input.offsets {
            self.headers.check(&cursor.read_header(&input.header)?)?;
        }
        Ok(cursor)
    }

    fn next_chunk(&self, cursor: &mut Cursor) -> Result<Option<Chunk>> {
        match self.survey.input.splitting {
            Splitting::Records(count) => cursor.next_chunk_of_records(count),
            _ => cursor.next_chunk(self.next_bytes()),
        }
    }

    /// A stream may end at any time, so no chunk is more than one task's share of what is
    /// known to be there. Powers of two let freed buffers be used again.
    fn next_bytes(&self) -> usize {
        let share = 1 << (self.bytes.max(self.known_bytes) / self.sizing.capacity).max(1).ilog2();
        let bytes = self.sizing.split_bytes.unwrap_or(self.sizing.min_bytes.max(share));
        bytes.min(self.max_bytes) as usize
    }
}

/// Running tasks may hold the memory that a long record or a codec's window needs.
fn patiently<T>(take: &mut Take, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..TRIES {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::Memory => take(Feed::ShortOfMemory)?,
            result => return result,
        }
    }
    attempt()
}
