//! What a report says, where it may lie, and that its figures are everyone else's.

use std::time::Duration;

use nix::sys::signal::Signal;
use plimsoll_common::{size::Size, text::time};
use rand::Rng;

use super::{MARKUP, assert_shows, read_json, start_held, text, with_gate};
use crate::support::{Sandbox, http_get, nodes, seeded, table, wait_until};

const ESCAPED: &str = "&lt;img src=x onerror=document.body.remove()&gt;";

fn read(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8(sandbox.read(name)).unwrap()
}

/// A job with markup in its name, path, command, key, counter and error.
pub fn write_report_with_markup(sandbox: &Sandbox) {
    sandbox.write(MARKUP, format!("{MARKUP}\t1\n").repeat(3000));
    let mapper = format!(
        "printf '%s\\n' 'reporter:counter:{MARKUP},{MARKUP},1' '{MARKUP}' >&2; cat; ! mkdir once"
    );
    let flags = "--reducer cat --partitions 4 --cores 2 --map-tasks 5 --merge-limit 2";
    let run = sandbox.plimsoll(&format!("run -o out --report r.html {flags}"));
    run.args(["-i", MARKUP, "--mapper", &mapper, "--name", MARKUP]).succeeds();
}

#[test]
fn a_report_has_each_section_and_users_text_stays_text() {
    let sandbox = Sandbox::new();
    write_report_with_markup(&sandbox);
    let page = read(&sandbox, "r.html");
    assert_shows(
        &page,
        &["5 emap", "1 failed attempt", "limit max", "3,000", "Hottest keys", "rounds"],
    );
    assert_shows(&page, &[&format!("<h1>{ESCAPED}"), &format!("<code>{ESCAPED}</code>")]);
    assert!(!["<img", "<script", "<link", "http:"].iter().any(|outside| page.contains(outside)));
    sandbox.plimsoll("report -o later.html").args([MARKUP]).succeeds();
    assert_eq!(read(&sandbox, "later.html"), page);
}

#[test]
fn a_failed_job_reports_each_attempts_input_and_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("data/good", "a\n");
    sandbox.write("data/poison", "b\n");
    let mapper = "awk '/b/ { print \"cannot parse\" > \"/dev/stderr\"; exit 7 } 1'";
    let job = sandbox.plimsoll("run -i data -o out --per-file --map-tasks 2 --report r.html");
    job.args(["--mapper", mapper]).fails(1, &["failed 3 times"]);
    let page = read(&sandbox, "r.html");
    assert_shows(
        &page,
        &[">failed<", "3 failed attempts", "-o out --per-file --map-tasks 2", " UTC"],
    );
    let failures =
        &page[page.find("id=\"failures\"").unwrap()..page.find("<section class=\"node\"").unwrap()];
    for phrase in ["data/poison, bytes 0-2", "exit status 7", "    cannot parse"] {
        assert_eq!(failures.matches(phrase).count(), 3, "{phrase} in {failures}");
    }
}

#[test]
fn an_interrupted_job_reports_the_node_that_it_lost() {
    let sandbox = with_gate();
    let [kept, lost] = [sandbox.serve("--cores 1"), sandbox.serve("--cores 1")];
    let cluster = format!("--nodes {} --node-timeout 2", nodes([&kept, &lost]));
    let job = start_held(
        &sandbox,
        &format!("run -i in -o out --mapper ./held --report r.html {cluster}"),
    );
    wait_until("both work", || lost.status()["tasks"]["running"] == 1);
    lost.process.signal(Signal::SIGKILL);
    wait_until("the loss is noticed", || job.stderr().contains(&format!("lost {}", lost.address)));
    job.signal(Signal::SIGTERM);
    job.wait();
    let lost_node = format!("Lost node</dt><dd><b>{}</b>", lost.address);
    assert_shows(&read(&sandbox, "r.html"), &[">interrupted<", &lost_node, "1 lost"]);
}

