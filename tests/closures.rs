//! The Rust API, with this executable as its own worker, here and on stock task servers.

use std::{
    collections::{BTreeMap, HashSet},
    env, fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use libtest_mimic::{Arguments, Trial};
use plimsoll::{Dataset, Folder, Position, Session, SessionOptions, counter};
use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde::{Deserialize, Serialize};

/// It is given a folder of its own.
type Test = fn(&Path);

fn main() {
    plimsoll::init();
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for variable in ["HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "PLIMSOLL_TMPDIR"] {
        // SAFETY: the process has no other thread yet.
        unsafe { env::set_var(variable, home.path()) };
    }
    let tests: [(&str, Test); 9] = [
        ("random_chains_on_one_machine", random_chains_on_one_machine),
        ("random_chains_on_stock_servers", random_chains_on_stock_servers),
        ("serde_types_come_back_and_order_as_derived", serde_types_come_back_and_order_as_derived),
        ("files_are_read_and_written", files_are_read_and_written),
        ("outer_joins_tell_a_missing_side_from_none", outer_joins_tell_a_missing_side_from_none),
        ("a_panic_names_its_place_and_record", a_panic_names_its_place_and_record),
        ("bad_records_are_set_aside", bad_records_are_set_aside),
        ("workers_last_and_are_given_data", workers_last_and_are_given_data),
        ("a_job_leaves_its_record", a_job_leaves_its_record),
    ];
    let trials = tests.map(|(name, test)| {
        let folder = home.path().join(name);
        Trial::test(name, move || {
            fs::create_dir(&folder)?;
            test(&folder);
            Ok(())
        })
    });
    let conclusion = libtest_mimic::run(&Arguments::from_args(), trials.into());
    drop(home);
    conclusion.exit();
}

fn options() -> SessionOptions {
    SessionOptions { cores: Some(2), quiet: true, ..SessionOptions::default() }
}

fn joined(folder: &Path) -> String {
    let mut parts: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    parts.sort();
    parts.iter().map(|part| fs::read_to_string(part).unwrap()).collect()
}

type Row = (String, i64);

fn grouped(rows: &[Row]) -> BTreeMap<String, Vec<i64>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (word, number) in rows {
        groups.entry(word.clone()).or_default().push(*number);
    }
    groups
}

fn apply_random_call(
    random: &mut SmallRng,
    data: &Dataset<Row>,
    rows: &mut Vec<Row>,
) -> Dataset<Row> {
    let word = |row: &Row| row.0.clone();
    let per_word = |rows: &[Row], total: fn(Vec<i64>) -> i64| -> Vec<Row> {
        grouped(rows).into_iter().map(|(word, numbers)| (word, total(numbers))).collect()
    };
    match random.random_range(0..10) {
        0 => {
            let twice =
                |(word, number): Row| [(format!("{}", number % 50), number), (word, -number)];
            *rows = rows.drain(..).flat_map(twice).filter(|row| row.1 % 3 != 0).collect();
            data.flat_map(twice).filter(|row| row.1 % 3 != 0)
        }
        1 => {
            *rows = per_word(rows, |numbers| numbers.len() as i64);
            data.count_by(word).map(|(word, count)| (word, count as i64))
        }
        2 => {
            *rows = per_word(rows, |numbers| numbers.iter().sum());
            data.sum_by(word, |row| row.1)
        }
        3 => {
            *rows = per_word(rows, |numbers| numbers[numbers.len() - 1]);
            data.reduce_by(word, |row| row.1, |_, later| later)
        }
        4 => {
            *rows = per_word(rows, |numbers| numbers.into_iter().max().unwrap());
            data.group_by_ordered(word, |row| -row.1, |_, mut rows| rows.next())
        }
        5 => {
            let mut seen = HashSet::new();
            rows.retain(|row| seen.insert(row.1 % 100));
            data.distinct_by(|row| row.1 % 100)
        }
        6 => {
            rows.sort_by_key(|row| std::cmp::Reverse(row.1 % 7));
            data.sort_descending_by(|row| row.1 % 7)
        }
        7 => {
            let groups = grouped(rows);
            rows.sort_by_key(word);
            rows.iter_mut().for_each(|row| row.1 = groups[&row.0].len() as i64);
            data.join(&data.count_by(word), word, |pair| pair.0.clone())
                .map(|(row, (_, count))| (row.0, count as i64))
        }
        8 => {
            rows.sort();
            data.shuffle(random.random()).sort()
        }
        _ => {
            rows.extend(rows.clone());
            data.persist().union(&data.map_batches(|batch| batch, 9))
        }
    }
}

