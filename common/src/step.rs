//! The one description of a step, which `run`, `sort`, `count` and `streaming` all write.

use std::{borrow::Cow, ffi::OsString, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    calls::{CallMap, CallReduce, Grouping},
    csv::Dialect,
    files::FileShape,
    hadoop::HadoopSpec,
    ids::JobId,
    input::{InputSpec, RecordForm},
    json::JsonPath,
    keyed::{JoinSpec, KeyedMap, Payload},
    keys::{Fields, KeySpec},
    location::Location,
    totals::{TableFormat, TotalKind, Totals},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepSpec {
    pub input: InputSpec,
    pub mapper: Mapper,
    /// `None` makes the job map-only.
    pub shuffle: Option<ShuffleSpec>,
    pub output: OutputSpec,
    pub programs: ProgramSettings,
    pub tuning: Tuning,
    /// Where set, records are Hadoop's pairs, and this takes the place of the shuffle's keys.
    pub hadoop: Option<Box<HadoopSpec>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mapper {
    Identity,
    /// Each run of bytes between ASCII white space becomes a record.
    Words,
    Program(Command),
    /// Reads the keyed parts of the steps before it.
    Keyed(KeyedMap),
    Calls(Box<CallMap>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShuffleSpec {
    pub keys: KeySpec,
    pub ties: Ties,
    pub partitioning: Partitioning,
    pub combiner: Option<Command>,
    pub reducer: Reducer,
    /// Each input file is taken to be in order, as by `sort -m`.
    pub presorted: bool,
}

/// The order of records whose keys are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ties {
    InputOrder,
    Bytes,
    ReversedBytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partitioning {
    /// `None` leaves the count to the planner.
    pub partitions: Option<u32>,
    /// The fields that decide the partition, where they are not the whole key.
    pub key: Option<KeySpec>,
    /// By key range rather than by hash. A stream output is always cut by range.
    pub total_order: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reducer {
    Identity,
    /// The first record of each key.
    First,
    /// `key TAB value` for each key.
    Aggregate(Aggregate),
    Program(Command),
    /// Nothing is sorted in this step: each map task writes a keyed part for later ones.
    Deferred(Payload),
    /// The numbers of all records of a key but the first.
    Repeats,
    Join(Box<JoinSpec>),
    Calls(Box<CallReduce>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Aggregate {
    Count,
    /// Each of these names the one field that holds the number.
    Sum(KeySpec),
    Min(KeySpec),
    Max(KeySpec),
    /// What `count` prints. The step is cut by key range.
    Table(Box<Totals>),
}

impl Aggregate {
    /// The total and its field, where rows are `key TAB number` and one number folds into another.
    pub fn single(&self) -> Option<(TotalKind, Option<&KeySpec>)> {
        match self {
            Self::Count => Some((TotalKind::Count, None)),
            Self::Sum(field) => Some((TotalKind::Sum, Some(field))),
            Self::Min(field) => Some((TotalKind::Min, Some(field))),
            Self::Max(field) => Some((TotalKind::Max, Some(field))),
            Self::Table(totals) => {
                let [only] = &totals.columns[..] else { return None };
                let folds = !matches!(only.kind, TotalKind::Mean | TotalKind::Distinct);
                (folds && totals.format == TableFormat::Tsv)
                    .then_some((only.kind, only.field.as_ref()))
            }
        }
    }

    pub fn top(&self) -> Option<u64> {
        match self {
            Self::Table(totals) => totals.top,
            _ => None,
        }
    }

    /// The fields that must hold numbers.
    pub fn number_fields(&self) -> Vec<&KeySpec> {
        match self {
            Self::Count => Vec::new(),
            Self::Sum(field) | Self::Min(field) | Self::Max(field) => vec![field],
            Self::Table(totals) => {
                let numbers = totals.columns.iter().filter(|it| it.kind != TotalKind::Distinct);
                numbers.filter_map(|total| total.field.as_ref()).collect()
            }
        }
    }

    /// The fields whose different values are counted.
    pub fn distinct_fields(&self) -> impl Iterator<Item = &KeySpec> {
        let columns = if let Self::Table(totals) = self { &totals.columns[..] } else { &[] };
        let distinct = columns.iter().filter(|total| total.kind == TotalKind::Distinct);
        distinct.filter_map(|total| total.field.as_ref())
    }

    fn fields_mut(&mut self) -> Vec<&mut KeySpec> {
        match self {
            Self::Count => Vec::new(),
            Self::Sum(field) | Self::Min(field) | Self::Max(field) => vec![field],
            Self::Table(totals) => {
                totals.columns.iter_mut().filter_map(|total| total.field.as_mut()).collect()
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputSpec {
    pub target: Target,
    pub compression: Option<Compression>,
    pub parts: Parts,
    /// Lines of `key TAB value` are written as a data file and its index.
    pub indexed: bool,
    pub shape: FileShape,
}

/// Which parts a folder gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parts {
    All,
    NonEmpty,
    /// The job runs for its programs' side effects.
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    /// `part-00000`... and `_SUCCESS`.
    Folder {
        location: Location,
        overwrite: bool,
    },
    /// One stream in key order, which replaces the file when complete.
    File(Location),
    Stdout,
    /// Only other steps get the result, and they see it as these files.
    Unwritten(Layout),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    Parts,
    OneFile,
}

impl Target {
    pub fn layout(&self) -> Layout {
        match self {
            Self::Folder { .. } => Layout::Parts,
            Self::File(_) | Self::Stdout => Layout::OneFile,
            Self::Unwritten(layout) => *layout,
        }
    }

    pub fn is_written(&self) -> bool {
        !matches!(self, Self::Unwritten(_))
    }

    pub fn location(&self) -> Option<&Location> {
        match self {
            Self::Folder { location, .. } | Self::File(location) => Some(location),
            Self::Stdout | Self::Unwritten(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compression {
    Gzip,
    Bgzf,
    Zstd,
    Bzip2,
    Zlib,
}

impl Compression {
    /// What is added to a part's name, dot included.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Gzip | Self::Bgzf => ".gz",
            Self::Zstd => ".zst",
            Self::Bzip2 => ".bz2",
            Self::Zlib => ".deflate",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// Text for the shell of the node that runs it, with `pipefail`.
    Shell(OsString),
    /// A program and its arguments.
    Arguments(Vec<OsString>),
}

/// How users' programs are run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProgramSettings {
    pub env: Vec<(OsString, OsString)>,
    pub files: Vec<ShippedFile>,
    /// Exit statuses that count as success, besides 0 and 141.
    pub ok_exit: Vec<i32>,
    /// Each mapper process reads one input file.
    pub per_file: bool,
    /// The mapper reads each record after its file's name and a tab.
    pub with_filename: bool,
    /// What the user expects one program to need.
    pub memory_bytes: Option<u64>,
    /// The longest that the programs of one task may take.
    pub timeout: Option<Duration>,
    /// The longest that a program may go without reading, writing or reporting, as in Hadoop.
    pub idle_timeout: Option<Duration>,
    pub attempts: u32,
    /// Where reducers get another number of attempts.
    pub reduce_attempts: Option<u32>,
    /// Whether a slow task may get a second attempt beside the first.
    pub backups: bool,
}

impl Default for ProgramSettings {
    fn default() -> Self {
        Self {
            env: Vec::new(),
            files: Vec::new(),
            ok_exit: Vec::new(),
            per_file: false,
            with_filename: false,
            memory_bytes: None,
            timeout: None,
            idle_timeout: None,
            attempts: 3,
            reduce_attempts: None,
            backups: false,
        }
    }
}

/// A file that programs find in their folder on every node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShippedFile {
    pub path: Location,
    pub name: OsString,
}

/// Settings that change how a job runs, and never its result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub map_tasks: Option<u32>,
    pub split_bytes: Option<u64>,
    pub merge_limit: Option<u32>,
    pub split_limit: Option<u32>,
    pub no_emap: bool,
    /// The most that one task's sort buffer holds, below the node's `mr_sort_size`.
    pub sort_bytes: Option<u64>,
    /// The most map tasks that run at once on one node.
    pub maps_per_node: Option<u32>,
    /// How many records the step may set aside before it fails. Finished work holds at any limit.
    pub max_bad_records: u64,
}

impl StepSpec {
    /// Whether the output is made of the input's own records, or of rows joined from them.
    pub fn writes_input_records(&self) -> bool {
        let reducer = self.shuffle.as_ref().map(|shuffle| &shuffle.reducer);
        match self.mapper {
            Mapper::Identity => matches!(
                reducer,
                None | Some(Reducer::Identity | Reducer::First | Reducer::Deferred(_))
            ),
            Mapper::Keyed(_) => reducer != Some(&Reducer::Repeats),
            Mapper::Words | Mapper::Program(_) | Mapper::Calls(_) => false,
        }
    }

    pub fn writes_keyed_parts(&self) -> bool {
        self.shuffle.as_ref().is_some_and(|shuffle| matches!(shuffle.reducer, Reducer::Deferred(_)))
    }

    /// How the output is cut into records.
    pub fn output_form(&self) -> RecordForm {
        if self.writes_input_records() && self.input.index.is_none() {
            self.input.form.clone()
        } else if Totals::of(self).is_some_and(|totals| totals.format == TableFormat::Csv) {
            RecordForm::Csv(Dialect::new(b','))
        } else {
            RecordForm::Lines
        }
    }

    /// Everything that cuts the mapper's output into fields.
    pub fn key_specs_mut(&mut self) -> Vec<&mut KeySpec> {
        let Some(shuffle) = &mut self.shuffle else { return Vec::new() };
        let mut specs = vec![&mut shuffle.keys];
        specs.extend(&mut shuffle.partitioning.key);
        if let Reducer::Aggregate(aggregate) = &mut shuffle.reducer {
            specs.extend(aggregate.fields_mut());
        }
        specs
    }

    /// The fields that keys and totals read from JSON records.
    pub fn json_paths(&self) -> Vec<JsonPath> {
        if !self.has_json_keys() {
            return Vec::new();
        }
        let mut spec = self.clone();
        let keys = spec.key_specs_mut().into_iter().flat_map(|spec| &mut spec.keys);
        keys.filter_map(|key| key.path.take()).filter(|path| !path.0.is_empty()).collect()
    }

    pub fn has_json_keys(&self) -> bool {
        self.shuffle.as_ref().is_some_and(|shuffle| shuffle.keys.fields == Fields::Json)
    }

    /// Lets the job's id decide any random order that the user left open. All nodes know the id, and
    /// a resumed job keeps it.
    pub fn salted(mut self, job: JobId) -> Self {
        for keys in self.key_specs_mut() {
            keys.set_default_salt(u128::from(job.0).to_le_bytes());
        }
        self
    }

    /// The step with its functions known only by their identities. Their code, and what runs it,
    /// differ from one run of a program to the next.
    pub fn without_code(&self) -> Cow<'_, Self> {
        let Mapper::Calls(_) = self.mapper else { return Cow::Borrowed(self) };
        let mut spec = self.clone();
        spec.programs.files.clear();
        if let Mapper::Calls(map) = &mut spec.mapper
            && let Some(chain) = &mut map.chain
        {
            chain.keep_identity();
        }
        if let Some(Reducer::Calls(reduce)) = spec.shuffle.as_mut().map(|it| &mut it.reducer) {
            reduce.chain.keep_identity();
            if let Some(function) = reduce.grouping.function_mut() {
                function.keep_identity();
            }
        }
        Cow::Owned(spec)
    }

    /// Whether another job may get another result from the same input.
    pub fn is_unrepeatable(&self) -> bool {
        self.runs_programs() || self.clone().salted(JobId::default()) != *self
    }

    /// Whether any of the job's code is the user's, and so may be slow, large or unrepeatable.
    pub fn runs_programs(&self) -> bool {
        self.mapper.runs_outside()
            || self
                .shuffle
                .as_ref()
                .is_some_and(|shuffle| shuffle.combiner.is_some() || shuffle.reducer.runs_outside())
    }
}

impl Mapper {
    /// Whether it is a user's program, or has a user's function.
    pub fn runs_outside(&self) -> bool {
        match self {
            Self::Calls(map) => map.chain.as_ref().is_some_and(|chain| chain.worker.is_some()),
            _ => matches!(self, Self::Program(_)),
        }
    }
}

impl Reducer {
    pub fn runs_outside(&self) -> bool {
        match self {
            Self::Calls(reduce) => reduce.chain.worker.is_some(),
            _ => matches!(self, Self::Program(_)),
        }
    }

    /// Whether map tasks fold its records in a hash table.
    pub fn is_total(&self) -> bool {
        match self {
            Self::Calls(reduce) => reduce.grouping == Grouping::Total,
            _ => matches!(self, Self::Aggregate(_)),
        }
    }
}
