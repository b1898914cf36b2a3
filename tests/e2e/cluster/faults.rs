//! A server or the planner is killed, frozen or restarted, in each phase.

use std::{fs, thread, time::Duration};

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use super::ids::{IdJob, MAP_TASKS};
use crate::support::{Running, Sandbox, Server, assert_same, nodes, seeded, table, wait_until};

/// Holds a job on three one-core servers in each phase, lets `fault` strike, and checks the end.
fn in_each_phase(fault: impl Fn(&Sandbox, &mut Vec<Server>, &Running)) {
    for (phase, shape) in [("map", ""), ("reduce", ""), ("reduce", "--merge-limit 3 --no-emap")] {
        let sandbox = Sandbox::new();
        let job = IdJob::new(&sandbox);
        let mut servers: Vec<_> = (0..3).map(|_| sandbox.serve("--cores 1")).collect();
        job.hold(phase);
        let running =
            job.command(&format!("--node-timeout 3s --nodes {} {shape}", nodes(&servers))).spawn();
        job.await_held(phase, 3);
        fault(&sandbox, &mut servers, &running);
        job.release(phase);
        let stderr = running.wait().exited(0).stderr;
        job.check(&stderr, phase);

        // A frozen server wakes after the end, and must add nothing.
        let published = (sandbox.names(""), sandbox.names("out"), sandbox.parts("out"));
        servers.iter().for_each(|server| server.process.signal(SIGCONT));
        wait_until("the servers are idle", || {
            servers
                .iter()
                .map(Server::status)
                .all(|now| now["jobs"] == 0 && now["tasks"]["running"] == 0)
        });
        assert_eq!((sandbox.names(""), sandbox.names("out"), sandbox.parts("out")), published);
    }
}

#[test]
fn a_server_is_killed() {
    in_each_phase(|_, servers, _| drop(servers.remove(0)));
}

#[test]
fn a_server_freezes_until_the_job_is_over() {
    in_each_phase(|_, servers, _| servers[0].process.signal(SIGSTOP));
}

#[test]
fn every_server_restarts_on_its_port() {
    in_each_phase(|sandbox, servers, _| {
        for _ in 0..servers.len() {
            let address = servers.remove(0).address.clone();
            servers.push(sandbox.serve(&format!("--cores 1 --listen {address}")));
        }
    });
}

#[test]
fn the_planner_freezes_until_the_servers_stop_its_tasks() {
    in_each_phase(|_, servers, planner| {
        planner.signal(SIGSTOP);
        let is_idle = |server: &Server| server.status()["tasks"]["running"] == 0;
        wait_until("the servers stop its tasks", || servers.iter().all(is_idle));
        planner.signal(SIGCONT);
    });
}

#[test]
fn a_planner_that_slept_goes_on_with_what_its_nodes_finished() {
    let sandbox = Sandbox::new();
    let job = IdJob::new(&sandbox);
    let mut servers = [0, 1].map(|_| sandbox.serve("--cores 1"));
    job.hold("map");
    let running = job.command(&format!("--node-timeout 3s --nodes {}", nodes(&servers))).spawn();
    job.await_held("map", 2);
    running.signal(SIGSTOP);
    job.release("map");
    for server in &mut servers {
        server.logged("waiting for the planner");
    }
    running.signal(SIGCONT);
    let stderr = running.wait().exited(0).stderr;
    job.check(&stderr, "slept");
    assert_eq!(job.begun("map"), MAP_TASKS, "{stderr}");
    assert!(!stderr.contains("lost") && !stderr.contains("failed"), "{stderr}");
}

#[test]
fn time_spent_stopped_is_not_a_programs_time() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    let mapper = "touch begun; until [ -e go ]; do sleep 0.05; done; sleep 0.3; cat";
    let job = sandbox.plimsoll("run -i in -o out --attempts 1 --task-timeout 5s");
    let running = job.args(["--mapper", mapper]).spawn();
    wait_until("the mapper has begun", || sandbox.path("begun").exists());
    running.signal(SIGSTOP);
    thread::sleep(Duration::from_secs(6));
    sandbox.write("go", "");
    running.signal(SIGCONT);
    running.wait().exited(0);
    assert_eq!(sandbox.joined("out"), b"a\n");
}

