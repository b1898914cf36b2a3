//! Reports, pictures and other files beside the output replace only their own kind.

use crate::support::Sandbox;

#[test]
fn a_file_of_another_kind_is_never_replaced() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b\na\n");
    let others = [
        ("notes", "kept\n"),
        ("index.html", "<!DOCTYPE html><title>Home</title>"),
        ("logo.svg", "<svg xmlns=\"http://www.w3.org/2000/svg\"></svg>"),
    ];
    for (name, text) in others {
        sandbox.write(name, text);
        for command in [
            "sort in -o out --report",
            "count in --report",
            "run -i in -o out --report",
            "plan -i in --svg",
            "serve --listen 0 --status-listen 0 --pid-file",
        ] {
            let outcome =
                sandbox.plimsoll(&format!("{command} {name}")).fails(2, &[name, "exists"]);
            assert_eq!(outcome.text(), "");
            assert_eq!(sandbox.read(name), text.as_bytes());
        }
    }
    assert_eq!(sandbox.names(""), ["in", "index.html", "logo.svg", "notes"]);
}

#[test]
fn an_empty_file_or_an_earlier_one_of_its_kind_is_replaced() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b\na\n");
    for command in ["count in --report", "plan -i in --svg"] {
        sandbox.write("side", "");
        sandbox.plimsoll(&format!("{command} side")).succeeds();
        sandbox.shell("echo stale >>side").succeeds();
        sandbox.plimsoll(&format!("{command} side")).succeeds();
        assert!(sandbox.read("side").ends_with(b">"));
    }
    sandbox.plimsoll("run -i in -o out --report out.html").succeeds();
    sandbox.plimsoll("count in --report new/folder/r.html").succeeds();
    assert!(sandbox.plimsoll("plan -i in --svg /dev/stdout").succeeds().text().starts_with("<svg"));
}

#[test]
fn not_even_a_report_is_replaced_if_the_job_reads_or_writes_it() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b\na\n");
    sandbox.plimsoll("count in --report pages/r.html").succeeds();
    sandbox.shell("ln pages/r.html linked; ln -s later dangling; ln -s . here").succeeds();
    let report = sandbox.read("pages/r.html");
    for (command, cause) in [
        ("count pages --report linked", "an input"),
        ("count --report linked <pages/r.html", "an input"),
        ("run -i in -o out --mapper cat --file pages/r.html --report linked", "a shipped file"),
        ("sort in -o pages/r.html --report linked", "the output"),
        ("sort in --report linked >>pages/r.html", "the output"),
        ("sort in -o later --report here/dangling", "the output"),
        ("count in --index-output -o data --report data.index", "the output"),
        ("run -i in -o out --report ./out", "the output"),
        ("run -i in -o out --report out/part-00000", "the output folder"),
        ("run -i in -o out --report out/pages/r.html", "the output folder"),
    ] {
        sandbox.shell(&format!("plimsoll {command}")).fails(2, &["--report", cause]);
    }
    assert_eq!(sandbox.read("pages/r.html"), report);
    assert_eq!(sandbox.names(""), ["dangling", "here", "in", "linked", "pages"]);
}

#[test]
fn a_bad_path_is_found_before_the_job_starts() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    sandbox.shell("ln -s loop loop").succeeds();
    for path in [".", "new/", "in/r.html", "loop", "s3://bucket/r.html"] {
        let job = format!("run -i in -o out --mapper 'touch ran' --report {path}");
        sandbox.plimsoll(&job).fails(2, &["--report", path]);
    }
    assert_eq!(sandbox.names(""), ["in", "loop"]);
}

#[test]
fn generate_replaces_only_its_own_files() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        sandbox.plimsoll("generate share").succeeds();
    }
    assert!(sandbox.path("share/man/plimsoll-cluster-start.1").exists());
    sandbox.write("mine/completions/plimsoll.fish", "echo mine\n");
    sandbox.plimsoll("generate mine").fails(2, &["plimsoll.fish", "exists"]);
    assert_eq!(sandbox.names("mine"), ["completions"]);
    assert_eq!(sandbox.read("mine/completions/plimsoll.fish"), b"echo mine\n");
}
