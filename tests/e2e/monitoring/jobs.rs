//! `jobs`, `logs` and `cancel`, and the records behind them.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use nix::sys::signal::Signal;

use super::{assert_shows, jobs, let_through, read_json, start_held, text, with_gate};
use crate::support::{Sandbox, files_under, nodes, sorted_lines, wait_until};

const HELD_JOB: &str = "run -i in -o out --mapper ./held --map-tasks 4";

fn records(sandbox: &Sandbox) -> PathBuf {
    sandbox.home().join(".local/state/plimsoll/jobs")
}

#[test]
fn a_job_is_listed_through_its_life_under_the_id_of_its_messages() {
    let sandbox = with_gate();
    assert!(jobs(&sandbox, "").is_empty());
    let job = start_held(&sandbox, &format!("{HELD_JOB} --cores 1 --name 'night run'"));
    let running = jobs(&sandbox, "").remove(0);
    assert_eq!([&running["name"], &running["state"]], ["night run", "running"]);
    let id = text(&running["id"]);

    let_through(&sandbox, 2);
    wait_until("it is half done", || jobs(&sandbox, "")[0]["steps"][0]["map"]["done_tasks"] == 2);
    assert!((50..100).contains(&jobs(&sandbox, "")[0]["percent"].as_u64().unwrap()));
    sandbox.write("go", "");
    job.wait().exited(0).says(&[id]);
    let table = sandbox.plimsoll("jobs").succeeds().text();
    assert_shows(&table, &[id, "night run", text(&running["user"]), "succeeded", "100%"]);
}

#[test]
fn progress_through_a_large_compressed_file_is_estimated() {
    let sandbox = with_gate();
    sandbox.shell("head -c 24M /dev/urandom | base64 | gzip -1 >in.gz").succeeds();
    let flags = "--split-size 1M --cores 1";
    let _job =
        start_held(&sandbox, &format!("run -i in.gz -o out --mapper './held >/dev/null' {flags}"));
    let_through(&sandbox, 16);
    wait_until("it is half done", || jobs(&sandbox, "")[0]["steps"][0]["map"]["done_tasks"] == 16);
    let listed = jobs(&sandbox, "").remove(0);
    assert!((45..60).contains(&listed["percent"].as_u64().unwrap()), "{listed}");
}

#[test]
fn a_quick_verb_leaves_a_record_only_if_it_fails_or_lasts() {
    let sandbox = with_gate();
    sandbox.plimsoll("sort --no-such-flag").fails(2, &[]);
    sandbox.write("out/notes", "");
    sandbox.plimsoll("run -i in -o out").fails(2, &["exists"]);
    assert!(jobs(&sandbox, "--all").is_empty());
    sandbox.plimsoll("sort --summary s.json").stdin("b\na\n").succeeds();
    // On a machine that is very busy, even this job may last.
    if read_json(&sandbox, "s.json")["elapsed_ms"].as_u64() < Some(1000) {
        assert!(jobs(&sandbox, "--all").is_empty());
    }

    let failed = sandbox.plimsoll("sort missing").fails(2, &["missing"]);
    let listed = jobs(&sandbox, "").remove(0);
    assert_eq!([&listed["name"], &listed["state"]], ["sort", "failed"]);
    assert_shows(text(&listed["error"]), &["no such file"]);
    failed.says(&[&format!("plimsoll logs {}", text(&listed["id"]))]);

    let slow =
        sandbox.shell("{ echo a; until [ -e go ]; do sleep 0.05; done; } | plimsoll count").spawn();
    wait_until("it says that it waits", || jobs(&sandbox, "")[0]["waiting"] == "input");
    sandbox.write("go", "");
    assert_eq!(slow.wait().exited(0).text(), "a\t1\n");
    assert_eq!(jobs(&sandbox, "")[0]["state"], "succeeded");
}

