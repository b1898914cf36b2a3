//! Users' programs: their pipes, statuses, messages and descendants.

mod folders;
mod statuses;

use std::fs;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::support::{Invocation, Sandbox, assert_same, seeded, sorted_lines, table, wait_until};

/// Far more than any pipe holds.
const MANY_LINES: usize = 150_000;

fn sandbox(lines: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), lines, 1000));
    sandbox
}

/// A map-only job of one task and one attempt.
fn map(sandbox: &Sandbox, mapper: &str) -> Invocation {
    let job = "run -i in -o out --overwrite --map-tasks 1 --attempts 1 --mapper";
    sandbox.plimsoll(job).args([mapper])
}

#[test]
fn no_order_of_reading_and_writing_deadlocks() {
    let sandbox = sandbox(MANY_LINES);
    let input = sandbox.read("in");
    let preface = "x\n".repeat(1_000_000);
    let cases = [
        ("yes x | head -n 1000000; cat", [preface.as_bytes(), &input].concat()),
        ("yes noise | head -n 1000000 >&2; cat", input.clone()),
        ("cat >held; cat held", input.clone()),
        ("tee /dev/stderr", input.clone()),
        ("exec >&- 2>&-; cat >/dev/null", Vec::new()),
        ("exec <&-; yes x | head -n 1000000", preface.into_bytes()),
    ];
    for (program, expected) in cases {
        map(&sandbox, program).succeeds();
        assert_same(sandbox.joined("out"), &expected, program);
        let reduce = "run -i in -o out --overwrite --partitions 1 --reducer";
        sandbox.plimsoll(reduce).args([program]).succeeds();
        assert_same(sorted_lines(sandbox.joined("out")), sorted_lines(&expected), program);
    }
}

#[test]
fn a_program_may_stop_reading() {
    let sandbox = sandbox(MANY_LINES);
    let first_line = sandbox.shell("head -n 1 in").succeeds().stdout;
    for mapper in ["head -n 1", "cat | head -n 1"] {
        map(&sandbox, mapper).succeeds();
        assert_eq!(sandbox.joined("out"), first_line);
    }
    sandbox.plimsoll("run -i in -o top --partitions 1 --reducer 'head -n 1'").succeeds();
    let least = sandbox.shell("sort -s -k1,1 in | sed -n 1p").succeeds().stdout;
    assert_eq!(sandbox.joined("top"), least);
}

#[test]
fn output_is_not_altered_but_for_its_last_line_end() {
    let sandbox = sandbox(1);
    map(&sandbox, r"printf '\357\273\277a\r\n\377\000b'").succeeds();
    assert_eq!(sandbox.joined("out"), b"\xef\xbb\xbfa\r\n\xff\0b\n");
}

#[test]
fn a_failure_anywhere_in_a_pipeline_fails_the_task() {
    let sandbox = sandbox(10);
    map(&sandbox, "(exit 3) | cat").fails(1, &["exit status 3"]);
    map(&sandbox, "grep nothing").fails(1, &["exit status 1"]);
    map(&sandbox, "cat | grep nothing").args(["--ok-exit", "1"]).succeeds();
    assert_eq!(sandbox.joined("out"), b"");
}

#[test]
#[cfg(target_os = "linux")]
fn an_accepted_status_hides_no_failure_before_it() {
    let sandbox = sandbox(10);
    map(&sandbox, "(exit 3) | grep x").args(["--ok-exit", "1"]).fails(1, &["exit status 3"]);
    map(&sandbox, "(exit 3) | yes | head -n 1").fails(1, &["exit status 3"]);
}

