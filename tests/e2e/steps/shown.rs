//! The steps in the plan, the progress, the summary and the report.

use serde_json::json;

use super::with_job;
use crate::support::wait_until;

const JOB: &str = "steps:
  totals: {verb: count, from: [tagged, copy], key: '1,1', output: totals.tsv}
  tagged:
    from: copy
    mapper: echo reporter:counter:Ships,seen,7 >&2; until [ -e go ]; do sleep 0.02; done; cat
  copy: {input: in, output: parts}";

#[test]
fn the_plan_has_each_step_after_its_sources() {
    let sandbox = with_job(JOB);
    let plan = sandbox.plimsoll("plan job.yaml --json").succeeds().json();
    let steps = plan["steps"].as_array().unwrap();
    let names: Vec<_> = steps.iter().map(|step| step["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["copy", "tagged", "totals"]);
    assert_eq!(steps[2]["from"], json!(["tagged", "copy"]));
    assert_eq!(steps[0]["tasks"][0]["inputs"][0]["path"], "in");

    // The second time, the picture replaces itself.
    for _ in 0..2 {
        let text = sandbox.plimsoll("plan job.yaml --svg g.svg").succeeds().text();
        let picture = String::from_utf8(sandbox.read("g.svg")).unwrap();
        for phrase in ["step copy", "step totals, from tagged, copy", "about 24 B"] {
            assert!(text.contains(phrase) && picture.contains(phrase), "{phrase} in {text}");
        }
    }
    assert_eq!(sandbox.names(""), ["g.svg", "in", "job.yaml"]);
}

#[test]
fn progress_summary_and_report_name_the_steps() {
    let sandbox = with_job(JOB);
    let job = sandbox.plimsoll("run job.yaml --report r.html").spawn();
    wait_until("progress is shown", || job.stderr().contains("steps 1/3 done; tagged map "));
    sandbox.write("go", "");
    job.wait().exited(0).says(&[
        "wrote parts, totals.tsv in",
        "step tagged  read 12 B, made 12 B",
        "wrote 8 B to totals.tsv",
        "step tagged: Ships\n    seen=7",
    ]);
    let report = String::from_utf8(sandbox.read("r.html")).unwrap();
    for phrase in ["<h2>Steps</h2>", "Counters of tagged", "programs of totals", "copy:map:0"] {
        assert!(report.contains(phrase), "{phrase} in {report}");
    }
    let again = sandbox.plimsoll("run job.yaml --resume").succeeds();
    again.says(&["parts, totals.tsv: complete and current"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_has_bars_for_the_steps_that_run() {
    let sandbox = with_job(
        "steps:
  slow: {input: in, mapper: sleep 1; cat}
  sorted: {verb: sort, from: slow, output: out}",
    );
    let terminal = sandbox.command("script").args(["-qec", "plimsoll run job.yaml", "/dev/null"]);
    let screen = terminal.env("TERM", "xterm").succeeds().text();
    for phrase in ["0/2 done", "slow map", "wrote out"] {
        assert!(screen.contains(phrase), "{phrase} in {screen}");
    }
}
