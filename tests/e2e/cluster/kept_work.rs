//! Finished work survives failures and changes, and only what has changed is done again.

use std::{fs, path::PathBuf};

use nix::sys::signal::Signal::SIGHUP;

use crate::support::{Invocation, Sandbox, assert_same, sorted_lines, wait_until};

/// Notes that a task of `$1` has run, and passes its input on. The first `slow` one lasts past the
/// first checkpoint.
const NOTE: &str = r#"#!/bin/sh
mktemp -p "$RAN" "$1.XXXXXX" >/dev/null
if [ "$2" = slow ] && mkdir "$RAN/../slept" 2>/dev/null; then sleep 5.2; fi
cat
"#;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in", (0..4000).map(|number| format!("{number}\n")).collect::<String>());
    sandbox.script("note", NOTE);
    fs::create_dir(sandbox.path("ran")).unwrap();
    sandbox
}

fn plimsoll(sandbox: &Sandbox, arguments: &str) -> Invocation {
    sandbox.plimsoll(arguments).env("RAN", sandbox.path("ran"))
}

fn runs_of(sandbox: &Sandbox, name: &str) -> usize {
    sandbox.names("ran").iter().filter(|file| file.starts_with(&format!("{name}."))).count()
}

#[track_caller]
fn assert_finished(sandbox: &Sandbox) {
    assert_same(sorted_lines(sandbox.joined("out")), sorted_lines(sandbox.read("in")), "out");
    assert_eq!(sandbox.scratch_files(), [] as [PathBuf; 0]);
}

const JOB: &str = "run -i in -o out --map-tasks 4 --partitions 2 --mapper './note map slow'";

#[test]
fn a_mended_reducer_goes_on_from_the_maps() {
    let sandbox = sandbox();
    let broken = format!("{JOB} --reducer 'cat; exit 3'");
    let failed = plimsoll(&sandbox, &broken).fails(1, &["saved 4 finished tasks", "--resume\n"]);
    plimsoll(&sandbox, &broken).fails(2, &["4 finished tasks", "--resume", "--fresh"]);

    let replay = failed.stderr.lines().find_map(|line| line.split_once("--replay ")).unwrap().1;
    let replayed =
        plimsoll(&sandbox, &format!("{JOB} --reducer 'wc -l' --replay {replay}")).succeeds();
    assert!((1500..2500).contains(&replayed.text().trim().parse::<u32>().unwrap()));

    plimsoll(&sandbox, &format!("{JOB} --reducer cat --resume"))
        .succeeds()
        .says(&["reducer has changed"]);
    assert_eq!(runs_of(&sandbox, "map"), 4);
    assert_finished(&sandbox);
}

#[test]
fn fresh_discards_saved_work() {
    let sandbox = sandbox();
    plimsoll(&sandbox, &format!("{JOB} --reducer false")).fails(1, &["saved"]);
    plimsoll(&sandbox, &format!("{JOB} --reducer cat --fresh")).succeeds();
    assert_eq!(runs_of(&sandbox, "map"), 8);
    assert_finished(&sandbox);
}

#[test]
fn a_changed_file_redoes_only_what_names_it() {
    for (changed, maps) in [("reduce.sh", 4), ("table.txt", 8)] {
        let sandbox = sandbox();
        sandbox.write("table.txt", "old");
        sandbox.write("reduce.sh", "cat; grep -q new table.txt");
        let job =
            format!("{JOB} --file note --file table.txt --file reduce.sh --reducer 'sh reduce.sh'");
        plimsoll(&sandbox, &job).fails(1, &["saved"]);
        sandbox.write(changed, "cat # new");
        let cause = format!("a shipped file has changed: {changed}");
        plimsoll(&sandbox, &format!("{job} --resume")).succeeds().says(&[&cause]);
        assert_eq!(runs_of(&sandbox, "map"), maps, "{changed}");
        assert_finished(&sandbox);
    }
}

#[test]
fn a_mapper_script_that_was_edited_runs_again() {
    let sandbox = sandbox();
    plimsoll(&sandbox, &format!("{JOB} --reducer false")).fails(1, &["saved"]);
    sandbox.script("note", &format!("{NOTE}# edited\n"));
    plimsoll(&sandbox, &format!("{JOB} --reducer cat --resume")).succeeds().says(&["./note"]);
    assert_eq!(runs_of(&sandbox, "map"), 8);
}

