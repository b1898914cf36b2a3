//! The encoder against GNU `sort`, and on the forms that `sort` lacks.

use std::{collections::HashMap, fs, process::Command};

use bstr::ByteSlice;
use plimsoll_common::{
    csv::Dialect,
    keys::{Fields, KeyFlags, KeySpec, Span},
    step::Ties,
};
use rand::{Rng, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use super::{Column, JsonKeys, KeyEncoder, LeadingKey};
use crate::decimal::Small;

/// Records are glued from these, so that near misses and ties are common.
const TEXT: &str = "a|A|b|Z|_|\0|\x01|\x02|é| |  |\t|,|,|,|0|1|-|a long stretch of text";
const NUMBERS: &str = "0|0|00|1|5|9|127|128|-|.|.| |,|K|k|m|M|G|+|999999999999999999";
const FLOATS: &str = "0|1|1|5|.|.|-|+|e|e-|E27|e4932|e-4950|inf|,| |\r|000000000000000000|\
                      18446744073709551615|18446744073709551617";
const HEXADECIMALS: &str = "0x|0x|0x|-0X|0x.|0|1|8|f|A|e|.|p|p-|P3|p16383|p-16445|p99999999999|g|,|\
                            0000000000000000|ffffffffffffffff|8000000000000000";
const MONTHS: &str = "jan|JAN|Feb|march|apr|May|jun|Jul|aug|sept|oct|nov|DEC|ja|n|1| |\t|,|,|é";
const VERSIONS: &str = "a|a.|0.|1.|a.tar|z.gz|0|00|1|9|10|~|~.|-|B|_|é|99999999999999999999";

fn encoded(encoder: &mut KeyEncoder, record: &[u8]) -> Vec<u8> {
    let mut key = Vec::new();
    encoder.encode(record.into(), &mut key);
    key
}

fn random_key(rng: &mut SmallRng, kind: &str) -> String {
    let position = |rng: &mut SmallRng, least_offset| {
        let offset = format!(".{}", rng.random_range(least_offset..4));
        let offset = if rng.random_bool(0.25) { &offset } else { "" };
        let flags = ["", "", "", "b", "f", "r", kind, kind, kind];
        let flags: String = flags.choose_multiple(rng, 2).copied().collect();
        format!("{}{offset}{flags}", [1, 1, 1, 2, 2, 3].choose(rng).unwrap())
    };
    let start = position(rng, 1);
    if rng.random_bool(0.3) { start } else { format!("{start},{}", position(rng, 0)) }
}

#[test]
fn keys_order_and_tie_as_in_gnu_sort() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input");
    let (salt, salt_path) = (*b"sixteen of these", folder.path().join("salt"));
    fs::write(&salt_path, salt).unwrap();
    let kinds = [
        ("", TEXT),
        ("d", TEXT),
        ("i", TEXT),
        ("R", TEXT),
        ("dR", TEXT),
        ("n", NUMBERS),
        ("h", NUMBERS),
        ("g", FLOATS),
        ("g", HEXADECIMALS),
        ("M", MONTHS),
        ("V", VERSIONS),
    ];
    for seed in 0..400 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let (kind, pieces) = kinds[seed as usize % kinds.len()];
        let pieces: Vec<_> = pieces.split('|').collect();
        let mut records: Vec<String> = (0..300)
            .map(|_| (0..rng.random_range(0..8)).map(|_| *pieces.choose(rng).unwrap()).collect())
            .collect();
        // Releases of `sort` disagree on versions that start with a dot, so none is cut out.
        let keys = if kind == "V" { 0 } else { rng.random_range(0..3) };
        let keys: Vec<_> = (0..keys).map(|_| random_key(rng, kind)).collect();
        let global = format!("{kind}{}", ["", "", "r", "b", "f"].choose(rng).unwrap());
        let mut sort = Command::new("sort");
        sort.env("LC_ALL", "C").arg(format!("-s{global}"));
        sort.arg("--random-source").arg(&salt_path);
        sort.args(keys.iter().map(|key| format!("-k{key}")));
        let mut fields = Fields::Blanks;
        if rng.random() {
            sort.arg("-t,");
            fields = Fields::Separator(b",".to_vec());
        }
        fs::write(&path, records.join("\n") + "\n").unwrap();
        let expected = sort.arg(&path).output().unwrap().stdout;

        let mut spec = KeySpec::parse(fields, &keys, global.parse().unwrap()).unwrap();
        spec.set_default_salt(salt);
        let mut encoder = KeyEncoder::new(&spec);
        records.sort_by_cached_key(|record| encoded(&mut encoder, record.as_bytes()));
        assert_eq!(expected.split_str("\n").count(), records.len() + 1, "{sort:?}");
        for (ours, theirs) in records.iter().zip(expected.split_str("\n")) {
            assert_eq!(ours.as_bytes().as_bstr(), theirs.as_bstr(), "seed {seed}: {sort:?}");
        }
        let keys: Vec<_> = records.iter().map(|r| encoded(&mut encoder, r.as_bytes())).collect();
        assert!(keys.windows(2).all(|pair| pair[0] == pair[1] || !pair[1].starts_with(&pair[0])));
    }
}

