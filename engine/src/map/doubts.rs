//! Signs, in a job's first records, that its keys are not what its user meant.

use bstr::{BStr, ByteSlice};
use plimsoll_common::{
    job::{JobSpec, Mapper, Reducer, ShuffleSpec},
    keys::{Fields, KeySpec, OrderKind},
};

use crate::{
    decimal::Small,
    input::Block,
    keys::{Digits, KeyEncoder},
};

const RECORDS: usize = 1000;

pub(super) fn doubt(spec: &JobSpec, shuffle: &ShuffleSpec, block: &Block<'_>) -> Option<String> {
    let mut records = Vec::new();
    let listed = block.for_each_record(|text| {
        records.extend((records.len() < RECORDS && !text.is_empty()).then_some(text.bytes()));
        Ok(())
    });
    listed.ok().filter(|()| !records.is_empty())?;
    missing_separator(spec, shuffle, &records).or_else(|| misread_number(&shuffle.keys, &records))
}

/// Only where records are grouped. To `sort`, a field that is missing is simply empty.
fn missing_separator(spec: &JobSpec, shuffle: &ShuffleSpec, records: &[&[u8]]) -> Option<String> {
    let separator = match &shuffle.keys.fields {
        Fields::Separator(bytes) => bytes,
        Fields::Csv(byte) => std::slice::from_ref(byte),
        Fields::Blanks => return None,
    };
    if records.iter().any(|record| record.contains_str(separator)) {
        return None;
    }
    let is_pair = |record: &&[u8]| {
        record.split_once_str(" ").is_some_and(|(_, value)| Small::parse(value).is_some())
    };
    let later_field = shuffle.keys.keys.iter().any(|key| key.span.start.field > 0);
    let consequence = match (&spec.mapper, &shuffle.reducer) {
        (_, Reducer::Aggregate(_) | Reducer::Program(_)) if later_field => "their key is empty",
        (Mapper::Program(_), Reducer::Program(_)) if records.iter().all(is_pair) => {
            "each whole line is a key, its number included"
        }
        _ => return None,
    };
    let (separator, example) = (separator.as_bstr(), excerpt(records[0]));
    Some(format!(
        "the first records, such as {example:?}, hold no {separator:?}, so {consequence}; \
         -t names another separator"
    ))
}

/// Spreadsheets save numbers as they show them: `1,200.50`, `$30` or `1.5E+04`.
fn misread_number(keys: &KeySpec, records: &[&[u8]]) -> Option<String> {
    let is_csv = matches!(keys.fields, Fields::Csv(_));
    let mut numeric =
        keys.keys.iter().filter(|key| is_csv && key.ordering.kind == OrderKind::Numeric);
    numeric.find_map(|key| {
        let mut key = key.clone();
        key.span.end.get_or_insert(key.span.start);
        let mut column = KeyEncoder::new(&KeySpec { fields: keys.fields.clone(), keys: vec![key] });
        records.iter().find_map(|&record| {
            let mut value = Vec::new();
            column.label(record.into(), &mut value);
            let number = value.trim_ascii();
            let unread = Digits::read(number.strip_prefix(b"-").unwrap_or(number)).rest;
            unread.iter().any(u8::is_ascii_digit).then(|| {
                let (value, unread) = (excerpt(&value), excerpt(unread));
                format!(
                    "in {value:?}, the ordering n does not read {unread:?}: it takes plain numbers \
                     such as -1200.5, and g also takes exponents"
                )
            })
        })
    })
}

pub(super) fn excerpt(text: &[u8]) -> &BStr {
    text[..text.len().min(60)].as_bstr()
}