#[test]
fn a_record_tells_a_signal_from_a_kill_and_keeps_what_was_said() {
    for (signal, state) in [(Signal::SIGINT, "interrupted"), (Signal::SIGKILL, "killed")] {
        let sandbox = with_gate();
        let job = start_held(&sandbox, "run -i in -o out --mapper 'echo last words >&2; ./held'");
        let logs = || sandbox.plimsoll("logs run").succeeds().text();
        wait_until("the running task's words are there", || logs().contains("\nlast words\n"));
        job.signal(signal);
        job.wait();
        assert_eq!(jobs(&sandbox, "")[0]["state"], state);
        assert_shows(&logs(), &["last words"]);
        let report = sandbox.plimsoll("report run").succeeds().text();
        assert_shows(&report, &[&format!(">{state}<"), "./held"]);
    }
}

#[test]
fn logs_have_every_tasks_standard_error_from_every_node() {
    let sandbox = with_gate();
    let mut servers = [sandbox.serve("--cores 1"), sandbox.serve("--cores 1")];
    let mapper = "echo mapped $PLIMSOLL_TASK >&2; cat; ! mkdir once 2>/dev/null";
    let job = format!("run -i in -o out --map-tasks 4 --partitions 2 --nodes {}", nodes(&servers));
    let programs = ["--mapper", mapper, "--reducer", "printf 'reduced \\377' >&2; cat"];
    sandbox.plimsoll(&job).args(programs).succeeds();
    let id = text(&jobs(&sandbox, "")[0]["id"]).to_owned();

    let all = sandbox.plimsoll(&format!("logs {}", &id[..5])).succeeds().text();
    assert_eq!((all.matches("\nmapped ").count(), all.matches("\nreduced ").count()), (5, 2));
    assert_shows(&all, &["capacity: 8", "will run again", "succeeded after"]);
    for server in &mut servers {
        assert_shows(&all, &[&format!(" on {}, attempt ", server.address)]);
        assert_eq!(server.logged("job opened")["job"], id.as_str());
    }
    let only = |task: &str| sandbox.plimsoll(&format!("logs {id} {task}"));
    assert_eq!(only("map:3").succeeds().text(), "mapped 3\n");
    assert_eq!(only("shuffle:4").succeeds().stdout, b"reduced \xff\n");
    assert!(!only("shuffle").succeeds().text().contains("mapped"));
    only("map:9").fails(1, &["map:9", "map:0, map:1"]);
    sandbox.plimsoll("logs nothing").fails(2, &["no job", "nothing"]);
}

#[test]
fn following_a_log_prints_each_line_once_and_ends_with_the_job() {
    let sandbox = with_gate();
    let mapper = "'echo before >&2; ./held; echo after >&2'";
    let job = start_held(&sandbox, &format!("run -i in -o out --map-tasks 1 --mapper {mapper}"));
    let follower = sandbox.shell("plimsoll logs run --follow >&2").spawn();
    wait_until("the first line is shown", || follower.stderr().contains("\nbefore\n"));
    sandbox.write("go", "");
    job.wait().exited(0);
    let shown = follower.wait().exited(0).stderr;
    for phrase in ["\nbefore\n", "\nafter\n", "starting on", "succeeded after"] {
        assert_eq!(shown.matches(phrase).count(), 1, "{phrase:?} in {shown}");
    }
}

