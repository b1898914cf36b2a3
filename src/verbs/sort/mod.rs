//! `sort`: the bytes of `LC_ALL=C sort`, and its exit statuses.

mod check;
mod flags;
mod pipes;

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Read},
    num::NonZero,
    os::unix::ffi::OsStrExt,
    path::Path,
    process::ExitCode,
    thread,
};

pub use flags::SortArgs;
use plimsoll_common::{
    Context, Error, Result,
    input::{RecordForm, Splitting},
    keys::{Fields, KeySpec, Ordering, Salt, Span},
    size::KIB,
    step::{Mapper, Partitioning, ProgramSettings, Reducer, ShuffleSpec, StepSpec, Ties, Tuning},
};
use plimsoll_taskserver::probe::Probe;

use self::{flags::BufferSize, pipes::SavedPipes};
use crate::{
    args::{is_in_environment, unescape, warn_unused},
    execute::{self, execute},
};

/// `sort` also raises a buffer size that would only make a flood of tiny runs.
const MIN_SORT_BYTES: u64 = 512 * KIB;

pub fn run(mut args: SortArgs) -> Result<ExitCode> {
    if args.debug {
        return Err(Error::usage("GNU sort's --debug is not supported"));
    }
    only("--compress-program", &args.compress_program)?;
    // As in GNU's, the last one counts.
    if let Some(list) = args.files0_from.last() {
        args.inputs = read_names(list).context(|| format!("--files0-from {}", list.display()))?;
    }
    apply_machine_flags(&mut args)?;
    let spec = job(&args)?;
    match args.check() {
        Some(report) => {
            args.job.warn_that_no_job_runs("-c reads one input here, and writes nothing");
            check::run(spec, report, &args.job)
        }
        None if args.merge => merge(spec, &args),
        None => execute(spec, &args.job),
    }
}

/// Turns `-T` and `--parallel` into `--tmpdir` and `--cores`.
fn apply_machine_flags(args: &mut SortArgs) -> Result<()> {
    let shared = &mut args.job.shared;
    if let [first, others @ ..] = &args.temporary_directory[..] {
        let replaced = shared.tmpdir.replace(first.clone());
        if replaced.is_some_and(|other| other != *first) && !is_in_environment("PLIMSOLL_TMPDIR") {
            return Err(Error::usage("-T and --tmpdir are one setting, with different values"));
        }
        let has_others = others.iter().any(|other| other != first);
        warn_unused(&[("a second -T", has_others)], "only the first folder is used");
    }
    // As in GNU's, the last one counts.
    if let Some(&most) = args.parallel.last() {
        let available = thread::available_parallelism().map_or(1, NonZero::get) as u32;
        shared.cores = Some(most.min(shared.cores.unwrap_or(available)));
    }
    Ok(())
}

fn merge(mut spec: StepSpec, args: &SortArgs) -> Result<ExitCode> {
    // A pipe can be read only once, so mistakes are looked for first.
    execute::settle_outputs(&mut spec, &args.job)?;
    match SavedPipes::save(&mut spec.input, &args.job.shared)? {
        Some(pipes) => {
            args.job.warn_that_pipes_cannot_resume();
            execute(spec, &args.job).map_err(|error| pipes.restore_names(error))
        }
        None => execute(spec, &args.job),
    }
}

fn job(args: &SortArgs) -> Result<StepSpec> {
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
    let mut keys = KeySpec::parse(fields, &keys, global)?;
    if let Some(path) = only("--random-source", &args.random_source)?
        && keys.has_random_order()
    {
        let salt = read_salt(path).context(|| format!("--random-source {}", path.display()))?;
        keys.set_default_salt(salt);
    }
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
    let mut spec = StepSpec {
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

/// The names in `list`, each ended by NUL.
fn read_names(list: &OsStr) -> Result<Vec<OsString>> {
    let mut bytes = Vec::new();
    if list == "-" {
        io::stdin().read_to_end(&mut bytes)?;
    } else {
        bytes = fs::read(list)?;
    }
    if bytes.is_empty() {
        return Err(Error::usage("it names no input"));
    }
    let mut names = Vec::new();
    for name in bytes.strip_suffix(b"\0").unwrap_or(&bytes).split(|&byte| byte == 0) {
        let number = names.len() + 1;
        match name {
            b"" => return Err(Error::usage(format_args!("name {number} is empty"))),
            b"-" => return Err(Error::usage(format_args!("name {number} is -; write ./-"))),
            _ => names.push(OsStr::from_bytes(name).to_owned()),
        }
    }
    Ok(names)
}

fn read_salt(path: &Path) -> Result<Salt> {
    let mut bytes = Vec::new();
    File::open(path)?.take(size_of::<Salt>() as u64).read_to_end(&mut bytes)?;
    bytes.try_into().map_err(|_| Error::usage("it holds fewer than 16 bytes"))
}

/// Whether equal keys mean equal records, which leaves the last resort nothing to decide.
fn sees_every_byte(spec: &KeySpec) -> bool {
    !matches!(spec.fields, Fields::Csv(_))
        && spec.keys.iter().any(|key| {
            let is_exact = Ordering { reverse: false, ..key.ordering } == Ordering::default();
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