#[test]
fn a_failed_commit_keeps_every_part() {
    let sandbox = sandbox();
    let job = format!("{JOB} --reducer './note reduce; [ -e out ] || echo >out'");
    plimsoll(&sandbox, &job).fails(2, &["not a folder", "saved"]);
    fs::remove_file(sandbox.path("out")).unwrap();
    plimsoll(&sandbox, &format!("{job} --resume")).succeeds();
    assert_eq!([runs_of(&sandbox, "map"), runs_of(&sandbox, "reduce")], [4, 2]);
    assert_finished(&sandbox);
}

#[test]
fn a_closed_terminal_saves_even_a_short_job() {
    let sandbox = sandbox();
    let job = format!("{JOB} --reducer './note reduce; while [ -e hold ]; do sleep 0.05; done'");
    sandbox.write("hold", "");
    fs::create_dir(sandbox.path("slept")).unwrap();
    let running = plimsoll(&sandbox, &job).spawn();
    wait_until("a reducer runs", || runs_of(&sandbox, "reduce") > 0);
    running.signal(SIGHUP);
    running.wait().says(&["saved 4 finished tasks"]);
    fs::remove_file(sandbox.path("hold")).unwrap();
    plimsoll(&sandbox, &format!("{job} --resume")).succeeds();
    assert_eq!(runs_of(&sandbox, "map"), 4);
    assert_finished(&sandbox);
}

#[test]
fn an_output_that_is_complete_and_current_is_left_alone() {
    let sandbox = sandbox();
    let job = "run -i in -o out --map-tasks 2 --mapper './note map'";
    plimsoll(&sandbox, job).succeeds();
    let again = format!("{job} --resume");
    plimsoll(&sandbox, &again).succeeds().says(&["current"]);
    assert_eq!(runs_of(&sandbox, "map"), 2);

    plimsoll(&sandbox, &format!("{again} --env A=b")).fails(2, &["already exists"]);
    for (change, maps) in
        [("echo >>out/part-00001", 4), ("echo 4000 >>in", 6), ("rm out/part-00000", 8)]
    {
        sandbox.shell(change).succeeds();
        plimsoll(&sandbox, &again).fails(2, &["already exists"]);
        plimsoll(&sandbox, &format!("{again} --overwrite")).succeeds();
        assert_eq!(runs_of(&sandbox, "map"), maps, "{change}");
        assert_finished(&sandbox);
    }
}

