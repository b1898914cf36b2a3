//! The scanner agrees with serde_json, on sound lines and on damaged ones.

use plimsoll_common::json::{JsonPath, MAX_DEPTH};
use rand::{Rng, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use super::{Kind, Scanner, Value, write_string};
use crate::text::Text;

const NAMES: [&str; 7] = ["a", "b", "0", "\\u0061", "a.b", "", "a-name-of-more-than-16-bytes"];
const PATHS: [&str; 9] =
    [".", "a", "b", "a.b", "\"a.b\"", "0", "a.1.a", "\"\".0", "a-name-of-more-than-16-bytes"];
const NUMBERS: [&str; 9] =
    ["0", "-0", "17", "-1.50", "1e5", "2E-400", "1.7e308", "0e999", "123456789012345678901234"];
const PIECES: [&str; 9] =
    ["x", "fifteen letters", "é", "語", "\\n", "\\\\", "\\\"", "\\u00e9", "\\ud83d\\uDE00"];
const DAMAGE: &[u8] = b"\"\\{}[],:0189-+.eEud \t\r!#\0\x0c\x1f\x7f\x80\xc3\xed\xfftn/";

fn write_value(rng: &mut SmallRng, depth: u32, out: &mut String) {
    out.push_str(["", "", "", " ", "\t\r"].choose(rng).unwrap());
    match rng.random_range(0..if depth == 0 { 3 } else { 7 }) {
        0 => out.push_str(["null", "true", "false"].choose(rng).unwrap()),
        1 => out.push_str(NUMBERS.choose(rng).unwrap()),
        2 => {
            out.push('"');
            for _ in 0..rng.random_range(0..5) {
                out.push_str(PIECES.choose(rng).unwrap());
            }
            out.push('"');
        }
        kind => {
            let is_array = kind == 3;
            out.push(if is_array { '[' } else { '{' });
            for item in 0..rng.random_range(0..4) {
                out.push_str(if item > 0 { "," } else { "" });
                if !is_array {
                    out.push_str(&format!("\"{}\":", NAMES.choose(rng).unwrap()));
                }
                write_value(rng, depth - 1, out);
            }
            out.push(if is_array { ']' } else { '}' });
        }
    }
    out.push_str(["", "", "", " "].choose(rng).unwrap());
}

fn rebuild(value: Value<'_>) -> serde_json::Value {
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    match value.kind() {
        Kind::Array => value.items().map(rebuild).collect(),
        Kind::Object => value.members().iter().map(|(name, v)| (text(name), rebuild(*v))).collect(),
        Kind::String => {
            let mut written = Vec::new();
            write_string(value.decoded(&mut Vec::new()), &mut written);
            serde_json::from_slice(&written).unwrap()
        }
        _ => serde_json::from_slice(&value.text()).unwrap(),
    }
}

/// Returns whether the line was accepted.
fn compare(line: &[u8], following: u8) -> bool {
    compare_after(&[], line, following)
}

/// The scanner has just seen `earlier`, and guesses that `line` is like it.
fn compare_after(earlier: &[u8], line: &[u8], following: u8) -> bool {
    let paths = PATHS.map(|path| JsonPath::parse(path.as_bytes()).unwrap());
    let mut scanner = Scanner::new(&paths);
    let _ = scanner.scan(earlier.into());
    // What follows a line that was cut short may well be what is missing from it.
    let end: &[u8] = if following.is_multiple_of(5) { b"" } else { b"\n" };
    let rest = earlier.strip_prefix(line).unwrap_or_default();
    let buffer = [line, end, rest, &vec![following; usize::from(following % 48)]].concat();
    let text = Text::within(&buffer, 0..line.len());
    let expected = serde_json::from_slice::<serde_json::Value>(line);
    assert_eq!(scanner.scan(text).is_ok(), expected.is_ok(), "{}", line.escape_ascii());
    let Ok(expected) = expected else { return false };
    for (number, path) in paths.iter().enumerate() {
        let pointer: String = path.0.iter().map(|segment| format!("/{}", segment.name)).collect();
        let found = scanner.find(text, number).map(rebuild);
        assert_eq!(found.as_ref(), expected.pointer(&pointer), "{path}: {}", line.escape_ascii());
    }
    true
}

#[test]
fn lines_are_accepted_and_read_as_by_serde_json() {
    let mut rng = SmallRng::seed_from_u64(14);
    let mut refused = 0;
    for _ in 0..8000 {
        let mut line = String::new();
        write_value(&mut rng, 3, &mut line);
        let mut line = line.into_bytes();
        assert!(compare(&line, *DAMAGE.choose(&mut rng).unwrap()));
        let sound = line.clone();
        assert!(compare_after(&sound, &line, b'"'));
        for _ in 0..3 {
            let earlier = if rng.random() { sound.clone() } else { line.clone() };
            let (at, byte) = (rng.random_range(0..=line.len()), *DAMAGE.choose(&mut rng).unwrap());
            match rng.random_range(0..7) {
                0 => line.truncate(at),
                1 | 2 if at < line.len() => line[at] = byte,
                3 | 4 if at < line.len() => drop(line.remove(at)),
                _ => line.insert(at, byte),
            }
            refused +=
                u32::from(!compare_after(&earlier, &line, *DAMAGE.choose(&mut rng).unwrap()));
        }
    }
    assert!((10_000..23_000).contains(&refused), "{refused}");
}

#[test]
fn limits_are_those_of_serde_json() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    assert!(compare(nested(MAX_DEPTH).as_bytes(), 0));
    assert!(!compare(nested(MAX_DEPTH + 1).as_bytes(), 0));
    assert!(!compare(nested(1_000_000).as_bytes(), 0));
    assert!(compare("9".repeat(308).as_bytes(), b'9'));
    assert!(!compare("9".repeat(309).as_bytes(), b'9'));
    assert!(!compare(b"1.8e308", 0));
    assert!(compare(b"1e-99999999999999999999", 0));
}
