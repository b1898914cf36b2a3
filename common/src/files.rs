//! How an output folder is cut into files, and what those are called.

use std::fmt::Write;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, keys::KeySpec};

/// The longest name of a file or folder on common file systems.
const MAX_NAME_BYTES: usize = 255;
/// What Hive, Spark and DuckDB read as null.
const EMPTY_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";
/// What Hive escapes besides control characters, and what Windows allows in no name.
const ESCAPED: &str = "\"#%'*/:=?\\{[]^<>|";
const SLICE_DIGITS: usize = 10;

/// What `--part-size`, `--output-by` and `--suffix` ask for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileShape {
    /// A file ends with the record that brings it to this size, before compression.
    pub part_bytes: Option<u64>,
    pub by: Option<OutputBy>,
    pub suffix: Option<String>,
}

/// The field of the output's records that chooses their folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputBy {
    /// The field as the user named it.
    pub name: Vec<u8>,
    pub field: KeySpec,
}

impl FileShape {
    pub fn is_given(&self) -> bool {
        self.slices_parts() || self.suffix.is_some()
    }

    /// Whether a part becomes any number of files.
    pub fn slices_parts(&self) -> bool {
        self.part_bytes.is_some() || self.by.is_some()
    }
}

/// What a task asks to write: a whole part, or one of its slices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartId {
    pub number: u32,
    pub slice: Option<Slice>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    /// `NAME=value`, where the output has such folders.
    pub folder: Option<String>,
    pub number: u32,
}

impl PartId {
    pub fn whole(number: u32) -> Self {
        Self { number, slice: None }
    }

    /// The name without its suffix, below the output folder. `count` is the number of parts.
    pub fn stem(&self, count: Option<u32>) -> String {
        let stem = part_stem(self.number, count);
        let Some(Slice { folder, number }) = &self.slice else { return stem };
        let name = format!("{stem}-{number:0SLICE_DIGITS$}");
        match folder {
            Some(folder) => format!("{folder}/{name}"),
            None => name,
        }
    }
}

/// Names sort as their numbers do, by bytes and by value.
pub fn part_stem(part: u32, count: Option<u32>) -> String {
    match count {
        Some(count) => {
            let digits = count.saturating_sub(1).to_string().len().max(5);
            format!("part-{part:0digits$}")
        }
        None if part <= 99_999 => format!("part-{part:05}"),
        // The earlier parts have their names already, so the later ones extend the last of those.
        None => format!("part-99999{part:010}"),
    }
}

/// The part's number and the suffix in a slice's file name. `None` for a whole part.
pub fn parse_slice_name(name: &str) -> Option<(u64, &str)> {
    let (part, rest) = name.strip_prefix("part-")?.split_once('-')?;
    let (slice, suffix) = rest.split_at_checked(SLICE_DIGITS)?;
    slice.parse::<u32>().ok()?;
    Some((part.parse().ok()?, suffix))
}

/// `NAME=value`, escaped so that it is one visible name and no two values share it.
pub fn folder_name(name: &[u8], value: &[u8]) -> Result<String> {
    let mut folder = String::new();
    escape(name, name.starts_with(b"."), &mut folder);
    folder.push('=');
    if value.is_empty() {
        folder.push_str(EMPTY_VALUE);
    } else {
        let looks_empty = value == EMPTY_VALUE.as_bytes() || value.eq_ignore_ascii_case(b"null");
        escape(value, looks_empty, &mut folder);
    }
    if folder.len() > MAX_NAME_BYTES {
        return Err(Error::input(format_args!(
            "--output-by {}: the value that starts {:?} needs a folder name of {} bytes, \
             and the limit is {MAX_NAME_BYTES}",
            name.as_bstr(),
            value[..value.len().min(40)].as_bstr(),
            folder.len(),
        )));
    }
    Ok(folder)
}

/// Whether a file of the output is in the folder of the empty value.
pub fn has_empty_value(name: &str) -> bool {
    let value = name.split_once('/').and_then(|(folder, _)| folder.split_once('='));
    value.is_some_and(|(_, value)| value == EMPTY_VALUE)
}

fn escape(text: &[u8], escapes_first: bool, out: &mut String) {
    for (start, end, letter) in text.char_indices() {
        let is_valid = text[start..end].is_utf8();
        let is_special = letter.is_control() || ESCAPED.contains(letter);
        if !is_valid || is_special || escapes_first && start == 0 {
            for byte in &text[start..end] {
                let _ = write!(out, "%{byte:02X}");
            }
        } else {
            out.push(letter);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn part_names_sort_in_order_at_any_count() {
        assert_eq!(part_stem(7, Some(100_000)), "part-00007");
        assert_eq!(part_stem(7, Some(100_001)), "part-000007");
        for count in [Some(1_000_001), None] {
            let parts = [0, 9, 99_998, 99_999, 100_000, 999_999, 1_000_000];
            assert!(parts.map(|part| part_stem(part, count) + ".gz").is_sorted());
        }
    }
}