#[test]
fn records_are_private_and_bounded() {
    let sandbox = with_gate();
    let flood = "yes a long line of complaint | head -c 3M >&2; cat";
    sandbox
        .plimsoll("run -i in -o out --map-tasks 40 --name loud")
        .args(["--mapper", flood])
        .succeeds();
    let files = files_under(&records(&sandbox));
    let bytes: u64 = files.iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(bytes < 33 << 20, "{bytes}");
    for path in files.iter().chain([&records(&sandbox)]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    let logs = sandbox.plimsoll("logs loud map").succeeds().text();
    assert_eq!(logs.matches("==> map:").count(), 40);
    assert_eq!(logs.matches("the rest is left out").count(), 40);

    let long_ago = SystemTime::now() - Duration::from_secs(31 * 24 * 60 * 60);
    for file in files {
        File::open(file).unwrap().set_modified(long_ago).unwrap();
    }
    sandbox.plimsoll("run -i in -o later --name later").succeeds();
    let names: Vec<_> = jobs(&sandbox, "--all").iter().map(|job| job["name"].clone()).collect();
    assert_eq!(names, ["later"]);
}

#[test]
fn a_job_runs_where_no_record_can_be_kept() {
    let sandbox = with_gate();
    let job =
        sandbox.plimsoll("run -i in -o out --mapper cat").env("XDG_STATE_HOME", sandbox.path("in"));
    job.succeeds().says(&["leaves no record"]);
    assert_eq!(sandbox.joined("out"), sandbox.read("in"));
}

#[test]
fn a_cancelled_job_keeps_its_work() {
    let sandbox = with_gate();
    let command = format!("{HELD_JOB} --cores 1 --reducer cat --report r.html");
    let job = start_held(&sandbox, &command);
    let_through(&sandbox, 2);
    wait_until("two are done", || jobs(&sandbox, "")[0]["steps"][0]["map"]["done_tasks"] == 2);
    let id = text(&jobs(&sandbox, "")[0]["id"]).to_owned();
    assert_eq!(sandbox.plimsoll("cancel run").succeeds().text(), format!("cancelled {id}\n"));
    assert_eq!(jobs(&sandbox, "")[0]["state"], "cancelled");
    job.wait().exited(1).says(&["cancelled by", "saved 2 finished tasks"]);
    sandbox.plimsoll(&format!("cancel {id}")).fails(1, &["not running", "cancelled"]);

    sandbox.write("go", "");
    sandbox.plimsoll(&format!("{command} --resume")).succeeds();
    assert_eq!(sorted_lines(sandbox.joined("out")), sorted_lines(sandbox.read("in")));
    let report = String::from_utf8(sandbox.read("r.html")).unwrap();
    assert_shows(&report, &["2 tasks that an earlier run had finished", "--resume"]);
}

#[test]
fn a_name_that_two_running_jobs_have_cancels_neither() {
    let sandbox = with_gate();
    let _jobs = ["a", "b"].map(|out| {
        start_held(&sandbox, &format!("run -i in -o {out} --mapper ./held --cores 1 --map-tasks 1"))
    });
    sandbox.plimsoll("cancel run").fails(2, &["several jobs"]);
    assert!(jobs(&sandbox, "").iter().all(|job| job["state"] == "running"));
}

#[test]
fn others_see_and_cancel_a_cluster_job_only_with_the_secret() {
    let (sandbox, other) = (with_gate(), Sandbox::new());
    let servers = [sandbox.serve("--cores 1"), sandbox.serve("--cores 1")];
    let cluster = format!("--nodes {}", nodes(&servers));
    let mut job = start_held(&sandbox, &format!("{HELD_JOB} --name shared {cluster}"));
    let secret = sandbox.home().join(".config/plimsoll/secret");
    let wrong = other.write("wrong", "0123456789abcdef".repeat(4));
    fs::set_permissions(&wrong, fs::Permissions::from_mode(0o600)).unwrap();
    let [right, wrong] =
        [secret, wrong].map(|it| format!("{cluster} --secret-file {}", it.display()));

    let seen = jobs(&other, &right);
    assert_eq!((seen.len(), &seen[0]["id"]), (1, &jobs(&sandbox, "")[0]["id"]));
    assert!(seen[0]["command"].is_null() && seen[0]["user"] != "");
    other.plimsoll(&format!("logs shared {right}")).fails(1, &["private"]);
    other.plimsoll(&format!("cancel shared {cluster}")).fails(2, &["secret"]);
    for asker in [&other, &sandbox] {
        assert!(
            !asker
                .plimsoll(&format!("cancel shared {wrong}"))
                .run()
                .says(&["secret"])
                .status
                .success()
        );
    }
    let unasked = sandbox.plimsoll(&format!("jobs {wrong}")).fails(1, &["only your own"]);
    assert_shows(&unasked.text(), &["shared"]);
    assert!(!job.has_ended());

    other.plimsoll(&format!("cancel shared {right}")).succeeds();
    job.wait().exited(1).says(&["cancelled by"]);
    assert_eq!(jobs(&other, &right)[0]["state"], "cancelled");

    let killed = start_held(&sandbox, &format!("{HELD_JOB} --fresh {cluster}"));
    killed.signal(Signal::SIGKILL);
    wait_until("the nodes give it up", || jobs(&other, &right)[0]["state"] == "lost");
}

#[test]
fn a_job_says_what_it_waits_for() {
    let sandbox = with_gate();
    let server = sandbox.serve("--cores 1");
    let _first = start_held(&sandbox, &format!("{HELD_JOB} --nodes {}", server.address));
    let sort = sandbox.plimsoll(&format!("sort in --nodes {}", server.address)).spawn();
    wait_until("it says so", || sort.stderr().contains("waiting for cores"));
    wait_until("so does its record", || jobs(&sandbox, "")[0]["waiting"] == "cores");
    assert_eq!(server.status()["tasks"]["refused"], 0);
    sandbox.write("go", "");
    sort.wait().exited(0);

    let address = server.address.clone();
    drop(server);
    let stranded = sandbox.plimsoll(&format!("sort in --nodes {address} --node-timeout 1"));
    stranded.fails(2, &["waiting for a task node"]);
}

#[test]
fn the_planner_logs_its_decisions_by_level() {
    let sandbox = with_gate();
    let log = |level| sandbox.plimsoll("count in").env("PLIMSOLL_LOG", level).succeeds().stderr;
    let info = log("info");
    assert_shows(&info, &["capacity: ", "merge limit: ", "committing job="]);
    assert!(!info.contains("goes to"));
    assert_shows(&log("debug"), &["map:0 goes to", "map:0 is done"]);
}

#[test]
fn every_verb_takes_a_name_a_summary_and_quiet() {
    let sandbox = with_gate();
    sandbox.write("job.yaml", "name: mine\nquiet: true\nsteps:\n  a: {input: in, output: steps}\n");
    for command in [
        "run -i in -o out --name mine --quiet",
        "run job.yaml",
        "streaming -input in -output streamed -mapper cat -D mapreduce.job.name=mine --quiet",
        "sort in --name mine --quiet",
        "count in --name mine --quiet",
        "dedup in --name mine --quiet",
        "shuf in --name mine --quiet",
    ] {
        let outcome = sandbox.plimsoll(&format!("{command} --summary s.json")).succeeds();
        assert_eq!(outcome.stderr, "", "{command}");
        let summary = read_json(&sandbox, "s.json");
        assert_eq!([&summary["name"], &summary["state"]], ["mine", "succeeded"], "{command}");
        assert_eq!(summary["input_bytes"], sandbox.read("in").len(), "{command}");
        assert_eq!(summary["mapped_records"], 4000, "{command}");
    }
    for (command, status, cause) in [
        ("run -i in -o failed --mapper false --quiet", 1, "exit status 1"),
        ("count missing", 1, "no such file"),
        ("run -i in -o out", 2, "already exists"),
    ] {
        sandbox.plimsoll(&format!("{command} --summary s.json")).fails(status, &[cause]);
        let summary = read_json(&sandbox, "s.json");
        assert_eq!(summary["state"], "failed");
        assert_shows(text(&summary["error"]), &[cause]);
    }
    sandbox.plimsoll("count in --summary in").fails(2, &["--summary", "not a summary"]);
    sandbox.plimsoll("count in --summary x --report ./x").fails(2, &["the same file"]);
}
