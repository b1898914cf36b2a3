//! `sort`: the bytes of `LC_ALL=C sort`, and its exit statuses.

mod check;
mod flags;

use std::{num::NonZero, os::unix::ffi::OsStrExt, process::ExitCode, thread};

pub use flags::SortArgs;
use plimsoll_common::{
    Error, Result,
    input::{RecordForm, Splitting},
    job::{JobSpec, Mapper, Partitioning, ProgramSettings, Reducer, ShuffleSpec, Ties, Tuning},
    keys::{Fields, KeySpec, OrderKind, Span},
    size::KIB,
};
use plimsoll_taskserver::probe::Probe;

use self::flags::BufferSize;
use crate::{args::unescape, execute::execute};

/// `sort` also raises a buffer size that would only make a flood of tiny runs.
const MIN_SORT_BYTES: u64 = 512 * KIB;

pub fn run(mut args: SortArgs) -> Result<ExitCode> {
    args.refused.check()?;
    let shared = &mut args.job.shared;
    shared.tmpdir = args.temporary_directory.first().cloned().or(shared.tmpdir.take());
    if let (Some(most), None) = (args.parallel, shared.cores) {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        shared.cores = Some(most.min(cores as u32));
    }
    let spec = job(&args)?;
    match args.check() {
        Some(report) => check::run(spec, report, &args.job),
        None => execute(spec, &args.job),
    }
}

fn job(args: &SortArgs) -> Result<JobSpec> {
    let mut input = args.job.input(&args.inputs)?;
    if args.zero_terminated {
        input.form = RecordForm::Delimited(vec![0]);
    }
    if args.merge {
        // Where a record that is out of order lands depends on all of its file before it.
        input.splitting = Splitting::WholeFiles;
    }
    let separators: Vec<_> = args.field_separator.iter().map(unescape).collect();
    let separator = only("-t", &separators)?;
    let fields = separator.cloned().map_or(Fields::Blanks, Fields::Separator);
    let global = args.order.flags()?;
    let keys: Vec<_> = args.keys.iter().map(|key| key.as_bytes()).collect();
    let keys = KeySpec::parse(fields, &keys, global)?;
    let ties = match global.ordering.reverse {
        _ if args.stable || args.unique => Ties::InputOrder,
        true => Ties::ReversedBytes,
        false => Ties::Bytes,
    };
    let bytes = |size: &BufferSize| match *size {
        BufferSize::Bytes(bytes) => bytes,
        BufferSize::Percent(share) => {
            let memory = Probe::new(args.job.shared.overrides()).machine().memory;
            (memory.total_bytes / 100).saturating_mul(share)
        }
    };
    let sort_bytes = args.buffer_size.iter().map(|size| bytes(size).max(MIN_SORT_BYTES)).max();
    let mut spec = JobSpec {
        input,
        mapper: Mapper::Identity,
        shuffle: Some(ShuffleSpec {
            keys,
            ties,
            partitioning: Partitioning { partitions: None, key: None, total_order: true },
            combiner: None,
            reducer: if args.unique { Reducer::First } else { Reducer::Identity },
            presorted: args.merge,
        }),
        output: args.job.stream_output(only("-o", &args.output)?),
        programs: ProgramSettings::default(),
        tuning: Tuning { sort_bytes, ..args.job.tuning() },
        hadoop: None,
    };
    args.job.records.apply(&mut spec, separator.map(Vec::as_slice), !args.keys.is_empty())?;
    if let Some(shuffle) = spec.shuffle.as_mut().filter(|shuffle| sees_every_byte(&shuffle.keys)) {
        shuffle.ties = Ties::InputOrder;
    }
    Ok(spec)
}

/// Whether equal keys mean equal records, which leaves the last resort nothing to decide.
fn sees_every_byte(spec: &KeySpec) -> bool {
    !matches!(spec.fields, Fields::Csv(_))
        && spec.keys.iter().any(|key| {
            let is_exact = key.ordering.kind == OrderKind::Bytes && !key.ordering.fold_case;
            is_exact && key.span == Span::default() && key.name.is_none()
        })
}

/// A flag may be repeated, but only with the same value.
fn only<'a, T: PartialEq>(flag: &str, values: &'a [T]) -> Result<Option<&'a T>> {
    match values.windows(2).all(|pair| pair[0] == pair[1]) {
        true => Ok(values.first()),
        false => Err(Error::usage(format_args!("{flag} is given twice, with different values"))),
    }
}
