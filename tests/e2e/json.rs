//! `--jsonl`: keys and totals by path, and the lines that it refuses.

use std::collections::BTreeMap;

use rand::{Rng, seq::IndexedRandom};

use crate::support::{Sandbox, assert_same, seeded, sorted_lines, tuning, word};

/// Values in the order of jq. Each is spelt first as `count` prints it, apart from quotes.
const ASCENDING: &[&[&str]] = &[
    &["null"],
    &["false"],
    &["true"],
    &["-1000", "-1e3", "-1000.00"],
    &["0", "-0", "0.0e5"],
    &["0.015", "15E-3"],
    &["9007199254740992"],
    &["9007199254740993", "9.007199254740993e+15"],
    &[r#""""#],
    &[r#""a""#, r#""\u0061""#],
    &[r#""a/b c d e f g h i""#, r#""a\/b c d e f g h i""#],
    &[r#""é""#, r#""\u00E9""#],
    &[r#""😀""#, r#""\ud83d\ude00""#],
    &["[]", "[ ]"],
    &["[1]", "[ 1.0 ]"],
    &["[1,null]"],
    &[r#"["a"]"#],
    &["{}"],
    &[r#"{"a":2}"#, r#"{"a":1, "a":2}"#],
    &[r#"{"a":1,"b":[]}"#, r#"{"b": [], "\u0061": 1}"#],
    &[r#"{"b":0}"#],
];

#[test]
fn values_order_and_group_as_in_jq() {
    for seed in 0..4 {
        let mut rng = seeded(seed);
        let (mut input, mut ranked) = ("\u{feff}".to_owned(), Vec::new());
        for number in 0..4000 {
            let rank = rng.random_range(0..ASCENDING.len());
            let line = match *ASCENDING[rank].choose(&mut rng).unwrap() {
                "null" if rng.random() => format!(r#"{{"n":{number},"v":7}}"#),
                value => format!(r#"{{"v": {{"x.y": [0, {value}]}}, "n": {number}}}"#),
            };
            input += &line;
            input += ["\n", "\n", "\r\n", "\n\n", "\n \t\r\n"].choose(&mut rng).unwrap();
            ranked.push((rank, line + "\n"));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        let sandbox = Sandbox::new();
        sandbox.write("in", &input);
        let flags = format!(r#"--jsonl -k 'v."x.y".1' {}"#, tuning(&mut rng));

        let sorted = sandbox.plimsoll(&format!("sort -s {flags} in")).succeeds();
        let expected: String = ranked.iter().map(|(_, line)| line.as_str()).collect();
        assert_same(sorted.stdout, expected, &flags);

        let counted = sandbox.plimsoll(&format!("count {flags}")).stdin(input).succeeds();
        let mut expected = String::new();
        for group in ranked.chunk_by(|a, b| a.0 == b.0) {
            let label = ASCENDING[group[0].0][0].trim_matches('"');
            expected += &format!("{label}\t{}\n", group.len());
        }
        assert_same(counted.stdout, expected, &flags);
    }
}

#[test]
fn sums_by_two_paths_match_a_map() {
    for seed in 10..14 {
        let mut rng = seeded(seed);
        let (mut input, mut sums) = (String::new(), BTreeMap::<_, i128>::new());
        for _ in 0..6000 {
            let (name, day) = (word(&mut rng, 400), rng.random_range(8..12));
            let fee = rng.random_range(-9i128..99) * 10i128.pow(rng.random_range(0..20));
            let (text, fee) = match rng.random_range(0..9) {
                0 => ("null".into(), 0),
                1 => (format!("\"{fee}\""), fee),
                _ => (fee.to_string(), fee),
            };
            let user = serde_json::json!({ "name": name });
            input += &format!("{{\"fee\":{text},\"day\":{day},\"user\":{user}}}\n");
            *sums.entry((name, day)).or_default() += fee;
        }
        let sandbox = Sandbox::new();
        sandbox.write("in", &input);
        let expected: String =
            sums.iter().map(|((name, day), sum)| format!("{name}\t{day}\t{sum}\n")).collect();
        let flags = format!("--jsonl -k user.name -k day --sum fee {}", tuning(&mut rng));
        let counted = sandbox.plimsoll(&format!("count {flags} in")).succeeds();
        assert_same(counted.stdout, &expected, &flags);

        let job = format!("run -i in -o out --mapper cat --reducer @sum --partitions 3 {flags}");
        sandbox.plimsoll(&job).succeeds();

        assert_same(sorted_lines(sandbox.joined("out")), sorted_lines(expected), &job);
    }
}

#[test]
fn a_line_that_is_not_json_fails_any_verb_with_its_place() {
    let sandbox = Sandbox::new();
    let good = "{\"a\":1,\"b\":\"x\"}\n\n".repeat(3000);
    let deep = format!("{{\"a\":1,\"b\":{}{}}}", "[".repeat(127), "]".repeat(127));
    for (bad, cause) in [(r#"{"a":1,"b":"x",}"#, "not valid JSON"), (&deep, "limit of 127")] {
        sandbox.write("in", format!("{good}{bad}\n{good}"));
        for job in [
            "sort -k a in",
            "count -k a in",
            "count -k b:f --sum a in",
            "run -i in -o out",
            "run -i in -o out --mapper cat --reducer @count",
        ] {
            let outcome = sandbox.plimsoll(&format!("{job} --jsonl --split-size 20000")).run();
            assert!(!outcome.status.success(), "{job}");
            assert!(outcome.says(&["in, line 6001", cause]).stdout.is_empty());
        }
    }
    sandbox.write("in", "{\"a\":1}\n{\"a\":true}\n");
    sandbox.plimsoll("count --jsonl -k a --sum a in").fails(1, &["line 2", "true is not a number"]);
}

#[test]
fn a_path_is_wrong_only_if_no_record_has_it() {
    let sandbox = Sandbox::new();
    let common = "{\"user\":{\"id\":7},\"tags\":[\"a\"]}\n".repeat(5000);
    sandbox.write("in", common + "{\"late\":null}\n");
    let flags = "--jsonl --split-size 20000";
    let counted = sandbox.plimsoll(&format!("count {flags} -k late in")).succeeds();
    assert_eq!(counted.text(), "null\t5001\n");
    let message = ["no record has the field usr.id", "tags, tags.0, user, user.id"];
    for job in ["count -k usr.id in", "count -k late --sum usr.id in -o out"] {
        assert!(sandbox.plimsoll(&format!("{job} {flags}")).fails(1, &message).stdout.is_empty());
    }
    assert!(!sandbox.path("out").exists());
    assert!(sandbox.plimsoll("sort --jsonl -k usr.id in").run().says(&message).stdout.is_empty());
    sandbox.plimsoll("sort -cs --jsonl -k usr.id in").fails(2, &message);
    assert_eq!(sandbox.plimsoll("count --jsonl -k any").stdin("\n").succeeds().text(), "");
    sandbox.plimsoll("count --jsonl -k 2 in").fails(2, &["a field is a path"]);
}

#[test]
fn a_file_of_one_array_is_refused() {
    let sandbox = Sandbox::new();
    for text in ["[{\"a\":1},{\"a\":2}]", "[ {\"a\":1} ]\n\n", "[\n  {\"a\": 1}\n]\n"] {
        sandbox.write("all.json", text);
        sandbox.plimsoll("count --jsonl all.json").fails(1, &["all.json", "one JSON array"]);
        sandbox.plimsoll("count --jsonl").stdin(text).fails(1, &["one JSON array"]);
    }
    sandbox.write("chats", "[{\"a\":1}]\n[{\"a\":1}]\n");
    let counted = sandbox.plimsoll("count --jsonl -k .0.a --split-size 4 chats").succeeds();
    assert_eq!(counted.text(), "1\t2\n");
}
