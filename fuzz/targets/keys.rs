//! Key specs, the encoding of keys, and decimals. No encoded key may be a prefix of another, and a
//! sum must not depend on the order of its terms.

#![no_main]

use bstr::ByteSlice;
use libfuzzer_sys::fuzz_target;
use plimsoll_common::keys::{Cells, Fields, KeyFlags, KeySpec};
use plimsoll_engine::{decimal::Decimal, keys::KeyEncoder};
use plimsoll_fuzz::Input;

fn key_spec(input: &mut Input) -> Option<KeySpec> {
    let wide = Fields::Separator(b"::".to_vec());
    let csv = Fields::Csv(input.dialect());
    let fields = input.choose(&[Fields::Blanks, Fields::tabs(), wide, csv]);
    let cells = Cells { decimal_comma: input.flag(), missing: vec![b"NA".to_vec()] };
    let is_table = input.flag();
    let global: KeyFlags = input.line().to_str().ok()?.parse().ok()?;
    let keys: Vec<&[u8]> = input.line().split_str(" ").collect();
    let mut spec = KeySpec::parse(fields, &keys, global).ok()?;
    spec.resolve_names(input.line()).ok()?;
    if is_table {
        spec.read_as(cells);
    }
    spec.set_default_salt([7; 16]);
    Some(spec)
}

fn check_keys(spec: &KeySpec, records: &[&[u8]]) {
    let mut encoder = KeyEncoder::new(spec);
    let mut keys = Vec::new();
    for &record in records {
        let mut key = Vec::new();
        encoder.encode(record.into(), &mut key);
        encoder.label(record.into(), &mut Vec::new());
        keys.push(key);
    }
    // A cell that is no number fails the job, and its key is never compared.
    if spec.cells.is_some() && spec.keys.iter().any(|key| key.ordering.kind.is_numeric()) {
        return;
    }
    keys.sort();
    keys.dedup();
    for pair in keys.windows(2) {
        assert!(!pair[1].starts_with(&pair[0]), "{pair:?}");
    }
}

fn sum<'a>(terms: impl Iterator<Item = &'a Decimal>) -> Vec<u8> {
    let (mut total, mut text) = (Decimal::default(), Vec::new());
    for term in terms {
        total.add(term);
    }
    total.write(&mut text);
    text
}

fn check_decimals(records: &[&[u8]]) {
    let numbers: Vec<Decimal> = records.iter().filter_map(|text| Decimal::parse(text)).collect();
    assert_eq!(sum(numbers.iter()), sum(numbers.iter().rev()));
    for pair in numbers.windows(2) {
        assert_eq!(pair[0].compare(&pair[1]), pair[1].compare(&pair[0]).reverse());
    }
    for number in &numbers {
        let mut text = Vec::new();
        number.write(&mut text);
        let again = Decimal::parse_total(&text).expect("a number that was written is read");
        assert!(again.compare(number).is_eq(), "{number:?}");
    }
}

fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let spec = key_spec(&mut input);
    let records: Vec<&[u8]> = input.0.split_str("\n").take(20).collect();
    if let Some(spec) = spec {
        check_keys(&spec, &records);
    }
    check_decimals(&records);
});
