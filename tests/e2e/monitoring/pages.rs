//! The live page and the report in a browser, on a desk and on a phone.

use nix::sys::signal::Signal;

use super::{
    MARKUP, browser::Browser, let_through, page_address, reports::write_report_with_markup,
    start_held, with_gate,
};
use crate::support::{Sandbox, Server, nodes, wait_until};

const STEPS: &str = "name: harbour\nsteps:
  cleaned: {input: in, mapper: cat}
  tagged: {from: cleaned, mapper: ./held, reducer: cat, map_tasks: 8}
  totals: {verb: count, from: tagged, key: '1,1', output: totals.tsv}";

fn serve_as(sandbox: &Sandbox, name: &str, flags: &str) -> Server {
    Server::start(sandbox.serve_command(flags).env("PLIMSOLL_NODE_NAME", name))
}

fn open_report(browser: &mut Browser, sandbox: &Sandbox) {
    browser.open(&format!("file://{}", sandbox.path("r.html").display()));
}

#[test]
#[ignore = "needs chromium"]
fn a_jobs_page_and_report_follow_it_to_its_success() {
    let (sandbox, mut browser) = (with_gate(), Browser::start());
    sandbox.write("job.yaml", STEPS);
    let flags = "--cores 2 --memory 400M --status-listen 0 --report r.html";
    let job = start_held(&sandbox, &format!("run job.yaml {flags}"));
    let page = format!("http://{}/", page_address(&job));
    browser.open(&page);
    browser.sees(&["harbour", "running", "0/8 tasks", "not started", "2 of 2", "max 300 MiB"]);
    let_through(&sandbox, 3);
    browser.sees(&["3/8 tasks", " left"]);
    browser.inspect(&sandbox, "job-running");

    // The focus outlasts updates, and a new load has all the history.
    browser.tab_to("1 hour");
    let_through(&sandbox, 1);
    browser.sees(&["4/8 tasks"]);
    browser.press_enter();
    browser.sees(&["1h ago", "4/8 tasks"]);
    browser.open(&page);
    let start = browser.evaluate("document.querySelector('#cores .edge').getBBox().x");
    assert!(start.as_f64() < Some(990.0), "{start}");

    sandbox.write("go", "");
    job.wait().exited(0);
    browser.sees(&["succeeded", "8/8 tasks", "The job ended", "stale"]);
    browser.inspect(&sandbox, "job-succeeded");
    open_report(&mut browser, &sandbox);
    browser.sees(&["harbour", "succeeded", "Steps", "Hottest keys of tagged", "port3", "14%"]);
    browser.inspect(&sandbox, "report-succeeded");
}

#[test]
#[ignore = "needs chromium"]
fn a_cluster_jobs_page_and_report_follow_it_to_its_failure() {
    let (sandbox, mut browser) = (with_gate(), Browser::start());
    let servers =
        ["a1", "a2", "a3"].map(|name| serve_as(&sandbox, name, "--cores 1 --memory 400M"));
    let flags =
        format!("--nodes {} --node-timeout 3 --status-listen 0 --report r.html", nodes(&servers));
    let programs = "--mapper ./held --reducer 'echo the ledger does not balance >&2; exit 3'";
    let job = start_held(&sandbox, &format!("run -i in -o out {programs} {flags}"));
    browser.open(&format!("http://{}/", page_address(&job)));
    browser.sees(&["3 nodes", "3 working", "a1", "a2", "a3"]);
    servers[2].process.signal(Signal::SIGKILL);
    browser.sees(&["1 unreachable", "2 of 2"]);
    browser.inspect(&sandbox, "cluster-running");

    wait_until("the loss is noticed", || job.stderr().contains("lost "));
    sandbox.write("go", "");
    job.wait().exited(1);
    browser.sees(&["attempts failed", "plimsoll logs", "stale"]);
    assert_eq!(browser.count(".job.failed"), 1);
    browser.inspect(&sandbox, "cluster-failed");

    open_report(&mut browser, &sandbox);
    browser.sees(&["failed attempts", "the ledger does not balance", "Lost node", "partition "]);
    browser.inspect(&sandbox, "report-failed");
    browser.evaluate("document.querySelectorAll('details').forEach(it => it.open = false)");
    browser.tab_to("was lost");
    browser.press_enter();
    assert_eq!(browser.count("details[open]"), 1);
}

