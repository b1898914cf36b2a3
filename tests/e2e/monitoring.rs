//! The status port of a job, and reports. The ignored tests need `chromium` and `promtool`.

use std::ffi::OsStr;

use serde_json::Value;

use crate::{
    support::{Running, Sandbox, http_get},
    terminal::start_held_job,
};

const MARKUP: &str = "<img src=x onerror=document.body.remove()>";
const ESCAPED: &str = "&lt;img src=x onerror=document.body.remove()&gt;";

/// A job with one task running, and its status port.
fn watched_job(sandbox: &Sandbox) -> (Running, String) {
    let job = start_held_job(sandbox, "--status-listen 0 --cores 3 --memory 400M");
    let address = job.stderr().split('/').nth(2).unwrap().to_owned();
    (job, address)
}

/// A job with markup in its path, command, key and counter, and with one hot key.
fn write_report(sandbox: &Sandbox) {
    sandbox.write(MARKUP, format!("{MARKUP}\t1\n").repeat(3000));
    let mapper = format!("echo 'reporter:counter:{MARKUP},{MARKUP},1' >&2; cat");
    let flags = "--reducer cat --partitions 4 --cores 2 --map-tasks 5 --merge-limit 2";
    let run = sandbox.plimsoll(&format!("run -o out --report r.html {flags}"));
    run.args(["-i", MARKUP, "--mapper", &mapper]).succeeds();
}

/// The document once its scripts have run for a while.
fn browse(sandbox: &Sandbox, page: impl AsRef<OsStr>) -> String {
    let profile = tempfile::tempdir().unwrap();
    let chromium = sandbox.command("chromium").env("TMPDIR", profile.path()).args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--virtual-time-budget=2000",
        "--dump-dom",
        &format!("--user-data-dir={}", profile.path().display()),
    ]);
    let as_root = nix::unistd::geteuid().is_root().then_some("--no-sandbox");
    chromium.args(as_root).args([page]).succeeds().text()
}

#[track_caller]
fn assert_shows(page: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(page.contains(phrase), "no {phrase:?} in:\n{page}");
    }
}

#[test]
fn a_job_serves_its_figures_and_none_of_its_text() {
    let sandbox = Sandbox::new();
    let (_job, address) = watched_job(&sandbox);
    let text = http_get(&address, "/v1/status");
    let status: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((&status["tasks"]["running"], &status["cores"]["total"]), (&1.into(), &3.into()));
    assert!(status["pools"]["buf"]["used_bytes"].as_u64() > Some(0));
    let metrics = http_get(&address, "/metrics");
    assert_shows(&metrics, &["plimsoll_tasks_running 1\n"]);
    assert!(![text, metrics].concat().contains("touch"));
}

#[test]
fn a_report_has_each_section_and_users_text_stays_text() {
    let sandbox = Sandbox::new();
    write_report(&sandbox);
    let page = String::from_utf8(sandbox.read("r.html")).unwrap();
    assert_shows(
        &page,
        &["task emap", "task shuffle", "limit max", "3,000", "Hottest keys", ">100%<", "rounds"],
    );
    assert_eq!(page.matches(ESCAPED).count(), 10);
    assert!(!["<img", "<script", "<link", "http:"].iter().any(|outside| page.contains(outside)));
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    let sandbox = Sandbox::new();
    let (_job, address) = watched_job(&sandbox);
    let metrics = http_get(&address, "/metrics");
    assert_shows(&metrics, &["plimsoll_pool_max_bytes"]);
    sandbox.command("promtool").args(["check", "metrics"]).stdin(metrics).succeeds();
}

#[test]
#[ignore = "needs chromium"]
fn the_live_page_plots_pools_and_cores() {
    let sandbox = Sandbox::new();
    let (_job, address) = watched_job(&sandbox);
    let page = browse(&sandbox, format!("http://{address}/"));
    assert_shows(&page, &[">low 100 MiB<", ">high 200 MiB<", ">max 300 MiB<", ">max 37.5 MiB<"]);
    assert_shows(&page, &[">1 of 3<", ">working<"]);
    assert_eq!(page.matches("<polyline").count(), 3);
}

#[test]
#[ignore = "needs chromium"]
fn the_live_page_shows_a_nodes_name_as_text() {
    let sandbox = Sandbox::new();
    let named = sandbox.serve_command("").env("PLIMSOLL_NODE_NAME", MARKUP);
    let server = crate::support::Server::start(named);
    let page = browse(&sandbox, format!("http://{}/", server.status_address));
    assert_shows(&page, &[&format!(">{ESCAPED}</h1>"), ">idle<"]);
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_shows_the_report_whole() {
    let sandbox = Sandbox::new();
    write_report(&sandbox);
    let page = browse(&sandbox, sandbox.path("r.html"));
    assert_shows(&page, &["Heaviest partitions", &format!("<code>{ESCAPED}</code>"), "</svg>"]);
    assert!(!page.contains("<img"));
}