#[test]
fn a_program_is_known_however_its_command_names_it() {
    let ways = [
        ("map.tcl", "./map.tcl"),
        ("my map", "'./my map'|cat"),
        ("my map", r"./my\ map"),
        ("bin/map", "${HERE}/bin/map"),
        ("bin/map", "$GIVEN/map"),
        ("bin/map", r#""$HERE"/bin/map"#),
    ];
    for (file, command) in ways {
        let sandbox = sandbox();
        fs::create_dir(sandbox.path("bin")).unwrap();
        for word in ["old", "new"] {
            sandbox.script(file, &format!("#!/bin/sh\ncat >/dev/null; echo {word}\n"));
            let job = plimsoll(&sandbox, "run -i in -o out --map-tasks 1 --resume --overwrite");
            let job = job.args(["--env", "GIVEN=bin", "--mapper", command]);
            job.env("HERE", sandbox.path("")).succeeds();
            assert_same(sandbox.joined("out"), format!("{word}\n"), command);
        }
    }
}

#[test]
fn a_shipped_file_counts_for_each_step_that_ships_it() {
    let sandbox = sandbox();
    sandbox.write("show.sh", "cat >/dev/null; cat tag");
    let steps = "steps:
  a: {input: in, map_tasks: 1, file: [tag], mapper: cat - tag, output: a}
  b: {input: in, map_tasks: 1, file: [tag, show.sh], mapper: sh show.sh, output: b}
";
    sandbox.write("job.yaml", steps);
    for tag in ["old\n", "new\n"] {
        sandbox.write("tag", tag);
        plimsoll(&sandbox, "run job.yaml --resume --overwrite").succeeds();
        assert_same(sandbox.joined("b"), tag, "b");
    }
}

#[test]
fn a_file_of_the_same_name_size_and_time_in_another_folder_is_not_the_same() {
    let sandbox = sandbox();
    sandbox.shell("mkdir a b; echo a >a/x; echo b >b/x; touch -r a/x b/x").succeeds();
    for folder in ["a", "b"] {
        let script = format!(r#"out=$PWD/out; cd {folder}; plimsoll sort x -o "$out" --resume"#);
        sandbox.shell(&script).succeeds();
        assert_same(sandbox.read("out"), format!("{folder}\n"), "out");
    }
}

#[test]
fn outputs_of_one_random_order_are_made_again_together() {
    let sandbox = sandbox();
    let steps = "steps:
  shuffled: {verb: sort, input: in, random-sort: true}
  train: {from: shuffled, map_tasks: 1, mapper: awk NR\\<=2000, output: train}
  test: {from: shuffled, map_tasks: 1, mapper: awk NR\\>2000, output: test}
";
    sandbox.write("job.yaml", steps);
    plimsoll(&sandbox, "run job.yaml --resume").succeeds();
    fs::remove_dir_all(sandbox.path("test")).unwrap();
    plimsoll(&sandbox, "run job.yaml --resume").succeeds();
    let both = sandbox.shell("cat train/part-* test/part-*").succeeds().stdout;
    assert_same(sorted_lines(both), sorted_lines(sandbox.read("in")), "both");
}

#[test]
fn a_job_may_gain_steps_before_it_resumes() {
    let sandbox = sandbox();
    let first = "  first: {input: in, map_tasks: 2, mapper: ./note first slow, output: out}\n";
    let write_job = |more: &str| sandbox.write("job.yaml", format!("steps:\n{more}{first}"));
    write_job("  last: {from: first, mapper: exit 3}\n");
    plimsoll(&sandbox, "run job.yaml").fails(1, &["saved"]);
    write_job("  added: {verb: count, input: in, output: added}\n");
    plimsoll(&sandbox, "run job.yaml --resume").succeeds();
    assert_eq!(runs_of(&sandbox, "first"), 2);
    assert_finished(&sandbox);

    write_job("  unread: {input: in, map_tasks: 1, mapper: ./note unread}\n");
    plimsoll(&sandbox, "run job.yaml --resume").succeeds();
    assert_eq!([runs_of(&sandbox, "first"), runs_of(&sandbox, "unread")], [2, 1]);
}

#[test]
fn a_changed_step_redoes_only_itself_and_what_follows() {
    let sandbox = sandbox();
    let write_job = |middle: &str, last: &str| {
        let steps = format!(
            "steps:
  first: {{input: in, map_tasks: 2, mapper: ./note first slow}}
  middle: {{from: first, map_tasks: 2, mapper: ./note {middle}}}
  last: {{from: middle, map_tasks: 2, mapper: {last}, output: out}}
"
        );
        sandbox.write("job.yaml", steps);
    };
    let runs = || ["first", "middle", "other"].map(|name| runs_of(&sandbox, name));
    write_job("middle", "exit 3");
    plimsoll(&sandbox, "run job.yaml").fails(1, &["step last", "saved"]);
    write_job("middle", "exit 4");
    plimsoll(&sandbox, "run job.yaml --resume").fails(1, &["step last", "saved"]);
    assert_eq!(runs(), [2, 2, 0]);
    write_job("other", "cat");
    plimsoll(&sandbox, "run job.yaml --resume").succeeds().says(&["step middle"]);
    assert_eq!(runs(), [2, 2, 2]);
    assert_finished(&sandbox);
}

#[test]
#[ignore = "needs a mount namespace"]
fn work_survives_a_full_output_disk() {
    let sandbox = sandbox();
    let job = JOB.replace("-o out", "-o disk/out") + " --reducer cat --resume";
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size=8k none disk && ! plimsoll {job} && \
         mount -o remount,size=1m disk && plimsoll {job} && cp -r disk/out out"
    );
    let both = sandbox.command("unshare").args(["-rm", "sh", "-c", &script]);
    both.env("RAN", sandbox.path("ran")).succeeds().says(&["No space", "saved"]);
    assert_eq!(runs_of(&sandbox, "map"), 4);
    assert_finished(&sandbox);
}