fn check_random_chains(session: &Session, seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let random = &mut SmallRng::seed_from_u64(seed);
        let count = [0, 5, 4000][seed as usize % 3];
        let mut row =
            |_| (format!("w{}", random.random_range(0..300)), random.random_range(-999..999));
        let mut rows: Vec<Row> = (0..count).map(&mut row).collect();
        let mut data = session.from_items(rows.clone());
        for _ in 0..random.random_range(1..5) {
            data = apply_random_call(random, &data, &mut rows);
        }
        assert!(data.collect().unwrap() == rows, "seed {seed}");
    }
}

fn random_chains_on_one_machine(_: &Path) {
    check_random_chains(&Session::new(options()).unwrap(), 0..40);
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn serve(folder: &Path) -> (Server, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    command.args(["serve", "--listen=0", "--status-listen=0", "--log-format=json", "--cores=1"]);
    let mut server = Server(command.current_dir(folder).stderr(Stdio::piped()).spawn().unwrap());
    let mut log = BufReader::new(server.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let line = log.find(|line| line.contains("task_address")).unwrap();
    std::thread::spawn(|| log.count());
    let line: serde_json::Value = serde_json::from_str(&line).unwrap();
    (server, line["task_address"].as_str().unwrap().into())
}

fn random_chains_on_stock_servers(folder: &Path) {
    let servers = [serve(folder), serve(folder)];
    let nodes = servers.iter().map(|(_, address)| address.clone()).collect();
    check_random_chains(&Session::new(SessionOptions { nodes, ..options() }).unwrap(), 100..103);
}

#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
enum Cargo {
    None,
    Bulk(f64),
    Boxes(u8, Option<Option<char>>),
    Animals { heads: Vec<u128>, kind: String },
}

fn serde_types_come_back_and_order_as_derived(_: &Path) {
    let sorted = vec![
        Cargo::None,
        Cargo::Bulk(-0.5),
        Cargo::Bulk(2.0),
        Cargo::Boxes(1, None),
        Cargo::Boxes(1, Some(None)),
        Cargo::Boxes(1, Some(Some('é'))),
        Cargo::Animals { heads: vec![], kind: "z".into() },
        Cargo::Animals { heads: vec![u64::MAX.into()], kind: String::new() },
        Cargo::Animals { heads: vec![u128::MAX], kind: String::new() },
    ];
    let session = Session::new(options()).unwrap();
    let cargo = session.from_items(sorted.iter().rev().cloned()).map(|cargo| cargo);
    assert_eq!(cargo.sort().collect().unwrap(), sorted);
    let json = serde_json::json!({"a": [1, -2.5, null, {"b": ""}]});
    assert_eq!(session.from_items([json.clone()]).map(|it| it).take(5).unwrap(), [json]);
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Call {
    ship: String,
    tons: Option<u32>,
    is_late: bool,
}

fn files_are_read_and_written(folder: &Path) {
    let session = Session::new(options()).unwrap();
    let (csv, jsonl, out) = (folder.join("in.csv"), folder.join("jsonl"), folder.join("out"));
    fs::write(
        &csv,
        "\u{feff}is_late;ship;port;tons\r\nTRUE;\"Ada; I\";Hull;12\r\nfalse;7;Cork;\r\n",
    )
    .unwrap();
    session.read_csv::<Call>(&csv).write_jsonl(&jsonl).unwrap();
    let calls = session.read_jsonl::<Call>(&jsonl);
    calls.write_csv(&out).unwrap();
    assert_eq!(joined(&out), "ship,tons,is_late\nAda; I,12,true\n7,,false\n");
    let counts = calls.map(|call| call.ship).pipe("tr A-Z a-z").count_each();
    assert!(counts.write_lines(&out).is_err());
    counts.write_lines(Folder::new(&out).overwrite()).unwrap();
    assert_eq!(joined(&out), "7\t1\nada; i\t1\n");
    assert_eq!(session.read_files(&csv).take(1).unwrap()[0].1, fs::read(&csv).unwrap());
    assert_eq!(session.read_lines(&csv).count().unwrap(), 3);
}

fn outer_joins_tell_a_missing_side_from_none(_: &Path) {
    let session = Session::new(options()).unwrap();
    let (left, right) = (session.from_items([None, Some(1)]), session.from_items([None, Some(2)]));
    let key = |record: &Option<u8>| *record;
    let pairs = [(Some(None), Some(None)), (Some(Some(1)), None), (None, Some(Some(2)))];
    assert_eq!(left.full_join(&right, key, key).collect().unwrap(), pairs);
    assert_eq!(
        left.left_join(&right, key, key).collect().unwrap(),
        [(None, Some(None)), (Some(1), None)]
    );
    assert_eq!(left.anti_join(&right, key, key).collect().unwrap(), [Some(1)]);
}

fn numbers(session: &Session, folder: &Path) -> Dataset<u32> {
    fs::write(folder.join("in"), "1\n2\nthree\n4\n").unwrap();
    session.read_lines(folder.join("in")).map(|line| {
        println!("parsing {line}");
        line.parse().expect("a number")
    })
}

fn a_panic_names_its_place_and_record(folder: &Path) {
    let error = numbers(&Session::new(options()).unwrap(), folder).count().unwrap_err().to_string();
    for text in ["panicked: a number", "at: tests/closures.rs:", "record: three", "in, line 3"] {
        assert!(error.contains(text), "{error}");
    }
}

fn bad_records_are_set_aside(folder: &Path) {
    let session = Session::new(SessionOptions { max_bad_records: 1, ..options() }).unwrap();
    assert_eq!(numbers(&session, folder).collect().unwrap(), [1, 2, 4]);
    assert_eq!(session.bad_records()[0].position, Position::Line(3));
}

fn workers_last_and_are_given_data(_: &Path) {
    static MODEL: LazyLock<u64> = LazyLock::new(|| {
        counter("models loaded").add(1);
        7
    });
    let session = Session::new(SessionOptions { cores: Some(1), ..options() }).unwrap();
    let table: Vec<u64> = (0..50_000).collect();
    let sums = session.from_items(0..20_000_usize).map_with(&table, |table, at| table[at] + *MODEL);
    for _ in 0..2 {
        assert!(sums.iter().unwrap().map(Result::unwrap).eq(7..20_007));
    }
    assert_eq!(counter("models loaded").value(), 1);
}

fn a_job_leaves_its_record(_: &Path) {
    let session =
        Session::new(SessionOptions { name: Some("berths".into()), ..options() }).unwrap();
    let ships = session.from_items(0..50_000_u32).map(|ship| {
        if ship == 7 {
            eprintln!("ship seven is late");
        }
        (if ship % 5 < 2 { 4242 } else { ship }, ship)
    });
    let ask = |verb| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
        String::from_utf8(command.args([verb, "berths"]).output().unwrap().stdout).unwrap()
    };
    let hot_key_is_named = || {
        let report = ask("report");
        let row = report.split_once("<code>4242</code>").expect("the key is named").1;
        let share = row.split_once("%<").unwrap().0.rsplit('>').next().unwrap();
        assert!((37..=43).contains(&share.parse::<u32>().unwrap()), "{share}");
    };
    ships.count_by(|ship| ship.0).collect().unwrap();
    assert!(ask("logs").contains("\nship seven is late\n"));
    hot_key_is_named();
    ships.group_by(|ship| ship.0, |_, ships| [ships.count()]).collect().unwrap();
    hot_key_is_named();
}