#[test]
#[ignore = "needs chromium"]
fn a_servers_page_shows_silence_gaps_changed_marks_and_draining() {
    let (sandbox, mut browser) = (with_gate(), Browser::start());
    sandbox.write("c.yaml", "memory: 400M");
    let server = serve_as(&sandbox, MARKUP, "--config c.yaml");
    browser.open(&format!("http://{}/", server.status_address));
    browser.sees(&[MARKUP, "idle", "No job has run", "max 300 MiB"]);

    server.process.signal(Signal::SIGSTOP);
    browser.sees(&["No answer since"]);
    assert_eq!(
        browser.evaluate("getComputedStyle(document.querySelector('.figures')).opacity"),
        "0.55"
    );
    browser.inspect(&sandbox, "server-silent");
    server.process.signal(Signal::SIGCONT);
    browser.sees(&["idle", "not observed"]);
    assert_eq!(browser.count("body.silent"), 0);

    sandbox.write("c.yaml", "memory: 800M");
    server.process.signal(Signal::SIGHUP);
    browser.sees(&["max 600 MiB"]);
    let levels = "[...document.querySelectorAll('#buf .max.limit')].map(it => it.getBBox().y)";
    let levels = browser.evaluate(levels).as_array().unwrap().clone();
    assert!(levels[0].as_f64() > levels[levels.len() - 1].as_f64(), "{levels:?}");

    sandbox.write("c.yaml", "memory: much");
    server.process.signal(Signal::SIGHUP);
    let _job = start_held(
        &sandbox,
        &format!("run -i in -o out --mapper ./held --nodes {}", server.address),
    );
    server.process.signal(Signal::SIGTERM);
    browser.sees(&["is draining", "reload was rejected", "running"]);
    browser.inspect(&sandbox, "server-draining");
}

#[test]
#[ignore = "needs chromium"]
fn a_hundred_nodes_stay_readable() {
    let (sandbox, mut browser) = (with_gate(), Browser::start());
    let start = |number| serve_as(&sandbox, &format!("node{number:03}"), "--cores 1 --memory 200M");
    let servers: Vec<_> = (0..100).map(start).collect();
    let page = sandbox.plimsoll(&format!("status --listen 0 --nodes {}", nodes(&servers))).spawn();
    let _job = start_held(
        &sandbox,
        &format!("run -i in -o out --mapper ./held --nodes {}", nodes(&servers[..3])),
    );
    browser.open(&format!("http://{}/", page_address(&page)));
    browser.sees(&["100 nodes", "3 working", "97 idle"]);
    servers[77].process.signal(Signal::SIGKILL);
    browser.sees(&["1 unreachable", "96 idle"]);
    assert_eq!(browser.evaluate("document.querySelector('a.node b').innerText"), "node077");
    browser.inspect(&sandbox, "hundred-nodes");

    browser.tab_to("node077");
    browser.press_enter();
    browser.sees(&["This node does not answer", "All nodes"]);
    browser.inspect(&sandbox, "one-of-a-hundred");
}

#[test]
#[ignore = "needs chromium"]
fn a_report_shows_markup_as_text() {
    let (sandbox, mut browser) = (Sandbox::new(), Browser::start());
    write_report_with_markup(&sandbox);
    open_report(&mut browser, &sandbox);
    browser.sees(&[MARKUP, "Heaviest partitions", "Counters", "--merge-limit"]);
    assert_eq!(browser.count("img"), 0);
    browser.inspect(&sandbox, "report-markup");
}
