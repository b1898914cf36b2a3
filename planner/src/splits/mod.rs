//! Which task reads what.
//!
//! Files that can be read from any offset are cut into splits before the job starts. A pipe or a
//! large compressed file is a stream: [`SplitPlan::feed`] reads it once and cuts it into chunks.

mod align;
mod equal;
mod extent;
mod gauge;
mod headers;
mod indexed;
mod keyed;
mod numbering;
mod packed;
mod per_file;
mod row;
mod stream;
mod survey;
mod table;
#[cfg(test)]
mod tests;

use plimsoll_common::{
    Error, Result,
    file_list::FileList,
    input::{InputSpec, RecordForm, Split, Splitting},
    keyed::KeySets,
    location::InputFile,
    step::{Layout, Mapper, Reducer, StepSpec},
};
use plimsoll_memory::{Budget, Buffer};
use plimsoll_storage::Storage;

pub use self::packed::PackedSplit;
pub(crate) use self::table::resolve_columns;
use self::{
    equal::Sizing, gauge::Gauge, headers::Headers, row::Row, stream::Chunker, survey::Survey,
};
use crate::plan_memory::{Held, PlanMemory};

/// What a step's [`Shape`](crate::shape::Shape) says about its splits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cutting {
    pub capacity: u32,
    /// How many parts a shuffle will write, where that is known.
    pub parts: u32,
    pub guesses_cuts: bool,
    pub decodes_in_tasks: bool,
    pub key_sets: Option<KeySets>,
}

pub enum Feed {
    Split(PackedSplit),
    /// The first `len` of `bytes` are what the split's `Source::Chunk` holds.
    Chunk {
        split: Split,
        bytes: Buffer,
        len: usize,
    },
    /// The reader will try again once this returns, which should be when running tasks have ended.
    ShortOfMemory,
}

enum Step {
    Split(PackedSplit),
    /// The file of this number.
    Stream(usize),
}

pub struct SplitPlan {
    input: InputSpec,
    files: FileList,
    steps: Vec<Step>,
    has_guesses: bool,
    is_divisible: bool,
    gauge: Gauge,
    sizing: Sizing,
    headers: Headers,
    output_header: Vec<u8>,
    /// Keyed parts say what their input was like, so even an empty input gets one.
    needs_a_split: bool,
    reason: String,
    skipped: Vec<Error>,
    _memory: Option<Held>,
}

impl SplitPlan {
    /// As [`Self::new`], for a caller that reads all splits itself, one after another.
    pub fn for_one_reader(
        spec: &mut StepSpec,
        files: Vec<InputFile>,
        storage: &Storage,
        budget: &Budget,
    ) -> Result<Self> {
        let cutting = Cutting { capacity: 1, ..Cutting::default() };
        let memory = PlanMemory::new(budget.pool(), 0);
        Self::new(spec, files.into_iter().collect(), cutting, storage, &memory)
    }