#[test]
fn the_encoding_of_keys_changes_only_with_the_versions() {
    let mut hasher = crc32fast::Hasher::new();
    for flags in ["", "f", "r", "n", "h", "g", "M", "V"] {
        let mut encoder = encoder(Fields::Blanks, &[&format!("1{flags}")]);
        for record in [TEXT, NUMBERS, FLOATS, MONTHS, VERSIONS].join("|").split('|') {
            hasher.update(&encoded(&mut encoder, record.as_bytes()));
        }
    }
    assert_eq!(
        hasher.finalize(),
        909_005_075,
        "runs hold keys: raise the journal's and the wire's version"
    );
}

fn encoder(fields: Fields, keys: &[&str]) -> KeyEncoder {
    KeyEncoder::new(&KeySpec::parse(fields, keys, KeyFlags::default()).unwrap())
}

fn label(encoder: &mut KeyEncoder, record: &str) -> String {
    let mut label = Vec::new();
    encoder.label(record.as_bytes().into(), &mut label);
    String::from_utf8(label).unwrap()
}

#[test]
fn a_plain_key_is_the_slice_that_would_be_encoded() {
    let rng = &mut SmallRng::seed_from_u64(1);
    for key in ["1", "1,1", "1,3", "2", "2,2", "3,5"] {
        let mut encoder = encoder(Fields::tabs(), &[key]);
        let plain = encoder.plain().unwrap();
        for length in 0..200 {
            let mut letter = |_| if rng.random_bool(0.1) { '\t' } else { 'x' };
            let record: String = (0..length / 3).map(&mut letter).collect();
            assert_eq!(record[plain.slice(record.as_bytes().into())], label(&mut encoder, &record));
        }
    }
}

#[test]
fn a_record_orders_as_the_copy_of_its_leading_key_would() {
    let rng = &mut SmallRng::seed_from_u64(1);
    let pieces: Vec<_> = TEXT.split('|').chain(["!", "+", "\x0b"]).collect();
    for separator in [None, Some("\0"), Some("\t"), Some(",")] {
        let fields = separator.map_or(Fields::Blanks, |text| Fields::Separator(text.into()));
        for keys in [&["1,1"][..], &["2,2n", "1,1"]] {
            let spec = KeySpec::parse(fields.clone(), keys, KeyFlags::default()).unwrap();
            let leading = LeadingKey::of(&spec, Ties::Bytes).unwrap();
            let mut encoder = KeyEncoder::new(&spec);
            let mut expected: Vec<String> = (0..3000)
                .map(|_| {
                    (0..rng.random_range(0..6)).map(|_| *pieces.choose(rng).unwrap()).collect()
                })
                .collect();
            let mut actual = expected.clone();
            expected
                .sort_by_cached_key(|text| (encoded(&mut encoder, text.as_bytes()), text.clone()));
            actual.sort_by_cached_key(|text| {
                let (text, mut key) = (text.as_bytes(), Vec::new());
                let key_len = encoder.encode_all_but_last(text.into(), &mut key);
                let in_text = leading.finish(text, key_len, &mut key);
                [&key, &text[..in_text]].concat()
            });
            assert!(actual == expected, "{separator:?} {keys:?}");
        }
    }
}

#[test]
fn hidden_files_come_first_among_versions() {
    let mut encoder = encoder(Fields::Blanks, &["1V"]);
    let names = ["", ".", "..", ".0", ".A", ".a", ".a.b", "~", "0", "a", "a.b", "a1"];
    assert!(names.map(|name| encoded(&mut encoder, name.as_bytes())).is_sorted_by(|a, b| a < b));
}

