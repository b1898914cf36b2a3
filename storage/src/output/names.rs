//! The names of an output's files: as tasks give them, in the staging, and once published.

use std::collections::BTreeMap;

use plimsoll_common::{
    Error, Result,
    files::{parse_slice_name, part_stem},
    ids::AttemptId,
};
use xxhash_rust::xxh3::xxh3_128;

/// Whether this is a `NAME=value` folder.
pub(super) fn is_value_folder(name: &[u8]) -> bool {
    name.contains(&b'=') && !name.starts_with(b".")
}

pub(super) fn split_folder(name: &str) -> (Option<&str>, &str) {
    match name.split_once('/') {
        Some((folder, file)) => (Some(folder), file),
        None => (None, name),
    }
}

/// Names come over the wire, and must not lead out of the folder.
pub(super) fn check_name(name: &str) -> Result<()> {
    let (folder, file) = split_folder(name);
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if folder.is_none_or(|folder| is_value_folder(folder.as_bytes()))
        && file.starts_with(|first: char| first.is_ascii_alphanumeric())
        && file.bytes().all(plain)
    {
        return Ok(());
    }
    Err(Error::usage(format_args!("{name:?} cannot be the name of a part")))
}

/// The staging is flat, and a folder's name may be too long to be part of a file's.
pub(super) fn staged_name(attempt: AttemptId, name: &str) -> String {
    match split_folder(name) {
        (Some(folder), file) => format!("{attempt}-{:032x}-{file}", xxh3_128(folder.as_bytes())),
        (None, _) => format!("{attempt}-{name}"),
    }
}

/// The name of each file, with the slices in each folder numbered in order from 0.
pub(super) fn consecutive_names(parts: &[(AttemptId, String)]) -> Vec<String> {
    let mut names: Vec<_> = parts.iter().map(|(_, name)| name.clone()).collect();
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for (position, (_, name)) in parts.iter().enumerate() {
        let (folder, file) = split_folder(name);
        if let Some((part, suffix)) = parse_slice_name(file) {
            folders.entry(folder).or_default().push((part, file, suffix, position));
        }
    }
    for (folder, mut slices) in folders {
        slices.sort_unstable();
        let count = Some(slices.len() as u32);
        let prefix = folder.map(|folder| format!("{folder}/")).unwrap_or_default();
        for (number, (_, _, suffix, position)) in (0..).zip(slices) {
            names[position] = format!("{prefix}{}{suffix}", part_stem(number, count));
        }
    }
    names
}