    /// Reads what it must of the files, and completes `spec` with what they say: the header,
    /// and the columns that keys name.
    pub(crate) fn new(
        spec: &mut StepSpec,
        mut files: FileList,
        cutting: Cutting,
        storage: &Storage,
        memory: &PlanMemory,
    ) -> Result<Self> {
        if let Mapper::Keyed(_) = spec.mapper {
            return Self::of_keyed_parts(spec, files, cutting, storage, memory);
        }
        if let Mapper::Calls(map) = &mut spec.mapper {
            numbering::count_records(map, &files, storage)?;
        }
        let budget = &Budget::new(memory.buffers().reservation());
        let maps_by_program = matches!(spec.mapper, Mapper::Program(_));
        if maps_by_program && spec.input.form == RecordForm::Whole && spec.input.index.is_none() {
            (spec.input.form, spec.programs.per_file) = (RecordForm::Unframed, true);
        }
        let described = spec.input.clone();
        let survey = Survey::new(&described, storage, budget);
        let skipped = survey.drop_bad_files(&mut files)?;
        let has_top =
            spec.output.target.layout() == Layout::OneFile || spec.output.shape.is_given();
        let header_on_top = spec.writes_keyed_parts() || (spec.writes_input_records() && has_top);
        let headers = Headers::read_first(&survey, &files, spec, header_on_top)?;
        // An empty table has no columns to resolve names by, and no keys to scatter.
        if !spec.input.header.first_record || spec.input.table.columns.is_some() {
            crate::partition_key::settle(spec)?;
        }
        spec.input.needs_whole_groups = needs_whole_groups(spec, files.len());
        let input = spec.input.clone();
        let survey = Survey::new(&input, storage, budget);
        let starts = headers.check_files(&survey, &files)?;
        let sizing = Sizing::new(spec, cutting);
        let mut row = Row::new(&files, cutting, memory);
        let mut is_divisible = false;
        let reason = match (&input.index, input.splitting) {
            (Some(index), _) => {
                let extents = indexed::extents(&survey, index, &files, spec)?;
                equal::cut(&survey, &sizing, extents.iter().cloned(), &mut row)?
            }
            (None, Splitting::Equal) => {
                let compressed = extent::find_compressed(&survey, &sizing, &files)?;
                is_divisible = !compressed.contains(&true) && !sizing.per_file;
                let extents = extent::of_files(&survey, &sizing, &files, &compressed, &starts);
                equal::cut(&survey, &sizing, extents, &mut row)?
            }
            (None, Splitting::WholeFiles) => {
                per_file::as_hadoop(&survey, &mut row, 1, u64::MAX, u64::MAX)?;
                "one for each file".into()
            }
            (None, Splitting::WithinFiles) => {
                let (count, _) = sizing.count(files.iter().filter_map(|file| file.size).sum(), 0);
                per_file::as_hadoop(&survey, &mut row, count, sizing.min_bytes, u64::MAX)?
            }
            (None, Splitting::Hadoop { map_tasks, min_bytes, block_bytes }) => {
                per_file::as_hadoop(&survey, &mut row, map_tasks, min_bytes, block_bytes)?
            }
            (None, Splitting::Records(count)) => per_file::by_records(&survey, &mut row, count)?,
        };
        let Row { steps, has_guesses, held, .. } = row;
        let output_header = if spec.writes_keyed_parts() {
            spec.input.may_be_read_again = keyed::may_read_again(&survey, spec, &files)?;
            keyed::describe(spec, &headers)
        } else {
            headers.on_top().to_vec()
        };
        Ok(Self {
            output_header,
            needs_a_split: spec.writes_keyed_parts(),
            input,
            files,
            steps,
            has_guesses,
            is_divisible,
            gauge: Gauge::default(),
            sizing,
            headers,
            reason,
            skipped,
            _memory: held,
        })
    }

    fn of_keyed_parts(
        spec: &mut StepSpec,
        files: FileList,
        cutting: Cutting,
        storage: &Storage,
        memory: &PlanMemory,
    ) -> Result<Self> {
        let mut row = Row::new(&files, cutting, memory);
        row.reserve(files.len() as u64)?;
        let held = row.held;
        let (splits, output_header) = keyed::plan(spec, &files, cutting.key_sets, storage)?;
        let reason = match &spec.mapper {
            Mapper::Keyed(map) if map.key_sets.is_some() => "one for each share of the keys",
            _ => "one for each task that read the input",
        };
        Ok(Self {
            output_header,
            needs_a_split: false,
            input: spec.input.clone(),
            files,
            steps: splits.into_iter().map(|split| Step::Split(split.into())).collect(),
            has_guesses: false,
            is_divisible: false,
            gauge: Gauge::default(),
            sizing: Sizing::new(spec, cutting),
            headers: Headers::default(),
            reason: reason.into(),
            skipped: Vec::new(),
            _memory: held,
        })
    }

    /// The splits that are known before any stream is read.
    pub fn splits(&self) -> impl Iterator<Item = &PackedSplit> {
        self.steps.iter().filter_map(|step| match step {
            Step::Split(split) => Some(split),
            Step::Stream(_) => None,
        })
    }

