//! One output file, to which the nodes add their own parts.

use std::{fs::File, os::unix::fs::FileExt};

use nix::sys::signal::Signal::{SIGKILL, SIGSTOP, SIGTERM};

use crate::support::{Running, Sandbox, Server, assert_same, nodes, seeded, table, wait_until};

fn cluster() -> (Sandbox, [Server; 2], String) {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), 400_000, 100_000));
    let servers = [0, 1].map(|_| sandbox.serve("--cores 1 --memory 40M"));
    let job = format!("sort -k1,1 -k2,2n in -o out --node-timeout 4s --nodes {}", nodes(&servers));
    (sandbox, servers, job)
}

/// Starts the job, and returns once its staged file holds a part.
fn start_writing(sandbox: &Sandbox, job: &str) -> (Running, File) {
    let (running, staged) = (sandbox.plimsoll(job).spawn(), sandbox.path(".out.plimsoll"));
    wait_until("a part is written", || staged.metadata().is_ok_and(|it| it.len() > 0));
    (running, File::options().write(true).open(staged).unwrap())
}

fn check(sandbox: &Sandbox) {
    assert_same(sandbox.read("out"), sandbox.gnu_sort("-k1,1 -k2,2n in"), "the output");
    assert_eq!(sandbox.names(""), ["in", "out"]);
}

#[test]
#[cfg(target_os = "linux")]
fn the_planner_writes_none_of_it() {
    let (sandbox, _servers, job) = cluster();
    // A shell's counts include those of the children that have ended.
    let script = format!("plimsoll {job}; awk '/^wchar/ {{ print $2 }}' /proc/$$/io; true");
    let stdout = sandbox.shell(&script).succeeds().stdout;
    let written: usize = str::from_utf8(stdout.as_ref()).unwrap().trim().parse().unwrap();
    assert!(written < sandbox.read("in").len() / 10, "the planner wrote {written} bytes");
    check(&sandbox);
}

#[test]
fn a_node_is_lost_between_its_parts() {
    for signal in [SIGKILL, SIGSTOP] {
        let (sandbox, servers, job) = cluster();
        let (running, _) = start_writing(&sandbox, &job);
        servers[0].process.signal(signal);
        running.wait().exited(0);
        check(&sandbox);
    }
}

#[test]
fn a_node_of_an_interrupted_job_cannot_reach_the_resumed_output() {
    let (sandbox, _servers, job) = cluster();
    let (running, held_by_a_node) = start_writing(&sandbox, &job);
    running.signal(SIGTERM);
    running.wait().says(&["the same command goes on"]);
    sandbox.plimsoll(&job).succeeds().says(&["resuming"]);
    held_by_a_node.write_all_at(b"late", 0).unwrap();
    check(&sandbox);
}
