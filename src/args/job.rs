//! The flags of `run`, `sort` and `count` alike.

use std::{ffi::OsString, os::unix::fs::FileTypeExt, path::PathBuf, time::Duration};

use clap::{Args, ValueEnum, value_parser};
use plimsoll_common::{
    Result,
    config::parse_positive_size,
    input::{InputSpec, Splitting},
    location::Location,
    step::{Compression, OutputSpec, Parts, StepSpec, Target, Tuning},
};

use super::{NodeArgs, SharedArgs, duration, is_in_environment, records::RecordArgs, warn_unused};

#[derive(Args, Clone, Debug)]
pub struct JobArgs {
    /// Compress the output [default: as the output file's extension says]
    #[arg(long, value_name = "CODEC", help_heading = None)]
    compress: Option<Codec>,

    /// Write a page about the job: its timeline, memory, partitions, and advice
    #[arg(long, value_name = "FILE.html", help_heading = "Watching")]
    pub report: Option<PathBuf>,

    /// Serve a live page, status and metrics at this address while the job runs
    #[arg(long, value_name = "ADDR", help_heading = "Watching")]
    pub status_listen: Option<String>,

    #[command(flatten)]
    pub nodes: NodeArgs,

    /// Start a task server on each node of this Slurm allocation, for as long as the job runs
    #[arg(long, env = "PLIMSOLL_SLURM", conflicts_with = "nodes", help_heading = "Cluster")]
    #[arg(value_parser = clap::builder::FalseyValueParser::new())]
    pub slurm: bool,

    /// Count a node as lost when it has been silent this long [default: 15s]
    #[arg(long, value_name = "DURATION", env = "PLIMSOLL_NODE_TIMEOUT", value_parser = duration)]
    #[arg(help_heading = "Cluster")]
    pub node_timeout: Option<Duration>,

    /// Keep the job's journal and finished work here, so that other nodes can resume it
    #[arg(long, value_name = "DIR", help_heading = "Resuming")]
    pub work_dir: Option<PathBuf>,

    /// Keep what an interrupted run of the same command finished
    #[arg(long, help_heading = "Resuming")]
    pub resume: bool,

    /// Discard what an interrupted run finished, and start again
    #[arg(long, conflicts_with = "resume", help_heading = "Resuming")]
    pub fresh: bool,

    /// Run only this task, here and with its output on the terminal; a failure prints the command
    #[arg(long, value_name = "TASK", help_heading = "Resuming")]
    pub replay: Option<String>,

    #[command(flatten)]
    pub records: RecordArgs,

    #[command(flatten)]
    tuning: TuningArgs,

    #[command(flatten)]
    pub shared: SharedArgs,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Planning")]
struct TuningArgs {
    /// Cut the input into this many splits
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    map_tasks: Option<u32>,

    /// Cut the input into splits of at most this size
    #[arg(long, value_name = "SIZE", value_parser = parse_positive_size)]
    split_size: Option<u64>,

    /// The most runs that one Shuffle task merges
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(2..))]
    merge_limit: Option<u32>,

    /// The most partition ranges that one Shuffle task writes
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    split_limit: Option<u32>,

    /// Map and sort in separate tasks rather than in one pass
    #[arg(long)]
    no_emap: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Codec {
    Gzip,
    Bgzf,
    Zstd,
    Bzip2,
}

impl JobArgs {
    /// No names mean standard input.
    pub fn input(&self, names: &[OsString]) -> Result<InputSpec> {
        let locations = match names {
            [] => vec![Location::stdin()],
            names => names.iter().map(Location::from).collect(),
        };
        Ok(InputSpec { locations, ..InputSpec::default() })
    }

    pub fn output(&self, target: Target) -> OutputSpec {
        let compression = self.compress.map(|codec| match codec {
            Codec::Gzip => Compression::Gzip,
            Codec::Bgzf => Compression::Bgzf,
            Codec::Zstd => Compression::Zstd,
            Codec::Bzip2 => Compression::Bzip2,
        });
        OutputSpec { target, compression, parts: Parts::All, indexed: false }
    }

    /// One stream: to the file of `-o`, or else to standard output.
    pub fn stream_output(&self, file: Option<&OsString>) -> OutputSpec {
        self.output(file.map_or(Target::Stdout, |file| Target::File(file.into())))
    }

    /// Names the flags that this job has no use for.
    pub fn warn_about_unused(&self, spec: &StepSpec, is_local: bool) {
        if spec.shuffle.is_none() {
            warn_unused(&self.sorting_flags(), "a job without a reducer is not sorted");
        }
        if spec.input.splitting == Splitting::WholeFiles {
            warn_unused(&self.splitting_flags(), "each file is one split");
        }
        if self.resume && spec.input.locations.iter().any(is_pipe) {
            self.warn_that_pipes_cannot_resume();
        }
        // A replay repeats the whole command of a job, but runs here.
        if is_local && self.replay.is_none() {
            warn_unused(&self.cluster_flags(), "the job runs on this machine alone");
        }
        if !is_local && !self.slurm {
            let is_given = self.shared.cores.is_some() && !is_in_environment("PLIMSOLL_CORES");
            warn_unused(&[("--cores", is_given)], "each task server has its own count");
        }
    }

    pub fn warn_that_pipes_cannot_resume(&self) {
        warn_unused(&[("--resume", self.resume)], "a job that reads a pipe always starts afresh");
    }

    /// Names the flags that only a running job has a use for.
    pub fn warn_that_no_job_runs(&self, reason: &str) {
        let flags = [
            ("--compress", self.compress.is_some()),
            ("--nodes", self.nodes.is_given()),
            ("--slurm", self.slurm && !is_in_environment("PLIMSOLL_SLURM")),
            ("--work-dir", self.work_dir.is_some()),
            ("--resume", self.resume),
            ("--fresh", self.fresh),
            ("--replay", self.replay.is_some()),
        ];
        warn_unused(&flags, reason);
        warn_unused(&self.watching_flags(), reason);
        warn_unused(&self.cluster_flags(), reason);
        warn_unused(&self.splitting_flags(), reason);
        warn_unused(&self.sorting_flags(), reason);
    }

    pub fn watching_flags(&self) -> [(&str, bool); 2] {
        [("--report", self.report.is_some()), ("--status-listen", self.status_listen.is_some())]
    }

    fn cluster_flags(&self) -> [(&str, bool); 2] {
        let has_timeout =
            self.node_timeout.is_some() && !is_in_environment("PLIMSOLL_NODE_TIMEOUT");
        let has_secret =
            self.shared.secret_file.is_some() && !is_in_environment("PLIMSOLL_SECRET_FILE");
        [("--node-timeout", has_timeout), ("--secret-file", has_secret)]
    }

    fn splitting_flags(&self) -> [(&str, bool); 2] {
        [
            ("--map-tasks", self.tuning.map_tasks.is_some()),
            ("--split-size", self.tuning.split_size.is_some()),
        ]
    }

    fn sorting_flags(&self) -> [(&str, bool); 3] {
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
            ..Tuning::default()
        }
    }
}

fn is_pipe(location: &Location) -> bool {
    location.is_stdin() || location.as_path().metadata().is_ok_and(|it| it.file_type().is_fifo())
}
