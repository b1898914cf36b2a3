//! A job file holds the same settings as the flags of `run`, so it is read by turning it into them.

use std::{ffi::OsString, path::Path};

use clap::{Arg, ArgMatches, Command, parser::ValueSource};
use plimsoll_common::{
    Error, Result,
    config::{Document, Entry, Value},
    size::MIB,
};

/// The flags that `path` adds to those that `verb` was `given`. The given ones win.
pub fn flags(path: &Path, verb: &Command, given: &ArgMatches) -> Result<Vec<OsString>> {
    let document = Document::read(path).map_err(|error| {
        if is_yaml(path) {
            return error;
        }
        error.with_note("  this was taken for a job file: name inputs with -i, and quote a command that has arguments")
    })?;
    let (mut flags, mut seen) = (Vec::new(), Vec::new());
    for entry in document.entries() {
        let Some(arg) = find(verb, entry) else {
            return Err(document.unknown(entry, verb.get_arguments().filter_map(Arg::get_long)));
        };
        if seen.contains(&arg.get_id()) {
            return Err(document.error(entry, "is set already, in another spelling; keep only one"));
        }
        seen.push(arg.get_id());
        let own = as_flags(arg, &entry.value).map_err(|error| document.error(entry, error))?;
        let id = arg.get_id().as_str();
        let is_given = given.value_source(id) == Some(ValueSource::CommandLine);
        // No flag says "off", so `false` cannot beat a variable.
        if let Some(variable) = arg.get_env()
            && !is_given
            && !arg.get_action().takes_values()
            && own.is_empty()
            && given.get_flag(id)
        {
            let message = format_args!("is off, but {} turns it on", variable.display());
            return Err(document.error(entry, message));
        }
        for flag in own {
            let is_merged = arg.get_long() == Some("env") && !is_variable_given(&flag, given);
            if !is_given || is_merged {
                flags.push(OsString::from(flag));
            }
        }
    }
    Ok(flags)
}

/// `-i` takes every word after it, so in `-i logs job.yaml` the job file would be read as data.
pub fn check_none_among_inputs(verb: &Command, given: &ArgMatches) -> Result<()> {
    for words in given.get_occurrences::<OsString>("inputs").into_iter().flatten() {
        let Some(path) = words.skip(1).last().map(Path::new) else { continue };
        // A file of data may be huge, or a pipe.
        let is_small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MIB);
        if is_yaml(path)
            && is_small
            && let Ok(document) = Document::read(path)
            && !document.entries().is_empty()
            && document.entries().iter().all(|entry| find(verb, entry).is_some())
        {
            return Err(Error::usage(format_args!(
                "{} is a job file, but stands among the inputs; \
                 put it before -i, or give it a -i of its own to read it as data",
                path.display()
            )));
        }
    }
    Ok(())
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

/// Whether the command line sets the variable of this `--env=NAME=VALUE` too.
fn is_variable_given(flag: &str, given: &ArgMatches) -> bool {
    let name = flag.split('=').nth(1).unwrap_or_default();
    let variables = given.get_many::<(OsString, OsString)>("env");
    variables.into_iter().flatten().any(|(given_name, _)| given_name == name)
}

/// `map_tasks` is `--map-tasks`, and a list may be named in the plural.
fn find<'a>(verb: &'a Command, entry: &Entry) -> Option<&'a Arg> {
    let key = entry.key.replace('_', "-");
    let named = |name: &str| {
        verb.get_arguments().find(|arg| {
            arg.get_long() == Some(name) || arg.get_all_aliases().is_some_and(|a| a.contains(&name))
        })
    };
    named(&key).or_else(|| named(key.strip_suffix('s')?).filter(|arg| is_repeatable(arg)))
}

fn as_flags(arg: &Arg, value: &Value) -> Result<Vec<String>> {
    let flag = format!("--{}", arg.get_long().unwrap_or_default());
    let values: Vec<String> = match value {
        Value::Empty => {
            return Err(Error::usage(
                "it has no value; remove the line, or quote a value that starts with # or is ~ or null",
            ));
        }
        _ if !arg.get_action().takes_values() => {
            return match value.text()?.to_lowercase().as_str() {
                "true" | "yes" | "on" => Ok(vec![flag]),
                "false" | "no" | "off" => Ok(Vec::new()),
                other => Err(Error::usage(format_args!("{other:?} is neither true nor false"))),
            };
        }
        Value::Map(pairs) if flag == "--env" => {
            let pair = |pair: &Entry| Ok(format!("{}={}", pair.key, pair.value.text()?));
            pairs.iter().map(pair).collect::<Result<_>>()?
        }
        _ if is_repeatable(arg) => value.texts()?.into_iter().map(str::to_owned).collect(),
        _ => vec![value.text()?.to_owned()],
    };
    if values.iter().any(String::is_empty) {
        return Err(Error::usage("a value is empty"));
    }
    // `[1,1]` is two items to YAML, and would silently become keys that reach the end of the record.
    let is_open =
        |key: &String| key.starts_with(|c: char| c.is_ascii_digit()) && !key.contains(',');
    if flag.ends_with("key") && values.len() > 1 && values.iter().any(is_open) {
        return Err(Error::usage(
            r#"in a list, quote each key and give both ends: ["1,1", "2,2n"]"#,
        ));
    }
    // Checked alone, so that the complaint can name the line.
    let alone = Arg::new("value").value_parser(arg.get_value_parser().clone());
    let alone = alone.value_delimiter(arg.get_value_delimiter());
    let mut checker = Command::new("job").arg(alone);
    for value in &values {
        checker.try_get_matches_from_mut(["job", "--", value]).map_err(|error| {
            Error::usage(super::complaint(&error).replacen(" for '[value]'", "", 1))
        })?;
    }
    Ok(values.iter().map(|value| format!("{flag}={value}")).collect())
}

fn is_repeatable(arg: &Arg) -> bool {
    matches!(arg.get_action(), clap::ArgAction::Append)
}
