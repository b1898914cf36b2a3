//! `run`: map, sort by key and reduce, with users' programs or built-in ones.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::Path,
    time::Duration,
};

use bstr::ByteSlice;
use clap::{
    Args,
    builder::{OsStringValueParser, TypedValueParser},
    value_parser,
};
use plimsoll_common::{
    Context, Error, Result,
    config::parse_positive_size,
    input::RecordForm,
    keys::{Fields, KeySpec},
    pipeline::Step,
    step::{
        Aggregate, Command, Layout, Mapper, Partitioning, ProgramSettings, Reducer, ShippedFile,
        ShuffleSpec, StepSpec, Target, Ties,
    },
};

use super::verb::{Place, Verb};
use crate::args::{KeyArgs, StepArgs, duration};

const BUILT_IN_REDUCERS: &str = "@identity, @first, @count, @sum, @min and @max";

#[derive(Args, Clone, Debug, Default)]
pub struct Run {
    /// Files, folders, globs or URLs; - is standard input
    #[arg(short, long = "input", value_name = "INPUT", num_args = 1..)]
    pub inputs: Vec<OsString>,

    /// The folder for part-00000... and _SUCCESS; - is standard output
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<OsString>,

    /// Shell text that turns records into lines, or @words [default: the identity]
    #[arg(long, value_name = "CMD")]
    pub mapper: Option<OsString>,

    /// Shell text that shortens sorted lines before the shuffle; it runs zero or more times
    #[arg(long, value_name = "CMD")]
    pub combiner: Option<OsString>,

    #[arg(long, value_name = "CMD", help = format!(
        "Shell text that reads lines sorted by key, or one of {BUILT_IN_REDUCERS} \
         [default: none, so the job is map-only]"
    ))]
    pub reducer: Option<OsString>,

    /// The field that @sum, @min and @max read [default: 2]
    #[arg(long, value_name = "FIELD", visible_alias = "sum")]
    pub value: Option<OsString>,

    #[command(flatten)]
    pub keys: KeyArgs,

    /// The fields that decide the partition, in the syntax of -k [default: all keys]
    #[arg(long = "partition-key", value_name = "KEY")]
    pub partition_keys: Vec<OsString>,

    /// The number of part files [default: the cluster's capacity]
    #[arg(long, value_name = "N", alias = "reducers")]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub partitions: Option<u32>,

    /// Partition by key range, so that the parts joined are in order
    #[arg(long)]
    pub total_order: bool,

    #[command(flatten)]
    pub programs: ProgramArgs,

    #[command(flatten)]
    pub step: StepArgs,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Programs")]
pub struct ProgramArgs {
    /// Ship this file to every node; programs find it in their folder under its base name
    #[arg(long = "file", value_name = "PATH")]
    pub files: Vec<OsString>,

    /// Set a variable for the programs
    #[arg(long, value_name = "K=V", value_parser = OsStringValueParser::new().try_map(variable))]
    pub env: Vec<(OsString, OsString)>,

    /// Give each mapper process one input file, named in PLIMSOLL_INPUT_FILE
    #[arg(long)]
    pub per_file: bool,

    /// Give the mapper each record after its file's name and a tab
    #[arg(long)]
    pub with_filename: bool,

    /// Take this exit status as success too, such as 1 for grep
    #[arg(long, value_name = "STATUS", value_delimiter = ',')]
    pub ok_exit: Vec<u8>,

    /// What one program is expected to need; otherwise it is learnt as the job runs
    #[arg(long, value_name = "SIZE", value_parser = parse_positive_size)]
    pub task_memory: Option<u64>,

    /// Stop a task after this long, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub task_timeout: Option<Duration>,

    /// Fail the job when one task has failed this often [default: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub attempts: Option<u32>,

    /// Give slow tasks a second attempt beside the first; only for programs without side effects
    #[arg(long)]
    pub backup_tasks: bool,
}

impl Verb for Run {
    const NAME: &str = "run";
    const ABOUT: &str =
        "Run a job: map, sort by key and reduce, with your own programs or built-in ones";

