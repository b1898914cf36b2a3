//! `serve` as a daemon, and `status`.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, net::UnixDatagram, process::ExitStatusExt},
    time::Duration,
};

use nix::sys::signal::Signal;

use crate::{
    support::{Sandbox, Server, http_get, nodes, wait_until},
    terminal::start_held_job,
};

#[test]
fn it_starts_on_loopback_with_a_private_secret() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve("--cores 3 --secret-file keys/secret");
    assert!(
        server.address.starts_with("127.0.0.1:") && server.status_address.starts_with("127.0.0.1:")
    );
    assert_eq!(
        fs::metadata(sandbox.path("keys/secret")).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let secret = String::from_utf8(sandbox.read("keys/secret")).unwrap();
    assert!(!server.process.stderr().contains(secret.trim()));
    assert_eq!(server.status()["cores"]["total"], 3);
    assert_eq!(http_get(&server.status_address, "/healthz"), "ok\n");

    let taken = sandbox.serve_command(&format!("--listen {}", server.address));
    taken.fails(1, &["the task port: cannot listen on", &server.address]);
}

#[test]
fn sighup_reloads_under_a_running_task_and_a_bad_file_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("c.yaml", "mr_buf_max: 300M");
    let mut server = sandbox.serve("--config c.yaml");
    let job = start_held_job(&sandbox, &format!("--nodes {}", server.address));

    sandbox.write("c.yaml", "mr_buf_max: 400M");
    server.process.signal(Signal::SIGHUP);
    server.logged("reloaded");
    assert_eq!(server.status()["pools"]["buf"]["max_bytes"], 400 << 20);

    sandbox.write("c.yaml", "mr_buf_max: 200M\nmr_buf_low: 250M");
    server.process.signal(Signal::SIGHUP);
    server.logged("kept the old configuration: c.yaml, line 2: mr_buf_low");
    let status = server.status();
    assert_eq!(status["pools"]["buf"]["max_bytes"], 400 << 20);
    assert_eq!(status["tasks"]["running"], 1);

    sandbox.write("go", "");
    job.wait().exited(0);
    assert_eq!(sandbox.joined("out"), b"a\n");
}

#[test]
fn sigterm_lets_running_tasks_finish() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve("");
    let job = start_held_job(&sandbox, &format!("--nodes {}", server.address));
    server.process.signal(Signal::SIGTERM);
    assert_eq!(server.logged("draining")["running"], 1);
    sandbox.write("go", "");
    server.process.wait().exited(0);
    job.wait().exited(0);
    assert_eq!(sandbox.joined("out"), b"a\n");
}

#[test]
fn a_second_signal_does_not_wait() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve("");
    let _job = start_held_job(&sandbox, &format!("--nodes {}", server.address));
    wait_until("the server ends", || {
        server.process.signal(Signal::SIGTERM);
        server.process.has_ended()
    });
    assert_eq!(server.process.wait().status.signal(), Some(Signal::SIGTERM as i32));
}

#[test]
fn systemd_hears_of_each_step() {
    let sandbox = Sandbox::new();
    // A socket's path must be short.
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let hear = |expected: &str| {
        let mut message = [0; 256];
        socket.recv(&mut message).unwrap();
        assert!(message.starts_with(expected.as_bytes()), "{}", message.escape_ascii());
    };
    let server = Server::start(sandbox.serve_command("").env("NOTIFY_SOCKET", &path));
    hear("READY=1");
    server.process.signal(Signal::SIGHUP);
    hear("RELOADING=1\nMONOTONIC_USEC=");
    hear("READY=1");
    server.process.signal(Signal::SIGTERM);
    hear("STOPPING=1");
}

#[test]
fn status_lists_every_node_and_fails_if_one_is_unreachable() {
    let sandbox = Sandbox::new();
    let start =
        |name, flags| Server::start(sandbox.serve_command(flags).env("PLIMSOLL_NODE_NAME", name));
    let (small, large) = (start("small", "--cores 1 --memory 128M"), start("large", "--cores 4"));
    let status = format!("status --nodes {}", nodes([&small, &large]));
    let answers = sandbox.plimsoll(&format!("{status} --json")).succeeds().json();
    assert_eq!(answers[0]["memory"]["total_bytes"], 128 << 20);
    assert_eq!((&answers[1]["node"], &answers[1]["reachable"]), (&"large".into(), &true.into()));
    let watched = sandbox.shell(&format!("plimsoll {status} --watch --json | head -2")).succeeds();
    assert_eq!(watched.text().lines().filter(|line| line.contains("small")).count(), 2);

    large.process.signal(Signal::SIGSTOP);
    let table = sandbox.plimsoll(&status).fails(1, &[]).text();
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[1][..6], [&small.address, "normal", "small", "0/1", "128", "MiB"]);
    assert_eq!(rows[2][..2], [&large.address, "unreachable"]);
}
