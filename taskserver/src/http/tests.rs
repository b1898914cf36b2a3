//! The status port over real sockets.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
};

use plimsoll_common::{history::Sample, progress::JobStatus, status::*};
use serde_json::Value;

use super::*;

fn status() -> NodeStatus {
    let pool = |state| PoolStatus {
        state,
        used_bytes: 5,
        peak_bytes: 6,
        low_bytes: 2,
        high_bytes: 4,
        max_bytes: 8,
    };
    NodeStatus {
        node: "a\"1\n".into(),
        cores: Cores { total: 2, source: "affinity".into() },
        memory: Memory { total_bytes: 1 << 31, source: "cgroup".into() },
        pools: Pools { buf: pool(PoolState::Scarce), shm: pool(PoolState::Normal) },
        tasks: TaskCounts { running: 1, completed: 7, failed: 0, evicted: 0, refused: 3 },
        jobs: 1,
        waiting: Some(WaitReason::RampUp),
        scratch_bytes: 0,
        spilled_bytes: 9,
        ..NodeStatus::default()
    }
}

struct OneNode;

impl Source for OneNode {
    fn status(&self, node: Option<&str>) -> Option<Status> {
        node.is_none().then(|| Status { total: status(), nodes: Vec::new() })
    }

    fn history(&self, _: Option<&str>, since_ms: u64) -> Vec<Sample> {
        let sample = |ms| Sample::of(&status(), since_ms + ms, since_ms + ms + 1000);
        vec![sample(0), sample(1000), sample(5000)]
    }

    fn jobs(&self) -> Vec<JobStatus> {
        vec![JobStatus::default()]
    }
}

fn start() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    serve(listener, OneNode).unwrap();
    address
}

fn ask(address: SocketAddr, request: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    // A refusal may be followed by a reset.
    let _ = stream.read_to_string(&mut answer);
    answer
}

fn body(address: SocketAddr, path: &str) -> String {
    let answer = ask(address, &format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n"));
    assert!(answer.starts_with("HTTP/1.1 200"), "{path}: {answer}");
    answer.split_once("\r\n\r\n").unwrap().1.to_owned()
}

#[test]
fn metrics_hold_the_status_and_names_stay_text() {
    let metrics = body(start(), "/metrics");
    for line in [
        r#"node="a\"1\n""#,
        "plimsoll_memory_bytes 2147483648\n",
        "plimsoll_tasks_completed_total 7\n",
        "plimsoll_pool_used_bytes{pool=\"buf\"} 5\n",
        "plimsoll_pool_state{pool=\"buf\",state=\"scarce\"} 1\n",
        "plimsoll_pool_state{pool=\"shm\",state=\"scarce\"} 0\n",
        "plimsoll_waiting{reason=\"ramp_up\"} 1\n",
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }
}

#[test]
fn the_description_matches_what_is_served() {
    let address = start();
    let json = |path| serde_json::from_str::<Value>(&body(address, path)).unwrap();
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let (document, served) = (json("/openapi.json"), json("/v1/status"));
    for path in keys(&document["paths"]) {
        assert!(!body(address, &path).is_empty());
    }
    for (schema, object) in [
        ("Status", &served),
        ("History", &json("/v1/history")),
        ("Sample", &json("/v1/history")["samples"][0]),
        ("JobStatus", &json("/v1/jobs")[0]),
    ] {
        let mut described = keys(&document["components"]["schemas"][schema]["properties"]);
        described.retain(|key| key != "nodes");
        assert_eq!(described, keys(object));
    }
    assert_eq!(serde_json::from_value::<NodeStatus>(served).unwrap(), status());
    assert!(WaitReason::ALL.iter().all(|it| serde_json::to_value(it).unwrap() == it.name()));
    assert!(PoolState::ALL.iter().all(|it| serde_json::to_value(it).unwrap() == it.name()));
}

#[test]
fn a_chart_breaks_its_line_where_nothing_was_observed() {
    let page = body(start(), "/");
    let buf = &page[page.find("id=\"buf\"").unwrap()..page.find("id=\"shm\"").unwrap()];
    assert_eq!((buf.matches("class=\"edge\"").count(), buf.matches("band gap").count()), (2, 1));
}

#[test]
fn wrong_and_oversized_requests_are_refused() {
    let address = start();
    let padding = "x".repeat(MAX_REQUEST_BYTES);
    for (request, code) in [
        ("GET /nothing HTTP/1.1\r\n\r\n", "404"),
        ("GET /?node=a1:7420 HTTP/1.1\r\n\r\n", "404"),
        ("GET /v1/history?since_ms=soon HTTP/1.1\r\n\r\n", "400"),
        ("POST /v1/status HTTP/1.1\r\ncontent-length: 99999999999\r\n\r\n", "405"),
        (&format!("GET / HTTP/1.1\r\nx: {padding}"), "431"),
    ] {
        assert_eq!(ask(address, request).split(' ').nth(1), Some(code));
    }
}

#[test]
fn stalled_clients_are_dropped_and_lock_nobody_out() {
    let address = start();
    let stalled: Vec<_> =
        (0..MAX_CONNECTIONS * 2).map(|_| TcpStream::connect(address).unwrap()).collect();
    assert_eq!(body(address, "/healthz"), "ok\n");
    for mut stream in stalled {
        stream.set_read_timeout(Some(CONNECTION_TIME * 20)).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
}