    fn steps(&self, place: &Place) -> Result<Vec<Step>> {
        if self.inputs.is_empty() && place.is_whole_job() {
            return Err(Error::usage("no input: name files with -i, or standard input with -i -"));
        }
        let target = match &self.output {
            Some(_) if self.writes_to_stdout() => Target::Stdout,
            Some(folder) => {
                Target::Folder { location: folder.into(), overwrite: self.step.folder.overwrite }
            }
            None => Target::Unwritten(Layout::Parts),
        };
        let spec = StepSpec {
            input: place.input(&self.inputs),
            mapper: self.mapper().context(|| "--mapper")?,
            shuffle: self.shuffle(place)?,
            output: self.step.output(target),
            programs: self.programs.settings()?,
            tuning: self.step.tuning(),
            hadoop: None,
        };
        self.programs.warn_about_unused(&spec, place);
        let spec = self.keys.with_record_form(spec, &self.step.records)?;
        if spec.shuffle.is_none() {
            let separator = [("-t", self.keys.has_separator_for_keys_only(&spec))];
            place.warn_unused(&separator, "a job without a reducer has no keys");
            let partitions = [("--partitions", self.partitions.is_some())];
            place.warn_unused(&partitions, "without a reducer, each map writes a part");
        } else if self.writes_to_stdout() {
            let partitions = [("--partitions", self.partitions.is_some())];
            place.warn_unused(&partitions, "standard output is one stream, in key order");
        }
        check_feeding(&spec)?;
        Ok(vec![place.step(spec, &self.step)])
    }
}

impl Run {
    fn writes_to_stdout(&self) -> bool {
        self.output.as_ref().is_some_and(|name| name == "-")
    }

    fn mapper(&self) -> Result<Mapper> {
        match self.mapper.as_deref().map(OsStr::as_bytes) {
            None | Some(b"@identity") => Ok(Mapper::Identity),
            Some(b"@words") => Ok(Mapper::Words),
            Some(text) => {
                shell(text, "the built-in ones are @identity and @words").map(Mapper::Program)
            }
        }
    }

    fn shuffle(&self, place: &Place) -> Result<Option<ShuffleSpec>> {
        let Some(reducer) = &self.reducer else {
            return self.check_map_only().map(|()| None);
        };
        let fields = self.keys.fields();
        // A built-in reducer combines by itself.
        let builtin = |text: &&OsString| *text == reducer && text.as_bytes().starts_with(b"@");
        let combiner = self.combiner.as_ref().filter(|text| !builtin(text));
        let combiner = combiner.map(|text| shell(text.as_bytes(), "built-in reducers need none"));
        let keys = KeyArgs::parse(&fields, &self.keys.keys)?;
        let reducer = self.reducer(reducer.as_bytes(), fields.clone())?;
        if matches!(reducer, Reducer::Aggregate(_)) {
            place.warn_unused(
                &[("--combiner", combiner.is_some())],
                "this reducer combines by itself",
            );
        }
        Ok(Some(ShuffleSpec {
            keys: keys.unwrap_or_else(|| KeySpec::field(fields.clone(), 0)),
            ties: Ties::InputOrder,
            partitioning: Partitioning {
                partitions: self.partitions,
                key: KeyArgs::parse(&fields, &self.partition_keys).context(|| "--partition-key")?,
                total_order: self.total_order || self.writes_to_stdout(),
            },
            combiner: combiner.transpose().context(|| "--combiner")?,
            reducer,
            presorted: false,
        }))
    }

    fn reducer(&self, text: &[u8], fields: Fields) -> Result<Reducer> {
        let of_field: fn(KeySpec) -> Aggregate = match text {
            b"@sum" => Aggregate::Sum,
            b"@min" => Aggregate::Min,
            b"@max" => Aggregate::Max,
            _ if self.value.is_some() => {
                return Err(Error::usage("--value is for the reducers @sum, @min and @max"));
            }
            b"@identity" => return Ok(Reducer::Identity),
            b"@first" => return Ok(Reducer::First),
            b"@count" => return Ok(Reducer::Aggregate(Aggregate::Count)),
            _ => {
                let known = format!("the built-in ones are {BUILT_IN_REDUCERS}");
                return shell(text, &known).map(Reducer::Program).context(|| "--reducer");
            }
        };
        let field = self.value.as_deref().map_or(&b"2"[..], OsStr::as_bytes);
        let field = KeySpec::parse_field(fields, field).context(|| "--value")?;
        Ok(Reducer::Aggregate(of_field(field)))
    }

