//! Servers in mount and network namespaces of their own. These need Linux and root.

use super::ids::IdJob;
use crate::support::{Sandbox, Server, assert_same, nodes, seeded, table, wait_until};

/// A server that sees the file system as `setup` leaves it.
fn serve_after(sandbox: &Sandbox, setup: &str, arguments: &str) -> Server {
    let serve =
        format!("plimsoll serve --listen 0 --status-listen 0 --log-format json {arguments}");
    Server::start(sandbox.command("unshare").args([
        "-m",
        "sh",
        "-ec",
        &format!("{setup}; exec {serve}"),
    ]))
}

#[test]
#[ignore = "needs root"]
fn nodes_that_share_nothing_or_have_other_files_give_the_right_result() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), 50_000, 500));
    sandbox.shell("tr 0-9 1-90 < in > ../decoy; touch -r in ../decoy").succeeds();
    let hide = r#"mount -t tmpfs none "$PWD"; cd "$PWD""#;
    let servers = [
        serve_after(&sandbox, hide, "--cores 1"),
        serve_after(&sandbox, &format!("{hide}; cp -p ../decoy in; mkdir out"), "--cores 1"),
        serve_after(&sandbox, &format!("{hide}; echo short > in"), "--cores 1"),
    ];
    let job = "run -i in --mapper cat --reducer cat --partitions 6";
    sandbox.plimsoll(&format!("{job} -o expected")).succeeds();
    sandbox.plimsoll(&format!("{job} -o out --nodes {}", nodes(&servers))).succeeds();
    assert_eq!(sandbox.parts("out"), sandbox.parts("expected"));
    assert!(servers.iter().all(|server| super::completed(server) > 0));
    sandbox.plimsoll(&format!("sort in -o sorted --nodes {}", nodes(&servers))).succeeds();
    assert_same(sandbox.read("sorted"), sandbox.gnu_sort("in"), "one output file");
}

#[test]
#[ignore = "needs root"]
fn a_node_whose_scratch_is_full_is_worked_around() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(2), 200_000, 50_000));
    sandbox.write("on-disk.yaml", "mr_shm_max: 3\n");
    let small = "mkdir small; mount -t tmpfs -o size=400k none small";
    let full = serve_after(&sandbox, small, "--cores 1 --tmpdir small --config on-disk.yaml");
    let roomy = sandbox.serve("--cores 1");
    let sort = |nodes: &str| sandbox.plimsoll(&format!("sort in --map-tasks 24 --nodes {nodes}"));
    let outcome = sort(&nodes([&full, &roomy])).succeeds().says(&["almost full"]);
    assert_same(outcome.stdout, sandbox.gnu_sort("in"), "the output");
    sort(&full.address).fails(2, &["almost full", "--tmpdir"]);
}

#[test]
#[ignore = "needs root"]
fn the_network_is_cut_and_mended() {
    let sandbox = Sandbox::new();
    let job = IdJob::new(&sandbox);
    // The planner and one server live in a new network namespace, and the far server in a second.
    let serve =
        "ip link set lo up; exec plimsoll serve --listen 0.0.0.0:7420 --log-format json --cores 1";
    let [near, far] =
        [0, 1].map(|_| Server::start(sandbox.command("unshare").args(["-n", "sh", "-ec", serve])));
    let inside = |server: &Server, script: &str| {
        let pid = server.process.pid().to_string();
        sandbox.command("nsenter").args(["-n", "-t", &pid, "sh", "-ec", script])
    };
    let link = format!("ip link add near type veth peer far netns {}", far.process.pid());
    inside(&near, &format!("{link}; ip addr add 192.0.2.1/24 dev near; ip link set near up"))
        .succeeds();
    inside(&far, "ip addr add 192.0.2.2/24 dev far; ip link set far up").succeeds();

    job.hold("reduce");
    let arguments = IdJob::arguments("--node-timeout 3s --nodes 192.0.2.1,192.0.2.2");
    let running = inside(&near, r#"exec plimsoll "$@""#).args(["sh"]).args(arguments).spawn();
    job.await_held("reduce", 2);
    inside(&far, "ip addr flush dev far").succeeds();
    wait_until("the far node is lost", || running.stderr().contains("lost 192.0.2.2"));
    inside(&far, "ip addr add 192.0.2.2/24 dev far").succeeds();
    wait_until("it is back", || running.stderr().contains("has joined"));
    job.release("reduce");
    job.check(&running.wait().exited(0).stderr, "the cut");
}