#[test]
fn a_failure_names_its_command_status_messages_and_input() {
    let sandbox = sandbox(10);
    let mapper = "seq 100000 >&2; echo last $((6 * 7)) >&2; exit 9";
    let length = sandbox.read("in").len().to_string();
    let phrases = ["mapper", mapper, "exit status 9", "100000\n", "last 42", "in", &length];
    let outcome = map(&sandbox, mapper).fails(1, &phrases);
    assert!(outcome.stderr.len() < 10_000, "all of standard error was shown");
    map(&sandbox, "kill -SEGV $$").fails(1, &["SIGSEGV"]);
    map(&sandbox, "no-such-program").fails(1, &["no-such-program", "not found"]);
    for role in ["combiner", "reducer"] {
        let job = sandbox.plimsoll("run -i in -o out --attempts 1");
        let programs = [("combiner", "cat"), ("reducer", "cat")].map(|(name, program)| {
            format!("--{name}={}", if name == role { "cat; exit 4" } else { program })
        });
        job.args(programs).fails(1, &[&format!("the {role} failed with exit status 4")]);
    }
    assert_eq!(sandbox.names(""), ["in"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_failing_mapper_is_told_how_far_it_had_read() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a", "good\n".repeat(1000));
    sandbox.write("in/b", "good\n".repeat(300_000) + "bad\n" + &"good\n".repeat(100_000));
    sandbox.write("in/c", "good\n".repeat(10) + "worse\n" + &"good\n".repeat(10));
    for (bytes, place) in [(1_505_004, "byte 1500004 of in/b"), (2_005_060, "byte 56 of in/c")] {
        map(&sandbox, &format!("head -c {bytes} >/dev/null; exit 3")).fails(1, &[place]);
    }
    let streaming = "streaming -input in/c -output out -mapper 'sh -c \"read a; read b; exit 3\"'";
    sandbox.plimsoll(streaming).fails(1, &["had read to: about byte 10 of in/c"]);
}

#[test]
fn output_that_cannot_be_read_is_blamed_on_its_program() {
    let sandbox = sandbox(10);
    let job = map(&sandbox, r"printf 'a\t1\na\tone\n'").args(["--reducer", "@sum"]);
    job.fails(1, &["the mapper's output: line 2", "\"one\" is not a number", "--replay"]);
    let endless_line = map(&sandbox, "cat /dev/zero").args(["--memory", "64M"]);
    endless_line.fails(1, &["the mapper's output", "long"]);
}

#[test]
fn the_cpu_time_of_programs_counts_as_the_jobs() {
    let sandbox = sandbox(1);
    sandbox.script("spin", "#!/bin/sh\nulimit -t 1; while :; do :; done\n");
    let job = "plimsoll run -i in -o out --map-tasks 1 --mapper './spin || true'";
    let timed = sandbox.shell(&format!("TIMEFORMAT='%U %S'; time {job}")).succeeds();
    let times = timed.stderr.lines().last().unwrap().split(' ');
    let seconds: f64 = times.map(|time| time.parse::<f64>().unwrap()).sum();
    assert!(seconds > 0.5, "{seconds} s");
}

#[test]
fn a_script_saved_on_windows_is_named() {
    let sandbox = sandbox(10);
    sandbox.script("map.sh", "#!/bin/sh\r\ncat\r\n");
    map(&sandbox, "./map.sh").fails(1, &["./map.sh has Windows line endings"]);
}

#[test]
fn a_first_mistake_with_a_command_gets_a_hint() {
    let sandbox = sandbox(10);
    sandbox.write("plain.sh", "#!/bin/sh\ncat\n");
    sandbox.script("bare.py", "print('a')\n");
    for (mapper, hint) in [
        ("plain.sh", "write ./plain.sh"),
        ("./plain.sh", "chmod +x ./plain.sh"),
        ("./bare.py", "#!/usr/bin/env python3"),
        ("words", "did you mean @words?"),
        ("grep nothing-like-it", "--ok-exit 1"),
    ] {
        map(&sandbox, mapper).fails(1, &[hint]);
    }
    map(&sandbox, "./plain.sh").args(["--file", "bare.py"]).fails(1, &["ship this one too"]);
}

#[test]
fn a_chunk_of_a_pipe_is_replayed_the_same_with_other_memory() {
    let (sandbox, input) = (Sandbox::new(), "1234567\n".repeat(1 << 19));
    let job = "run -i - -o out --cores 2 --attempts 1 --mapper 'wc -c >size; false'";
    let failed = sandbox.plimsoll(job).env("PLIMSOLL_MEMORY", "24M").stdin(&*input).fails(1, &[]);
    let line = |label| failed.stderr.lines().find_map(|line| line.strip_prefix(label)).unwrap();
    let (start, end) = line("  input: standard input, bytes ").split_once('-').unwrap();
    let size = end.parse::<u64>().unwrap() - start.parse::<u64>().unwrap();
    sandbox.shell(line("  replay: ")).stdin(input).fails(1, &[]);
    assert_eq!(sandbox.read("size").trim_ascii(), size.to_string().as_bytes());
}

#[test]
fn the_printed_command_replays_just_the_failed_task() {
    let sandbox = Sandbox::new();
    let lines = |count| "a good line\n".repeat(count);
    sandbox.write("it's here", lines(6000) + "bad line\n" + &lines(4000));
    let mapper = r#"tee seen.$$ | awk '/bad/ { print "met", $0 > "/dev/stderr"; exit 5 }'"#;
    let job = sandbox.plimsoll("run -i \"it's here\" -o out --map-tasks 4 --attempts 1 --mapper");
    let failed = job.args([mapper]).fails(1, &["it's here", "met bad line"]);
    let replay = failed.stderr.lines().find_map(|line| line.strip_prefix("  replay: ")).unwrap();

    sandbox.shell("rm seen.*").succeeds();
    sandbox.shell(replay).fails(1, &["met bad line"]);
    let seen: Vec<_> = sandbox.names("").into_iter().filter(|n| n.starts_with("seen.")).collect();
    assert_eq!(seen.len(), 1);
    assert!(sandbox.read(&seen[0]).len() <= lines(2501).len());
    assert!(!sandbox.path("out").exists());
}

#[test]
fn only_the_attempt_that_succeeds_is_published() {
    let sandbox = sandbox(1000);
    let mapper = "echo reporter:counter:g,attempts,1 >&2; cat; echo >>tries; \
                  [ $(wc -l <tries) -ge 3 ]";
    let job = "run -i in -o out --map-tasks 1 --reducer cat --mapper";
    sandbox.plimsoll(job).args([mapper]).succeeds().says(&["attempts=1"]);
    assert_same(sorted_lines(sandbox.joined("out")), sorted_lines(sandbox.read("in")), mapper);

    let job = "run -i in -o never --map-tasks 1 --attempts 2 --mapper 'echo >>runs; false'";
    sandbox.plimsoll(job).fails(1, &["exit status 1"]);
    assert_eq!(sandbox.read("runs"), b"\n\n");
}

#[test]
fn counters_add_up_over_tasks() {
    let sandbox = sandbox(5000);
    let count = |name| format!("sed 's/.*/reporter:counter:lines,{name},1/' <held.$$ >&2");
    let program = |name| format!("tee held.$$; {}", count(name));
    let job = sandbox.plimsoll("run -i in -o out --map-tasks 5 --partitions 3");
    let job = job.args(["--mapper", &program("mapped"), "--reducer", &program("reduced")]);
    job.succeeds().says(&["lines\n", "mapped=5000", "reduced=5000"]);
}

#[test]
fn programs_get_the_environment_but_no_secret() {
    let sandbox = sandbox(1);
    let job = map(&sandbox, "echo \"$INHERITED,$GIVEN\"; env | grep -c PLIMSOLL_SECRET; true");
    let job = job.env("INHERITED", "a").env("PLIMSOLL_SECRET", "0123456789abcdef0123456789abcdef");
    job.args(["--env", "GIVEN=b = $c"]).succeeds();
    assert_eq!(sandbox.joined("out"), b"a,b = $c\n0\n");
}

#[test]
fn a_plain_command_means_what_it_would_to_bash() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "line\n");
    let output = |mapper: &str| sandbox.plimsoll("run -i in -o - --mapper").args([mapper]);
    let folder = sandbox.path("in").canonicalize().unwrap().parent().unwrap().to_owned();
    let pwd = output("printenv PWD").env("PWD", "/").succeeds().text();
    assert_eq!(pwd, format!("{}\n", folder.display()));

    let function = output("cat").env("BASH_FUNC_cat%%", "() { echo function; }");
    assert_eq!(function.succeeds().text(), "function\n");
    assert_eq!(output("type -t echo").succeeds().text(), "builtin\n");

    sandbox.write("bare", "[[ -n $BASH_VERSION ]] && echo $0\n");
    sandbox.shell("chmod +x bare").succeeds();
    assert_eq!(output("./bare").succeeds().text(), "./bare\n");
    output("no-such-program").fails(1, &["command not found"]);
}

