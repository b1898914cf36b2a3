//! `count`: each key and its total, in key order.

use std::{ffi::OsString, os::unix::ffi::OsStrExt, process::ExitCode};

use clap::Args;
use plimsoll_common::{
    Context, Result,
    keys::KeySpec,
    step::{
        Aggregate, Mapper, Partitioning, ProgramSettings, Reducer, ShuffleSpec, StepSpec, Ties,
    },
};

use crate::{
    args::{JobArgs, KeyArgs, warn_of_unused_separator},
    execute::execute,
};

#[derive(Args)]
pub struct CountArgs {
    /// Files, folders, globs or URLs [default: standard input]
    #[arg(value_name = "INPUT")]
    inputs: Vec<OsString>,

    /// Count words rather than records
    #[arg(long, conflicts_with_all = ["keys", "field_separator", "sum"])]
    words: bool,

    #[command(flatten)]
    keys: KeyArgs,

    /// Total this field exactly, rather than count
    #[arg(long, value_name = "FIELD")]
    sum: Option<OsString>,

    /// Write to this file, which appears only when complete
    #[arg(short, long, value_name = "FILE")]
    output: Option<OsString>,

    #[command(flatten)]
    job: JobArgs,
}

pub fn run(args: CountArgs) -> Result<ExitCode> {
    let fields = args.keys.fields();
    let keys = KeyArgs::parse(&fields, &args.keys.keys)?.unwrap_or_else(KeySpec::whole_record);
    let aggregate = match &args.sum {
        Some(field) => {
            Aggregate::Sum(KeySpec::parse_field(fields, field.as_bytes()).context(|| "--sum")?)
        }
        None => Aggregate::Count,
    };
    let spec = StepSpec {
        input: args.job.input(&args.inputs)?,
        mapper: if args.words { Mapper::Words } else { Mapper::Identity },
        shuffle: Some(ShuffleSpec {
            keys,
            ties: Ties::InputOrder,
            partitioning: Partitioning { partitions: None, key: None, total_order: true },
            combiner: None,
            reducer: Reducer::Aggregate(aggregate),
            presorted: false,
        }),
        output: args.job.stream_output(args.output.as_ref()),
        programs: ProgramSettings::default(),
        tuning: args.job.tuning(),
        hadoop: None,
    };
    let spec = args.keys.with_record_form(spec, &args.job)?;
    if args.keys.keys.is_empty() && args.sum.is_none() {
        warn_of_unused_separator(&args.keys, &spec, "without -k the whole record is the key");
    }
    execute(spec, &args.job)
}
