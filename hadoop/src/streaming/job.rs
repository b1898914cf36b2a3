//! Translates a Hadoop Streaming job into the one description that every verb writes.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    time::Duration,
};

use bstr::ByteSlice;
use plimsoll_common::{
    Context, Error, Result,
    input::RecordForm,
    keys::KeySpec,
    location::Location,
    step::{
        Compression, Mapper, OutputSpec, Partitioning, Parts, ProgramSettings, Reducer,
        ShippedFile, ShuffleSpec, StepSpec, Target, Ties, Tuning,
    },
};

use super::{
    arguments::Arguments,
    classes::{self, BuiltIn, Classes, InputFormat},
    command::Stage,
    input::Input,
    names::{self, Names},
    pairs,
    settings::Settings,
};

const HADOOP_ATTEMPTS: u32 = 4;
/// The one death by a signal that `ok_exit` can accept.
const KILLED_BY_SIGPIPE: i32 = 141;

pub fn translate(
    arguments: &Arguments,
    settings: &Settings,
    files: &[ShippedFile],
) -> Result<StepSpec> {
    refuse_what_needs_java(arguments, settings)?;
    let stage = |option, setting, classes| {
        let text = arguments.one(option)?.or(settings.get(setting).map(OsStr::from_bytes));
        Stage::read(text, classes, files).context(|| format!("-{option}"))
    };
    let mapper = stage("mapper", names::MAPPER_CLASS, &classes::MAPPERS)?;
    let partitions = settings.number(names::REDUCES, 0)?.unwrap_or(1);
    let reducer = match arguments.one("reducer")? {
        _ if partitions == 0 => Stage::Class(BuiltIn::Identity),
        Some(text) if text.eq_ignore_ascii_case("aggregate") => Stage::Class(BuiltIn::Aggregate),
        _ => stage("reducer", names::REDUCER_CLASS, &classes::REDUCERS)?,
    };
    // `aggregate` brings a combiner of its own, which takes the place of the job's.
    let combiner = if partitions == 0 || reducer == Stage::Class(BuiltIn::Aggregate) {
        None
    } else {
        stage("combiner", names::COMBINER_CLASS, &classes::COMBINERS)?.program()
    };
    let format =
        class(arguments, "inputformat", &classes::INPUT_FORMATS)?.unwrap_or(InputFormat::Text);
    let input = Input::new(locations(arguments, "input", settings)?, format, &mapper, settings)?;
    if combiner.is_some() && mapper.program().is_none() && input.spec.form != RecordForm::Lines {
        return Err(Error::usage(
            "-combiner reads lines, so with a record delimiter it needs a command as -mapper",
        ));
    }
    let mut hadoop = pairs::describe(settings, &input, &mapper, &reducer)?;
    hadoop.map_env = side_variables(arguments, settings, names::MAP_ENV)?;
    hadoop.reduce_env = side_variables(arguments, settings, names::REDUCE_ENV)?;
    let shuffle = (partitions > 0).then(|| ShuffleSpec {
        keys: KeySpec::whole_record(),
        ties: Ties::InputOrder,
        partitioning: Partitioning { partitions: Some(partitions), key: None, total_order: false },
        combiner,
        reducer: reducer.program().map_or(Reducer::Identity, Reducer::Program),
        presorted: false,
    });
    Ok(StepSpec {
        input: input.spec,
        mapper: mapper.program().map_or(Mapper::Identity, Mapper::Program),
        shuffle,
        output: output(arguments, settings)?,
        programs: programs(arguments, settings, files)?,
        tuning: Tuning {
            maps_per_node: settings.number(names::MAPS_PER_NODE, 1)?,
            ..Tuning::default()
        },
        hadoop: Some(Box::new(hadoop)),
    })
}