#[test]
fn shipped_files_are_found_under_their_base_names() {
    let sandbox = sandbox(1);
    sandbox.script("tools/map.sh", "#!/bin/sh\ncat words\n");
    sandbox.write("data/words", "shipped\n");
    map(&sandbox, "./map.sh").args(["--file", "tools/map.sh", "--file", "data/words"]).succeeds();
    assert_eq!(sandbox.joined("out"), b"shipped\n");
}

#[test]
fn per_file_gives_each_process_one_named_file() {
    let sandbox = Sandbox::new();
    for (name, text) in [("in/a", "1\n2\n"), ("in/b c", "3"), ("in/d", "4\n")] {
        sandbox.write(name, text);
    }
    map(&sandbox, r#"echo "${PLIMSOLL_INPUT_FILE##*/}" $(cat)"#).args(["--per-file"]).succeeds();
    assert_eq!(sandbox.joined("out"), b"a 1 2\nb c 3\nd 4\n");
}

#[test]
#[cfg(target_os = "linux")]
fn output_written_after_the_shell_has_exited_is_kept() {
    let sandbox = sandbox(MANY_LINES);
    map(&sandbox, "tee >(sort | wc -l) >/dev/null").succeeds();
    assert_eq!(sandbox.joined("out"), format!("{MANY_LINES}\n").as_bytes());
}

/// Starts a plain, a double-forked and a daemonised descendant, which note their ids.
#[cfg(target_os = "linux")]
fn with_descendants(redirection: &str, rest: &str) -> String {
    let sleeper =
        format!("sh -c 'trap \"\" TERM HUP; echo $$ >>pids; exec sleep 300' {redirection}");
    format!(
        ": >>pids; {sleeper} & ({sleeper} &); (setsid {sleeper} &); \
         until [ $(wc -l <pids) -ge 3 ]; do sleep 0.01; done; echo $$ >>pids; {rest}"
    )
}

#[cfg(target_os = "linux")]
mod no_descendant_outlives {
    use super::*;

    fn noted(sandbox: &Sandbox) -> Vec<Pid> {
        let text = fs::read_to_string(sandbox.path("pids")).unwrap_or_default();
        text.lines().map(|line| Pid::from_raw(line.parse().unwrap())).collect()
    }

    fn all_gone(sandbox: &Sandbox) -> bool {
        let pids = noted(sandbox);
        assert_eq!(pids.len(), 4);
        pids.into_iter().all(|pid| kill(pid, None).is_err())
    }

    #[test]
    fn success() {
        let sandbox = sandbox(10);
        map(&sandbox, &with_descendants(">/dev/null", "cat")).succeeds().says(&["were killed"]);
        assert_eq!(sandbox.joined("out"), sandbox.read("in"));
        assert!(all_gone(&sandbox));
    }

    #[test]
    fn holding_the_output_though_it_keeps_reporting() {
        let sandbox = sandbox(10);
        let heartbeat = "while sleep 0.3; do echo reporter:status:alive >&2; done & cat";
        map(&sandbox, &with_descendants("", heartbeat)).fails(1, &["still held its output"]);
        assert!(all_gone(&sandbox));
        assert!(!sandbox.path("out").exists());
    }

    #[test]
    fn failure() {
        let sandbox = sandbox(10);
        map(&sandbox, &with_descendants("", "exit 2")).fails(1, &["exit status 2"]);
        assert!(all_gone(&sandbox));
    }

    #[test]
    fn a_timeout() {
        let sandbox = sandbox(MANY_LINES);
        let job = map(&sandbox, &with_descendants("", "wait")).args(["--task-timeout", "3s"]);
        job.fails(1, &["timed out after 3s"]);
        assert!(all_gone(&sandbox));
    }

    #[test]
    fn a_signal_to_plimsoll() {
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL] {
            let sandbox = sandbox(MANY_LINES);
            let job = map(&sandbox, &with_descendants("", "wait")).spawn();
            wait_until("the mapper has started", || noted(&sandbox).len() == 4);
            job.signal_group(signal);
            assert!(!job.wait().status.success());
            wait_until("the descendants are gone", || all_gone(&sandbox));
            assert!(!sandbox.path("out").exists());
        }
    }
}
