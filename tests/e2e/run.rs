//! Whole jobs give what a plain reference gives, however they are tuned.

use std::collections::{BTreeMap, HashSet};

use bstr::ByteSlice;
use nix::sys::signal::Signal::SIGTERM;
use rand::{Rng, rngs::SmallRng};

use crate::support::{
    Sandbox, assert_same, prose, seeded, sorted_lines, table, tuning, wait_until,
};

const SUM: &str = r#"awk -F '\t' '$1 "" != k { if (NR > 1) print k "\t" n; k = $1 ""; n = 0 }
                     { n += $2 } END { if (NR) print k "\t" n }'"#;

/// A table in the file `in`, and the tuning of one seed.
struct Case {
    sandbox: Sandbox,
    rng: SmallRng,
    rows: String,
    name: String,
}

impl Case {
    fn all(seeds: std::ops::Range<u64>) -> impl Iterator<Item = Self> {
        seeds.map(|seed| {
            let (sandbox, mut rng) = (Sandbox::new(), seeded(seed));
            let lines = [1, 50, 4000, 20_000][seed as usize % 4];
            let distinct = [1, 30, 100_000][seed as usize % 3];
            let rows = table(&mut rng, lines, distinct);
            sandbox.write("in", &rows);
            Self { sandbox, rng, rows, name: String::new() }
        })
    }

    fn run(&mut self, flags: &str, more: &[&str]) -> Vec<Vec<u8>> {
        self.name = format!("run -i in -o out --overwrite {flags} {}", tuning(&mut self.rng));
        self.sandbox.plimsoll(&self.name).args(more).succeeds();
        self.sandbox.parts("out")
    }

    fn partitions(&mut self) -> String {
        format!("--partitions {}", self.rng.random_range(1..8))
    }

    /// `key TAB value` for each key, in key order.
    fn folded(&self, fold: impl Fn(&[i64]) -> i64) -> String {
        let mut groups = BTreeMap::<&str, Vec<i64>>::new();
        for row in self.rows.lines() {
            let fields: Vec<_> = row.split('\t').collect();
            groups.entry(fields[0]).or_default().push(fields[1].parse().unwrap());
        }
        groups.iter().map(|(key, values)| format!("{key}\t{}\n", fold(values))).collect()
    }

    /// Each part must be `ordered` without the lines whose first field is in another part.
    #[track_caller]
    fn assert_partitions(&self, parts: &[Vec<u8>], ordered: &[u8]) {
        let key = |line: &[u8]| line.split_str("\t").next().unwrap().to_vec();
        for part in parts {
            let keys: HashSet<_> = part.lines().map(key).collect();
            let own = ordered.lines_with_terminator().filter(|line| keys.contains(&key(line)));
            assert_same(part, own.collect::<Vec<_>>().concat(), &self.name);
        }
        assert_same(sorted_lines(parts.concat()), sorted_lines(ordered), &self.name);
    }
}

#[test]
fn the_example_counts_words() {
    let sandbox = Sandbox::new();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/wordcount");
    sandbox.command("cp").args(["-R", example, "."]).succeeds();
    let job = "run -i wordcount/harbour.txt -o out --mapper wordcount/mapper.sh --reducer @count";
    sandbox.plimsoll(job).succeeds();
    let words = "tr -cs A-Za-z '\\n' <wordcount/harbour.txt | tr A-Z a-z";
    let counts = format!("{words} | sort | uniq -c | awk '{{ print $2 \"\\t\" $1 }}'");
    assert_same(sorted_lines(sandbox.joined("out")), sandbox.shell(&counts).succeeds().stdout, job);
}

#[test]
fn a_map_only_job_keeps_the_order_of_its_input() {
    for mut case in Case::all(0..8) {
        for mapper in ["", "--mapper cat"] {
            assert_same(case.run(mapper, &[]).concat(), &case.rows, &case.name);
        }
    }
}