fn refuse_what_needs_java(arguments: &Arguments, settings: &Settings) -> Result<()> {
    let text_only = |io: &str| {
        if io.eq_ignore_ascii_case("text") {
            Ok(())
        } else {
            Err(Error::usage(format_args!("{io} is not supported: programs exchange text")))
        }
    };
    arguments.all("io").try_for_each(|io| text_only(&io.to_string_lossy())).context(|| "-io")?;
    for io in
        [names::MAP_INPUT_IO, names::MAP_OUTPUT_IO, names::REDUCE_INPUT_IO, names::REDUCE_OUTPUT_IO]
    {
        settings.read(io, text_only)?;
    }
    settings.read(names::PATH_FILTER, |_| {
        Err::<(), _>("Plimsoll runs no Java; choose the files with a glob in -input")
    })?;
    match arguments.one("inputreader")? {
        Some(reader) => Err(Error::usage(format_args!(
            "-inputreader: Plimsoll runs no Java, and has no {}",
            reader.display()
        ))),
        None => Ok(()),
    }
}

fn class<T: Copy>(
    arguments: &Arguments,
    option: &'static str,
    classes: &Classes<T>,
) -> Result<Option<T>> {
    let class = arguments.one(option)?.map(|class| classes.find(&class.to_string_lossy()));
    class.transpose().context(|| format!("-{option}"))
}

fn locations(
    arguments: &Arguments,
    option: &'static str,
    settings: &Settings,
) -> Result<Vec<Location>> {
    let is_local = |name: &&[u8]| name.starts_with(b"file:") || *name == b"local";
    let location = |path: &OsStr| match settings
        .get(names::DEFAULT_FS)
        .filter(|name| !is_local(name))
    {
        Some(system) if !path.as_bytes().contains_str(":/") => Err(Error::usage(format_args!(
            "-{option} {path:?} would be a local path, but the job's file system is {}; write it as a URL",
            system.as_bstr()
        ))),
        _ => Ok(Location::from(path)),
    };
    if arguments.has(option) {
        arguments.all(option).map(location).collect()
    } else {
        Err(Error::usage(format_args!("-{option} is required; see plimsoll streaming -help")))
    }
}

fn output(arguments: &Arguments, settings: &Settings) -> Result<OutputSpec> {
    let location = locations(arguments, "output", settings)?.swap_remove(0);
    let mut compression = None;
    if settings.flag(names::COMPRESS)? == Some(true) {
        let codec = settings.read(names::CODEC, |class| classes::CODECS.find(class))?;
        compression = codec.or(Some(Compression::Zlib));
    }
    let parts = match class(arguments, "outputformat", &classes::OUTPUT_FORMATS)? {
        Some(false) => Parts::None,
        _ if arguments.has("lazyOutput") => Parts::NonEmpty,
        _ => Parts::All,
    };
    Ok(OutputSpec {
        target: Target::Folder { location, overwrite: arguments.has("overwrite") },
        compression,
        parts,
        indexed: false,
        shape: Default::default(),
    })
}

/// The variables of the map or the reduce side, without those that `-cmdenv` overrides.
fn side_variables(
    arguments: &Arguments,
    settings: &Settings,
    names: Names,
) -> Result<Vec<(OsString, OsString)>> {
    let overriding = arguments.assignments("cmdenv")?;
    let mut variables = settings.variables(names);
    variables.retain(|(name, _)| overriding.iter().all(|(other, _)| *other != name.as_bytes()));
    Ok(variables)
}

fn programs(
    arguments: &Arguments,
    settings: &Settings,
    files: &[ShippedFile],
) -> Result<ProgramSettings> {
    let mut env = settings.environment();
    let text = |bytes| OsStr::from_bytes(bytes).to_owned();
    env.extend(arguments.assignments("cmdenv")?.into_iter().map(|(k, v)| (text(k), text(v))));
    let tolerates_failure = settings.flag(names::EXIT_IS_FAILURE)? == Some(false);
    let timeout = settings.number(names::TIMEOUT, 0)?.filter(|&milliseconds| milliseconds > 0);
    let attempts = |names| Ok::<_, Error>(settings.number(names, 1)?.unwrap_or(HADOOP_ATTEMPTS));
    Ok(ProgramSettings {
        env,
        files: files.to_vec(),
        ok_exit: (1..=255).filter(|&code| tolerates_failure && code != KILLED_BY_SIGPIPE).collect(),
        per_file: true,
        idle_timeout: timeout.map(Duration::from_millis),
        attempts: attempts(names::MAP_ATTEMPTS)?,
        reduce_attempts: Some(attempts(names::REDUCE_ATTEMPTS)?),
        ..ProgramSettings::default()
    })
}