#[test]
fn a_separator_may_be_several_bytes() {
    let mut encoder = encoder(Fields::Separator(b"::".to_vec()), &["3,3", "1,1", "9"]);
    assert_eq!(label(&mut encoder, "a:b::::c::d"), "c::a:b::");
}

#[test]
fn csv_keys_are_the_unquoted_values() {
    let mut second = encoder(Fields::Csv(Dialect::new(b',')), &["2,2"]);
    assert_eq!(label(&mut second, "\"a,\n\",\"say \"\"hi\"\"\",c"), "say \"hi\"");
    assert_eq!(label(&mut second, "5\" nail,\"\""), "");
    assert_eq!(encoded(&mut second, b"1,\"x\""), encoded(&mut second, b"2,x,3"));

    let mut both = encoder(Fields::Csv(Dialect::new(b',')), &["1,2"]);
    assert!(encoded(&mut both, b"a,\"b,c\"") < encoded(&mut both, b"\"a,b\",c"));
    assert_eq!(encoded(&mut both, b"a,\"\",1"), encoded(&mut both, b"\"a\",,2"));
}

#[test]
fn a_column_as_it_is_spelt_has_the_value_that_it_has_in_its_row() {
    let rng = &mut SmallRng::seed_from_u64(1);
    let pieces = ["\"", "\"", "\"\"", ",", ",", " ", "\n", "a", "a long stretch of text"];
    let spaced = Dialect { separator: b',', skips_spaces: true };
    let forms =
        [Fields::Csv(Dialect::new(b',')), Fields::Csv(spaced), Fields::Separator(vec![b','])];
    for _ in 0..20_000 {
        let (fields, number) = (forms.choose(rng).unwrap(), rng.random_range(0..4));
        let row: String =
            (0..rng.random_range(0..14)).map(|_| *pieces.choose(rng).unwrap()).collect();
        let column = Column::of(fields, &Span::fields(number, number)).unwrap();
        let alone = fields.values(&column.spelt(row.as_bytes().into()));
        let expected = fields.values(row.as_bytes()).into_iter().nth(number).unwrap_or_default();
        assert_eq!(alone, [expected], "column {number} of {row:?} in {fields:?}");
    }
}

#[test]
fn json_keys_are_identified_alike_exactly_when_they_encode_alike() {
    let rng = &mut SmallRng::seed_from_u64(1);
    let pieces: Vec<_> =
        r#"a \u0061 / \/ \n \u000a \b \u0008 \" \u0022 \\ é \u00e9 1"#.split(' ').collect();
    let mut spec = KeySpec::parse(Fields::tabs(), &["k"], KeyFlags::default()).unwrap();
    spec.read_as_json(true).unwrap();
    let (mut json, mut encoder) =
        (JsonKeys::of_one_exact_key(&spec).unwrap(), KeyEncoder::new(&spec));
    let (mut by_identity, mut by_encoding) = (HashMap::new(), HashMap::new());
    for number in 0..5000 {
        let mut string =
            || format!("\"{}\"", [0; 2].map(|_| *pieces.choose(rng).unwrap()).concat());
        let (own, other) = (string(), string());
        let value = *[&own, &own, &own, "11", "1.1e1", "\"11\"", "null"].choose(rng).unwrap();
        let (line, mut key) =
            (format!(r#"{{"other":{other},"k":{value}}}"#).into_bytes(), Vec::new());
        if let Some(place) = json.find_identity((&line).into(), &mut key).unwrap() {
            key = line[place].to_vec();
        }
        let first = by_encoding.entry(encoded(&mut encoder, &line)).or_insert(number);
        assert_eq!(by_identity.entry(key).or_insert(number), first, "{}", line.as_bstr());
    }
}

#[test]
fn a_usual_number_has_the_value_that_any_number_has() {
    let rng = &mut SmallRng::seed_from_u64(1);
    let pieces = ["-", ".", ".", "0", "1", "25", "007", "99999999", "e", " "];
    for _ in 0..50_000 {
        let text: String =
            (0..rng.random_range(0..6)).map(|_| *pieces.choose(rng).unwrap()).collect();
        if let Some(number) = Small::parse_usual(text.as_bytes().into()) {
            assert_eq!(Some(number), Small::parse(text.as_bytes()), "{text}");
        }
    }
    let usual = Small::parse_usual(b"-12.50"[..].into());
    assert_eq!(usual, Some(Small { units: -1250, scale: 2 }));
}
