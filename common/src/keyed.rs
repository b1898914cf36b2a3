//! How the inner steps of `dedup`, `shuf` and `join` hand records on.
//!
//! The first step of each reads the user's input once, whatever its form, and writes *keyed parts*.
//! Later steps read those, as often as they like and one part to a task. The records of all parts
//! are numbered from 0 in input order, so no way of splitting the input changes a number.
//!
//! ```text
//! part   description (only in the first), frame..., trailer
//! frame  length (u32), then whole records with their keys
//! ```
//!
//! Plain files whose keys are cheap to find are not copied. The part then counts the records and
//! names its split in place of frames, and later steps read that split again.

use serde::{Deserialize, Serialize};

use crate::{Error, Result, input::Piece, io::ReadAt, keys::KeySpec};

/// The size of one entry in `dedup`'s list of repeats. Entries sort as bytes.
pub const LIST_ENTRY_BYTES: usize = 32;

/// What may separate the fields of a row that was not cut.
pub const LIKELY_SEPARATORS: &[u8] = b"\t,;| ";

/// What a keyed part holds of each record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Payload {
    Record,
    RecordAndKey,
    /// The key, and what this kind of join writes of a row on this side.
    JoinRow(Side, JoinKind),
}

/// The mapper of a step that reads keyed parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyedMap {
    pub action: KeyedAction,
    /// The number of the first record of each split, and then the count of all records. The planner
    /// fills this in.
    pub first_numbers: Vec<u64>,
    /// The greatest of the parts' [`Trailer::longest_frame`], which the planner fills in too.
    pub longest_frame: u64,
    /// Set by the planner where each task is to read all records, and keep a share of the keys.
    pub key_sets: Option<KeySets>,
}

/// Hash sets in which `dedup` finds repeats without a sort, one for each task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeySets {
    pub count: u32,
    /// The most that each may take.
    pub bytes: u64,
}

impl KeySets {
    /// What a set would like for each record, besides the keys.
    pub const BYTES_PER_RECORD: u64 = 12;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyedAction {
    /// Each record goes to the shuffle with the key that it has.
    Forward,
    /// Each record gets a random key. Without a seed, the job's id is the seed.
    Scatter { seed: Option<u64> },
    /// Each key goes to the shuffle with its record's number, and without the record.
    Number,
    /// Writes the records whose numbers are not in the last source, which lists them in order.
    DropListed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    Left,
    Right,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    #[default]
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

impl JoinKind {
    /// Whether it only chooses among the left records, and writes them as they are.
    pub fn is_filter(self) -> bool {
        matches!(self, Self::Semi | Self::Anti)
    }

    /// Whether a row of this side is written when the other side lacks its key.
    pub fn keeps_unmatched(self, side: Side) -> bool {
        match side {
            Side::Left => matches!(self, Self::Left | Self::Full | Self::Anti),
            Side::Right => matches!(self, Self::Right | Self::Full),
        }
    }
}

/// The reducer of a join. Its step reads the right side first, so those rows lead in each key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JoinSpec {
    pub kind: JoinKind,
    pub is_separator_given: bool,
    /// The planner fills both sides in.
    pub left: JoinSide,
    pub right: JoinSide,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JoinSide {
    pub keys: KeySpec,
    /// The empty fields, each after its separator, that stand for a missing row.
    pub filler: Vec<u8>,
}

/// The end of a keyed part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trailer {
    /// Where the frames start and end.
    pub start: u64,
    pub end: u64,
    pub records: u64,
    /// Whether the pieces of a split stand there, and no frames.
    pub names_split: bool,
    /// Among the frames that hold one long record.
    pub longest_frame: u64,
    /// In a join, how many fields the part's first row that is not empty has besides its key.
    pub other_fields: Option<u64>,
    /// If it has none: a bit for each of [`LIKELY_SEPARATORS`] that it holds.
    pub key_marks: u64,
}

impl Trailer {
    const BYTES: usize = 56;

    pub fn note_first_row(&mut self, row: &[u8], other_fields: usize) {
        self.other_fields = Some(other_fields as u64);
        if other_fields == 0 {
            for (bit, mark) in LIKELY_SEPARATORS.iter().enumerate() {
                self.key_marks |= u64::from(row.contains(mark)) << bit;
            }
        }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let other_fields = self.other_fields.unwrap_or(u64::MAX);
        let Self { start, end, records, names_split, longest_frame, key_marks, .. } = self;
        [start, end, records, names_split.into(), longest_frame, other_fields, key_marks]
            .map(u64::to_le_bytes)
            .concat()
    }

    pub fn read(part: &dyn ReadAt, part_bytes: u64) -> Result<Self> {
        let offset = part_bytes.checked_sub(Self::BYTES as u64).ok_or_else(corrupt)?;
        let mut words = [[0; 8]; Self::BYTES / 8];
        part.read_exact_at(words.as_flattened_mut(), offset)?;
        let [start, end, records, names_split, longest_frame, other_fields, key_marks] =
            words.map(u64::from_le_bytes);
        if start > end || end != offset {
            return Err(corrupt());
        }
        let other_fields = (other_fields != u64::MAX).then_some(other_fields);
        let names_split = names_split != 0;
        Ok(Self { start, end, records, names_split, longest_frame, other_fields, key_marks })
    }

    /// The pieces that `part` names, if it holds no frames.
    pub fn named_pieces(&self, part: &dyn ReadAt) -> Result<Option<Vec<Piece>>> {
        if !self.names_split {
            return Ok(None);
        }
        let mut bytes = vec![0; (self.end - self.start) as usize];
        part.read_exact_at(&mut bytes, self.start)?;
        postcard::from_bytes(&bytes).map(Some).map_err(|_| corrupt())
    }
}

/// What follows the description in a part that names its split.
pub fn name_split(start: u64, pieces: &[Piece], records: u64) -> Vec<u8> {
    let mut bytes = postcard::to_stdvec(pieces).expect("pieces have only known lengths");
    let end = start + bytes.len() as u64;
    bytes.extend(
        Trailer { start, end, records, names_split: true, ..Trailer::default() }.to_bytes(),
    );
    bytes
}

pub fn corrupt() -> Error {
    Error::io("the job's copy of its input is corrupt")
}