    /// Whether asking for more splits would give more.
    pub fn is_divisible(&self) -> bool {
        self.is_divisible && !self.has_streams()
    }

    pub fn has_streams(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Stream(_)))
    }

    /// Whether any split starts where a row is only guessed to.
    pub fn has_guesses(&self) -> bool {
        self.has_guesses
    }

    pub fn total_bytes(&self) -> Option<u64> {
        (!self.has_streams()).then(|| self.splits().map(PackedSplit::bytes).sum())
    }

    /// A guess at the size of all splits while streams are being cut, unless one of those is a pipe.
    pub fn expected_bytes(&self) -> Option<u64> {
        let (mut known, mut stored) = (0, 0);
        for step in &self.steps {
            match step {
                Step::Split(split) => known += split.bytes(),
                Step::Stream(file) => stored += self.files.get(*file).size?,
            }
        }
        Some(known + self.gauge.expected_bytes(stored)?)
    }

    /// Why there are this many splits.
    pub fn reason(&self) -> String {
        let streams = self.steps.len() - self.splits().count();
        let (reason, chunks) = (&self.reason, "cut into chunks while the job runs");
        match streams {
            0 => reason.clone(),
            _ if streams == self.steps.len() => {
                format!("pipes and large compressed files are {chunks}")
            }
            _ => format!("{reason}; {streams} more inputs are {chunks}"),
        }
    }

    /// What goes on top of the output, before any record.
    pub fn output_header(&self) -> &[u8] {
        &self.output_header
    }

    /// What is wrong with each file that was left out. The message starts with its name.
    pub fn skipped(&self) -> &[Error] {
        &self.skipped
    }

    /// Yields every split in input order. The same arguments give the same chunks.
    pub fn feed(
        &self,
        storage: &Storage,
        budget: &Budget,
        max_chunk_bytes: usize,
        take: &mut dyn FnMut(Feed) -> Result<()>,
    ) -> Result<()> {
        let survey = Survey::new(&self.input, storage, budget);
        let mut chunker =
            Chunker::new(&survey, &self.sizing, &self.headers, &self.gauge, max_chunk_bytes);
        let mut has_fed = false;
        let mut noting = |feed: Feed| {
            has_fed |= !matches!(feed, Feed::ShortOfMemory);
            take(feed)
        };
        self.steps.iter().try_for_each(|step| match step {
            Step::Split(split) => noting(Feed::Split(split.clone())),
            Step::Stream(file) => chunker.cut(&self.files.get(*file), &mut noting),
        })?;
        if self.needs_a_split && !has_fed {
            take(Feed::Split(Split::default().into()))?;
        }
        Ok(())
    }
}

/// Whether another record could be written after a file's last. If that were short of lines, it
/// would shift all that follow.
fn needs_whole_groups(spec: &StepSpec, files: usize) -> bool {
    match (&spec.mapper, &spec.shuffle) {
        _ if spec.input.index.is_some() => false,
        (Mapper::Words | Mapper::Keyed(_) | Mapper::Calls(_), _) => false,
        (Mapper::Program(_), _) => files > 1 && !spec.programs.per_file,
        (Mapper::Identity, None) => files > 1,
        (Mapper::Identity, Some(shuffle)) => !matches!(shuffle.reducer, Reducer::Aggregate(_)),
    }
}

/// How many splits to expect for an input of this size, and why.
pub fn expected_count(spec: &StepSpec, capacity: u32, bytes: u64) -> (u64, String) {
    Sizing::new(spec, Cutting { capacity, ..Cutting::default() }).count(bytes, 0)
}

/// About what the splits of so many small files will take, besides their list.
pub(crate) fn expected_memory(files: u64) -> u64 {
    const CAPACITY: u32 = 64;
    const NAME_BYTES: u64 = 128;
    row::plan_bytes(files, NAME_BYTES, files / equal::files_per_split(CAPACITY.into()), CAPACITY)
}