#[test]
fn a_server_drains() {
    let sandbox = Sandbox::new();
    let job = IdJob::new(&sandbox);
    let [leaving, staying] = [0, 1].map(|_| sandbox.serve("--cores 1"));
    job.hold("map");
    let running = job.command(&format!("--nodes {}", nodes([&leaving, &staying]))).spawn();
    job.await_held("map", 2);
    leaving.process.signal(SIGTERM);
    job.release("map");
    leaving.process.wait().exited(0);
    job.check(&running.wait().exited(0).stderr, "drained");
}

#[test]
fn the_planner_is_killed_and_the_job_started_again() {
    for phase in ["map", "reduce"] {
        let sandbox = Sandbox::new();
        let job = IdJob::new(&sandbox);
        let servers = [0, 1].map(|_| sandbox.serve("--cores 1"));
        let arguments = format!("--resume --nodes {}", nodes(&servers));
        job.hold(phase);
        let running = job.command(&arguments).spawn();
        job.await_held(phase, 2);
        running.signal(SIGKILL);
        let is_idle = |server: &Server| server.status()["tasks"]["running"] == 0;
        wait_until("the servers stop its tasks", || servers.iter().all(is_idle));
        assert!(!sandbox.path("out").exists());
        job.release(phase);
        job.check(&job.command(&arguments).succeeds().stderr, phase);
    }
}

#[test]
fn a_corrupt_run_is_made_again() {
    let sandbox = Sandbox::new();
    let job = IdJob::new(&sandbox);
    sandbox.write("on-disk.yaml", "mr_shm_max: 3\n");
    let servers = [0, 1].map(|_| sandbox.serve("--cores 1 --config on-disk.yaml"));
    job.hold("map");
    let running = job.command(&format!("--nodes {}", nodes(&servers))).spawn();
    job.await_held("map", 2);
    let is_run = |path: &&std::path::PathBuf| {
        path.file_name().unwrap().to_str().unwrap().starts_with("run-")
    };
    let files = sandbox.scratch_files();
    let runs: Vec<_> = files.iter().filter(is_run).collect();
    let mut bytes = fs::read(runs[0]).unwrap();
    let middle = bytes.len() / 2;
    fs::write(runs[1], &fs::read(runs[1]).unwrap()[..100]).unwrap();
    bytes[middle] ^= 1;
    fs::write(runs[0], bytes).unwrap();
    job.release("map");
    job.check(&running.wait().exited(0).says(&["checksum is wrong"]).stderr, "corrupt");
}

#[test]
fn a_frozen_servers_share_of_a_stream_is_made_elsewhere() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), 200_000, 5000));
    let servers = [0, 1].map(|_| sandbox.serve("--cores 1"));
    let job = format!("sort --split-size 64K --node-timeout 3s --nodes {}", nodes(&servers));
    let running = sandbox.plimsoll(&job).stdin(sandbox.read("in")).spawn();
    wait_until("it has runs", || servers[0].status()["tasks"]["completed"] != 0);
    servers[0].process.signal(SIGSTOP);
    assert_same(running.wait().exited(0).stdout, sandbox.gnu_sort("in"), "the output");
}

#[test]
fn a_straggler_gets_a_backup_on_request() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(2), 2000, 50));
    let slow = Server::start(sandbox.serve_command("--cores 1").env("PAUSE", "1000"));
    let fast = sandbox.serve("--cores 1");
    let job = format!("run -i in -o out --backup-tasks --nodes {}", nodes([&slow, &fast]));
    sandbox.plimsoll(&job).args(["--mapper", "sleep ${PAUSE:-0}; cat"]).succeeds();
    assert_same(sandbox.joined("out"), sandbox.read("in"), "the output");
}
