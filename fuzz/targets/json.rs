//! JSON paths, lines and keys. A line is accepted exactly when serde_json accepts it, each path
//! finds what serde_json finds, and no encoded key is a prefix of another.

#![no_main]

use bstr::ByteSlice;
use libfuzzer_sys::fuzz_target;
use plimsoll_common::{
    json::JsonPath,
    keys::{Fields, KeyFlags, KeySpec, OrderKind},
};
use plimsoll_engine::keys::KeyEncoder;
use plimsoll_format::{json::Scanner, text::Text};
use plimsoll_fuzz::Input;
use serde_json::Value;

fn follow<'a>(mut value: &'a Value, path: &JsonPath) -> Option<&'a Value> {
    for segment in &path.0 {
        value = match value {
            Value::Array(elements) => elements.get(segment.index?)?,
            _ => value.get(&segment.name)?,
        };
    }
    Some(value)
}

fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let texts: Vec<&[u8]> = input.line().split_str(" ").collect();
    let Ok(mut spec) = KeySpec::parse(Fields::Json, &texts, KeyFlags::default()) else { return };
    if spec.read_as_json(true).is_err() {
        return;
    }
    spec.set_default_salt([7; 16]);
    let paths: Vec<JsonPath> = spec.keys.iter().filter_map(|key| key.path.clone()).collect();
    let (mut scanner, mut encoder) = (Scanner::new(&paths), KeyEncoder::new(&spec));
    // A value that is no number fails the job, and its key is never compared.
    let has_numeric_key = spec.keys.iter().map(|key| key.ordering.kind).any(OrderKind::is_numeric);
    let mut keys = Vec::new();
    let mut start = 0;
    for line in input.0.split_str("\n").take(20) {
        let text = Text::within(input.0, start..start + line.len());
        start += line.len() + 1;
        let mut key = Vec::new();
        encoder.encode(text, &mut key);
        encoder.label(text, &mut Vec::new());
        let expected = serde_json::from_slice::<Value>(line);
        assert_eq!(scanner.scan(text).is_ok(), expected.is_ok());
        let Ok(expected) = expected else { continue };
        for (number, path) in paths.iter().enumerate() {
            let found = scanner.find(text, number);
            let found = found.map(|value| serde_json::from_slice::<Value>(&value.text()).unwrap());
            assert_eq!(found.as_ref(), follow(&expected, path));
        }
        if !has_numeric_key && !scanner.has_rare_number() {
            keys.push(key);
        }
    }
    keys.sort();
    keys.dedup();
    for pair in keys.windows(2) {
        assert!(!pair[1].starts_with(&pair[0]), "{pair:?}");
    }
});
