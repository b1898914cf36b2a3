//! One setting of a verb or a job, whether a line of a job file or a flag gave it.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
};

use clap::{Arg, ArgAction, ArgMatches, Command, parser::ValueSource};
use plimsoll_common::{
    Error, Result,
    config::{Entry, Value},
};

use crate::args::complaint;

#[derive(Clone, Debug)]
pub struct Setting {
    /// The long flag, without its dashes.
    pub(super) name: String,
    pub(super) value: SettingValue,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum SettingValue {
    Switch(bool),
    Texts(Vec<OsString>),
}

impl Setting {
    /// Those of the `flags` that were given on the command line.
    pub(super) fn given(flags: &Command, matches: &ArgMatches) -> Vec<Self> {
        let mut settings = Vec::new();
        for flag in flags.get_arguments() {
            let (id, Some(name)) = (flag.get_id().as_str(), name_of(flag)) else { continue };
            if matches.value_source(id) != Some(ValueSource::CommandLine) {
                continue;
            }
            let value = if flag.get_action().takes_values() {
                let texts = matches.get_raw(id).into_iter().flatten();
                SettingValue::Texts(texts.map(OsStr::to_owned).collect())
            } else {
                SettingValue::Switch(true)
            };
            settings.push(Self { name: name.to_owned(), value });
        }
        settings
    }

    /// Reads what a job file says of `flag`, and checks it alone, so that an error has a line.
    pub(super) fn read(flag: &Arg, value: &Value) -> Result<Self> {
        let name = name_of(flag).unwrap_or_default().to_owned();
        let texts: Vec<String> = match value {
            Value::Empty => {
                return Err(Error::usage(
                    "it has no value; remove the line, or quote a value that starts with # or is ~ or null",
                ));
            }
            _ if !flag.get_action().takes_values() => {
                return Ok(Self { name, value: SettingValue::Switch(read_switch(value)?) });
            }
            Value::Map(pairs) if name == "env" => {
                let pair = |pair: &Entry| Ok(format!("{}={}", pair.key, pair.value.text()?));
                pairs.iter().map(pair).collect::<Result<_>>()?
            }
            _ if is_repeatable(flag) => value.texts()?.into_iter().map(str::to_owned).collect(),
            _ => vec![value.text()?.to_owned()],
        };
        check_texts(flag, &name, &texts)?;
        Ok(Self {
            name,
            value: SettingValue::Texts(texts.into_iter().map(OsString::from).collect()),
        })
    }

    pub(super) fn texts(&self) -> &[OsString] {
        match &self.value {
            SettingValue::Switch(_) => &[],
            SettingValue::Texts(texts) => texts,
        }
    }
}

/// The long flag. Inputs have that name too where a verb takes them without a flag.
pub(super) fn name_of(flag: &Arg) -> Option<&str> {
    if flag.get_id() == "inputs" { Some("input") } else { flag.get_long() }
}

/// `map_tasks` is `--map-tasks`, and a list may be named in the plural.
pub(super) fn find<'a>(flags: &'a Command, key: &str) -> Option<&'a Arg> {
    let key = key.replace('_', "-");
    let named = |name: &str| {
        flags.get_arguments().find(|flag| {
            name_of(flag) == Some(name)
                || flag.get_all_aliases().unwrap_or_default().contains(&name)
        })
    };
    named(&key).or_else(|| named(key.strip_suffix('s')?).filter(|flag| is_repeatable(flag)))
}

/// Lays `stronger` over `settings`. It replaces a whole list, except that variables are merged.
pub(super) fn overlay(settings: &mut Vec<Setting>, mut stronger: Setting) {
    if let Some(position) = settings.iter().position(|setting| setting.name == stronger.name) {
        let weaker = settings.remove(position);
        if stronger.name == "env" {
            let mut variables = weaker.texts().to_vec();
            variables.retain(|old| {
                stronger.texts().iter().all(|new| variable_name(new) != variable_name(old))
            });
            variables.extend_from_slice(stronger.texts());
            stronger.value = SettingValue::Texts(variables);
        }
    }
    settings.push(stronger);
}

/// Checks the settings against each other, by the rules that hold between the `flags`.
pub(super) fn resolve(flags: Command, settings: &[Setting]) -> Result<ArgMatches> {
    let (mut words, mut operands) = (Vec::new(), Vec::new());
    for setting in settings {
        let name = &setting.name;
        if find(&flags, name).is_some_and(Arg::is_positional) {
            operands.extend_from_slice(setting.texts());
        } else if setting.value == SettingValue::Switch(true) {
            words.push(OsString::from(format!("--{name}")));
        } else {
            for text in setting.texts() {
                let mut word = OsString::from(format!("--{name}="));
                word.push(text);
                words.push(word);
            }
        }
    }
    words.push("--".into());
    words.extend(operands);
    let matches = flags.no_binary_name(true).try_get_matches_from(words);
    matches.map_err(|error| Error::usage(complaint(&error)))
}

fn variable_name(assignment: &OsStr) -> Option<&[u8]> {
    assignment.as_bytes().split(|&byte| byte == b'=').next()
}

fn read_switch(value: &Value) -> Result<bool> {
    match value.text()?.to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        other => Err(Error::usage(format_args!("{other:?} is neither true nor false"))),
    }
}

fn check_texts(flag: &Arg, name: &str, texts: &[String]) -> Result<()> {
    if texts.iter().any(String::is_empty) {
        return Err(Error::usage("a value is empty"));
    }
    // `[1,1]` is two items to YAML, and would silently become keys that reach the end of the record.
    let is_open =
        |key: &String| key.starts_with(|c: char| c.is_ascii_digit()) && !key.contains(',');
    if name.ends_with("key") && texts.len() > 1 && texts.iter().any(is_open) {
        return Err(Error::usage(
            r#"in a list, quote each key and give both ends: ["1,1", "2,2n"]"#,
        ));
    }
    let alone = Arg::new("value").value_parser(flag.get_value_parser().clone());
    let mut checker = Command::new("job").arg(alone.value_delimiter(flag.get_value_delimiter()));
    for text in texts {
        checker
            .try_get_matches_from_mut(["job", "--", text])
            .map_err(|error| Error::usage(complaint(&error).replacen(" for '[value]'", "", 1)))?;
    }
    Ok(())
}

fn is_repeatable(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}
