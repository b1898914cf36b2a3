//! Hadoop Streaming's command line, as raw values. Its long options have one dash, which clap lacks.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
};

use bstr::ByteSlice;
use plimsoll_common::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Nothing,
    One,
    /// Every word up to the next option, as a shell's glob gives them.
    Several,
}

const OPTIONS: &[(&str, Takes)] = &[
    ("input", Takes::Several),
    ("output", Takes::One),
    ("mapper", Takes::One),
    ("combiner", Takes::One),
    ("reducer", Takes::One),
    ("numReduceTasks", Takes::One),
    ("partitioner", Takes::One),
    ("inputformat", Takes::One),
    ("outputformat", Takes::One),
    ("inputreader", Takes::One),
    ("io", Takes::One),
    ("file", Takes::Several),
    ("files", Takes::One),
    ("cacheFile", Takes::One),
    ("archives", Takes::One),
    ("cacheArchive", Takes::One),
    ("cmdenv", Takes::One),
    ("lazyOutput", Takes::Nothing),
    ("D", Takes::One),
    ("jobconf", Takes::One),
    ("conf", Takes::One),
    ("additionalconfspec", Takes::One),
    ("fs", Takes::One),
    ("jt", Takes::One),
    ("libjars", Takes::One),
    ("mapdebug", Takes::One),
    ("reducedebug", Takes::One),
    ("overwrite", Takes::Nothing),
    ("resume", Takes::Nothing),
    ("fresh", Takes::Nothing),
    ("replay", Takes::One),
    ("name", Takes::One),
    ("quiet", Takes::Nothing),
    ("summary", Takes::One),
    ("report", Takes::One),
    ("status-listen", Takes::One),
    ("verbose", Takes::Nothing),
    ("help", Takes::Nothing),
    ("info", Takes::Nothing),
    ("h", Takes::Nothing),
];

/// Options and their values, in the order given.
pub struct Arguments(Vec<(&'static str, OsString)>);

impl Arguments {
    pub fn parse(words: &[OsString]) -> Result<Self> {
        let mut given = Vec::new();
        let mut words = words.iter().peekable();
        while let Some(word) = words.next() {
            let (name, takes) = match word.as_bytes() {
                [b'-', b'D', setting @ ..] if !setting.is_empty() => {
                    given.push(("D", OsStr::from_bytes(setting).into()));
                    continue;
                }
                [b'-', b'-', name @ ..] | [b'-', name @ ..] => find_option(name)?,
                _ => {
                    return Err(Error::usage(format!(
                        "unexpected argument {word:?}; a command with arguments needs quotes"
                    )));
                }
            };
            let value = match takes {
                Takes::Nothing => OsString::new(),
                _ => words.next().cloned().ok_or(Error::usage(format!("-{name} needs a value")))?,
            };
            given.push((name, value));
            let is_value = |word: &&OsString| !word.as_bytes().starts_with(b"-");
            while let Some(more) = words.next_if(|word| takes == Takes::Several && is_value(word)) {
                given.push((name, more.clone()));
            }
        }
        Ok(Self(given))
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &OsStr> {
        debug_assert!(OPTIONS.iter().any(|(known, _)| *known == name));
        self.0.iter().filter(move |(given, _)| *given == name).map(|(_, value)| value.as_os_str())
    }

    pub fn has(&self, name: &'static str) -> bool {
        self.all(name).next().is_some()
    }

    /// The value of an option that cannot mean two things at once.
    pub fn one(&self, name: &'static str) -> Result<Option<&OsStr>> {
        let first = self.all(name).next();
        match self.all(name).find(|value| Some(*value) != first) {
            Some(second) => Err(Error::usage(format!("-{name} is given again, as {second:?}"))),
            None => Ok(first),
        }
    }

    /// The `name=value` pairs of an option.
    pub fn assignments(&self, option: &'static str) -> Result<Vec<(&[u8], &[u8])>> {
        let pairs = self.all(option).map(|text| {
            let pair = text.as_bytes().split_once_str("=").filter(|(name, _)| !name.is_empty());
            pair.ok_or_else(|| Error::usage(format!("-{option} takes name=value, not {text:?}")))
        });
        pairs.collect()
    }
}

fn find_option(name: &[u8]) -> Result<(&'static str, Takes)> {
    let name = name.to_str_lossy();
    if let Some(option) = OPTIONS.iter().find(|(known, _)| *known == name) {
        return Ok(*option);
    }
    let advice = match &*name {
        "memory" | "cores" | "tmpdir" | "nodes" | "config" | "secret-file" => {
            format!("set the variable PLIMSOLL_{}", name.to_uppercase().replace('-', "_"))
        }
        _ => match super::names::nearest(&name, OPTIONS.iter().map(|(known, _)| *known)) {
            Some(known) => format!("did you mean -{known}?"),
            None => "see plimsoll streaming -help".to_string(),
        },
    };
    Err(Error::usage(format!("unknown option -{name}; {advice}")))
}