#[test]
fn the_hottest_keys_and_their_shares_are_found_in_every_form() {
    let (sandbox, mut rng) = (Sandbox::new(), seeded(16));
    // Records of the hot key are long, so counting bytes would overstate it.
    let rows: Vec<_> = (0..60_000)
        .map(|n| match rng.random_range(0..100) {
            ..40 => ("tanker".to_owned(), "x".repeat(60)),
            40..55 => ("ferry".into(), "y".into()),
            _ => (format!("boat{n}"), "z".into()),
        })
        .collect();
    let write = |name, head: &str, row: &dyn Fn(&(String, String)) -> String| {
        sandbox.write(name, head.to_owned() + &rows.iter().map(row).collect::<String>());
    };
    write("tsv", "", &|(key, value)| format!("{key}\t{value}\n"));
    write("csv", "note,ship\r\n", &|(key, value)| format!("\"{value}, \"\"so\"\"\",{key}\r\n"));
    write("json", "", &|(key, value)| format!("{{\"v\":\"{value}\",\"ship\":\"{key}\"}}\n"));
    write("words", "", &|(key, value)| format!("{key}{}", if value == "y" { "\n" } else { " " }));
    for command in [
        "run -i tsv -o a --mapper cat --reducer cat",
        "run -i tsv -o b --reducer @count --map-tasks 9",
        "streaming -input tsv -output c -mapper cat -reducer cat",
        "sort -k1,1 tsv",
        "dedup -k1,1 tsv",
        "count --csv --header -k ship csv",
        "count --jsonl -k ship json",
        "count --words words",
    ] {
        sandbox.plimsoll(&format!("{command} --summary s.json")).succeeds();
        let summary = read_json(&sandbox, "s.json");
        let keys = summary["steps"][0]["hot_keys"].as_array().unwrap();
        assert_eq!(keys.len(), 2, "{command}: {keys:?}");
        for (found, (key, share)) in keys.iter().zip([("tanker", 0.4), ("ferry", 0.15)]) {
            assert_eq!(text(&found["key"]), key, "{command}");
            assert!((found["share"].as_f64().unwrap() - share).abs() < 0.05, "{command}: {found}");
        }
    }
    // A sample may land inside a quoted value.
    sandbox.write("broken", "a,b\n".to_owned() + &"\"x\n\"\"\n,\"\"y,\n\",\"k\n,\"\n".repeat(500));
    assert_eq!(
        sandbox.plimsoll("count --csv --header -k b broken").succeeds().text(),
        "\"k\\n,\"\t500\n"
    );
}

#[test]
fn a_report_in_the_output_folder_is_never_taken_for_data() {
    let sandbox = with_gate();
    let job = "run -i in -o out --report out/report.html --summary out/summary.json --resume";
    sandbox.plimsoll(&format!("{job} --mapper false")).fails(1, &["failed"]);
    assert_shows(&read(&sandbox, "out/report.html"), &[">failed<"]);
    sandbox.plimsoll("count out").fails(1, &["out"]);

    sandbox.plimsoll(&format!("{job} --mapper cat")).succeeds();
    let report = read(&sandbox, "out/report.html");
    assert_shows(&report, &[">succeeded<"]);
    sandbox.plimsoll("report run -o out/later.html").succeeds();
    assert_eq!(sandbox.plimsoll("run -i out -o -").succeeds().stdout, sandbox.read("in"));
    sandbox.plimsoll(&format!("{job} --mapper cat")).succeeds().says(&["complete and current"]);
    sandbox.plimsoll(&format!("{job} --mapper sort")).fails(2, &["already exists"]);
    assert_eq!(read(&sandbox, "out/report.html"), report);
    assert_eq!(read_json(&sandbox, "out/summary.json")["state"], "succeeded");

    sandbox.plimsoll("run -i in -o out --overwrite").succeeds();
    assert!(!sandbox.path("out/report.html").exists());
}

#[test]
fn a_map_only_job_counts_its_records() {
    let sandbox = with_gate();
    let job = sandbox.plimsoll("run -i in -o out --mapper 'grep port3' --report r.html");
    job.succeeds().says(&["571 records"]);
    let page = read(&sandbox, "r.html");
    assert!(page.contains("571 records") && !page.contains(">0 records"));
}

#[test]
fn the_page_the_metrics_the_report_and_the_summaries_agree() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(3), 300_000, 100_000));
    let server = sandbox.serve("--cores 2 --memory 48M");
    let flags = format!("--map-tasks 5 --partitions 3 --nodes {}", server.address);
    let job = sandbox.plimsoll(&format!(
        "run -i in -o out --reducer cat {flags} --report r.html --summary s.json"
    ));
    let closing = job.succeeds().stderr;
    let (summary, status) = (read_json(&sandbox, "s.json"), server.status());
    let [report, page] = [read(&sandbox, "r.html"), http_get(&server.status_address, "/")];
    let metrics = http_get(&server.status_address, "/metrics");

    let spilled = summary["spilled_bytes"].as_u64().unwrap();
    assert!(spilled > 0 && status["spilled_bytes"] == spilled);
    assert_shows(&metrics, &[&format!("plimsoll_spilled_bytes_total {spilled}\n")]);
    let peak = summary["peak_measured_bytes"].as_u64().unwrap();
    assert!(status["measured"]["peak_bytes"].as_u64() >= Some(peak));
    let took = time(Duration::from_millis(summary["elapsed_ms"].as_u64().unwrap()));
    for shown in [&closing, &report, &page] {
        assert_shows(shown, &[&Size(spilled).to_string(), &took, "measured"]);
    }
    for shown in [&closing, &report] {
        assert_shows(shown, &[&Size(peak).to_string(), "300,000 records", "3 parts"]);
    }
    assert_eq!(summary["output_bytes"], sandbox.joined("out").len());
    assert_shows(&metrics, &["plimsoll_tasks_completed_total 8\n"]);
    assert_shows(&report, &["8 attempts"]);
}
