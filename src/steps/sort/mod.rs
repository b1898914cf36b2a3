//! `sort`: the bytes of `LC_ALL=C sort`.

mod flags;

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
};

pub use flags::{BufferSize, CheckReport, OrderArgs, Sort};
use plimsoll_common::{
    Context, Error, Result,
    input::{RecordForm, Splitting},
    keys::{Fields, KeySpec, Ordering, Salt, Span},
    pipeline::Step,
    size::KIB,
    step::{Mapper, Partitioning, ProgramSettings, Reducer, ShuffleSpec, StepSpec, Ties, Tuning},
};
use plimsoll_taskserver::probe::{Overrides, Probe};

use super::verb::{Place, Verb};
use crate::args::unescape;

/// `sort` also raises a buffer size that would only make a flood of tiny runs.
const MIN_SORT_BYTES: u64 = 512 * KIB;

impl Verb for Sort {
    const NAME: &str = "sort";
    const ABOUT: &str = "Sort records, with the flags and the output of `LC_ALL=C sort`";
    const COMMAND_ONLY: &[&str] = &["check", "help", "parallel", "temporary-directory"];

    fn steps(&self, place: &Place) -> Result<Vec<Step>> {
        if self.debug {
            return Err(Error::usage("GNU sort's --debug is not supported"));
        }
        only("--compress-program", &self.compress_program)?;
        Ok(vec![place.step(spec(self, place)?, &self.step)])
    }
}

fn spec(args: &Sort, place: &Place) -> Result<StepSpec> {
    // As in GNU's, the last one counts.
    let mut input = match args.files0_from.last() {
        Some(list) => {
            let names = read_names(list).context(|| format!("--files0-from {}", list.display()))?;
            place.input(&names)
        }
        None => place.input(&args.inputs),
    };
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
            let memory =
                Probe::new(Overrides { memory: place.memory, cores: None }).machine().memory;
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
        output: args.step.output(place.stream(only("-o", &args.output)?)),
        programs: ProgramSettings::default(),
        tuning: Tuning { sort_bytes, ..args.step.tuning() },
        hadoop: None,
    };
    args.step.records.apply(&mut spec, separator.map(Vec::as_slice), !args.keys.is_empty())?;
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
    !matches!(spec.fields, Fields::Csv(_) | Fields::Json)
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
