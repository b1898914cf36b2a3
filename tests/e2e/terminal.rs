//! What a person sees while a job runs, and how it ends.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;

use crate::support::{Running, Sandbox, wait_until};

/// A mapper that says it has started, and then waits for the file `go`.
pub const HELD: &str = "--mapper 'touch started; until [ -e go ]; do sleep 0.05; done; cat'";

pub fn start_held_job(sandbox: &Sandbox, flags: &str) -> Running {
    sandbox.write("in", "a\n");
    let mut job = sandbox.plimsoll(&format!("run -i in -o out {HELD} {flags}")).spawn();
    wait_until("the mapper starts", || sandbox.path("started").exists() || job.has_ended());
    assert!(!job.has_ended(), "{}", job.stderr());
    job
}

#[test]
fn a_quick_count_is_silent_and_so_is_a_closed_pipe() {
    let sandbox = Sandbox::new();
    let counted = sandbox.plimsoll("count").stdin("b\na\nb\n").succeeds();
    assert_eq!((counted.text().as_str(), counted.stderr.as_str()), ("a\t1\nb\t2\n", ""));
    let cut = sandbox.shell("seq 200000 | plimsoll count | head -1").succeeds();
    assert_eq!((cut.text().as_str(), cut.stderr.as_str()), ("1\t1\n", ""));
}

#[test]
fn a_run_ends_with_a_summary_and_its_counters() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\nb\na\n");
    sandbox.script("m", "#!/bin/sh\nprintf 'reporter:counter:Ships,seen\\033,7\\n' >&2\ncat\n");
    let flags = "--mapper ./m --reducer @count --partitions 2 --memory 200M";
    let outcome = sandbox.plimsoll(&format!("run -i in -o out {flags}")).succeeds().says(&[
        "wrote out in",
        "6 B in 1 map task",
        "8 B in 2 parts",
        "of 200 MiB",
        "\n  Ships\n    seen\\u{1b}=7\n",
    ]);
    assert!(outcome.stdout.is_empty());
}

#[test]
fn progress_is_plain_lines_in_a_log() {
    let sandbox = Sandbox::new();
    let job = start_held_job(&sandbox, "");
    wait_until("progress is shown", || job.stderr().contains("0/1 tasks"));
    sandbox.write("go", "");
    assert!(!job.wait().exited(0).stderr.contains(['\x1b', '\r']));
}

#[cfg(target_os = "linux")]
#[test]
fn progress_is_bars_with_the_time_left_on_a_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n".repeat(8));
    let job = "plimsoll run -i in -o out --split-size 2 --mapper 'sleep 0.2; cat' \
               --cores 2 --memory 400M --task-memory 200M";
    let terminal = sandbox.command("script").args(["-qec", job, "/dev/null"]).env("TERM", "xterm");
    let screen = terminal.succeeds().text();
    for phrase in ["━", "/8 tasks", "s left", "does not fit beside those that run", "wrote out"] {
        assert!(screen.contains(phrase), "{phrase} in {screen}");
    }
}

#[test]
fn a_stopped_job_dies_of_its_signal() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let sandbox = Sandbox::new();
        let job = start_held_job(&sandbox, "");
        job.signal(signal);
        assert_eq!(job.wait().status.signal(), Some(signal as i32));
        assert!(!sandbox.path("out/_SUCCESS").exists());
    }
}
