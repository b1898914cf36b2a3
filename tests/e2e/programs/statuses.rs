//! Which ends of a program count as success: SIGPIPE, and the statuses that the user accepts.

use super::{MANY_LINES, map, sandbox};
use crate::support::{Sandbox, assert_same};

#[test]
fn a_stage_that_a_later_one_cut_short_has_succeeded() {
    let sandbox = sandbox(1);
    for (mapper, expected) in [
        ("yes | sed 1q", "y\n"),
        ("yes | tr y n | cat | awk '{ print; exit }' | cat", "n\n"),
        ("while :; do echo y; done | head -n 1", "y\n"),
        ("yes | head -n 1 && echo more", "y\nmore\n"),
        ("set -e; first=$(yes | head -n 1); yes $first$first | head -n 1; echo z", "yy\nz\n"),
        ("top() { exec yes | head -n 1; }; case a in a|b) if top; then top; fi;; esac", "y\ny\n"),
        ("cat <<E - /dev/zero | head -n 1 # it's so\na | b\nE", "a | b\n"),
        ("false; echo $? | cat", "1\n"),
    ] {
        map(&sandbox, mapper).succeeds();
        assert_same(sandbox.joined("out"), expected, mapper);
    }
}

#[test]
fn any_other_sigpipe_is_a_failure() {
    let sandbox = sandbox(MANY_LINES);
    for mapper in [
        "kill -PIPE $$",
        "exit 141",
        "tee >(exit 1) | sort",
        "cat | tee >(exit 1) | awk 1",
        "sh -c 'echo half; kill -PIPE $$' | cat",
    ] {
        map(&sandbox, mapper).fails(1, &["SIGPIPE"]);
    }
    map(&sandbox, "exit 141").args(["--ok-exit", "141"]).succeeds();
}

#[test]
fn a_search_may_find_nothing() {
    let sandbox = sandbox(10);
    sandbox.script("filter", "#!/bin/sh\ngrep '!'\n");
    for mapper in [
        "grep no-such-text",
        "grep '!' | sort | grep -v '>'",
        "{ echo starting >&2; cat; } | LC_ALL=C grep -e '<' 2>/dev/null | sort",
        "grep -q '!' && echo found",
        "./filter | sort",
    ] {
        map(&sandbox, mapper).args(["--ok-exit", "1"]).succeeds();
        assert_same(sandbox.joined("out"), "", mapper);
    }
}

#[test]
fn an_accepted_status_hides_no_crash() {
    let sandbox = sandbox(10);
    sandbox.script("crash", "#!/bin/sh\necho x; echo 'KeyError: 7' >&2; exit 1\n");
    for (mapper, cause) in [
        ("./crash", "KeyError"),
        ("./crash | grep x", "KeyError"),
        ("./crash 2>/dev/null | grep y", "exit status 1"),
        ("grep '!' | ./crash | sort", "KeyError"),
        ("./crash | (cat; exit 3)", "KeyError"),
        ("grep x <absent", "absent"),
        ("grep x absent | sort", "exit status 2"),
        ("kill -SEGV $$", "SIGSEGV"),
        ("sh -c 'kill -SEGV $$' | (exit 3)", "SIGSEGV"),
    ] {
        let accepted = ["--ok-exit=1", "--ok-exit=3", "--ok-exit=139"];
        map(&sandbox, mapper).args(accepted).fails(1, &[cause]);
    }
    let noisy = map(&sandbox, "echo odd >&2; exit 3").args(["--ok-exit", "3"]);
    noisy.succeeds().says(&["accepted status 3"]);
}

#[test]
fn a_hadoop_job_that_tolerates_statuses_hides_no_crash_either() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    let job = "streaming -input in -output out -D stream.non.zero.exit.is.failure=false \
               -D mapreduce.map.maxattempts=1 -mapper";
    for (script, cause) in [
        ("echo Exception >&2; exit 1", "Exception"),
        ("kill -KILL $$", "SIGKILL"),
        ("kill -PIPE $$", "SIGPIPE"),
        ("no-such-program", "exit status 127"),
    ] {
        sandbox.plimsoll(job).args([format!("sh -c '{script}'")]).fails(1, &[cause]);
    }
    sandbox.plimsoll(job).args(["grep b"]).succeeds();
}
