//! `count` with several totals, `--top` and `--output-format` gives what a map gives.

use std::collections::{BTreeMap, BTreeSet};

use rand::{Rng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::support::{Sandbox, assert_same, nodes, seeded, tuning, word};

const KINDS: [&str; 6] = ["count", "sum", "min", "max", "mean", "distinct"];

struct Event {
    port: String,
    fee: Option<i128>,
    ship: Option<String>,
}

fn events(rng: &mut SmallRng, count: usize, ports: u32) -> Vec<Event> {
    let event = |_| Event {
        port: format!("p{}", word(rng, ports)),
        fee: match rng.random_range(0..100) {
            0..10 => None,
            10 => Some(rng.random_range(-99..99) * 10i128.pow(17)),
            _ => Some(rng.random_range(-9..40)),
        },
        ship: rng.random_bool(0.9).then(|| format!("s{}", word(rng, 3000))),
    };
    (0..count).map(event).collect()
}

/// The text of the events, and the flag that reads it.
fn write(events: &[Event], form: u64) -> (String, &'static str) {
    let (separator, flag) =
        [("", "--jsonl"), (",", "--csv --header"), ("\t", "--header")][form as usize];
    let mut text =
        if form == 0 { String::new() } else { ["fee", "port", "ship\n"].join(separator) };
    for Event { port, fee, ship } in events {
        let fee = fee.map(|fee| fee.to_string());
        if form == 0 {
            let (fee, port, ship) = (fee.unwrap_or("null".into()), json!(port), json!(ship));
            text += &format!(r#"{{"fee":{fee},"port":{port},"ship":{ship}}}"#);
        } else {
            let cells = [fee.unwrap_or_default(), port.clone(), ship.clone().unwrap_or_default()];
            text += &cells.join(separator);
        }
        text.push('\n');
    }
    (text, flag)
}

/// A total in units of 10^-15.
fn total(kind: &str, events: &[&Event]) -> Option<i128> {
    let one = 10i128.pow(15);
    let fees: Vec<i128> = events.iter().filter_map(|event| Some(event.fee? * one)).collect();
    let ships: BTreeSet<_> = events.iter().filter_map(|event| event.ship.as_ref()).collect();
    let (sum, terms) = (fees.iter().sum::<i128>(), fees.len() as i128);
    match kind {
        "count" => Some(events.len() as i128 * one),
        "sum" => Some(sum),
        "min" => fees.iter().min().copied(),
        "max" => fees.iter().max().copied(),
        "mean" => (sum + sum.signum() * (terms / 2)).checked_div(terms),
        _ => Some(ships.len() as i128 * one),
    }
}

fn print(total: Option<i128>) -> String {
    let Some(total) = total else { return String::new() };
    let (sign, one) = (if total < 0 { "-" } else { "" }, 10i128.pow(15));
    let text = format!("{sign}{}.{:015}", total.abs() / one, total.abs() % one);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn expected(events: &[Event], kinds: &[&str], top: Option<usize>) -> String {
    let mut groups = BTreeMap::<&str, Vec<&Event>>::new();
    for event in events {
        groups.entry(&event.port).or_default().push(event);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    if let Some(top) = top {
        groups.sort_by_cached_key(|(_, events)| std::cmp::Reverse(total(kinds[0], events)));
        groups.truncate(top);
    }
    let mut text = String::new();
    for (port, events) in groups {
        let totals: Vec<_> = kinds.iter().map(|kind| print(total(kind, &events))).collect();
        text += &format!("{port}\t{}\n", totals.join("\t"));
    }
    text
}

#[test]
fn totals_match_a_map_on_one_machine_and_on_several() {
    let sandbox = Sandbox::new();
    let servers = ["--cores 1 --memory 48M", "--cores 2"].map(|size| sandbox.serve(size));
    for seed in 0..18 {
        let mut rng = seeded(seed);
        let events = events(&mut rng, 9000, [3, 6000][seed as usize % 2]);
        let (text, form) = write(&events, seed % 3);
        sandbox.write("in", text);
        let mut kinds = vec![KINDS[seed as usize / 3]];
        if seed % 4 > 0 {
            kinds.extend((0..4).map(|_| *KINDS.choose(&mut rng).unwrap()));
        }
        let mut job = format!("count in {form} -k port");
        for kind in &kinds {
            job += &match *kind {
                "count" => " --count".into(),
                "distinct" => " --distinct ship".into(),
                _ => format!(" --{kind} fee"),
            };
        }
        let top = (seed % 8 < 3).then(|| rng.random_range(1..500));
        if let Some(top) = top {
            job += &format!(" --top {top}");
        }
        job += &match seed % 5 {
            0 => format!(" --split-size 30K --merge-limit 3 --nodes {}", nodes(&servers)),
            _ => format!(" {}", tuning(&mut rng)),
        };
        assert_same(sandbox.plimsoll(&job).succeeds().stdout, expected(&events, &kinds, top), &job);
    }
}

#[test]
fn one_key_may_have_more_distinct_values_than_memory() {
    let sandbox = Sandbox::new();
    let line = |number: u32| format!("k\t{:01000}\n", number % 60_000);
    sandbox.write("in", (0..70_000).map(line).collect::<String>() + "z\t1\n");
    let job = "count -k1,1 --distinct 2 --count --memory 48M in";
    assert_eq!(sandbox.plimsoll(job).succeeds().text(), "k\t60000\t70000\nz\t1\t1\n");
}

#[test]
fn csv_and_json_lines_carry_names_and_are_read_back() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "Port,fee\n\"a,\"\"b\"\"\nc\",1.50\n\"a,\"\"b\"\"\nc\",2\n\\d,\n");
    let job = "count in --csv --header -k port --min fee --count --mean 2 --count --output-format";

    let csv = sandbox.plimsoll(&format!("{job} csv")).succeeds().text();
    let rows = "\\d,,1,,1\n\"a,\"\"b\"\"\nc\",1.50,2,1.75,2\n";
    assert_eq!(csv, format!("Port,min_fee,count,mean_fee,count_2\n{rows}"));
    let again = "count --csv --header -k Port --sum min_fee --output-format csv";
    let again = sandbox.plimsoll(again).stdin(csv).succeeds().text();
    assert_eq!(again, "Port,sum_min_fee\n\\d,0\n\"a,\"\"b\"\"\nc\",1.50\n");

    let lines = sandbox.plimsoll(&format!("{job} jsonl")).succeeds().text();
    let rows: Vec<Value> = lines.lines().map(|line| line.parse().unwrap()).collect();
    let empty = json!({"Port": "\\d", "min_fee": null, "count": 1, "mean_fee": null, "count_2": 1});
    let full =
        json!({"Port": "a,\"b\"\nc", "min_fee": 1.5, "count": 2, "mean_fee": 1.75, "count_2": 2});
    assert_eq!(rows, [empty, full]);

    let typed = sandbox.plimsoll("count --jsonl -k a.b --output-format jsonl");
    let typed = typed.stdin("{\"a\":{\"b\":\"1\"}}\n{\"a\":{\"b\":1.0}}\n").succeeds().text();
    assert_eq!(typed, "{\"a.b\":1,\"count\":1}\n{\"a.b\":\"1\",\"count\":1}\n");
    let nothing = sandbox.plimsoll("count --words --output-format csv").stdin("").succeeds();
    assert_eq!(nothing.text(), "word,count\n");
    let latin = sandbox.plimsoll("count --output-format jsonl").stdin(*b"a\n\xe9\n");
    latin.fails(1, &["line 2", "not UTF-8"]);
}

#[test]
fn a_step_keeps_the_order_of_its_totals_and_ties_go_by_key() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "c\t2.00\nb\t1\nb\t2\na\t2.0\nd\t1.5\n");
    let step = "verb: count, input: in, key: '1,1', max: 2, count: true, top: 2, output: out";
    sandbox.write("job.yaml", format!("steps:\n  best: {{{step}}}\n"));
    sandbox.plimsoll("run job.yaml").succeeds();
    assert_eq!(sandbox.read("out"), b"a\t2.0\t1\nb\t2\t2\n");
    sandbox.plimsoll("count -k2,2 --count --mean 1 in").fails(1, &["line 1", "not a number"]);
}

#[test]
fn several_totals_stay_exact_past_64_bits_and_under_a_long_key() {
    let sandbox = Sandbox::new();
    let values = ["9000000000000000000", "9000000000000000000", "1e30", "0.5", "-2"];
    let keys = ["a".to_owned(), "b".repeat(70_000)];
    let rows =
        values.iter().flat_map(|value| keys.iter().map(move |key| format!("{key}\t{value}\n")));
    sandbox.write("in", rows.collect::<String>());
    let job = sandbox.plimsoll("count in -k1,1 --count --sum 2 --min 2 --mean 2 --distinct 2");
    let totals = "5\t1000000000017999999999999999998.5\t-2\t200000000003599999999999999999.7\t4";
    let expected: String = keys.iter().map(|key| format!("{key}\t{totals}\n")).collect();
    assert_same(job.succeeds().stdout, expected, "large totals");
}