#[test]
fn reducers_get_each_key_whole_and_its_records_in_input_order() {
    for mut case in Case::all(100..112) {
        let ordered = case.sandbox.gnu_sort("-s -k1,1 in");
        let partitions = case.partitions();
        let parts = case.run(&format!("--reducer @identity {partitions}"), &[]);
        case.assert_partitions(&parts, &ordered);
        let programs = case.run(&format!("--mapper cat --reducer cat {partitions}"), &[]);
        assert!(programs == parts, "the parts depend on the tuning: {}", case.name);
    }
}

#[test]
fn a_combiner_changes_no_answer() {
    for mut case in Case::all(200..212) {
        let (partitions, sums) = (case.partitions(), case.folded(|values| values.iter().sum()));
        let reducer = if case.rng.random() { SUM } else { "@sum" };
        let parts = case.run(&partitions, &["--combiner", SUM, "--reducer", reducer]);
        case.assert_partitions(&parts, sums.as_bytes());
    }
}

#[test]
fn built_in_reducers_match_a_map() {
    for mut case in Case::all(300..312) {
        let expected = [
            ("@count", case.folded(|values| values.len() as i64).into_bytes()),
            ("@sum", case.folded(|values| values.iter().sum()).into_bytes()),
            ("@min", case.folded(|values| *values.iter().min().unwrap()).into_bytes()),
            ("@max", case.folded(|values| *values.iter().max().unwrap()).into_bytes()),
            ("@first", case.sandbox.gnu_sort("-su -k1,1 in")),
        ];
        for (reducer, expected) in expected {
            let mapper = if case.rng.random() { "cat" } else { "@identity" };
            let flags = format!("--mapper {mapper} --reducer {reducer} {}", case.partitions());
            let parts = case.run(&flags, &[]);
            case.assert_partitions(&parts, &expected);
        }
    }
}

#[test]
fn a_secondary_sort_orders_each_group() {
    for mut case in Case::all(400..412) {
        let keys = ["-k1,1 -k2,2nr", "-k1,1r -k2,2", "-k2,2n -k1,1"][case.rng.random_range(0..3)];
        let flags = format!("{keys} --partition-key 1,1 --reducer cat {}", case.partitions());
        let parts = case.run(&flags, &[]);
        case.assert_partitions(&parts, &case.sandbox.gnu_sort(&format!("-s -t '\t' {keys} in")));
    }
}

#[test]
fn parts_in_total_order_join_into_one_sorted_whole() {
    for mut case in Case::all(500..512) {
        let keys = ["-k1,1", "-k2,2n", "-k1,1r -k2,2n"][case.rng.random_range(0..3)];
        let reducer = if case.rng.random() { "cat" } else { "@identity" };
        let flags = format!("{keys} --total-order --reducer {reducer} {}", case.partitions());
        let parts = case.run(&flags, &[]);
        let expected = case.sandbox.gnu_sort(&format!("-s -t '\t' {keys} in"));
        assert_same(parts.concat(), expected, &case.name);
    }
}

#[test]
fn total_order_keeps_a_partition_key_in_one_part() {
    for mut case in Case::all(600..608) {
        let flags = "-k1,1 -k2,2n --partition-key 1,1 --total-order --partitions 5 --reducer cat";
        let (parts, ordered) = (case.run(flags, &[]), case.sandbox.gnu_sort("-s -k1,1 -k2,2n in"));
        case.assert_partitions(&parts, &ordered);
        assert_same(parts.concat(), ordered, &case.name);
    }
}

#[test]
fn a_partition_key_never_scatters_a_key() {
    let sandbox = Sandbox::new();
    let row = |id: usize| {
        format!("{:0width$}\t{}\t{id}\n", id % 7, ["x", "X"][id % 2], width = id % 3 + 1)
    };
    sandbox.write("in", format!("n\tletter\tid\n{}", (0..500).map(row).collect::<String>()));
    let count = |flags: &str| {
        let job = "run -i in -o out --overwrite --header --partitions 5 --reducer @count";
        sandbox.plimsoll(&format!("{job} {flags}"))
    };
    for (flags, keys) in [
        ("-k1,1n --partition-key 1,1", 7),
        ("-k letter:f --partition-key 2,2", 1),
        ("-k1,2 --partition-key letter", 42),
        ("-k1,2f --partition-key 2,2f", 21),
        ("-k2,2 -k1,1 --partition-key 1,2", 42),
        ("-k1,1 --partition-key 1,1n", 21),
        ("-k1 --partition-key 2.1,2.3", 500),
    ] {
        count(flags).succeeds();
        assert_eq!(sandbox.joined("out").lines().count(), keys, "{flags}");
    }
    for flags in [
        "--partition-key 1",
        "-k n --partition-key id",
        "-k1,1 -k3,3 --partition-key 1,3",
        "-k1,2f --partition-key 2,2",
        "-k1,1n --partition-key 1,1f",
        "-k1,1 --partition-key 1.1,1.5",
        "-k2,2 --partition-key 2,2f --total-order",
    ] {
        count(flags).fails(2, &["--partition-key"]);
    }
}

