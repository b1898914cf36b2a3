//! `streaming`: takes the arguments of `hadoop jar hadoop-streaming.jar`, and runs the same job.

use std::{
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
};

use clap::Args;
use plimsoll_common::{Error, Result};
use plimsoll_hadoop::{Arguments, StreamingJob};
use plimsoll_taskserver::probe;

use crate::{
    args::{self, JobArgs},
    execute::execute,
};

const HELP: &str = "\
Options:
  -input PATH           Files, folders, globs or URLs; repeatable, and takes comma lists
  -output DIR           Where the parts go; it must not exist
  -mapper COMMAND       A command, run without a shell, or one of Hadoop's classes
  -combiner COMMAND
  -reducer COMMAND      Also NONE, or aggregate
  -numReduceTasks N     The number of parts; 0 skips the sort [default: 1]
  -partitioner CLASS    KeyFieldBasedPartitioner
  -inputformat CLASS    Text-, KeyValueText-, NLine- or FixedLengthInputFormat
  -outputformat CLASS   TextOutputFormat or NullOutputFormat
  -file PATH            Put a file in the programs' folder
  -files PATH[#NAME],...
  -archives PATH[#NAME],...
                        Unpack a .zip, .jar, .tar or .tgz there
  -cmdenv NAME=VALUE    Set a variable for the programs
  -lazyOutput           Write no empty parts
  -D NAME=VALUE         A setting, in any position; also -jobconf
  -conf FILE            Settings from an XML file
  --overwrite           Replace an earlier job's output, once this job has succeeded
  --resume              Keep what an interrupted run of the same command finished
  --fresh               Discard that, and start again
  --replay TASK         Run only this task; a failure prints the command
  --name NAME           Call the job this in `plimsoll jobs` [default: mapreduce.job.name]
  --quiet               Show no progress and no closing summary
  --summary FILE.json   Write the job's outcome, sizes, counters and error here
  --report FILE.html    Write a page about the job
  --status-listen ADDR  Serve a live page while the job runs

The configuration file and PLIMSOLL_MEMORY, PLIMSOLL_CORES, PLIMSOLL_TMPDIR, PLIMSOLL_NODES and
PLIMSOLL_SECRET_FILE say where and within what the job runs.";

const USAGE: &str = "plimsoll streaming -input PATH -output DIR [OPTIONS]";

#[derive(Args)]
#[command(override_usage = USAGE, after_help = HELP, disable_help_flag = true)]
pub struct StreamingArgs {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    words: Vec<OsString>,
}

pub fn run(args: StreamingArgs) -> Result<ExitCode> {
    let arguments = Arguments::parse(&args.words)?;
    if arguments.has("help") || arguments.has("info") || arguments.has("h") {
        writeln!(io::stdout(), "Usage: {USAGE}\n\n{HELP}")?;
        return Ok(ExitCode::SUCCESS);
    }
    for option in ["libjars", "mapdebug", "reducedebug"] {
        if arguments.has(option) {
            tracing::warn!("-{option} has no effect");
        }
    }
    let mut shared: JobArgs = args::from_environment(Vec::new())?;
    (shared.resume, shared.fresh) = (arguments.has("resume"), arguments.has("fresh"));
    if shared.resume && shared.fresh {
        return Err(Error::usage("--resume and --fresh contradict each other"));
    }
    let text =
        |option| Ok::<_, Error>(arguments.one(option)?.map(|it| it.to_string_lossy().into_owned()));
    (shared.replay, shared.status_listen) = (text("replay")?, text("status-listen")?);
    shared.summary = arguments.one("summary")?.map(Into::into);
    shared.report = arguments.one("report")?.map(Into::into);
    (shared.verb, shared.quiet) = (Some("streaming".into()), arguments.has("quiet"));
    let tmpdir =
        shared.shared.tmpdir.clone().unwrap_or_else(|| probe::default_tmpdir().with_file_name(""));
    let job = StreamingJob::new(&arguments, &shared.shared.storage()?, tmpdir)?;
    shared.name = text("name")?.or(Some(job.name().into()));
    execute(job.spec().clone(), &shared)
}
