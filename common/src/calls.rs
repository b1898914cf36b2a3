//! The steps that the Python and Rust APIs write: chains of calls on records that are values.
//!
//! ```text
//! split -> source -> calls -> end -> sort, merge -> grouping -> calls -> end -> part
//!                    `- a chain -'                              `- a chain -'
//! ```
//!
//! A chain that holds a user's function runs in a worker. Any other runs in the task itself.

use std::{ffi::OsString, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    io::ReadAt,
    keyed::{JoinKind, Side},
    location::DatasetFile,
    step::Command,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallMap {
    pub source: Source,
    /// `None` where earlier steps have keyed the records already.
    pub chain: Option<Chain>,
    /// How many records precede each file. The planner fills this in for [`End::Scattered`].
    pub first_numbers: Vec<(DatasetFile, u64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallReduce {
    pub grouping: Grouping,
    pub chain: Chain,
}

/// What a record is when it enters a map task's chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    Lines,
    JsonLines,
    /// A map from the header's names to the cells of a CSV row.
    Rows,
    /// A file's path and its bytes.
    Files,
    /// What a chain has written before, in [frames](FrameHeader).
    Stored,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    pub calls: Vec<Call>,
    pub end: End,
    /// A task stops when so many records have reached the end.
    pub limit: Option<u64>,
    pub worker: Option<WorkerSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Map(Function),
    FlatMap(Function),
    Filter(Function),
    Batches {
        function: Function,
        size: u32,
        /// The function is called once more when the task ends, with no records.
        is_told_of_end: bool,
    },
}

/// What becomes of the records that leave a chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum End {
    Values,
    /// Only their number.
    Count,
    Text(TextForm),
    /// Entries for a shuffle.
    Keyed {
        key: Selector,
        payload: Payload,
    },
    /// Entries whose keys are drawn from the seed and the record's number.
    Scattered {
        seed: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TextForm {
    Lines(Booleans),
    JsonLines,
    /// Without `columns`, each part has those of its first record.
    Csv {
        columns: Option<Vec<String>>,
        booleans: Booleans,
    },
    /// The records are bytes, and nothing stands between them.
    Bytes,
}

/// Each language spells them in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Booleans {
    Capitalized,
    Lowercase,
}

/// What an entry carries beside its key. Each kind suits one [`Grouping`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Payload {
    Sorted {
        value: Selector,
        is_reversed: bool,
    },
    /// The pair of the record's position and the record. `branch` counts the parts of a union.
    Positioned {
        branch: u32,
    },
    /// A number, or without a selector 1.
    Total(Option<Selector>),
    Joined(Side),
    Folded {
        value: Selector,
        function: Function,
    },
    Grouped {
        order_by: Option<Selector>,
    },
}

/// What a reducer makes of the entries of one key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Grouping {
    Each,
    First,
    /// The pair of the key and the sum.
    Total,
    /// The step reads the right side first. With `marks_present`, a side that could be missing is
    /// wrapped as Rust's `Some`.
    Join {
        kind: JoinKind,
        marks_present: bool,
    },
    /// The pair of the key and its values folded into one.
    Fold(Function),
    /// Whatever the function makes of the key and an iterator over its records.
    Function(Function),
}

/// Takes a key or a value from a record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Selector {
    Record,
    Field(Field),
    Function(Function),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Field {
    Name(String),
    /// A negative one counts from the end.
    Index(i64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// Changes when what the function does may have, and not when it has merely moved in its file.
    pub identity: u128,
    pub code: Code,
}

/// Bytes that only a worker of the function's language can read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    Inline(Arc<[u8]>),
    /// Code too large to go with each task. The file is named after its content, and a relative
    /// path starts at the job's folder.
    File(OsString),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerSpec {
    /// A worker serves any later task whose chain has the same key.
    pub key: u128,
    pub command: Command,
    pub env: Vec<(OsString, OsString)>,
    /// Where the worker goes, on a node that has this folder.
    pub folder: OsString,
    /// What the worker needs before it loads any function.
    pub setup: Code,
}

impl Chain {
    pub fn functions_mut(&mut self) -> Vec<&mut Function> {
        let mut functions = Vec::new();
        for call in &mut self.calls {
            let (Call::Map(function)
            | Call::FlatMap(function)
            | Call::Filter(function)
            | Call::Batches { function, .. }) = call;
            functions.push(function);
        }
        let End::Keyed { key, payload } = &mut self.end else { return functions };
        let value = match payload {
            Payload::Sorted { value, .. } => Some(value),
            Payload::Total(value) | Payload::Grouped { order_by: value } => value.as_mut(),
            Payload::Folded { value, function } => {
                functions.push(function);
                Some(value)
            }
            Payload::Positioned { .. } | Payload::Joined(_) => None,
        };
        for selector in std::iter::once(key).chain(value) {
            if let Selector::Function(function) = selector {
                functions.push(function);
            }
        }
        functions
    }

    /// Leaves only what decides the result.
    pub fn keep_identity(&mut self) {
        self.worker = None;
        for function in self.functions_mut() {
            function.keep_identity();
        }
    }
}

impl Grouping {
    pub fn function_mut(&mut self) -> Option<&mut Function> {
        match self {
            Self::Fold(function) | Self::Function(function) => Some(function),
            _ => None,
        }
    }
}

impl Function {
    pub fn keep_identity(&mut self) {
        self.code = Code::Inline(Arc::default());
    }
}

/// What stands before each frame of stored values or entries.
///
/// A file's last frame is empty. Its `records` is the count of the whole file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameHeader {
    pub bytes: u64,
    pub records: u64,
}

impl FrameHeader {
    pub const BYTES: usize = 16;

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        (u128::from(self.records) << 64 | u128::from(self.bytes)).to_le_bytes()
    }

    pub fn read(file: &(impl ReadAt + ?Sized), offset: u64) -> Result<Self> {
        let mut bytes = [0; Self::BYTES];
        file.read_exact_at(&mut bytes, offset)?;
        let both = u128::from_le_bytes(bytes);
        Ok(Self { bytes: both as u64, records: (both >> 64) as u64 })
    }

    pub fn records_in_file(file: &dyn ReadAt, file_bytes: u64) -> Result<u64> {
        let offset = file_bytes.checked_sub(Self::BYTES as u64);
        let offset = offset.ok_or_else(|| Error::io("stored records lack their end"))?;
        Ok(Self::read(file, offset)?.records)
    }
}
