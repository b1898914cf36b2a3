//! GNU sort's flags.

use std::{ffi::OsString, path::PathBuf};

use clap::{ArgAction, Args, ValueEnum, value_parser};
use plimsoll_common::{Result, keys::KeyFlags};

use crate::args::StepArgs;

#[derive(Args, Clone, Debug, Default)]
#[command(disable_help_flag = true, infer_long_args = true)]
pub struct Sort {
    /// Files, folders, globs or URLs [default: standard input]
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<OsString>,

    /// Order by F[.C][FLAGS][,F[.C][FLAGS]], or by a header's NAME[:FLAGS]; repeatable
    #[arg(short, long = "key", value_name = "KEY")]
    pub keys: Vec<OsString>,

    /// Read the inputs' names from FILE, each ended by NUL; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "inputs")]
    pub files0_from: Vec<OsString>,

    /// Cut fields at SEP rather than before each run of blanks
    #[arg(short = 't', long, value_name = "SEP", allow_hyphen_values = true)]
    pub field_separator: Vec<OsString>,

    #[command(flatten)]
    pub order: OrderArgs,

    /// Let the first 16 bytes of FILE decide the order of -R
    #[arg(long, value_name = "FILE")]
    pub random_source: Vec<PathBuf>,

    /// Keep records with equal keys in input order
    #[arg(short, long)]
    pub stable: bool,

    /// Write only the first record of each key
    #[arg(short, long)]
    pub unique: bool,

    /// Records end in NUL rather than in a line feed
    #[arg(short, long)]
    pub zero_terminated: bool,

    /// Merge files that are sorted already
    #[arg(short, long)]
    pub merge: bool,

    /// Check the order rather than sort; the first disorder is named, and the status is 1
    #[arg(short = 'c', group = "checking")]
    pub check_aloud: bool,

    /// Check the order and print nothing
    #[arg(short = 'C', group = "checking")]
    pub check_quietly: bool,

    /// The same as -c or -C
    #[arg(long, value_name = "HOW", group = "checking", require_equals = true)]
    #[arg(num_args = 0..=1, default_missing_value = "diagnose-first")]
    pub check: Option<CheckReport>,

    /// Write to this file, which may be an input, and is replaced only when complete
    #[arg(short, long, value_name = "FILE", conflicts_with = "checking")]
    // GNU's abbreviations, which other flags begin with too.
    #[arg(aliases = ["o", "ou", "out", "outp", "outpu"])]
    pub output: Vec<OsString>,

    /// The most that one sort buffer holds: KiB, or with a unit b, K, M, G, T or %
    #[arg(short = 'S', long, value_name = "SIZE", value_parser = BufferSize::parse)]
    pub buffer_size: Vec<BufferSize>,

    /// The same as --tmpdir
    #[arg(short = 'T', long, value_name = "DIR")]
    pub temporary_directory: Vec<PathBuf>,

    /// Use no more than this many cores
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    #[arg(aliases = ["p", "pa", "par"])]
    pub parallel: Vec<u32>,

    /// Accepted for GNU sort's sake; --merge-limit bounds a merge
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(2..))]
    pub batch_size: Vec<u64>,

    /// Accepted for GNU sort's sake; the program is not run
    #[arg(long, value_name = "PROGRAM")]
    pub compress_program: Vec<OsString>,

    #[arg(long, hide = true)]
    pub debug: bool,

    /// Print help
    #[arg(long, action = ArgAction::Help)]
    pub help: Option<bool>,

    #[command(flatten)]
    pub step: StepArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum CheckReport {
    DiagnoseFirst,
    #[value(alias = "silent")]
    Quiet,
}

impl Sort {
    pub fn check(&self) -> Option<CheckReport> {
        let quietly = self.check_quietly.then_some(CheckReport::Quiet);
        self.check.or(quietly).or(self.check_aloud.then_some(CheckReport::DiagnoseFirst))
    }
}

/// These apply to each key that has no flags of its own.
#[derive(Args, Clone, Debug, Default)]
pub struct OrderArgs {
    /// Compare decimal numbers of any length
    #[arg(short, long)]
    pub numeric_sort: bool,

    /// Compare floating-point numbers, such as 1e-9 and inf
    #[arg(short, long)]
    pub general_numeric_sort: bool,

    /// Compare sizes, such as 2K and 1G
    #[arg(short, long)]
    pub human_numeric_sort: bool,

    /// Compare the numbers within text, as in versions
    #[arg(short = 'V', long)]
    pub version_sort: bool,

    /// Compare months: anything else, then JAN to DEC
    #[arg(short = 'M', long)]
    pub month_sort: bool,

    /// Shuffle, and keep equal keys together
    #[arg(short = 'R', long)]
    pub random_sort: bool,

    /// The same as -n, -g, -h, -M, -R or -V
    #[arg(long, value_name = "WORD")]
    #[arg(value_parser = ["numeric", "general-numeric", "human-numeric", "month", "random", "version"])]
    pub sort: Vec<String>,

    /// Compare only ASCII letters, digits and blanks
    #[arg(short, long)]
    pub dictionary_order: bool,

    /// Compare only printable ASCII
    #[arg(short, long)]
    pub ignore_nonprinting: bool,

    /// Take ASCII's lower case for upper case
    #[arg(short = 'f', long)]
    pub ignore_case: bool,

    /// Skip the blanks that a key starts with
    #[arg(short = 'b', long)]
    pub ignore_leading_blanks: bool,

    /// Reverse the order
    #[arg(short, long)]
    pub reverse: bool,
}

impl OrderArgs {
    pub fn flags(&self) -> Result<KeyFlags> {
        let named = |word| self.sort.iter().any(|given| given == word);
        let letters = [
            (self.numeric_sort || named("numeric"), 'n'),
            (self.general_numeric_sort || named("general-numeric"), 'g'),
            (self.human_numeric_sort || named("human-numeric"), 'h'),
            (self.version_sort || named("version"), 'V'),
            (self.month_sort || named("month"), 'M'),
            (self.random_sort || named("random"), 'R'),
            (self.dictionary_order, 'd'),
            (self.ignore_nonprinting, 'i'),
            (self.ignore_case, 'f'),
            (self.ignore_leading_blanks, 'b'),
            (self.reverse, 'r'),
        ];
        letters.iter().filter_map(|(set, letter)| set.then_some(letter)).collect::<String>().parse()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BufferSize {
    Bytes(u64),
    Percent(u64),
}

impl BufferSize {
    fn parse(text: &str) -> Result<Self> {
        match (text.strip_suffix('%').map(str::parse), text.parse::<u64>()) {
            (Some(Ok(share)), _) => Ok(Self::Percent(share)),
            (_, Ok(kibibytes)) => Ok(Self::Bytes(kibibytes.saturating_mul(1024))),
            _ => plimsoll_common::size::parse_size(text).map(Self::Bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::BufferSize::{self, Bytes, Percent};

    #[test]
    fn a_bare_buffer_size_is_in_kibibytes() {
        let sizes = ["3", "3b", "3k", "3M", "3%"].map(|text| BufferSize::parse(text).unwrap());
        assert_eq!(sizes, [Bytes(3 << 10), Bytes(3), Bytes(3 << 10), Bytes(3 << 20), Percent(3)]);
    }
}
