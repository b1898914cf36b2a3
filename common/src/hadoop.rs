//! How a Hadoop Streaming job cuts lines into keys and values, and joins them again.

use std::{ffi::OsString, ops::RangeInclusive, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, Result, keys::KeySpec};

/// In Hadoop a record is a pair, and every stage has separators of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HadoopSpec {
    /// Where relative input paths start, for the URI that a mapper is told.
    pub folder: OsString,
    pub input_key: InputKey,
    /// A mapper program reads only the value.
    pub hides_input_key: bool,
    pub map_input_separator: Vec<u8>,
    /// Takes the place of the identity mapper.
    pub map_selection: Option<Selection>,
    pub map_output: KeyCut,
    pub partitioner: Partitioner,
    /// Orders keys before their bytes do.
    pub comparator: Option<KeySpec>,
    pub reduce_input_separator: Vec<u8>,
    /// Takes the place of the identity reducer.
    pub reduce_class: Option<ReduceClass>,
    pub reduce_output: KeyCut,
    pub output_separator: Vec<u8>,
    /// Variables of the mapper and the combiner. Each node expands the `$NAME`s in their values.
    pub map_env: Vec<(OsString, OsString)>,
    pub reduce_env: Vec<(OsString, OsString)>,
}

/// The key that the mapper gets with each input record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InputKey {
    None,
    /// The record's byte offset in its file.
    Offset,
    /// What stands before the first such byte; the rest is the value.
    Before(u8),
}

/// A line's key is its first `fields` fields, or all of it if no more follow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyCut {
    pub separator: Vec<u8>,
    pub fields: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Partitioner {
    /// The hash of Hadoop's `Text`.
    Text,
    /// The hash of Hadoop's `LongWritable`, for keys that are offsets.
    Long,
    /// The hash of Java's `String`.
    String,
    /// One hash through each of these stretches of the key.
    Fields(KeySpec),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ReduceClass {
    Selection(Selection),
    Aggregate,
}

/// `FieldSelectionMapReduce`: a new key and value made of a record's fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub separator: Vec<u8>,
    pub key: FieldList,
    pub value: FieldList,
}

/// A list such as `6,5,1-3,7-`. Fields count from 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldList {
    pub ranges: Vec<RangeInclusive<u16>>,
    /// All the fields from this one on come last.
    pub rest: Option<u16>,
}

impl FieldList {
    pub fn is_empty(&self) -> bool {
        self.rest.is_none() && self.ranges.iter().all(RangeInclusive::is_empty)
    }
}

impl FromStr for FieldList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |text: &str| {
            let wrong = || Error::usage(format!("'{text}' is no field number from 0 to 65535"));
            text.trim().parse().map_err(|_| wrong())
        };
        let mut list = Self::default();
        for item in text.split(',').filter(|item| !item.is_empty()) {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let first = if first.is_empty() { 0 } else { number(first)? };
            match last {
                "" => list.rest = Some(first),
                _ => list.ranges.push(first..=number(last)?),
            }
        }
        Ok(list)
    }
}
