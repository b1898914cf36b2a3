//! Jobs on several real servers, while all goes well.

mod chaos;
mod connections;
mod faults;
mod ids;
mod kept_work;
mod namespaces;
mod placed;
mod resume;
mod scale;
mod shapes;

use crate::support::{Sandbox, Server, assert_same, nodes, prose, seeded, table, wait_until};

fn completed(server: &Server) -> u64 {
    server.status()["tasks"]["completed"].as_u64().unwrap()
}

#[test]
fn unequal_nodes_give_the_result_of_one_machine() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), 60_000, 2000));
    let servers =
        ["--cores 1 --memory 40M", "--cores 2", "--cores 3"].map(|size| sandbox.serve(size));
    let nodes = nodes(&servers);
    for job in [
        "sort -k2,2n in",
        "sort -s -k1,1 --no-emap --merge-limit 3 in",
        "count -k1,1 --sum 2 in",
        "sort -u -k1,1 < <(cat in)",
    ] {
        let run = |place: &str| {
            sandbox.shell(&format!("plimsoll {job} --split-size 64K {place}")).succeeds().stdout
        };
        assert_same(run(&format!("--nodes {nodes}")), run(""), job);
    }
    let job = "run -i in --mapper 'cut -f1,3' --reducer 'uniq -w3' --partitions 7";
    sandbox.plimsoll(&format!("{job} -o one")).succeeds();
    sandbox.plimsoll(&format!("{job} -o many --nodes {nodes}")).succeeds();
    assert_eq!(sandbox.parts("many"), sandbox.parts("one"));
    assert!(servers.iter().all(|server| completed(server) > 0));
    wait_until("the servers have cleaned up", || sandbox.scratch_files().is_empty());
}

#[test]
fn a_node_that_appears_late_is_used() {
    let sandbox = Sandbox::new();
    sandbox.write("in", prose(&mut seeded(2), 2000, 50));
    let early = sandbox.serve("--cores 1");
    let address = sandbox.serve("").address.clone();
    // The early node can finish no task until the late one has begun one.
    let mapper = "if [ -n \"$LATE\" ]; then touch late; else touch early; fi; \
                  until [ -e late ]; do sleep 0.02; done; cat";
    let job = sandbox.plimsoll(&format!("run -i in -o out --nodes {},{address}", early.address));
    let job = job.args(["--mapper", mapper]).spawn();
    wait_until("the job has begun", || sandbox.path("early").exists());
    let _late =
        Server::start(sandbox.serve_command(&format!("--listen {address}")).env("LATE", "1"));
    job.wait().exited(0).says(&["has joined"]);
    assert_same(sandbox.joined("out"), sandbox.read("in"), "the output");
}

#[test]
fn a_task_goes_to_the_node_that_can_hold_it() {
    let sandbox = Sandbox::new();
    sandbox.write("in", prose(&mut seeded(3), 2000, 50));
    let [small, large] = ["--memory 64M", "--memory 2G"].map(|size| sandbox.serve(size));
    let job = "run -i in --mapper cat --task-memory 200M";
    sandbox.plimsoll(&format!("{job} -o out --nodes {}", nodes([&small, &large]))).succeeds();
    assert_eq!(completed(&small), 0);
    sandbox
        .plimsoll(&format!("{job} -o no --nodes {}", small.address))
        .fails(1, &["200 MiB", "64 MiB"]);
}

#[test]
fn files_are_shipped_and_a_remote_failure_reaches_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    sandbox.script("lib/map.sh", "#!/bin/sh\ncat word; cat\n");
    sandbox.write("word", "shipped\n");
    let server = sandbox.serve("");
    let job = format!("run -i in --file lib/map.sh --file word --nodes {}", server.address);
    for out in ["first", "cached"] {
        sandbox
            .plimsoll(&format!("{job} -o {out} --mapper './map.sh; echo spoilt >word'"))
            .succeeds();
        assert_eq!(sandbox.joined(out), b"shipped\na\n");
    }
    let failing = format!("{job} -o no --mapper 'echo bad $((6 * 7)) >&2; exit 3'");
    sandbox.plimsoll(&failing).fails(1, &["bad 42", &server.address, "in, bytes 0-2"]);
}

#[test]
fn a_node_that_keeps_failing_is_set_aside() {
    let sandbox = Sandbox::new();
    sandbox.write("in", prose(&mut seeded(4), 5000, 50));
    let good = sandbox.serve("--cores 1");
    let bad = Server::start(sandbox.serve_command("--cores 1").env("BROKEN", "1"));
    let job = sandbox
        .plimsoll(&format!("run -i in -o out --map-tasks 30 --nodes {}", nodes([&good, &bad])));
    job.args(["--mapper", "[ -z \"$BROKEN\" ] && sleep 0.05 && cat"])
        .succeeds()
        .says(&["keeps failing"]);
    assert_same(sandbox.joined("out"), sandbox.read("in"), "the output");
    assert_eq!(bad.status()["tasks"]["failed"], 3);
}

#[test]
fn without_the_secret_or_a_node_nothing_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    let server = sandbox.serve("");
    let job = format!("run -i in -o out --mapper 'touch ran' --nodes {}", server.address);
    sandbox.shell("umask 077; printf %064d 7 > other").succeeds();
    sandbox.plimsoll(&format!("{job} --secret-file other")).fails(1, &["secret"]);
    let address = server.address.clone();
    drop(server);
    sandbox.plimsoll(&format!("{job} --node-timeout 1s")).fails(1, &["no task node", &address]);
    assert_eq!(sandbox.names(""), ["in", "other"]);
}

#[test]
fn two_jobs_share_one_server() {
    let sandbox = Sandbox::new();
    sandbox.write("in", prose(&mut seeded(5), 5000, 50));
    let server = sandbox.serve("--cores 2");
    let job = format!("run -i in --nodes {} --map-tasks", server.address);
    let mut long = sandbox.plimsoll(&format!("{job} 2000 -o long --mapper 'sleep 0.2'")).spawn();
    wait_until("the long job has both cores", || server.status()["waiting"] == "cores");
    sandbox.plimsoll(&format!("{job} 4 -o short --mapper cat")).succeeds();
    assert!(!long.has_ended());
}
