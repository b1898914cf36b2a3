//! Seeing and controlling jobs. The ignored tests need `chromium` and `promtool`.

mod advice;
mod browser;
mod jobs;
mod pages;
mod reports;
mod status_port;
mod tuning;

use serde_json::Value;

use crate::support::{Running, Sandbox, http_get, wait_until};

const MARKUP: &str = "<img src=x onerror=document.body.remove()>";

/// Lets one task pass for each file in `gate/`, and all once the file `go` exists.
const GATE: &str = r#"#!/bin/sh
touch started
until [ -e go ] || rm "gate/$(ls gate 2>/dev/null | head -n 1)" 2>/dev/null; do sleep 0.05; done
cat
"#;

/// A sandbox with the program `./held`, and with 4,000 lines in `in`.
fn with_gate() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.script("held", GATE);
    sandbox.write("in", (0..4000).map(|n| format!("port{}\t{n}\n", n % 7)).collect::<String>());
    sandbox
}

/// Lets more tasks through `./held`, and waits until they have passed.
fn let_through(sandbox: &Sandbox, tasks: usize) {
    for number in 0..tasks {
        sandbox.write(format!("gate/{number}"), "");
    }
    wait_until("the tasks pass", || sandbox.names("gate").is_empty());
}

#[track_caller]
fn start_held(sandbox: &Sandbox, command: &str) -> Running {
    let _ = std::fs::remove_file(sandbox.path("started"));
    let mut job = sandbox.plimsoll(command).spawn();
    wait_until("a task starts", || sandbox.path("started").exists() || job.has_ended());
    assert!(!job.has_ended(), "{}", job.stderr());
    job
}

/// Where a job or `status --listen` says that its page is.
#[track_caller]
fn page_address(process: &Running) -> String {
    let find =
        || Some(process.stderr().split_once("status at http://")?.1.split_once('/')?.0.to_owned());
    wait_until("the page is announced", || find().is_some());
    find().unwrap()
}

#[track_caller]
fn get_json(address: &str, path: &str) -> Value {
    serde_json::from_str(&http_get(address, path)).unwrap()
}

#[track_caller]
fn read_json(sandbox: &Sandbox, name: &str) -> Value {
    serde_json::from_slice(&sandbox.read(name)).unwrap()
}

/// What `jobs --json` lists: those that run, and then the newest.
#[track_caller]
fn jobs(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    let listed = sandbox.plimsoll(&format!("jobs --json {flags}")).succeeds().json();
    listed.as_array().unwrap().clone()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[track_caller]
fn assert_shows(page: &str, phrases: &[&str]) {
    let content = page.rsplit("</style>").next().unwrap();
    for phrase in phrases {
        assert!(content.contains(phrase), "no {phrase:?} in:\n{content}");
    }
}
