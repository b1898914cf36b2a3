//! `dedup` beside a hash set.

use std::collections::HashSet;

use rand::Rng;

use crate::support::{Sandbox, assert_same, seeded, table, tuning};

#[test]
fn it_keeps_what_a_hash_set_would_under_any_tuning() {
    let sandbox = Sandbox::new();
    for seed in 0..10 {
        let mut rng = seeded(seed);
        let distinct = [3, 500, 100_000][rng.random_range(0..3)];
        let texts = [table(&mut rng, 15_000, distinct), table(&mut rng, 2000, distinct)];
        sandbox.write("a", &texts[0]);
        sandbox.write("b", &texts[1]);
        sandbox.shell("gzip -kf b").succeeds();
        let all = [&*texts[0], &texts[1], &texts[0]].concat();
        let keys = [("", 0..3), ("-k1,1", 0..1), ("-k2,2", 1..2), ("-k2,2n -k1,1", 0..2)];
        let (flags, fields) = keys[seed as usize % keys.len()].clone();

        let mut seen = HashSet::new();
        let mut expected = String::new();
        for line in all.lines() {
            if seen.insert(line.split('\t').collect::<Vec<_>>()[fields.clone()].to_vec()) {
                expected += &format!("{line}\n");
            }
        }
        let inputs = if rng.random() { "a b.gz a" } else { "< <(cat a b a)" };
        let job = format!("plimsoll dedup {flags} {} {inputs}", tuning(&mut rng));
        assert_same(sandbox.shell(&job).succeeds().stdout, expected, &job);
    }
    assert!(sandbox.scratch_files().is_empty());
}

#[test]
fn sets_of_any_size_and_the_sort_agree() {
    let sandbox = Sandbox::new();
    // The sets hold the first input, fill up with the second, and are not tried on the third.
    for distinct in [30_000, 110_000, 300_000] {
        let line = |id: usize| format!("{id:030}\n");
        let expected: String = (0..distinct).map(line).collect();
        let repeats: String = (0..distinct).step_by(7).map(line).collect();
        sandbox.write("in", expected.clone() + &repeats);
        for flags in ["--cores 1 --memory 24M", "--cores 2 --split-size 100K", "--cores 3"] {
            let output = sandbox.plimsoll(&format!("dedup in {flags}")).succeeds().stdout;
            assert_same(output, &expected, flags);
        }
    }
}

#[test]
fn keys_of_a_table_are_values_and_rows_stay_as_written() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "id;town\n1;\"Ayr\"\n2;Ayr\n3;\"Ay\nr\"\n\"1\";Ayr\n4;ayr\n");
    let run = |keys: &str| sandbox.plimsoll(&format!("dedup --csv --header {keys} in")).succeeds();
    assert_eq!(run("-k town").text(), "id;town\n1;\"Ayr\"\n3;\"Ay\nr\"\n4;ayr\n");
    assert_eq!(run("-k town:f").text(), "id;town\n1;\"Ayr\"\n3;\"Ay\nr\"\n");
    assert_eq!(run("").text(), "id;town\n1;\"Ayr\"\n2;Ayr\n3;\"Ay\nr\"\n4;ayr\n");
}

#[test]
fn long_keys_that_differ_only_at_their_end_are_told_apart() {
    let sandbox = Sandbox::new();
    let line = |end: usize| format!("{}{end}\n", "long ".repeat(8000));
    sandbox.write("in", (0..120).map(|number| line(number % 50)).collect::<String>());
    let output = sandbox.plimsoll("dedup in --map-tasks 7").succeeds().stdout;
    assert_same(output, (0..50).map(line).collect::<String>(), "long keys");
}

#[test]
fn json_keys_are_values_and_a_typo_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in",
        "{\"t\":\"é\", \"n\":1}\n{\"n\":1.0,\"t\":\"\\u00e9\"}\n{\"t\":\"e\",\"n\":1}\n",
    );
    for keys in ["-k t", ""] {
        let outcome = sandbox.plimsoll(&format!("dedup --jsonl {keys} in")).succeeds();
        assert_eq!(outcome.text(), "{\"t\":\"é\", \"n\":1}\n{\"t\":\"e\",\"n\":1}\n");
    }
    let outcome = sandbox.plimsoll("dedup --jsonl -k text in").fails(1, &["no record has"]);
    assert_eq!(outcome.text(), "");
    for verb in ["dedup", "shuf"] {
        sandbox.plimsoll(&format!("{verb} --jsonl")).stdin("{}\n{\n").fails(1, &["line 2"]);
    }
}

#[test]
fn a_quoted_value_that_looks_like_rows_is_not_cut() {
    let sandbox = Sandbox::new();
    let row = |id: u32| format!("{id},\"{}\"\n", "7,x\n".repeat(50_000));
    sandbox.write("in", [1, 2, 1, 3, 2].map(row).concat());
    let output = sandbox.plimsoll("dedup --csv -k1,1 --map-tasks 9 in").succeeds().stdout;
    assert_same(output, [1, 2, 3].map(row).concat(), "long values");
}

#[test]
fn many_records_lose_the_same_repeats_from_a_file_and_from_a_pipe() {
    let (sandbox, mut rng) = (Sandbox::new(), seeded(7));
    let lines: Vec<_> =
        (0..200_000).map(|_| format!("{}\n", rng.random_range(0..90_000))).collect();
    sandbox.write("a", lines.concat());
    let mut seen = HashSet::new();
    let expected: String = lines.iter().filter(|line| seen.insert(*line)).cloned().collect();
    for job in ["plimsoll dedup --map-tasks 7 a", "cat a | plimsoll dedup"] {
        assert_same(sandbox.shell(job).succeeds().stdout, &expected, job);
    }
    let job = "plimsoll dedup --map-tasks 7 a >> a && cat a";
    assert_same(sandbox.shell(job).succeeds().stdout, lines.concat() + &expected, job);
}

#[test]
fn long_documents_meet_their_repeats_among_short_ones() {
    let sandbox = Sandbox::new();
    let document = |id: usize, padding: usize| {
        // Two spellings of one text, and some keys that are no strings.
        let letter = if id.is_multiple_of(2) { "é" } else { r"\u00e9" };
        let text = match id % 45 {
            number @ ..5 => number.to_string(),
            number => format!(r#""{}{letter}{number}""#, "a".repeat(number * 3)),
        };
        format!(r#"{{"id":{id},"pad":"{}","text":{text}}}"#, " ".repeat(padding)) + "\n"
    };
    let long = |id| document(id, 3000);
    sandbox.write("long", (0..30).map(long).collect::<String>());
    sandbox.write("short", (30..1000).map(|id| document(id, 0)).collect::<String>());
    let expected: String = (0..30).map(long).chain((30..45).map(|id| document(id, 0))).collect();
    let job = sandbox.plimsoll("dedup --jsonl -k text long short long --map-tasks 6");
    assert_same(job.succeeds().stdout, expected, "documents");

    sandbox.write("broken", long(0) + &long(1) + "{\"text\":}\n");
    sandbox.plimsoll("dedup --jsonl -k text broken").fails(1, &["broken, line 3"]);
}
