//! Interrupted jobs go on from their journal, on one machine and on other nodes.

use std::{fs, path::PathBuf};

use nix::sys::signal::Signal::{self, SIGINT, SIGKILL, SIGTERM};

use super::ids::{IdJob, LET_THROUGH, MAP_TASKS};
use crate::support::{
    Outcome, Sandbox, assert_same, files_under, nodes, seeded, table, wait_until,
};

fn journal(sandbox: &Sandbox) -> Option<PathBuf> {
    let files = sandbox.scratch_files().into_iter().chain(files_under(&sandbox.path("work")));
    files.into_iter().find(|path| path.ends_with("journal"))
}

/// Stops the job once half of a phase is done. Only SIGTERM need not wait for the journal.
fn interrupt(job: &IdJob<'_>, arguments: &str, phase: &str, signal: Signal) -> Outcome {
    job.hold(phase);
    let running = job.command(arguments).spawn();
    job.await_held(phase, 2);
    if signal != SIGTERM {
        // The journal that is being written now may be from before the tasks were held.
        wait_until("there is a journal", || journal(job.0).is_some());
        std::thread::sleep(std::time::Duration::from_secs(4));
    }
    running.signal(signal);
    let outcome = running.wait();
    job.release(phase);
    assert!(!job.0.path("out").exists());
    outcome
}

#[test]
fn no_finished_task_runs_again() {
    for (phase, signal) in
        [("map", SIGKILL), ("map", SIGTERM), ("reduce", SIGINT), ("reduce", SIGTERM)]
    {
        let sandbox = Sandbox::new();
        let job = IdJob::new(&sandbox);
        let stopped = interrupt(&job, "--cores 2", phase, signal);
        if signal != SIGKILL {
            stopped.says(&["--resume"]);
        }
        let [maps, reducers] = ["map", "reduce"].map(|phase| job.begun(phase));
        let resumed = job.command("--cores 3 --resume").succeeds().says(&["resuming"]);
        job.check(&resumed.stderr, phase);
        let again = [job.begun("map") - maps, job.begun("reduce") - reducers];
        let left = MAP_TASKS - LET_THROUGH;
        assert_eq!(again, if phase == "map" { [left, 12] } else { [0, left] }, "{phase} {signal}");
        assert_eq!(sandbox.scratch_files(), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_job_starts_afresh_and_says_why() {
    type Change = fn(&Sandbox);
    let changes: [(&str, Change, &str); 3] = [
        ("--resume --env A=b", |_| {}, "the command has changed"),
        (
            "--resume",
            |at| drop(at.shell("tac in > new; mv new in").succeeds()),
            "an input has changed: in",
        ),
        ("--resume", |at| fs::write(journal(at).unwrap(), "plimsoll jour").unwrap(), "damaged"),
    ];
    for (arguments, change, reason) in changes {
        let sandbox = Sandbox::new();
        let job = IdJob::new(&sandbox);
        interrupt(&job, "--cores 2", "map", SIGTERM);
        change(&sandbox);
        let before = job.begun("map");
        job.check(&job.command(arguments).succeeds().says(&["afresh", reason]).stderr, reason);
        assert_eq!(job.begun("map") - before, MAP_TASKS);
    }
}

#[test]
fn a_work_folder_lets_other_nodes_go_on() {
    let sandbox = Sandbox::new();
    let job = IdJob::new(&sandbox);
    let arguments = |servers: &[_]| format!("--resume --work-dir work --nodes {}", nodes(servers));
    let first = ["a", "b"].map(|name| sandbox.serve(&format!("--cores 1 --tmpdir {name}")));
    interrupt(&job, &arguments(&first), "reduce", SIGTERM);
    drop(first);
    let second = ["c", "d", "e"].map(|name| sandbox.serve(&format!("--tmpdir {name}")));
    job.check(&job.command(&arguments(&second)).succeeds().stderr, "other nodes");
    assert_eq!(job.begun("map"), MAP_TASKS);
    assert_eq!(files_under(&sandbox.path("work")), [] as [PathBuf; 0]);
}

#[test]
fn a_built_in_job_resumes_by_itself_in_a_gzip_and_in_its_output() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), 400_000, 100_000));
    sandbox.shell("gzip -1 -k in").succeeds();
    let job = "sort -k1,1 -k2,2n in.gz -o out --memory 32M --cores 2 --merge-limit 8";
    let has_runs = || sandbox.scratch_files().len() > 4;
    let staged = || sandbox.names("").into_iter().find(|name| name.starts_with(".out"));
    let has_output =
        || staged().is_some_and(|name| sandbox.path(name).metadata().unwrap().len() > 1 << 20);
    for is_far_enough in [&has_runs as &dyn Fn() -> bool, &has_output] {
        let running = sandbox.plimsoll(job).spawn();
        wait_until("the job is far enough", is_far_enough);
        running.signal(SIGTERM);
        running.wait().says(&["the same command goes on"]);
    }
    sandbox.plimsoll(&job.replace("--cores 2", "--cores 64")).fails(2, &["more memory per core"]);
    sandbox.plimsoll(job).succeeds().says(&["resuming"]);
    assert_same(sandbox.read("out"), sandbox.gnu_sort("-k1,1 -k2,2n in"), "the output");
    assert_eq!(sandbox.scratch_files(), [] as [PathBuf; 0]);
}

#[test]
fn two_runs_on_one_output_exclude_each_other() {
    let sandbox = Sandbox::new();
    let job = IdJob::new(&sandbox);
    job.hold("map");
    let first = job.command("--cores 2").spawn();
    job.await_held("map", 2);
    assert!(!job.command("--resume").run().says(&["another"]).status.success());
    job.release("map");
    job.check(&first.wait().exited(0).stderr, "the first run");
}
