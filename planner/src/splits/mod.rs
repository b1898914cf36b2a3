//! Which task reads what.
//!
//! Files that can be read from any offset are cut into splits before the job starts. A pipe or a
//! large compressed file is a stream: [`SplitPlan::feed`] reads it once and cuts it into chunks.

mod align;
mod equal;
mod extent;
mod headers;
mod indexed;
mod per_file;
mod stream;
mod survey;
mod table;
#[cfg(test)]
mod tests;

use plimsoll_common::{
    Error, Result,
    input::{InputSpec, RecordForm, Split, Splitting},
    location::InputFile,
    step::{Layout, Mapper, Reducer, StepSpec},
};
use plimsoll_memory::{Budget, Buffer};
use plimsoll_storage::Storage;

use self::{equal::Sizing, headers::Headers, stream::Chunker, survey::Survey};

pub enum Feed {
    Split(Split),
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
    Split(Split),
    Stream(InputFile),
}

pub struct SplitPlan {
    input: InputSpec,
    steps: Vec<Step>,
    sizing: Sizing,
    headers: Headers,
    reason: String,
    skipped: Vec<Error>,
}

impl SplitPlan {
    /// Reads what it must of the files, and completes `spec` with what they say: the header,
    /// and the columns that keys name.
    pub fn new(
        spec: &mut StepSpec,
        files: Vec<InputFile>,
        capacity: u32,
        storage: &Storage,
    ) -> Result<Self> {
        let unlimited = Budget::standalone(0, u64::MAX / 2);
        Self::within(spec, files, capacity, storage, &unlimited)
    }

    /// As [`Self::new`], with its buffers taken from `budget`.
    pub fn within(
        spec: &mut StepSpec,
        mut files: Vec<InputFile>,
        capacity: u32,
        storage: &Storage,
        budget: &Budget,
    ) -> Result<Self> {
        let maps_by_program = matches!(spec.mapper, Mapper::Program(_));
        if maps_by_program && spec.input.form == RecordForm::Whole && spec.input.index.is_none() {
            (spec.input.form, spec.programs.per_file) = (RecordForm::Unframed, true);
        }
        let described = spec.input.clone();
        let survey = Survey::new(&described, storage, budget);
        let skipped = survey.drop_bad_files(&mut files)?;
        let header_on_top =
            spec.writes_input_records() && spec.output.target.layout() == Layout::OneFile;
        let headers = Headers::read_first(&survey, &files, spec, header_on_top)?;
        // An empty table has no columns to resolve names by, and no keys to scatter.
        if !spec.input.header.first_record || spec.input.table.columns.is_some() {
            crate::partition_key::settle(spec)?;
        }
        spec.input.needs_whole_groups = needs_whole_groups(spec, files.len());
        let input = spec.input.clone();
        let survey = Survey::new(&input, storage, budget);
        let starts = headers.check_files(&survey, &files)?;
        let sizing = Sizing::new(spec, capacity);
        let (steps, reason) = match (&input.index, input.splitting) {
            (Some(index), _) => {
                let extents = indexed::extents(&survey, index, &files, spec)?;
                equal::cut(&survey, &sizing, extents)?
            }
            (None, Splitting::Equal) => {
                let extents = extent::of_files(&survey, &sizing, files, &starts)?;
                equal::cut(&survey, &sizing, extents)?
            }
            (None, Splitting::WholeFiles) => {
                let (steps, _) = per_file::as_hadoop(&survey, &files, 1, u64::MAX, u64::MAX)?;
                (steps, "one for each file".into())
            }
            (None, Splitting::WithinFiles) => {
                let (count, _) = sizing.count(files.iter().filter_map(|file| file.size).sum(), 0);
                per_file::as_hadoop(&survey, &files, count, sizing.min_bytes, u64::MAX)?
            }
            (None, Splitting::Hadoop { map_tasks, min_bytes, block_bytes }) => {
                per_file::as_hadoop(&survey, &files, map_tasks, min_bytes, block_bytes)?
            }
            (None, Splitting::Records(count)) => per_file::by_records(&survey, &files, count)?,
        };
        Ok(Self { input, steps, sizing, headers, reason, skipped })
    }

    /// The splits that are known before any stream is read.
    pub fn splits(&self) -> impl Iterator<Item = &Split> {
        self.steps.iter().filter_map(|step| match step {
            Step::Split(split) => Some(split),
            Step::Stream(_) => None,
        })
    }

    pub fn has_streams(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Stream(_)))
    }

    pub fn total_bytes(&self) -> Option<u64> {
        (!self.has_streams()).then(|| self.splits().map(Split::bytes).sum())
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
        self.headers.on_top()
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
        let mut chunker = Chunker::new(&survey, &self.sizing, &self.headers, max_chunk_bytes);
        self.steps.iter().try_for_each(|step| match step {
            Step::Split(split) => take(Feed::Split(split.clone())),
            Step::Stream(file) => chunker.cut(file, take),
        })
    }
}

/// Whether another record could be written after a file's last. If that were short of lines, it
/// would shift all that follow.
fn needs_whole_groups(spec: &StepSpec, files: usize) -> bool {
    match (&spec.mapper, &spec.shuffle) {
        _ if spec.input.index.is_some() => false,
        (Mapper::Words, _) => false,
        (Mapper::Program(_), _) => files > 1 && !spec.programs.per_file,
        (Mapper::Identity, None) => files > 1,
        (Mapper::Identity, Some(shuffle)) => !matches!(shuffle.reducer, Reducer::Aggregate(_)),
    }
}

/// How many splits to expect for an input of this size, and why.
pub fn expected_count(spec: &StepSpec, capacity: u32, bytes: u64) -> (u64, String) {
    Sizing::new(spec, capacity).count(bytes, 0)
}
