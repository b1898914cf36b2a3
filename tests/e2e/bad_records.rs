//! `--max-bad-records` and `--rejects`.

use serde_json::Value;

use crate::support::{Sandbox, assert_same, nodes};

/// Writes and counts each line until it meets a fatal one.
const MAPPER: &str = "awk '/fatal/ { print \"cannot\" > \"/dev/stderr\"; exit 3 } { print; n++ } \
     END { print \"reporter:counter:lines,seen,\" n + 0 > \"/dev/stderr\" }'";

fn rejects(sandbox: &Sandbox) -> Vec<Value> {
    let text = String::from_utf8(sandbox.read("bad")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn lines_of(rejects: &[Value]) -> Vec<u64> {
    rejects.iter().map(|reject| reject["line"].as_u64().unwrap()).collect()
}

/// Writes `count` lines, of which those in `fatal` kill the mapper. Returns the others.
fn write_lines(sandbox: &Sandbox, count: u64, fatal: &[u64]) -> String {
    let text = |line| format!("{} {line}\n", if fatal.contains(&line) { "fatal" } else { "fine" });
    sandbox.write("in", (1..=count).map(text).collect::<String>());
    (1..=count).filter(|line| !fatal.contains(line)).map(text).collect()
}

#[test]
fn rows_and_numbers_that_cannot_be_read_are_listed_by_line() {
    let sandbox = Sandbox::new();
    let mut text = String::from("kind,fee\r\n\"two\r\nlines\",1\r\n\r\n");
    for line in 5..=60_000 {
        text += match line {
            5 | 40_000 => "a,soon\r\n",
            6 | 60_000 => "a,1,200\r\n",
            _ => "a,2\r\n",
        };
    }
    sandbox.write("in", text);
    sandbox.shell("gzip -k in").succeeds();
    let job = "count --csv --header -k kind --sum fee --rejects bad --max-bad-records";
    for input in ["in", "in --split-size 50K", "in.gz", "< <(cat in)"] {
        let outcome = sandbox.shell(&format!("plimsoll {job} 4 {input}")).succeeds();
        assert!(outcome.says(&["set aside 4 bad records"]).text().contains("a\t119984\n"));
        let rejects = rejects(&sandbox);
        assert_eq!(lines_of(&rejects), [5, 6, 40_000, 60_000], "{input}");
        assert_eq!(rejects[1]["record"], "a,1,200");
        assert!(rejects[0]["cause"].as_str().unwrap().starts_with("\"soon\" is not a number"));
    }
    for tasks in [1, 7] {
        let job = format!("{job} 3 in -o out --map-tasks {tasks}");
        sandbox.plimsoll(&job).fails(1, &["--max-bad-records 3", "in, line"]);
        assert!(!sandbox.path("out").exists());
    }
    let sorted = sandbox.plimsoll("sort --csv --header -k fee:n in --max-bad-records 9").succeeds();
    assert!(!sorted.says(&["set aside 4"]).text().contains("soon"));
}

#[test]
fn halving_maps_every_other_record_once() {
    let sandbox = Sandbox::new();
    let fatal = [1, 2, 20_001, 30_000];
    let good = write_lines(&sandbox, 30_000, &fatal);
    let job = "run -i in -o out --map-tasks 2 --max-bad-records 4 --rejects bad --mapper";
    sandbox.plimsoll(job).args([MAPPER]).succeeds().says(&["set aside 4", "seen=29996"]);
    assert_same(sandbox.joined("out"), good, "the output");
    let rejects = rejects(&sandbox);
    assert_eq!(lines_of(&rejects), fatal);
    assert_eq!((&rejects[2]["file"], &rejects[2]["record"]), (&"in".into(), &"fatal 20001".into()));
    assert!(rejects[2]["cause"].as_str().unwrap().contains("cannot"));
}

#[test]
fn task_nodes_report_their_rejects() {
    let sandbox = Sandbox::new();
    write_lines(&sandbox, 2000, &[7, 1999]);
    let servers = ["--cores 1", "--cores 1"].map(|size| sandbox.serve(size));
    let flags = format!("--max-bad-records 2 --rejects bad --nodes {}", nodes(&servers));
    let job = sandbox.plimsoll(&format!("run -i in -o - -t ' ' --reducer @count {flags}"));
    assert_eq!(job.args(["--mapper", MAPPER]).succeeds().text(), "fine\t1998\n");
    assert_eq!(lines_of(&rejects(&sandbox)), [7, 1999]);
}

#[test]
fn a_higher_limit_resumes_and_counts_each_record_once() {
    let sandbox = Sandbox::new();
    let good = write_lines(&sandbox, 300, &[10, 150, 290]);
    // A job that fails keeps its work only once it has run for 5 s.
    let mapper = format!("if mkdir slept 2>/dev/null; then sleep 5; fi; {MAPPER}");
    let job = |limit: u32| {
        let flags = format!("--map-tasks 3 --resume --rejects bad --max-bad-records {limit}");
        sandbox.plimsoll(&format!("run -i in -o out {flags}")).args(["--mapper", &mapper])
    };
    job(2).fails(1, &["bad records: 3"]);
    job(3).succeeds().says(&["set aside 3", "resumed"]);
    assert_same(sandbox.joined("out"), good, "the output");
    assert_eq!(lines_of(&rejects(&sandbox)), [10, 150, 290]);
    job(0).fails(2, &["already exists"]);
}

#[test]
fn a_mapper_that_always_fails_is_soon_given_up() {
    let sandbox = Sandbox::new();
    for count in [3, 50_000] {
        write_lines(&sandbox, count, &[]);
        sandbox.write("runs", "");
        let job = "run -i in -o out --map-tasks 1 --attempts 1 --max-bad-records 100000 --mapper";
        sandbox
            .plimsoll(job)
            .args(["echo >> runs; exit 4"])
            .fails(1, &["status 4", "every record"]);
        assert!(sandbox.read("runs").len() < 20);
    }
}

#[test]
fn a_failure_that_does_not_come_again_blames_no_record() {
    let sandbox = Sandbox::new();
    let good = write_lines(&sandbox, 100, &[]);
    let job = sandbox.plimsoll("run -i in -o - --map-tasks 1 --max-bad-records 5 --rejects bad");
    let mapper = "cat; if [ ! -e failed ]; then touch failed; exit 3; fi";
    assert_eq!(job.args(["--mapper", mapper]).succeeds().text(), good);
    assert_eq!(sandbox.read("bad"), b"");
}

#[test]
fn the_list_replaces_no_other_file() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\tx\n");
    let job = "count -k1,1 --sum 2 in --max-bad-records 1 --rejects";
    sandbox.plimsoll(&format!("{job} in")).fails(2, &["--rejects in"]);
    sandbox.plimsoll(&format!("{job} out -o out")).fails(2, &["that is the output"]);
    assert_eq!(sandbox.read("in"), b"a\tx\n");
}

#[test]
fn lines_that_are_not_json_or_hold_no_number_are_set_aside() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "{\"n\":1}\n\n{\"n\":\n \n{\"n\":\"x\"}\n{\"n\":2}\n{");
    let flags = "--jsonl --max-bad-records 3 --rejects bad";
    let totals = sandbox.plimsoll(&format!("count in -k n --sum n {flags}")).succeeds();
    assert_eq!(totals.text(), "1\t1\n2\t2\n");
    assert_eq!(lines_of(&rejects(&sandbox)), [3, 5, 7]);
    let job = sandbox.plimsoll(&format!("run -i in -o - --map-tasks 1 {flags} --mapper"));
    assert_eq!(job.args(["awk '/x/ { exit 3 } 1'"]).succeeds().text(), "{\"n\":1}\n{\"n\":2}\n");
    assert_eq!(lines_of(&rejects(&sandbox)), [3, 5, 7]);
}

#[test]
fn both_sides_of_a_join_share_one_limit() {
    let sandbox = Sandbox::new();
    sandbox.write("left", "{\"id\":1}\n{\n");
    sandbox.write("right", "}\n{\"id\":1}\n");
    let job = "join --jsonl -k id left right -o out --rejects bad --max-bad-records";
    sandbox.plimsoll(&format!("{job} 1")).fails(1, &["bad records: 2"]);
    sandbox.plimsoll(&format!("{job} 2")).succeeds().says(&["set aside 2"]);
    assert_eq!(sandbox.read("out"), b"{\"id\":1}\n");
    for verb in ["dedup", "shuf"] {
        let job = format!("{verb} --jsonl left --rejects bad --max-bad-records 1");
        assert_eq!(sandbox.plimsoll(&job).succeeds().text(), "{\"id\":1}\n");
        assert_eq!(lines_of(&rejects(&sandbox)), [2]);
    }
}
