//! A job succeeds only when all of its own bytes have arrived.

use std::fs;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};

use crate::support::{Sandbox, assert_same, files_under, nodes, seeded, table, wait_until};

#[test]
fn a_slow_reader_gets_all_of_a_sort_on_several_nodes() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), 150_000, 9000));
    let servers = ["--cores 2"; 3].map(|size| sandbox.serve(size));
    // The pause is long enough for the task that waits on the pipe to get a second attempt.
    let job = format!("plimsoll sort in --nodes {}", nodes(&servers));
    let read = sandbox.shell(&format!("{job} | (sleep 5; cat)")).succeeds();
    assert_same(read.stdout, sandbox.gnu_sort("in"), "the output");
}

/// Stops a sort once it has staged some output, and returns the name of the staged file.
fn stop_half_way(sandbox: &Sandbox, job: &str) -> String {
    let staged = || sandbox.names("").into_iter().find(|name| name.starts_with(".out"));
    let size = |name: String| sandbox.path(name).metadata().map_or(0, |file| file.len());
    let running = sandbox.plimsoll(job).spawn();
    wait_until("output is staged", || staged().is_some_and(|name| size(name) > 1 << 20));
    running.signal(SIGTERM);
    running.wait();
    staged().expect("the job was stopped before its end")
}

#[test]
fn staged_bytes_that_are_not_the_jobs_own_are_written_again() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(2), 500_000, 100_000));
    let job = "sort in -o out.gz --compress gzip --cores 1 --memory 32M";
    let staged = stop_half_way(&sandbox, job);
    let mut bytes = sandbox.read(&staged);
    bytes[100] ^= 1;
    sandbox.write(&staged, bytes);
    sandbox.plimsoll(job).succeeds();
    let decoded = sandbox.shell("gzip -dc out.gz").succeeds();
    assert_same(decoded.stdout, sandbox.gnu_sort("in"), "the output");
}

#[test]
fn a_staged_part_whose_bytes_changed_is_made_again() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(3), 4000, 100));
    sandbox.write("hold", "");
    let mapper = "cat; while [ $PLIMSOLL_TASK = 3 ] && [ -e hold ]; do sleep 0.05; done";
    let job = || {
        sandbox
            .plimsoll("run -i in -o out --map-tasks 4 --cores 2 --resume --mapper")
            .args([mapper])
    };
    let running = job().spawn();
    let has_journal = || sandbox.scratch_files().iter().any(|path| path.ends_with("journal"));
    wait_until("there is a journal", has_journal);
    running.signal(SIGKILL);
    running.wait();

    let staged = files_under(&sandbox.path(".out.plimsoll"));
    let part = staged.iter().find(|path| path.to_string_lossy().ends_with("part-00001")).unwrap();
    fs::write(part, fs::read(part).unwrap().to_ascii_uppercase()).unwrap();
    fs::remove_file(sandbox.path("hold")).unwrap();
    job().succeeds().says(&["resuming"]);
    assert_same(sandbox.joined("out"), sandbox.read("in"), "the output");
}

#[test]
#[ignore = "needs strace"]
fn an_error_at_close_or_sync_fails_the_job_and_keeps_the_old_file() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b\na\n");
    let failing = |path: &str, calls: &str, job: &str| {
        let path = sandbox.path(path);
        let path = path.display();
        let strace = format!("strace -f -o /dev/null -P '{path}' -e inject={calls}:error=EDQUOT");
        sandbox.shell(&format!("{strace} plimsoll {job}")).fails(1, &["quota"]);
    };
    sandbox.write("old", "old\n");
    failing(".old.plimsoll", "fsync", "count in -o old");
    failing(".old.plimsoll", "close", "count in -o old");
    failing(".new.plimsoll", "close", "count in -o new");
    failing("redirected", "close", "count in >redirected");
    failing(".out.plimsoll/ready/part-00000", "fsync", "run -i in -o out");
    assert_eq!(sandbox.read("old"), b"old\n");
    assert_eq!(sandbox.names(""), ["in", "old", "redirected"]);
}
