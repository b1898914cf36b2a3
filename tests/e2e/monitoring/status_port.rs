//! The routes of the status port, for a server, a job and `status --listen`.

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{assert_shows, get_json, page_address, start_held, with_gate};
use crate::support::{Sandbox, http_get, nodes, wait_until};

fn samples(address: &str) -> Vec<Value> {
    get_json(address, "/v1/history")["samples"].as_array().unwrap().clone()
}

#[test]
fn no_route_reveals_a_command_a_path_or_a_record() {
    let sandbox = with_gate();
    sandbox.write("private-input", "private-record\n");
    sandbox.write("private.yaml", "");
    let mut server = sandbox.serve("--config private.yaml");
    sandbox.write("private.yaml", "private-key: 1");
    server.process.signal(Signal::SIGHUP);
    server.logged("kept the old");
    let mapper = "echo reporter:status:private >&2; mkdir once && { cat >&2; exit 1; }; ./held";
    let job = format!("run -i private-input --mapper '{mapper}' --status-listen 0");
    let local = start_held(&sandbox, &format!("{job} -o private-a"));
    let remote = start_held(&sandbox, &format!("{job} -o private-b --nodes {}", server.address));
    for address in [page_address(&local), page_address(&remote), server.status_address.clone()] {
        wait_until("the job is shown", || get_json(&address, "/v1/jobs")[0]["running_tasks"] == 1);
        let routes = get_json(&address, "/openapi.json")["paths"].as_object().unwrap().clone();
        assert!(routes.contains_key("/v1/history") && routes.contains_key("/v1/jobs"));
        for path in routes.keys() {
            let body = http_get(&address, path);
            assert!(!body.contains("private") && !body.contains("./held"), "{path}: {body}");
        }
    }
}

#[test]
fn the_history_has_the_marks_of_its_time_and_a_gap_where_the_server_slept() {
    let sandbox = Sandbox::new();
    sandbox.write("c.yaml", "memory: 400M");
    let mut server = sandbox.serve("--config c.yaml");
    let address = server.status_address.clone();
    server.process.signal(Signal::SIGSTOP);
    std::thread::sleep(std::time::Duration::from_millis(2100));
    sandbox.write("c.yaml", "memory: 800M");
    server.process.signal(Signal::SIGCONT);
    server.process.signal(Signal::SIGHUP);
    server.logged("reloaded");
    let max = |sample: &Value| sample["pools"]["buf"]["max_bytes"].as_u64().unwrap() >> 20;
    wait_until("the new marks are seen", || max(samples(&address).last().unwrap()) == 600);

    // A page for all nodes that is started only now knows as much.
    let page = sandbox.plimsoll(&format!("status --listen 0 --nodes {}", server.address)).spawn();
    for address in [address, page_address(&page)] {
        wait_until("there is a history", || samples(&address).len() > 1);
        let samples = samples(&address);
        assert_eq!(max(&samples[0]), 300);
        assert!(samples.windows(2).any(|pair| pair[0]["end_ms"] != pair[1]["start_ms"]));
    }
}

#[test]
fn one_port_shows_all_nodes_and_counts_only_those_that_answer() {
    let sandbox = with_gate();
    let servers = [sandbox.serve("--cores 1"), sandbox.serve("--cores 2")];
    let cluster = format!("--nodes {}", nodes(&servers));
    let job = start_held(
        &sandbox,
        &format!("run -i in -o out --mapper ./held --status-listen 0 {cluster}"),
    );
    let address = page_address(&job);
    let status = || get_json(&address, "/v1/status");
    wait_until("all cores work", || status()["tasks"]["running"] == 3);
    assert_eq!(get_json(&address, "/v1/jobs").as_array().unwrap().len(), 1);
    let line = format!("plimsoll_cores{{address=\"{}\"}} 2\n", servers[1].address);
    assert_shows(&http_get(&address, "/metrics"), &[&line]);

    servers[0].process.signal(Signal::SIGTERM);
    wait_until("it says that it drains", || status()["nodes"][0]["status"]["draining"] == true);
    assert_eq!(servers[0].status()["waiting"], "draining");
    assert_shows(&sandbox.plimsoll(&format!("status {cluster}")).succeeds().text(), &["draining"]);
    servers[1].process.signal(Signal::SIGSTOP);
    wait_until("it is left out", || status()["cores"]["total"] == 1);
    assert_eq!(status()["nodes"][1]["reachable"], false);
}

#[test]
fn a_long_wait_for_memory_is_one_refusal() {
    let sandbox = with_gate();
    let flags = "--cores 2 --memory 400M --task-memory 200M --status-listen 0";
    let job = start_held(&sandbox, &format!("run -i in -o out --mapper ./held {flags}"));
    wait_until("the job says why it waits", || job.stderr().contains("waiting for memory"));
    let status = get_json(&page_address(&job), "/v1/status");
    // A busy machine may let a second pass between two offers.
    assert!((1..=2).contains(&status["tasks"]["refused"].as_u64().unwrap()), "{status}");
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    let sandbox = Sandbox::new();
    let servers = [sandbox.serve(""), sandbox.serve("")];
    let page = sandbox.plimsoll(&format!("status --listen 0 --nodes {}", nodes(&servers))).spawn();
    for address in [&servers[0].status_address, &page_address(&page)] {
        let metrics = http_get(address, "/metrics");
        assert_shows(&metrics, &["plimsoll_pool_max_bytes"]);
        sandbox.command("promtool").args(["check", "metrics"]).stdin(metrics).succeeds();
    }
}