    /// Whoever gave these flags expects a sort, and would not get one.
    fn check_map_only(&self) -> Result<()> {
        let flags = [
            ("--combiner", self.combiner.is_some()),
            ("--key", !self.keys.keys.is_empty()),
            ("--partition-key", !self.partition_keys.is_empty()),
            ("--total-order", self.total_order),
            ("--value", self.value.is_some()),
        ];
        if let Some((flag, _)) = flags.iter().find(|(_, given)| *given) {
            return Err(Error::usage(format_args!(
                "{flag} needs a reducer, since a map-only job is not sorted; \
                 add --reducer CMD, or --reducer @identity to keep every line"
            )));
        }
        Ok(())
    }
}

impl ProgramArgs {
    fn warn_about_unused(&self, spec: &StepSpec, place: &Place) {
        if !matches!(spec.mapper, Mapper::Program(_)) {
            place.warn_unused(&[("--per-file", self.per_file)], "the mapper is not a program");
        }
        if !spec.runs_programs() {
            let flags = [
                ("--file", !self.files.is_empty()),
                ("--env", !self.env.is_empty()),
                ("--ok-exit", !self.ok_exit.is_empty()),
                ("--task-memory", self.task_memory.is_some()),
                ("--task-timeout", self.task_timeout.is_some()),
                ("--attempts", self.attempts.is_some()),
                ("--backup-tasks", self.backup_tasks),
            ];
            place.warn_unused(&flags, "the job runs no program");
        }
    }

    fn settings(&self) -> Result<ProgramSettings> {
        let mut files = Vec::<ShippedFile>::new();
        for path in &self.files {
            let about =
                |message| Error::usage(format_args!("--file {}: {message}", path.display()));
            let name = Path::new(path).file_name().ok_or_else(|| about("it has no base name"))?;
            if files.iter().any(|file| file.name == name) {
                return Err(about("another shipped file has the same base name"));
            }
            files.push(ShippedFile { path: path.into(), name: name.to_owned() });
        }
        for (name, value) in &self.env {
            if self.env.iter().any(|other| other.0 == *name && other.1 != *value) {
                let name = name.display();
                return Err(Error::usage(format_args!(
                    "--env sets {name} to two different values"
                )));
            }
        }
        Ok(ProgramSettings {
            env: self.env.clone(),
            files,
            ok_exit: self.ok_exit.iter().map(|&status| status.into()).collect(),
            per_file: self.per_file,
            with_filename: self.with_filename,
            memory_bytes: self.task_memory,
            timeout: self.task_timeout,
            attempts: self.attempts.unwrap_or(ProgramSettings::default().attempts),
            backups: self.backup_tasks,
            ..ProgramSettings::default()
        })
    }
}

/// Refuses the flags that need a mapper program which reads record by record.
fn check_feeding(spec: &StepSpec) -> Result<()> {
    let is_program = matches!(spec.mapper, Mapper::Program(_));
    let reads_files = spec.input.form == RecordForm::Whole && spec.input.index.is_none();
    let problem = if spec.programs.with_filename && !is_program {
        "--with-filename needs a program as --mapper, such as cat"
    } else if spec.programs.with_filename && reads_files {
        "with --whole-files, the mapper finds its file's name in PLIMSOLL_INPUT_FILE"
    } else if spec.tuning.max_bad_records > 0 && is_program && reads_files {
        "--max-bad-records cannot be combined with --whole-files and a mapper"
    } else {
        return Ok(());
    };
    Err(Error::usage(problem))
}

fn shell(text: &[u8], builtins: &str) -> Result<Command> {
    match text.trim_ascii() {
        [] => Err(Error::usage("the command is empty")),
        [b'@', ..] => {
            Err(Error::usage(format_args!("{:?} is unknown; {builtins}", text.as_bstr())))
        }
        _ => Ok(Command::Shell(OsStr::from_bytes(text).to_owned())),
    }
}

fn variable(text: OsString) -> Result<(OsString, OsString)> {
    let pair = text.as_bytes().split_once_str("=").filter(|(name, _)| !name.is_empty());
    let (name, value) = pair.ok_or_else(|| Error::usage("write NAME=VALUE"))?;
    Ok((OsStr::from_bytes(name).to_owned(), OsStr::from_bytes(value).to_owned()))
}
