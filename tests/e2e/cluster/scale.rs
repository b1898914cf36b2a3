//! A job of 2,000 partitions on many servers, on many cores, and on a poor network. These need Linux.

use std::fs;

use crate::support::{
    Invocation, Running, Sandbox, Server, assert_same, nodes, seeded, sorted_lines, table,
    wait_until,
};

const MAX_PLANNER_THREADS: usize = 40;

/// `plimsoll` starts the program. Returns the job's messages.
fn run_wide_job(sandbox: &Sandbox, plimsoll: Invocation, nodes: &str) -> String {
    sandbox.write("in", table(&mut seeded(1), 100_000, 50_000));
    let job = "run -i in -o out --reducer @identity --partitions 2000 --nodes";
    let maps = format!("--map-tasks={}", nodes.split(',').count().max(32));
    let mut running = plimsoll.args(job.split(' ')).args([nodes, &maps]).spawn();
    let (threads, mut most_threads) = (format!("/proc/{}/task", running.pid()), 0);
    // This takes longer than other tests wait, so it gives up only on a job that stands still.
    while !running.has_ended() {
        let earlier = running.stderr();
        wait_until("the job moves on", || {
            most_threads = most_threads.max(fs::read_dir(&threads).map_or(0, Iterator::count));
            running.has_ended() || running.stderr() != earlier
        });
    }
    let stderr = running.wait().exited(0).stderr;
    println!("{most_threads} threads\n{stderr}");
    assert!(!stderr.contains("failed") && !stderr.contains("lost"));
    assert!((1..=MAX_PLANNER_THREADS).contains(&most_threads));
    assert_eq!(sandbox.parts("out").len(), 2000);
    assert_same(sorted_lines(sandbox.joined("out")), sorted_lines(sandbox.read("in")), "output");
    stderr
}

fn run_on_loopback(count: usize, size: &str) {
    let sandbox = Sandbox::new();
    let servers: Vec<_> = (0..count).map(|_| sandbox.serve(size)).collect();
    run_wide_job(&sandbox, sandbox.plimsoll(""), &nodes(&servers));
    assert!(servers.iter().all(|server| super::completed(server) > 0));
}

#[test]
#[ignore = "takes the whole machine"]
fn sixty_four_servers() {
    run_on_loopback(64, "--cores 1 --memory 128M");
}

#[test]
#[ignore = "takes the whole machine"]
fn six_servers_of_thirty_two_cores() {
    run_on_loopback(6, "--cores 32 --memory 1G");
}

/// Eight servers, each in a network namespace, and a bridge between them in the planner's.
struct Network<'a> {
    sandbox: &'a Sandbox,
    hub: Running,
    servers: Vec<Server>,
}

fn host(number: usize) -> String {
    format!("192.0.2.{}", number + 1)
}

impl<'a> Network<'a> {
    fn new(sandbox: &'a Sandbox, listen: &str) -> Self {
        let unshared = |script: &str| sandbox.command("unshare").args(["-n", "sh", "-ec", script]);
        let hub = unshared(
            "ip link add hub type bridge; ip addr add 192.0.2.100/24 dev hub; ip link set hub up; \
             echo ready >&2; exec sleep 1000",
        );
        let mut network = Self { sandbox, hub: ready(hub), servers: Vec::new() };
        let serve = format!(
            "ip link set lo up; exec plimsoll serve --listen {listen} --log-format json --cores 1"
        );
        for number in 0..8 {
            let server = Server::start(unshared(&serve));
            let (port, pid) = (format!("port{number}"), server.process.pid());
            let plug = format!(
                "ip link add {port} type veth peer cable netns {pid}; ip link set {port} master hub up"
            );
            network.inside(&network.hub, &plug).succeeds();
            let up = format!("ip addr add {}/24 dev cable; ip link set cable up", host(number));
            network.inside(&server.process, &up).succeeds();
            network.servers.push(server);
        }
        network
    }

    fn inside(&self, process: &Running, script: &str) -> Invocation {
        let pid = process.pid().to_string();
        self.sandbox.command("nsenter").args(["-n", "-t", &pid, "sh", "-ec", script, "sh"])
    }

    /// What either sends to the other vanishes, as behind a firewall.
    fn cut(&self, one: usize, other: usize) {
        for (from, to) in [(one, other), (other, one)] {
            let misdirect = format!("ip neigh add {} lladdr 02:00:00:00:00:99 dev cable", host(to));
            self.inside(&self.servers[from].process, &misdirect).succeeds();
        }
    }

    fn run_wide_job(&self) -> String {
        let nodes: Vec<_> = (0..self.servers.len()).map(host).collect();
        let plimsoll = self.inside(&self.hub, r#"exec plimsoll "$@""#);
        run_wide_job(self.sandbox, plimsoll, &nodes.join(","))
    }
}

fn ready(command: Invocation) -> Running {
    let running = command.spawn();
    wait_until("it is ready", || running.stderr().contains("ready"));
    running
}

#[test]
#[ignore = "needs root"]
fn eight_servers_with_20_ms_of_delay() {
    let sandbox = Sandbox::new();
    sandbox.write("delay.py", include_str!("delay.py"));
    let network = Network::new(&sandbox, "127.0.0.1");
    let mut proxies = Vec::new();
    for (number, server) in network.servers.iter().enumerate() {
        let delay = format!("exec python3 delay.py {} 7420 0.02", host(number));
        proxies.push(ready(network.inside(&server.process, &delay)));
    }
    network.run_wide_job();
}

#[test]
#[ignore = "needs root"]
fn eight_servers_with_one_pair_cut_off() {
    let sandbox = Sandbox::new();
    let mut network = Network::new(&sandbox, "0.0.0.0");
    network.cut(2, 5);
    assert!(!network.run_wide_job().contains("set aside"));
    network.servers[2].logged("through the planner");
}

#[test]
#[ignore = "needs root"]
fn the_server_that_reaches_no_other_is_the_one_set_aside() {
    let sandbox = Sandbox::new();
    let network = Network::new(&sandbox, "0.0.0.0");
    for other in 1..8 {
        network.cut(0, other);
    }
    let stderr = network.run_wide_job();
    assert!(stderr.contains("192.0.2.1:7420 cannot reach the other nodes"));
    assert_eq!(stderr.matches("set aside").count(), 1);
}
