//! Limits that come from outside one job: the user's other jobs, `ulimit`, and tmpfs.

use nix::sys::signal::Signal;

use crate::support::{Sandbox, assert_same, seeded, sorted_lines, table, wait_until};

/// Under this config two tasks that declare 200M do not fit side by side.
const JOB: &str = "run --config config.yaml --task-memory 200M --map-tasks 1 --attempts 1";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "mr_buf_max: 350M\n");
    sandbox.write("in", table(&mut seeded(13), 20_000, 1000));
    sandbox
}

/// Lines of a thousand bytes, out of order.
fn wide_lines(count: u32) -> String {
    let line = |number: u32| format!("{:08x}", number.wrapping_mul(0x9e37_79b9)).repeat(125) + "\n";
    (0..count).map(line).collect()
}

#[test]
fn jobs_with_different_scratch_folders_take_turns() {
    let sandbox = sandbox();
    let alone = "mkdir running && sleep 0.2 && rmdir running && cat";
    let start = |name| {
        let job = format!("{JOB} -i in -o {name} --tmpdir scratch-{name} --mapper '{alone}'");
        sandbox.plimsoll(&job).spawn()
    };
    for job in ["a", "b", "c"].map(start) {
        job.wait().exited(0);
    }
    assert_same(sandbox.joined("c"), sandbox.read("in"), "the third job");
}

#[test]
fn a_killed_or_stopped_job_holds_nobody_up() {
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let sandbox = sandbox();
        let busy = "touch started; while :; do /bin/true; sleep 0.001; done";
        let first = sandbox.plimsoll(&format!("{JOB} -i in -o a --mapper '{busy}'")).spawn();
        wait_until("the first job runs", || sandbox.path("started").exists());
        first.signal(signal);
        sandbox.plimsoll(&format!("{JOB} -i in -o b --mapper cat")).succeeds();
        if signal == Signal::SIGSTOP {
            first.signal(Signal::SIGKILL);
        }
        first.wait();
    }
}

#[test]
fn jobs_in_a_pipeline_or_inside_a_mapper_do_not_wait_for_each_other() {
    let sandbox = sandbox();
    let line = "x".repeat(999);
    sandbox.write("large", format!("{line}\n").repeat(20_000));
    let reader = "plimsoll run --config config.yaml --task-memory 345M -i - -o piped --mapper cat";
    sandbox.shell(&format!("plimsoll sort --config config.yaml large | cat | {reader}")).succeeds();
    assert_same(sandbox.joined("piped"), sandbox.read("large"), "a pipeline");

    let inner = format!("plimsoll {JOB} -i - -o inner --mapper cat && cat inner/part-*");
    sandbox.plimsoll(&format!("{JOB} -i in -o out --mapper '{inner}'")).succeeds();
    assert_same(sandbox.joined("out"), sandbox.read("in"), "a job inside a mapper");
}

#[test]
fn low_ulimits_slow_a_job_down_and_show_in_the_probe() {
    let sandbox = sandbox();
    sandbox.write("large", wide_lines(60_000));
    let limits = "ulimit -v 220000 -n 30";
    let job =
        "plimsoll run --config config.yaml --cores 32 -i large -o out --mapper cat --reducer cat";
    sandbox.shell(&format!("{limits}; {job}")).succeeds();
    assert_same(sorted_lines(sandbox.joined("out")), sandbox.gnu_sort("large"), job);

    let probe = sandbox.shell(&format!("{limits} -u 19; plimsoll probe --cores 8")).succeeds();
    let shown = String::from_utf8(probe.stdout).unwrap();
    for text in ["1 (ulimit -u)", "MiB (ulimit -v)", "-v 214.8 MiB, -u 19, -n 30"] {
        assert!(shown.contains(text), "{shown}");
    }
}

#[test]
fn a_scratch_folder_that_is_removed_is_made_again() {
    let sandbox = sandbox();
    sandbox.write("large", wide_lines(12_000));
    sandbox.script("copy", "#!/bin/sh\ncat\n");
    let mapper =
        "./copy && if [ $PLIMSOLL_TASK = 3 ] && mkdir $W/removed; then rm -r $W/scratch; fi";
    let job = "run -i large -o out --memory 32M --cores 1 --map-tasks 6 --tmpdir scratch \
               --file copy --reducer @identity --mapper";
    sandbox.plimsoll(job).args([mapper]).env("W", sandbox.path("")).succeeds();
    assert!(sandbox.path("removed").exists());
    assert_same(sorted_lines(sandbox.joined("out")), sandbox.gnu_sort("large"), job);
}

#[test]
fn what_programs_write_to_tmpfs_counts() {
    let sandbox = sandbox();
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let job = |mapper: &str| {
        let job = "run -i in -o out --overwrite --memory 64M --cores 1 --map-tasks 8 --mapper";
        sandbox.plimsoll(job).args([mapper]).env("SHM", folder.path())
    };
    let write = |size| format!("{{ head -c {size} /dev/zero; sleep 0.3; }} >$SHM/$PLIMSOLL_TASK");
    job(&format!("{}; rm $SHM/$PLIMSOLL_TASK", write("12M"))).succeeds();
    job(&write("12M")).fails(1, &["tmpfs"]);
    sandbox.shell("rm $SHM/*").env("SHM", folder.path()).succeeds();
    job(&format!("{}; sleep 100", write("80M"))).fails(1, &["tmpfs", "64 MiB", "--memory"]);
}

#[test]
fn pages_that_forks_copy_count() {
    let sandbox = sandbox();
    let script = "my $held = 'x'; $held x= 30_000_000; \
                  for (1..12) { next if fork; sleep 1; $held =~ tr/x/y/; sleep 100; exit } \
                  1 while wait > 0";
    sandbox.write("forks.pl", script);
    let job = "run -i in -o out --map-tasks 1 --memory 150M --mapper 'perl forks.pl'";
    sandbox.plimsoll(job).fails(1, &["needs", "150 MiB", "--memory"]);
}
