//! How a Hadoop job's keys are cut, selected, partitioned and ordered.

use plimsoll_common::{
    Error, Result,
    hadoop::{FieldList, HadoopSpec, InputKey, KeyCut, Partitioner, ReduceClass, Selection},
    keys::{Fields, KeyFlags, KeySpec},
};

use super::{
    classes::{self, BuiltIn},
    command::Stage,
    input::Input,
    names::{self, Names},
    settings::Settings,
};

pub fn describe(
    settings: &Settings,
    input: &Input,
    mapper: &Stage,
    reducer: &Stage,
) -> Result<HadoopSpec> {
    let keys_are_offsets =
        *mapper == Stage::Class(BuiltIn::Identity) && input.key == InputKey::Offset;
    if let Stage::Class(_) = mapper {
        settings.read(names::MAP_KEY_CLASS, |class| classes::KEY_CLASSES.find(class))?;
    }
    let cut = |separator, fields| {
        let fields = settings.number(fields, 1)?.unwrap_or(1);
        Ok::<_, Error>(KeyCut { separator: settings.separator(separator)?, fields })
    };
    Ok(HadoopSpec {
        folder: std::env::current_dir()?.into(),
        input_key: input.key,
        hides_input_key: input.hides_key,
        map_input_separator: settings.joiner(names::MAP_INPUT_SEPARATOR),
        map_selection: match mapper {
            Stage::Class(BuiltIn::Selection) => Some(map_selection(settings)?),
            _ => None,
        },
        map_output: cut(names::MAP_OUTPUT_SEPARATOR, names::MAP_KEY_FIELDS)?,
        partitioner: partitioner(settings, keys_are_offsets)?,
        comparator: comparator(settings, keys_are_offsets)?,
        reduce_input_separator: settings.joiner(names::REDUCE_INPUT_SEPARATOR),
        reduce_class: match reducer {
            Stage::Class(BuiltIn::Aggregate) => Some(ReduceClass::Aggregate),
            Stage::Class(BuiltIn::Selection) => {
                selection(settings, names::REDUCE_SELECTION)?.map(ReduceClass::Selection)
            }
            _ => None,
        },
        reduce_output: cut(names::REDUCE_OUTPUT_SEPARATOR, names::REDUCE_KEY_FIELDS)?,
        output_separator: settings.joiner(names::OUTPUT_SEPARATOR),
        map_env: Vec::new(),
        reduce_env: Vec::new(),
    })
}

/// `None` where Hadoop would select nothing, and lose every record.
fn selection(settings: &Settings, spec: Names) -> Result<Option<Selection>> {
    let separator = settings.separator(names::SELECTION_SEPARATOR)?;
    let selection = settings.read(spec, |text| {
        let (key, value) = text.split_once(':').unwrap_or((text, ""));
        let (mut key, value): (FieldList, FieldList) = (key.parse()?, value.parse()?);
        // Hadoop ignores an open range in the key. It counts here only if nothing else would.
        let open = key.rest.take();
        if key.is_empty() && value.is_empty() {
            key.rest = open;
        }
        Ok::<_, Error>(Selection { separator, key, value })
    })?;
    Ok(selection.filter(|selection| !selection.key.is_empty() || !selection.value.is_empty()))
}

/// A mapper's pair always has a key: the value if it must, or else the whole record.
fn map_selection(settings: &Settings) -> Result<Selection> {
    let separator = settings.separator(names::SELECTION_SEPARATOR)?;
    let whole = Selection { separator, key: "0-".parse()?, value: FieldList::default() };
    let mut selection = selection(settings, names::MAP_SELECTION)?.unwrap_or(whole);
    if selection.key.is_empty() {
        std::mem::swap(&mut selection.key, &mut selection.value);
    }
    Ok(selection)
}

fn partitioner(settings: &Settings, keys_are_offsets: bool) -> Result<Partitioner> {
    if settings.read(names::PARTITIONER_CLASS, |class| classes::PARTITIONERS.find(class))?
        != Some(true)
    {
        return Ok(if keys_are_offsets { Partitioner::Long } else { Partitioner::Text });
    }
    let fields = key_fields(settings)?;
    let keys = match settings.number(names::PARTITION_FIELDS, 0u32)? {
        Some(0) => None,
        Some(count) => key_options(fields, &format!("-k1,{count}"))?,
        None => {
            settings.read(names::PARTITIONER_OPTIONS, |text| key_options(fields, text))?.flatten()
        }
    };
    Ok(keys.map_or(Partitioner::String, Partitioner::Fields))
}

fn comparator(settings: &Settings, keys_are_offsets: bool) -> Result<Option<KeySpec>> {
    // A command sees no groups, only the order.
    settings.read(names::GROUPING_COMPARATOR, |class| classes::COMPARATORS.find(class))?;
    let fields = key_fields(settings)?;
    match settings.read(names::COMPARATOR, |class| classes::COMPARATORS.find(class))? {
        Some(true) => Ok(settings
            .read(names::COMPARATOR_OPTIONS, |text| key_options(fields, text))?
            .flatten()),
        _ if keys_are_offsets => key_options(fields, "-n"),
        _ => Ok(None),
    }
}

fn key_fields(settings: &Settings) -> Result<Fields> {
    settings.separator(names::KEY_FIELD_SEPARATOR).map(Fields::Separator)
}

/// Reads `-k2,2nr -k1,1`, and the standalone `-n`, `-r` and `-nr`. No options give `None`.
fn key_options(fields: Fields, options: &str) -> Result<Option<KeySpec>> {
    let (mut keys, mut global) = (Vec::new(), String::new());
    let mut words = options.split_whitespace();
    while let Some(word) = words.next() {
        match (word, word.strip_prefix("-k")) {
            ("-k", _) => keys.extend(words.next()),
            (_, Some(key)) => keys.push(key),
            ("-n" | "-r" | "-nr" | "-rn", _) => global.push_str(&word[1..]),
            _ => return Err(Error::usage(format_args!("{word} is none of -k, -n and -r"))),
        }
    }
    if let Some(key) = keys.iter().find(|key| {
        !key.starts_with(|c: char| c.is_ascii_digit())
            || !key.chars().all(|c| "0123456789.,nr".contains(c))
    }) {
        return Err(Error::usage(format_args!(
            "-k{key} is not of the form -kF[.C][nr][,F[.C][nr]]"
        )));
    }
    let spec = KeySpec::parse(fields, &keys, global.parse::<KeyFlags>()?)?;
    Ok((!options.is_empty()).then_some(spec))
}
