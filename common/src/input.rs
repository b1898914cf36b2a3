//! What a job reads, and the share of it that one map task gets.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    csv::Dialect,
    keys::Fields,
    location::{DatasetFile, InputFile, ListRules, Location},
    size::MIB,
};

pub const DEFAULT_MAX_RECORD_BYTES: usize = 256 * MIB as usize;
/// A record and its keys share a length of 32 bits.
pub const HIGHEST_MAX_RECORD_BYTES: u64 = 1024 * MIB;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputSpec {
    pub locations: Vec<Location>,
    pub listing: ListRules,
    /// With an index, the form of the records inside each of its chunks.
    pub form: RecordForm,
    /// Each line must be one JSON value. Blank lines are dropped.
    pub is_json: bool,
    pub cleaning: Cleaning,
    pub header: Header,
    pub table: Table,
    /// A last [`RecordForm::Grouped`] record that is short is an error, as others could follow it.
    pub needs_whole_groups: bool,
    pub index: Option<IndexSpec>,
    pub decompression: Decompression,
    /// Leaves out each compressed file that does not decode to its end.
    pub skip_bad_files: bool,
    pub max_record_bytes: usize,
    pub splitting: Splitting,
    /// The mapper asks for each record's byte offset, so line ends are left as they are.
    pub offsets: bool,
    /// The planner has found that reading the files again costs less than keeping a copy of them.
    pub may_be_read_again: bool,
}

impl Default for InputSpec {
    fn default() -> Self {
        Self {
            locations: Vec::new(),
            listing: ListRules::Plain,
            form: RecordForm::Lines,
            is_json: false,
            cleaning: Cleaning::None,
            header: Header::default(),
            table: Table::default(),
            needs_whole_groups: false,
            index: None,
            decompression: Decompression::ByContent,
            skip_bad_files: false,
            max_record_bytes: DEFAULT_MAX_RECORD_BYTES,
            splitting: Splitting::Equal,
            offsets: false,
            may_be_read_again: false,
        }
    }
}

impl InputSpec {
    /// Whether the records are rows, whose cells are read strictly.
    pub fn is_table(&self) -> bool {
        self.index.is_none()
            && (self.header.first_record || matches!(self.form, RecordForm::Csv(_)))
    }
}

/// How bytes are cut into records. No delimiter or marker is empty, and no count is zero.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecordForm {
    Lines,
    Delimited(Vec<u8>),
    /// What stands between the markers. Anything outside them is dropped.
    Marked {
        open: Vec<u8>,
        close: Vec<u8>,
    },
    /// `count` lines or fields, each ended by `delimiter`.
    Grouped {
        delimiter: Vec<u8>,
        count: usize,
    },
    /// `length` bytes and then `delimiter`, which here may be empty.
    Fixed {
        length: usize,
        delimiter: Vec<u8>,
    },
    /// Lines, from each that starts with these bytes up to the next.
    Started(Vec<u8>),
    Csv(Dialect),
    /// A whole file, or a whole chunk of an index.
    Whole,
    /// Whole files that go to a program, and so need not be held.
    Unframed,
}

/// What is evened out of text, so that the system that saved it does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cleaning {
    None,
    /// A leading BOM goes, CRLF becomes LF, and UTF-16 is refused.
    Windows,
    /// As [`Self::Windows`], for a table whose lines end in CR alone. Each CR becomes LF.
    Mac,
    /// A leading BOM goes, and both CRLF and a lone CR end a line.
    Hadoop,
}

impl Cleaning {
    /// Whether the text is taken as an editor or a spreadsheet saved it.
    pub fn is_for_saved_text(self) -> bool {
        matches!(self, Self::Windows | Self::Mac)
    }
}

/// What stands before the records of each file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// So many lines come first, and are dropped.
    pub skipped_lines: u64,
    /// The leading lines that start with one of these.
    pub prefixes: Vec<Vec<u8>>,
    /// The first record, after any such lines.
    pub first_record: bool,
    /// Each mapper process reads the header before its records.
    pub to_mappers: bool,
    /// The header in its own framing. The planner fills this in.
    pub text: Vec<u8>,
}

impl Header {
    pub fn is_expected(&self) -> bool {
        self.first_record || !self.prefixes.is_empty() || self.skipped_lines > 0
    }
}

/// How rows are cut into columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// The user named no separator, so the header shows it.
    pub follows_header: bool,
    /// The user chose the keys.
    pub has_keys: bool,
    /// `--output-by` picks a column out of these rows, in this step or a later one of its verb.
    pub is_regrouped: bool,
    /// The planner fills this in from the header.
    pub columns: Option<Columns>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Columns {
    pub fields: Fields,
    pub names: Vec<Vec<u8>>,
    /// The job picks columns out of each row, so each must fit the header.
    pub are_picked: bool,
    /// The first column is among them, so `Total` in it is a value like any other.
    pub is_first_picked: bool,
    /// Rows of nothing but separators and blanks are dropped, as they always are from CSV.
    pub drops_empty_rows: bool,
}

/// Files whose entries name the chunks of the input files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexSpec {
    /// One index for each input file, in the same order.
    pub locations: Vec<Location>,
    /// Counted from 0.
    pub start_field: usize,
    pub end_field: usize,
    pub field_separator: Vec<u8>,
    /// `None` for lines.
    pub record_separator: Option<Vec<u8>>,
    /// Directives that turn each binary record into fields.
    pub unpack: Option<String>,
    /// Whether several tasks may share a large chunk.
    pub split_chunks: bool,
    /// The planner makes the whole entry the key, once it knows how many fields that is.
    pub entry_is_key: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decompression {
    Never,
    /// By the first bytes. A file whose extension promises a codec must start like one.
    ByContent,
    ByExtension,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Splitting {
    /// Equal splits that may span files.
    Equal,
    /// About as many splits as [`Self::Equal`] makes, but none spans files or cuts a compressed one.
    WithinFiles,
    /// One task for each file.
    WholeFiles,
    /// Hadoop's formula, file by file. A line that starts on a boundary joins the earlier split.
    Hadoop { map_tasks: u64, min_bytes: u64, block_bytes: u64 },
    /// This many records of one file to each task.
    Records(u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    File(InputFile),
    /// Whole records that the planner cut from a stream.
    Chunk {
        stream: Location,
        /// What the stream held before this chunk.
        bytes_before: u64,
        lines_before: u64,
    },
}

impl Source {
    pub fn dataset_file(&self) -> Option<DatasetFile> {
        match self {
            Self::File(file) => file.dataset,
            Self::Chunk { .. } => None,
        }
    }

    pub fn location(&self) -> &Location {
        match self {
            Self::File(file) => &file.location,
            Self::Chunk { stream, .. } => stream,
        }
    }
}

/// The records that start in one byte range of one source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub source: Source,
    pub offset: u64,
    pub length: u64,
    /// Where set, these entries choose the bytes, and `length` is their sum.
    pub entries: Option<Box<IndexEntries>>,
}

impl Piece {
    pub fn of_file(file: &InputFile, range: Range<u64>) -> Self {
        let (offset, length) = (range.start, range.end - range.start);
        Self { source: Source::File(file.clone()), offset, length, entries: None }
    }

    /// Everything that reading this piece opens.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        std::iter::once(&self.source).chain(self.entries.iter().map(|entries| &entries.index))
    }
}

/// Consecutive entries of an index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexEntries {
    pub index: Source,
    pub range: Range<u64>,
    /// There is one entry, and the piece's range is a part of its chunk.
    pub partial: bool,
}

/// The input of one map task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub pieces: Vec<Piece>,
}

impl Split {
    pub fn bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.length).sum()
    }
}
