//! Output is all or nothing.

use std::{fs, path::PathBuf};

use crate::support::{Running, Sandbox, assert_same, seeded, table, wait_until};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(2), 100_000, 50_000));
    sandbox
}

/// Starts a job whose mappers wait for the file `go`, and returns once one of them runs.
fn paused(sandbox: &Sandbox, flags: &str) -> Running {
    let mapper = "touch started; until [ -e go ]; do sleep 0.02; done; cat";
    let job =
        sandbox.plimsoll(&format!("run -i in -o out {flags} --mapper")).args([mapper]).spawn();
    wait_until("a mapper runs", || sandbox.path("started").exists());
    job
}

#[track_caller]
fn assert_left_only(sandbox: &Sandbox, names: &[&str]) {
    assert_eq!(sandbox.names(""), names);
    assert_eq!(sandbox.scratch_files(), Vec::<PathBuf>::new());
}

#[test]
fn an_output_holds_its_parts_and_a_mark() {
    let sandbox = sandbox();
    sandbox.plimsoll("run -i in -o deep/out --reducer @identity --partitions 3").succeeds();
    assert_eq!(sandbox.names("deep/out"), ["_SUCCESS", "part-00000", "part-00001", "part-00002"]);
    assert_eq!(sandbox.names("deep"), ["out"]);
    assert_left_only(&sandbox, &["deep", "in"]);
}

#[test]
fn an_empty_input_gives_an_empty_output() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "");
    for job in ["--mapper cat", "--reducer cat", "--reducer @count --total-order"] {
        sandbox.plimsoll(&format!("run -i in -o out --overwrite {job}")).succeeds();
        assert_eq!(sandbox.joined("out"), b"");
    }
}

#[test]
fn an_existing_output_is_refused_before_anything_runs() {
    let sandbox = sandbox();
    sandbox.plimsoll("run -i in -o out").succeeds();
    let again = sandbox.plimsoll("run -i in -o out --mapper 'touch ran'");
    again.fails(2, &["out", "already exists", "--overwrite"]);
    assert_same(sandbox.joined("out"), sandbox.read("in"), "the first output");
    assert_left_only(&sandbox, &["in", "out"]);
}

#[test]
fn overwrite_replaces_only_an_earlier_output() {
    let sandbox = sandbox();
    sandbox.write("thesis/chapter-1", "precious");
    sandbox.plimsoll("run -i in -o thesis --overwrite").fails(2, &["chapter-1"]);
    sandbox.plimsoll("run -i in -o in --overwrite").fails(2, &["in"]);
    assert_eq!(sandbox.read("thesis/chapter-1"), b"precious");
    assert_left_only(&sandbox, &["in", "thesis"]);
}

#[test]
fn overwrite_waits_for_success() {
    let sandbox = sandbox();
    sandbox.plimsoll("run -i in -o out --reducer @first --partitions 5").succeeds();
    let earlier = sandbox.parts("out");
    sandbox.plimsoll("run -i in -o out --overwrite --reducer 'cat; false'").fails(1, &[]);
    assert!(sandbox.parts("out") == earlier);

    let job = paused(&sandbox, "--overwrite --map-tasks 2");
    assert!(sandbox.parts("out") == earlier);
    sandbox.write("go", "");
    job.wait().exited(0);
    assert_eq!(sandbox.names("out"), ["_SUCCESS", "part-00000", "part-00001"]);
    assert_same(sandbox.joined("out"), sandbox.read("in"), "the new output");
}

#[test]
fn a_running_job_shows_no_output_and_keeps_others_off_it() {
    let sandbox = sandbox();
    let job = paused(&sandbox, "");
    assert!(!sandbox.path("out").exists());
    let second = sandbox.plimsoll("run -i in -o out --overwrite").run().says(&["out", "another"]);
    assert!(!second.status.success());
    sandbox.write("go", "");
    job.wait().exited(0);
    assert_same(sandbox.joined("out"), sandbox.read("in"), "the first job");
}

#[test]
fn a_missing_input_is_named() {
    let sandbox = sandbox();
    for job in ["run -i in absent -o out", "run -i 'absent*' -o out", "count in absent -o out"] {
        let outcome = sandbox.plimsoll(job).run().says(&["absent"]);
        assert!(!outcome.status.success());
        assert_left_only(&sandbox, &["in"]);
    }
}

#[test]
fn an_input_that_changes_fails_the_job() {
    let changes = [
        "echo more >>in",
        ": >in",
        "printf X | dd of=in conv=notrunc",
        "tr a b <in >new; mv new in",
        "rm in",
    ];
    for change in changes {
        let sandbox = sandbox();
        let job = paused(&sandbox, "--map-tasks 6 --cores 1 --reducer cat");
        sandbox.shell(&format!("{change}; touch go")).succeeds();
        job.wait().exited(1).says(&["plimsoll: in"]);
        fs::remove_file(sandbox.path("in")).ok();
        assert_left_only(&sandbox, &["go", "started"]);
    }
}

#[test]
fn an_output_that_cannot_grow_fails_the_job() {
    let sandbox = sandbox();
    for job in ["run -i in -o out", "run -i in -o out --reducer cat", "count in -o out"] {
        sandbox.shell(&format!("ulimit -f 50; plimsoll {job}")).fails(1, &["File too large"]);
        assert_left_only(&sandbox, &["in"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_standard_output_is_an_error_and_a_closed_one_is_not() {
    let sandbox = sandbox();
    sandbox.shell("plimsoll count in >/dev/full").fails(1, &["No space left"]);
    let closed = sandbox.shell("{ plimsoll count in || [ $? = 141 ]; } | head -n 1").succeeds();
    assert_eq!((closed.text().lines().count(), closed.stderr.as_str()), (1, ""));
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_full_disk_is_named_and_left_empty() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(2), 2_000_000, 1 << 30));
    let jobs =
        ["run -i in -o disk/out", "run -i in -o out --reducer cat --memory 32M --tmpdir disk"];
    for job in jobs {
        let script = format!(
            "mkdir -p disk && mount -t tmpfs -o size=1m none disk && plimsoll {job}; \
             status=$?; find disk -type f; exit $status"
        );
        let outcome = sandbox.command("unshare").args(["-rm", "sh", "-c", &script]);
        assert_eq!(outcome.fails(1, &["disk", "space"]).text(), "");
        assert_left_only(&sandbox, &["disk", "in"]);
    }
}
