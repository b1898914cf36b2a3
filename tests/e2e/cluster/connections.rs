//! Connections that break or are refused, between nodes that are all well.

use std::{
    io,
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use super::ids::{IdJob, MAP_TASKS};
use crate::support::{Sandbox, Server, assert_same, seeded, table};

/// Stands in front of a server's task port.
struct Proxy {
    address: String,
    accepted: Arc<Mutex<Vec<TcpStream>>>,
}

impl Proxy {
    /// It stops listening after `most` connections.
    fn new(server: &Server, most: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (accepted, target) = (Arc::new(Mutex::new(Vec::new())), server.address.clone());
        let proxy = Self { address, accepted: accepted.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take(most) {
                let Ok(server) = TcpStream::connect(&target) else { return };
                forward(&client, &server);
                forward(&server, &client);
                accepted.lock().unwrap().push(client);
            }
        });
        proxy
    }

    fn cut(&self) {
        for client in self.accepted.lock().unwrap().iter() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    fn connections(&self) -> usize {
        self.accepted.lock().unwrap().len()
    }
}

fn forward(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}

fn addresses(proxies: &[Proxy]) -> String {
    proxies.iter().map(|proxy| proxy.address.as_str()).collect::<Vec<_>>().join(",")
}

/// Sorts on two nodes, and returns how many connections each has had.
fn sort_behind_proxies(most_connections: usize) -> [usize; 2] {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), 200_000, 50_000));
    let servers = [0, 1].map(|_| sandbox.serve("--cores 3"));
    let proxies = servers.each_ref().map(|server| Proxy::new(server, most_connections));
    let sort = format!("sort in --split-size 128K --nodes {}", addresses(&proxies));
    let outcome = sandbox.plimsoll(&sort).succeeds();
    assert_eq!(outcome.stderr, "");
    assert_same(outcome.stdout, sandbox.gnu_sort("in"), "the output");
    proxies.each_ref().map(Proxy::connections)
}

#[test]
fn a_node_has_one_connection_from_the_planner_and_one_from_each_peer() {
    assert_eq!(sort_behind_proxies(usize::MAX), [2, 2]);
}

#[test]
fn nodes_that_cannot_reach_each_other_fetch_through_the_planner() {
    assert_eq!(sort_behind_proxies(1), [1, 1]);
}

#[test]
fn a_broken_connection_costs_no_finished_work() {
    for phase in ["map", "reduce"] {
        let sandbox = Sandbox::new();
        let job = IdJob::new(&sandbox);
        let servers = [0, 1].map(|_| sandbox.serve("--cores 1"));
        let proxies = servers.each_ref().map(|server| Proxy::new(server, usize::MAX));
        job.hold(phase);
        let running = job.command(&format!("--nodes {}", addresses(&proxies))).spawn();
        job.await_held(phase, 2);
        for proxy in &proxies {
            proxy.cut();
        }
        job.release(phase);
        let stderr = running.wait().exited(0).stderr;
        job.check(&stderr, phase);
        assert!(!stderr.contains("lost") && !stderr.contains("failed"), "{stderr}");
        // The two that were running are stopped if the planner is slow to come back.
        assert!(job.begun("map") <= MAP_TASKS + 2);
    }
}
