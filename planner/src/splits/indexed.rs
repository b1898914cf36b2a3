//! One pass over each index, which checks its entries and weighs them.

use std::ops::Range;

use plimsoll_common::{
    Error, Result,
    file_list::FileList,
    input::{IndexEntries, IndexSpec, InputSpec, RecordForm, Source},
    keys::{self, Fields},
    location::InputFile,
    step::StepSpec,
};
use plimsoll_format::input::{IndexReader, naming};
use plimsoll_storage::ListOptions;

use super::{align, extent::Extent, packed::Span, survey::Survey};

/// Entries are gathered into about this many extents, so that no index is held in memory.
const EXTENTS: u64 = 16_384;
const PART_BYTES: u64 = 1 << 20;

pub(super) fn extents(
    survey: &Survey,
    spec: &IndexSpec,
    files: &FileList,
    job: &mut StepSpec,
) -> Result<Vec<Extent>> {
    let indexes = survey.storage.list(&spec.locations, &ListOptions::default())?;
    if indexes.len() != files.len() {
        return Err(Error::usage(format_args!(
            "each data file needs its own index, but there are {} and {}",
            counted(files.len(), "data file", "data files"),
            counted(indexes.len(), "index", "indexes")
        )));
    }
    let total: u64 = files.iter().chain(indexes.clone()).filter_map(|file| file.size).sum();
    let mut pass = Pass::new(survey, spec, total / EXTENTS);
    for (number, (data, index)) in files.iter().zip(&indexes).enumerate() {
        for file in [&data, index] {
            if file.size.is_none() || survey.is_compressed(file)? {
                let problem = "indexed data and its index must be uncompressed files, not pipes";
                return Err(Error::usage(problem).about(&file.location));
            }
        }
        if !pass.read_in_parts((number, &data), index)? {
            pass.read((number, &data), index, 0..index.size.unwrap_or(0))?;
        }
    }
    if let Some(shuffle) = job.shuffle.as_mut().filter(|_| spec.entry_is_key) {
        shuffle.keys.fields = Fields::tabs();
        shuffle.keys.keys[0].span = keys::Span::fields(0, pass.tabs.unwrap_or(0));
    }
    Ok(pass.extents)
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// A file of data, after its number among the step's files.
type DataFile<'a> = (usize, &'a InputFile);

struct Pass<'a> {
    survey: &'a Survey<'a>,
    spec: &'a IndexSpec,
    grain: u64,
    /// How many tabs each entry has, where the entry is the key.
    tabs: Option<usize>,
    extents: Vec<Extent>,
}

impl<'a> Pass<'a> {
    fn new(survey: &'a Survey, spec: &'a IndexSpec, grain: u64) -> Self {
        Self { survey, spec, grain, tabs: None, extents: Vec::new() }
    }

    /// Reads a large index on several threads. It gives up at a fault, whose line only a read from the top can name.
    fn read_in_parts(&mut self, data: DataFile, index: &InputFile) -> Result<bool> {
        let size = index.size.unwrap_or(0);
        if size <= PART_BYTES {
            return Ok(false);
        }
        let form =
            self.spec.record_separator.clone().map_or(RecordForm::Lines, RecordForm::Delimited);
        let entries = InputSpec { form, ..InputSpec::default() };
        let survey = Survey::new(&entries, self.survey.storage, self.survey.budget);
        let cuts: Vec<u64> = (PART_BYTES..size).step_by(PART_BYTES as usize).collect();
        let ends =
            [vec![0], align::boundaries(&survey, index, 0..size, &cuts)?, vec![size]].concat();
        let ranges: Vec<_> = ends.windows(2).map(|ends| ends[0]..ends[1]).collect();
        let parts = survey.each(&ranges, |range| {
            let mut part = Self::new(self.survey, self.spec, self.grain);
            part.read(data, index, range.clone()).ok().map(|()| part)
        });
        let Some(parts) = parts.into_iter().collect::<Option<Vec<_>>>() else { return Ok(false) };
        let mut counts = self.tabs.into_iter().chain(parts.iter().filter_map(|part| part.tabs));
        let tabs = counts.next();
        if counts.any(|count| Some(count) != tabs) {
            return Ok(false);
        }
        self.tabs = tabs;
        self.extents.extend(parts.into_iter().flat_map(|part| part.extents));
        Ok(true)
    }

    fn read(
        &mut self,
        (number, data): DataFile,
        index: &InputFile,
        range: Range<u64>,
    ) -> Result<()> {
        let Survey { input, storage, budget } = self.survey;
        let (size, named) = (data.size.unwrap_or(0), naming(&index.location));
        let mut reader = IndexReader::new(input, self.spec, budget)?;
        reader.restart(storage.open(index)?, range.clone()).map_err(&named)?;
        let span = |chunks: Range<u64>, range: Range<u64>, partial: bool| {
            let entries = IndexEntries { index: Source::File(index.clone()), range, partial };
            Span { entries: Some(Box::new(entries)), ..Span::new(number, chunks) }
        };
        let may_divide = self.spec.split_chunks && input.form != RecordForm::Whole;
        // The entries gathered so far, and their chunks as if those were adjacent.
        let (mut entries, mut chunks) = (range.start..range.start, 0..0);
        loop {
            let entry = reader.next_entry().map_err(&named)?;
            let is_large = entry
                .as_ref()
                .is_some_and(|entry| entry.chunk.end - entry.chunk.start > self.grain);
            let weight = (entries.end - entries.start) + (chunks.end - chunks.start);
            if weight > 0 && (entry.is_none() || is_large || weight > self.grain) {
                let span = span(chunks.clone(), entries.clone(), false);
                self.extents.push(Extent::Solid { span, weight });
                entries.start = entries.end;
                chunks = 0..0;
            }
            let Some(entry) = entry else { return Ok(()) };
            let (chunk, end) = (entry.chunk.clone(), entry.end);
            if let Some(problem) = self.problem(entry.text, &chunk, data, size) {
                return Err(named(reader.fault(problem)));
            }
            if is_large && may_divide {
                self.extents.push(Extent::Divisible(span(chunk, entries.end..end, true)));
                entries = end..end;
            } else {
                chunks = if entries.is_empty() {
                    chunk
                } else {
                    chunks.start..chunks.end + (chunk.end - chunk.start)
                };
                entries.end = end;
            }
        }
    }

    fn problem(
        &mut self,
        text: &[u8],
        chunk: &Range<u64>,
        data: &InputFile,
        size: u64,
    ) -> Option<String> {
        if chunk.end > size {
            let Range { start, end } = chunk;
            return Some(format!(
                "the range {start} to {end} lies outside {}, which has {size} bytes",
                data.location
            ));
        }
        let tabs =
            self.spec.entry_is_key.then(|| text.iter().filter(|&&byte| byte == b'\t').count())?;
        let usual = *self.tabs.get_or_insert(tabs);
        (tabs != usual).then(|| {
            let (found, usual) = (tabs + 1, usual + 1);
            format!(
                "it has {found} fields where earlier entries have {usual}; choose the key with -k"
            )
        })
    }
}
