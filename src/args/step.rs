//! The settings that a step of any verb has.

use clap::{Args, ValueEnum, value_parser};
use plimsoll_common::{
    config::parse_positive_size,
    step::{Compression, OutputSpec, Parts, Target, Tuning},
};

use super::{output::FolderArgs, records::RecordArgs};

#[derive(Args, Clone, Debug, Default)]
pub struct StepArgs {
    /// Compress the output [default: as the output file's extension says]
    #[arg(long, value_name = "CODEC", help_heading = None)]
    pub compress: Option<Codec>,

    /// Set aside up to N records that cannot be parsed or that kill the mapper [default: 0]
    #[arg(long, value_name = "N", help_heading = None)]
    pub max_bad_records: Option<u64>,

    #[command(flatten)]
    pub folder: FolderArgs,

    #[command(flatten)]
    pub records: RecordArgs,

    #[command(flatten)]
    pub tuning: TuningArgs,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Planning")]
pub struct TuningArgs {
    /// Cut the input into this many splits
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub map_tasks: Option<u32>,

    /// Cut the input into splits of at most this size
    #[arg(long, value_name = "SIZE", value_parser = parse_positive_size)]
    pub split_size: Option<u64>,

    /// The most runs that one Shuffle task merges
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(2..))]
    pub merge_limit: Option<u32>,

    /// The most partition ranges that one Shuffle task writes
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub split_limit: Option<u32>,

    /// Map and sort in separate tasks rather than in one pass
    #[arg(long)]
    pub no_emap: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Codec {
    Gzip,
    Bgzf,
    Zstd,
    Bzip2,
}

impl StepArgs {
    pub fn output(&self, target: Target) -> OutputSpec {
        let compression = self.compress.map(|codec| match codec {
            Codec::Gzip => Compression::Gzip,
            Codec::Bgzf => Compression::Bgzf,
            Codec::Zstd => Compression::Zstd,
            Codec::Bzip2 => Compression::Bzip2,
        });
        let (target, shape) = self.folder.apply(target);
        OutputSpec { target, compression, parts: Parts::All, indexed: false, shape }
    }

    pub(crate) fn splitting_flags(&self) -> [(&str, bool); 2] {
        [
            ("--map-tasks", self.tuning.map_tasks.is_some()),
            ("--split-size", self.tuning.split_size.is_some()),
        ]
    }

    pub(crate) fn sorting_flags(&self) -> [(&str, bool); 3] {
        [
            ("--merge-limit", self.tuning.merge_limit.is_some()),
            ("--split-limit", self.tuning.split_limit.is_some()),
            ("--no-emap", self.tuning.no_emap),
        ]
    }

    pub fn tuning(&self) -> Tuning {
        let TuningArgs { map_tasks, split_size, merge_limit, split_limit, no_emap } = self.tuning;
        Tuning {
            map_tasks,
            split_bytes: split_size,
            merge_limit,
            split_limit,
            no_emap,
            max_bad_records: self.max_bad_records.unwrap_or(0),
            ..Tuning::default()
        }
    }
}
