//! `cores` and `memory` in the configuration, and seeing what applied.

use std::net::TcpListener;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{assert_shows, text, with_gate};
use crate::support::{Sandbox, Server, nodes};

const CONFIG: &str = "cores: 3\nmemory: 300M\nnode_overrides:\n  'big*':\n    cores: 5\n    memory: 500M\n  small:\n    cores: 1\n";

fn serve_as(sandbox: &Sandbox, name: &str) -> Server {
    Server::start(sandbox.serve_command("--config c.yaml").env("PLIMSOLL_NODE_NAME", name))
}

#[test]
fn an_override_beats_the_top_level_and_a_flag_beats_both() {
    let sandbox = Sandbox::new();
    sandbox.write("c.yaml", CONFIG);
    let probe = |name: &str, flags: &str| {
        sandbox
            .plimsoll(&format!("probe --config c.yaml {flags}"))
            .env("PLIMSOLL_NODE_NAME", name)
            .succeeds()
    };
    for (name, flags, cores, mebibytes, overrides) in [
        ("a1", "--json", 3, 300, json!([])),
        ("big1.example", "--json", 5, 500, json!(["big*"])),
        ("big1", "--json --cores 2 --memory 600M", 2, 600, json!(["big*"])),
    ] {
        let found = probe(name, flags).json();
        assert_eq!(found["cores"]["total"], cores);
        assert_eq!(found["memory"]["total_bytes"], mebibytes << 20);
        assert_eq!(found["overrides"], overrides);
    }
    assert_shows(&probe("big1", "").text(), &["5 (config)", "500 MiB (config)", "overrides  big*"]);
}

#[test]
fn a_reload_resizes_a_server_and_a_rejected_one_shows_until_it_is_mended() {
    let sandbox = Sandbox::new();
    sandbox.write("c.yaml", CONFIG);
    let mut server = serve_as(&sandbox, "big1");
    let command = format!("status --nodes {}", server.address);
    let status = |flags: &str| sandbox.plimsoll(&format!("{command} {flags}")).succeeds();
    assert_shows(&status("").text(), &["0/5", "big*"]);

    sandbox.write("c.yaml", "cores: 7\nmemroy: 1G\n");
    server.process.signal(Signal::SIGHUP);
    server.logged("kept the old");
    assert_shows(&status("").text(), &["0/5", "rejected its last reload", "line 2: memroy"]);
    assert_shows(
        text(&status("--json").json()[0]["config"]["reload_error"]),
        &["did you mean memory"],
    );
    assert_eq!(server.status()["config"]["reload_rejected"], true);

    sandbox.write("c.yaml", "cores: 7\nmemory: 400M\n");
    server.process.signal(Signal::SIGHUP);
    server.logged("reloaded");
    let now = server.status();
    assert_eq!(now["cores"], json!({"total": 7, "source": "config"}));
    assert_eq!(now["pools"]["buf"]["max_bytes"], 300 << 20);
    assert_eq!(now["config"], json!({"overrides": [], "reload_rejected": false}));
}

#[test]
fn without_a_load_limit_the_plan_follows_the_nodes_cores() {
    let sandbox = with_gate();
    sandbox.write("c.yaml", CONFIG);
    let servers = [serve_as(&sandbox, "big1"), serve_as(&sandbox, "small")];
    sandbox.write("planner.yaml", format!("mr_task_nodes: [{}]", nodes(&servers)));
    let plan = sandbox.plimsoll("plan -i in --reducer cat --config planner.yaml --json").succeeds();
    assert_eq!(plan.json()["capacity"], 4 * (5 + 1));
}

/// Stops the server that `cluster start` has left running.
struct Started<'a>(&'a Sandbox);

impl Drop for Started<'_> {
    fn drop(&mut self) {
        self.0.plimsoll("cluster stop --config c.yaml --ssh ./here").run();
    }
}

#[test]
fn cluster_start_names_a_glob_that_matches_no_node() {
    let sandbox = Sandbox::new();
    sandbox.script("here", "#!/bin/sh\nfor last; do :; done\nexec sh -c \"$last\"\n");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let overrides = "node_overrides:\n  '*':\n    cores: 3\n  'bgi*':\n    cores: 9\n";
    sandbox.write(
        "c.yaml",
        format!("mr_task_nodes: ['127.0.0.1:{port}']\nmr_status_port: 0\n{overrides}"),
    );
    let _started = Started(&sandbox);
    let outcome = sandbox.plimsoll("cluster start --config c.yaml --ssh ./here").succeeds();
    assert_shows(&outcome.text(), &["3 cores (config)"]);
    assert_eq!(outcome.says(&["\"bgi*\" matches no node"]).stderr.lines().count(), 1);
}
