//! What a Hadoop job reads: its input format, its keys and its splits.

use std::os::unix::ffi::OsStrExt;

use plimsoll_common::{
    Error, Result,
    config::parse_positive_size,
    hadoop::InputKey,
    input::{Cleaning, Decompression, InputSpec, RecordForm, Splitting},
    location::{ListRules, Location},
    size::{MIB, parse_size},
};

use super::{
    classes::{BuiltIn, InputFormat},
    command::Stage,
    names,
    settings::Settings,
};

/// Hadoop's default for local files, and for HDFS.
const LOCAL_BLOCK_BYTES: u64 = 32 * MIB;
const DFS_BLOCK_BYTES: u64 = 128 * MIB;

pub struct Input {
    pub spec: InputSpec,
    pub key: InputKey,
    pub hides_key: bool,
}

impl Input {
    pub fn new(
        locations: Vec<Location>,
        format: InputFormat,
        mapper: &Stage,
        settings: &Settings,
    ) -> Result<Self> {
        let is_text = format == InputFormat::Text;
        let hides_key = match mapper {
            Stage::Program(_) => settings.flag(names::IGNORE_KEY)?.unwrap_or(is_text),
            Stage::Class(_) if format == InputFormat::FixedLength => {
                return Err(Error::usage("FixedLengthInputFormat needs a command as its -mapper"));
            }
            Stage::Class(class) => is_text && *class == BuiltIn::Selection,
        };
        let key = match format {
            InputFormat::KeyValue => {
                InputKey::Before(settings.separator(names::INPUT_KEY_SEPARATOR)?[0])
            }
            _ if hides_key => InputKey::None,
            _ => InputKey::Offset,
        };
        let (form, cleaning) = match settings.get(names::RECORD_DELIMITER) {
            Some([_, ..]) if is_text => (
                RecordForm::Delimited(settings.separator(names::RECORD_DELIMITER)?),
                Cleaning::Hadoop,
            ),
            _ if format == InputFormat::FixedLength => {
                let missing = || {
                    Error::usage(format!(
                        "FixedLengthInputFormat needs -D {}=N",
                        names::RECORD_LENGTH[0]
                    ))
                };
                let length = settings.number(names::RECORD_LENGTH, 1)?.ok_or_else(missing)?;
                (RecordForm::Fixed { length, delimiter: Vec::new() }, Cleaning::None)
            }
            _ => (RecordForm::Lines, Cleaning::Hadoop),
        };
        let splitting = match format {
            InputFormat::NLine => {
                Splitting::Records(settings.number(names::LINES_PER_MAP, 1)?.unwrap_or(1))
            }
            _ => splitting(&locations, settings)?,
        };
        let spec = InputSpec {
            locations,
            listing: ListRules::Hadoop {
                recursive: settings.flag(names::RECURSIVE)? == Some(true),
            },
            form,
            cleaning,
            decompression: Decompression::ByExtension,
            splitting,
            offsets: key == InputKey::Offset,
            ..InputSpec::default()
        };
        Ok(Self { spec, key, hides_key })
    }
}

fn splitting(locations: &[Location], settings: &Settings) -> Result<Splitting> {
    let map_tasks = settings.number(names::MAPS, 0)?;
    let min_bytes = settings.read(names::MIN_SPLIT, parse_size)?;
    let local_block = settings.read(names::LOCAL_BLOCK, parse_positive_size)?;
    let dfs_block = settings.read(names::DFS_BLOCK, parse_positive_size)?;
    if map_tasks.or(min_bytes).or(local_block).or(dfs_block).is_none() {
        return Ok(Splitting::WithinFiles);
    }
    let block_bytes = if locations.iter().any(|input| input.0.as_bytes().starts_with(b"hdfs:")) {
        dfs_block.unwrap_or(DFS_BLOCK_BYTES)
    } else {
        local_block.or(dfs_block).unwrap_or(LOCAL_BLOCK_BYTES)
    };
    let (map_tasks, min_bytes) = (map_tasks.unwrap_or(1), min_bytes.unwrap_or(1));
    Ok(Splitting::Hadoop { map_tasks, min_bytes, block_bytes })
}