#[test]
fn a_random_order_outlasts_a_resume() {
    let sandbox = Sandbox::new();
    sandbox.write("in", (0..6000).map(|id| format!("{}\n", id % 50)).collect::<String>());
    sandbox.write("hold", "");
    let mapper = "mkdir first 2>&- || while [ -e hold ]; do touch held; sleep 0.05; done; cat";
    let job = "run -i in -o out -k1R --reducer @count --map-tasks 3 --cores 1 --resume --mapper";
    let running = sandbox.plimsoll(job).args([mapper]).spawn();
    wait_until("the second mapper is held", || sandbox.path("held").exists());
    running.signal(SIGTERM);
    running.wait();
    std::fs::remove_file(sandbox.path("hold")).unwrap();
    sandbox.plimsoll(job).args([mapper]).succeeds().says(&["resuming"]);
    let expected: String = (0..50).map(|key| format!("{key}\t120\n")).collect();
    assert_same(sorted_lines(sandbox.joined("out")), sorted_lines(expected), job);
}

#[test]
fn partitions_are_about_even() {
    let sandbox = Sandbox::new();
    sandbox.write("in", (0..100_000).map(|id| format!("key-{id:06}\n")).collect::<String>());
    for how in ["", "--total-order"] {
        let job = format!("run -i in -o out --overwrite --reducer @identity --partitions 5 {how}");
        sandbox.plimsoll(&job).succeeds();
        let sizes: Vec<_> = sandbox.parts("out").iter().map(|part| part.lines().count()).collect();
        assert!(sizes.iter().all(|size| (10_000..30_000).contains(size)), "{job}: {sizes:?}");
    }
}

#[test]
fn a_mapper_may_write_far_more_than_it_reads() {
    let (sandbox, mut rng) = (Sandbox::new(), seeded(7));
    sandbox.write("in", "one line\n");
    sandbox.write("text", prose(&mut rng, 50_000, 100_000));
    for _ in 0..4 {
        let job = format!("run -i in -o out --overwrite --partitions 1 -k1 {}", tuning(&mut rng));
        sandbox
            .plimsoll(&job)
            .args(["--mapper", "if read -r line; then cat text; fi", "--reducer", "cat"])
            .succeeds();
        assert_same(sandbox.joined("out"), sandbox.gnu_sort("text"), &job);
    }
}

#[test]
fn many_inputs_and_runs_need_few_descriptors() {
    let (sandbox, mut rng) = (Sandbox::new(), seeded(8));
    for file in 0..500 {
        sandbox.write(format!("in/{file:03}"), table(&mut rng, 200, 100_000));
    }
    sandbox.write("on-disk.yaml", "mr_shm_max: 3\nmr_buf_low: 1\nmr_buf_high: 2\nmr_buf_max: 1G\n");
    let expected = sandbox.shell("cat in/* | sort -s -k1,1").succeeds().stdout;
    let jobs = [
        "--reducer @identity",
        "--reducer @identity --no-emap --cores 16",
        "--mapper cat --combiner cat --reducer cat --cores 16",
    ];
    for flags in jobs {
        let job = format!(
            "ulimit -n 64; plimsoll run -i in -o out --overwrite --config on-disk.yaml \
             --map-tasks 300 --total-order --partitions 70 {flags}"
        );
        sandbox.shell(&job).succeeds();
        assert_same(sandbox.joined("out"), &expected, &job);
    }
}
