//! `count` gives what a map gives.

use std::collections::BTreeMap;

use rand::{Rng, rngs::SmallRng};

use crate::support::{Sandbox, assert_same, prose, seeded, table, tuning};

fn totals<'a>(amounts: impl Iterator<Item = (&'a [u8], i64)>) -> Vec<u8> {
    let mut totals = BTreeMap::<&[u8], i64>::new();
    for (key, amount) in amounts {
        *totals.entry(key).or_default() += amount;
    }
    let line = |(key, total): (&[u8], i64)| [key, format!("\t{total}\n").as_bytes()].concat();
    totals.into_iter().flat_map(line).collect()
}

/// Counts `input` from a file or a pipe, under some tuning.
#[track_caller]
fn check(rng: &mut SmallRng, flags: &str, input: &[u8], expected: Vec<u8>) {
    let sandbox = Sandbox::new();
    let job = format!("count {flags} {}", tuning(rng));
    let outcome = match rng.random_bool(0.7) {
        true => sandbox.plimsoll(&job).args([sandbox.write("in", input)]).succeeds(),
        false => sandbox.plimsoll(&job).stdin(input).succeeds(),
    };
    assert_same(outcome.stdout, expected, &job);
}

#[test]
fn words_match_a_map() {
    for seed in 0..12 {
        let mut rng = seeded(seed);
        let text = prose(&mut rng, [0, 3, 2000, 20_000][seed as usize % 4], 10 << (seed % 3 * 7));
        let text =
            text.replace("a ", "a \t ").replace("b ", "b\x0c").replace("c ", "c-a-long-word-");
        let words = text.split_ascii_whitespace().map(|word| (word.as_bytes(), 1));
        check(&mut rng, "--words", text.as_bytes(), totals(words));
    }
}

#[test]
fn records_of_any_bytes_match_a_map() {
    for seed in 100..112 {
        let mut rng = seeded(seed);
        let longest = [2, 9, 40][seed as usize % 3];
        let mut line = |_| {
            let length = rng.random_range(0..=longest);
            (0..length).map(|_| b"\0\x01\t a\x80\xfd"[rng.random_range(0..7)]).collect()
        };
        let lines: Vec<Vec<u8>> =
            [b"first".to_vec()].into_iter().chain((0..15_000).map(&mut line)).collect();
        let input = [lines.join(&b'\n'), vec![b'\n']].concat();
        check(&mut rng, "", &input, totals(lines.iter().map(|line| (&line[..], 1))));
    }
}

#[test]
fn sums_by_a_field_match_a_map() {
    for seed in 200..212 {
        let mut rng = seeded(seed);
        let rows = table(&mut rng, 15_000, 10 << (seed % 3 * 7)).replace('\t', ",");
        let fields = rows.lines().map(|row| row.split(',').collect::<Vec<_>>());
        let (flags, key, value) =
            [("-k1,1 --sum 2", 0, 1), ("-k2,2 --sum 3", 1, 2)][seed as usize % 2];
        let amounts = fields.map(|fields| (fields[key].as_bytes(), fields[value].parse().unwrap()));
        check(&mut rng, &format!("-t, {flags}"), rows.as_bytes(), totals(amounts));
    }
}

#[test]
fn sums_are_exact() {
    let mut rng = seeded(3);
    let rows = "tenths\t0.1\nhuge\t99999999999999999999999999999999999999999\nwords\t9223372036854775807\n";
    let expected = "huge\t299999999999999999999999999999999999999997000\n\
                    tenths\t300.0\nwords\t27670116110564327421000\n";
    for _ in 0..4 {
        check(&mut rng, "-k1,1 --sum 2", rows.repeat(3000).as_bytes(), expected.into());
    }
}

#[test]
fn keys_are_grouped_and_ordered_as_their_flags_say() {
    let input = "x\t10\ny\t9\nx\t10\nx\t-2\n";
    let count = |flags: &str| Sandbox::new().plimsoll(flags).stdin(input).succeeds().text();
    assert_eq!(count("count -k2,2n"), "-2\t1\n9\t1\n10\t2\n");
    let long_one = format!("1\n{}1\n", "0".repeat(70_000));
    assert_eq!(Sandbox::new().plimsoll("count -k1,1n").stdin(long_one).succeeds().text(), "1\t2\n");
    assert_eq!(count("count -k1,1r -k2,2n"), "y\t9\t1\nx\t-2\t1\nx\t10\t2\n");
}

#[test]
fn a_field_that_is_no_number_is_named_with_its_line() {
    let sandbox = Sandbox::new();
    let good = "key\t1\n".repeat(30_000);
    sandbox.write("clean.tsv", &good);
    for (bad, quoted) in [("key\t12 apples\n", "12 apples"), ("key\n", "")] {
        sandbox.write("sales.tsv", [&good, bad, &good].concat());
        let job = sandbox.plimsoll("count -k1,1 --sum 2 --map-tasks 7 clean.tsv sales.tsv");
        assert_eq!(job.fails(1, &["sales.tsv, line 30001", "number", quoted]).text(), "");
    }
}

#[test]
fn a_file_from_windows_counts_like_a_clean_one_and_in_silence() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "\u{feff}x\r\ny\r\nx");
    sandbox.write("b", "y\n");
    let outcome = sandbox.plimsoll("count a b").succeeds();
    assert_eq!((outcome.text().as_str(), outcome.stderr.as_str()), ("x\t2\ny\t2\n", ""));
}

#[test]
fn a_record_with_another_separator_is_refused_wherever_it_stands() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "/a\t1\n\nbare\n".repeat(2000) + "/b 2\n");
    sandbox.plimsoll("count -k2,2 log").fails(1, &["log, line 6001", "-t ' '"]);
    sandbox.write("rows", "a,1\nb;2\n");
    sandbox.plimsoll("sort --csv -k2,2 rows").fails(2, &["rows, line 2", "-t ';'"]);
    for command in ["count -k1,1 log", "count log", "sort -t, -k2,2 log"] {
        assert_eq!(sandbox.plimsoll(command).succeeds().stderr, "");
    }
}

#[test]
fn a_total_may_have_more_digits_than_any_term() {
    let input = format!("k\t{}e500\nk\t1\n", "9".repeat(10_000));
    let expected = format!("k\t{}{}1\n", "9".repeat(10_000), "0".repeat(499));
    check(&mut seeded(4), "-k1,1 --sum 2", input.as_bytes(), expected.into());
}

#[test]
fn only_a_first_line_is_taken_for_a_header() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "\u{feff}k\tfee\na\t1\n");
    for command in ["plimsoll count --sum 2 in", "cat in | plimsoll count --sum 2"] {
        sandbox.shell(command).fails(1, &["line 1", "add --header"]);
    }
    sandbox.write("in", "a\t1\nk\tfee\n");
    sandbox.plimsoll("count --sum 2 --split-size 1 in").fails(1, &["line 2", "--missing"]);
}

#[test]
fn a_row_with_more_values_than_columns_is_not_totalled() {
    let count = |rows: &str| {
        let sandbox = Sandbox::new();
        sandbox.write("fees", format!("port,fee\n{rows}"));
        sandbox.plimsoll("count --csv --header -k port --sum fee fees").run()
    };
    count("Leith,4\nLeith,1,200.50\n").exited(1).says(&["fees, line 3", "header's 2 columns"]);
    assert_eq!(count("\"a,b\",4,,\n\"a,b\",1\n").exited(0).text(), "a,b\t5\n");
}
