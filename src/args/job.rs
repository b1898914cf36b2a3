//! The settings of a whole job: where it runs, how it is watched, and how it resumes.

use std::{os::unix::fs::FileTypeExt, path::PathBuf, time::Duration};

use clap::Args;
use plimsoll_common::{location::Location, pipeline::Pipeline};

use super::{
    environment::is_in_environment,
    shared::{NodeArgs, SharedArgs},
    unused::warn_unused,
    values::duration,
};

#[derive(Args, Clone, Debug)]
pub struct JobArgs {
    /// The verb that these settings were given to.
    #[arg(skip)]
    pub verb: Option<String>,

    /// Call the job this in `plimsoll jobs` and on the live page [default: the verb]
    #[arg(long, value_name = "NAME", help_heading = "Watching")]
    pub name: Option<String>,

    /// Show no progress and no closing summary; warnings and errors still appear
    #[arg(long, help_heading = "Watching")]
    pub quiet: bool,

    /// Write the job's outcome, sizes, counters and error here, however it ends
    #[arg(long, value_name = "FILE.json", help_heading = "Watching")]
    pub summary: Option<PathBuf>,

    /// Write a page about the job, however it ends: failures, timeline, memory, keys and advice
    #[arg(long, value_name = "FILE.html", help_heading = "Watching")]
    pub report: Option<PathBuf>,

    /// List the records that --max-bad-records sets aside here, each with its file, line and cause
    #[arg(long, value_name = "FILE", help_heading = "Watching")]
    pub rejects: Option<PathBuf>,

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
    pub shared: SharedArgs,
}

impl JobArgs {
    /// Names the flags that this job has no use for.
    pub fn warn_about_unused(&self, pipeline: &Pipeline, is_local: bool) {
        let mut inputs = pipeline.steps().flat_map(|(_, step)| &step.spec.input.locations);
        if self.resume && inputs.any(is_pipe) {
            warn_unused(&[("--resume", true)], "a job that reads a pipe always starts afresh");
        }
        if pipeline.steps().all(|(_, step)| step.spec.tuning.max_bad_records == 0) {
            let rejects = [("--rejects", self.rejects.is_some())];
            warn_unused(&rejects, "without --max-bad-records, a bad record fails the job");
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

    /// Names the flags that only a running job has a use for.
    pub fn warn_that_no_job_runs(&self, reason: &str) {
        let flags = [
            ("--nodes", self.nodes.is_given()),
            ("--slurm", self.slurm && !is_in_environment("PLIMSOLL_SLURM")),
            ("--work-dir", self.work_dir.is_some()),
            ("--name", self.name.is_some()),
            ("--resume", self.resume),
            ("--fresh", self.fresh),
            ("--rejects", self.rejects.is_some()),
            ("--replay", self.replay.is_some()),
        ];
        warn_unused(&flags, reason);
        warn_unused(&self.watching_flags(), reason);
        warn_unused(&self.cluster_flags(), reason);
    }

    pub fn watching_flags(&self) -> [(&str, bool); 3] {
        [
            ("--report", self.report.is_some()),
            ("--summary", self.summary.is_some()),
            ("--status-listen", self.status_listen.is_some()),
        ]
    }

    fn cluster_flags(&self) -> [(&str, bool); 2] {
        let has_timeout =
            self.node_timeout.is_some() && !is_in_environment("PLIMSOLL_NODE_TIMEOUT");
        let has_secret =
            self.shared.secret_file.is_some() && !is_in_environment("PLIMSOLL_SECRET_FILE");
        [("--node-timeout", has_timeout), ("--secret-file", has_secret)]
    }
}

fn is_pipe(location: &Location) -> bool {
    location.is_stdin() || location.as_path().metadata().is_ok_and(|it| it.file_type().is_fifo())
}
