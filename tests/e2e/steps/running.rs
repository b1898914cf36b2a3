//! When steps run, when their outputs appear, and what their results cost.

use super::with_job;
use crate::support::{Running, Sandbox, assert_same, http_get, seeded, table, wait_until};

/// A mapper that makes the file `NAME.started`, and then waits for the file `gate`.
fn held(name: &str, gate: &str) -> String {
    format!("touch {name}.started; until [ -e {gate} ]; do sleep 0.02; done; cat")
}

#[track_caller]
fn wait_for_file(sandbox: &Sandbox, job: &mut Running, name: &str) {
    wait_until(name, || sandbox.path(name).exists() || job.has_ended());
    assert!(!job.has_ended(), "{}", job.stderr());
}

#[test]
fn independent_steps_run_side_by_side() {
    let (left, right) = (held("left", "right.started"), held("right", "left.started"));
    let sandbox = with_job(&format!(
        "steps:
  left: {{input: in, mapper: '{left}'}}
  right: {{input: in, mapper: '{right}'}}
  both: {{verb: count, from: [left, right], key: '1,1', output: out}}"
    ));
    sandbox.plimsoll("run job.yaml --cores 2").succeeds();
    assert_eq!(sandbox.read("out"), b"a\t2\nb\t4\n");
}

#[test]
fn equal_keys_arrive_in_the_order_of_from_and_then_of_input() {
    let sandbox = with_job(
        "steps:
  x: {input: in, mapper: sed s/$/x/}
  y: {input: in, mapper: sed s/$/y/}
  all: {from: [y, x], input: in, reducer: cut -f2 | xargs, partitions: 1, output: out}",
    );
    sandbox.plimsoll("run job.yaml").succeeds();
    assert_eq!(sandbox.joined("out"), b"1y 1x 1 2y 3y 2x 3x 2 3\n");
}

#[test]
fn no_output_appears_unless_every_step_succeeds() {
    let last = held("last", "go");
    let sandbox = with_job(&format!(
        "steps:
  folder: {{input: in, output: parts}}
  file: {{verb: sort, from: folder, output: sorted}}
  last: {{from: file, mapper: '{last}; test -e mended', attempts: 1, output: end}}"
    ));
    sandbox.write("sorted", "earlier\n");
    let assert_untouched = || {
        assert!(!sandbox.path("parts/part-00000").exists());
        assert!(!sandbox.path("parts/_SUCCESS").exists() && !sandbox.path("end/_SUCCESS").exists());
        assert_eq!(sandbox.read("sorted"), b"earlier\n");
    };
    let mut job = sandbox.plimsoll("run job.yaml").spawn();
    wait_for_file(&sandbox, &mut job, "last.started");
    assert_untouched();
    sandbox.write("go", "");
    job.wait().exited(1).says(&["step last"]);
    assert_untouched();

    sandbox.write("mended", "");
    sandbox.plimsoll("run job.yaml --fresh").succeeds();
    assert_eq!(sandbox.joined("parts"), sandbox.read("in"));
    assert_eq!(sandbox.read("sorted"), sandbox.gnu_sort("in"));
    assert_eq!(sandbox.joined("end"), sandbox.gnu_sort("in"));
}

#[test]
fn a_results_memory_is_freed_after_its_last_reader() {
    let (reader, last) = (held("reader", "read"), held("last", "go"));
    let sandbox = with_job(&format!(
        "steps:
  large: {{input: in, mapper: cat}}
  small: {{from: large, mapper: '{reader} | tail -1'}}
  last: {{from: small, mapper: '{last}', output: out}}"
    ));
    let input = table(&mut seeded(1), 200_000, 1000);
    sandbox.write("in", &input);
    let mut job = sandbox.plimsoll("run job.yaml --status-listen 0 --memory 512M").spawn();
    wait_for_file(&sandbox, &mut job, "reader.started");
    let messages = job.stderr();
    let address = messages.split_once("http://").unwrap().1.split_once('/').unwrap().0;
    let held_bytes = || {
        let status: serde_json::Value =
            serde_json::from_str(&http_get(address, "/v1/status")).unwrap();
        status["pools"]["shm"]["used_bytes"].as_u64().unwrap()
    };
    assert!(held_bytes() >= input.len() as u64);

    sandbox.write("read", "");
    wait_for_file(&sandbox, &mut job, "last.started");
    wait_until("the large result is freed", || held_bytes() < input.len() as u64 / 10);
    sandbox.write("go", "");
    job.wait().exited(0);
    assert!(sandbox.scratch_files().is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn three_steps_on_more_data_than_memory_stay_in_64_mib() {
    let sandbox = crate::memory::large_input(|id| id / 2);
    sandbox.write(
        "job.yaml",
        "steps:
  upper: {input: in, mapper: tr a-f A-F}
  grouped: {from: upper, reducer: cat}
  sorted: {verb: sort, from: grouped, key: 2, output: out}",
    );
    crate::memory::within(64, sandbox.plimsoll("run job.yaml"));
    let expected = sandbox.shell("tr a-f A-F <in | sort -k2").succeeds().stdout;
    assert_same(sandbox.read("out"), expected, "the output");
}

#[test]
fn an_empty_result_is_an_empty_input() {
    let sandbox = with_job(
        "steps:
  none: {input: in, mapper: sed d}
  sorted: {verb: sort, from: none}
  counted: {from: sorted, reducer: '@count', output: out}",
    );
    sandbox.plimsoll("run job.yaml").succeeds();
    assert_eq!(sandbox.joined("out"), b"");
}

#[test]
fn a_step_merges_a_pipe_and_a_result_as_the_command_would() {
    let sandbox = with_job(
        "steps:
  sorted: {verb: sort, input: in}
  merged: {verb: sort, merge: true, from: sorted, input: '-', output: out.gz}",
    );
    sandbox.plimsoll("run job.yaml").stdin("a\t5\nc\t0\nb\t0\n").succeeds();
    let merged = sandbox.shell("gzip -dc out.gz").succeeds().text();
    assert_eq!(merged, "a\t1\na\t5\nb\t2\nb\t3\nc\t0\nb\t0\n");
}

#[test]
fn a_merge_of_pipes_leaves_nothing_to_resume() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        let merge = sandbox.plimsoll("sort -m -o out --resume").stdin("a\n").succeeds();
        assert_eq!(merge.stderr.matches("--resume has no effect").count(), 1, "{}", merge.stderr);
        assert_eq!(sandbox.read("out"), b"a\n");
    }
    assert!(sandbox.scratch_files().is_empty());
}
