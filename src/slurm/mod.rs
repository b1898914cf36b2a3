//! `--slurm`: one task server on each node of the allocation, for as long as the job runs.
//!
//! `srun` passes its standard input to every server. That brings them the order, and its end tells
//! them that the planner is gone, however it ended.

mod allocation;
mod srun;

use std::{
    collections::BTreeMap,
    env,
    io::{self, BufRead, BufReader, Write},
    net::{IpAddr, TcpListener},
    path::Path,
    process::{Child, ExitCode},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use allocation::Component;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use plimsoll_common::{
    Context, Error, Result,
    config::{Config, parse_address},
};
use plimsoll_taskserver::Server;
use plimsoll_wire::transport::Secret;
use serde::{Deserialize, Serialize};

use crate::{
    args::SharedArgs,
    launch::{self, Shipment},
    signals,
};

/// The hidden verb that `srun` starts on each node.
pub const NODE_VERB: &str = "slurm-node";

/// A node's prolog may be slow, but the others should not wait long for it.
const START_LIMIT: Duration = Duration::from_secs(600);
const STRAGGLER_LIMIT: Duration = Duration::from_secs(60);
const STOP_LIMIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Order {
    shipment: Shipment,
    /// By Slurm's name for the node.
    binds: BTreeMap<String, IpAddr>,
}

/// A node's name, and the port that its server took.
type Answer = (String, Result<u16>);

/// The servers stop when this is dropped.
pub struct Servers {
    steps: Vec<Step>,
    pub addresses: Vec<String>,
    pub secret: Secret,
}

impl Servers {
    pub fn start(config: &Config, shared: &SharedArgs) -> Result<Self> {
        let components = allocation::components()?;
        let all_hosts = components.iter().flat_map(|component| component.hosts.clone()).collect();
        let secret = Secret::generate();
        let order = Order { shipment: Shipment::new(config, &secret), binds: binds(&all_hosts)? };

        let mut servers = Self { steps: Vec::new(), addresses: Vec::new(), secret };
        for component in components {
            servers.steps.push(Step::start(component, &order, shared)?);
        }
        for step in &servers.steps {
            step.gather(&mut servers.addresses)?;
        }
        if servers.addresses.is_empty() {
            return Err(Error::io("srun started no task server"));
        }
        servers.addresses.sort();
        Ok(servers)
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        for step in &mut self.steps {
            drop(step.srun.stdin.take());
        }
        let deadline = Instant::now() + STOP_LIMIT;
        for step in &mut self.steps {
            step.wait_until(deadline);
        }
    }
}

/// The servers of one component.
struct Step {
    srun: Child,
    hosts: BTreeMap<String, String>,
    /// Standard output ends when `srun` does.
    answers: Receiver<Answer>,
}

impl Step {
    fn start(component: Component, order: &Order, shared: &SharedArgs) -> Result<Self> {
        let mut srun = srun::command(&component, shared)?.spawn().context(|| "cannot run srun")?;
        let lines = BufReader::new(srun.stdout.take().expect("piped")).split(b'\n');
        let (sender, answers) = mpsc::channel();
        thread::spawn(move || {
            let lines = lines.map_while(io::Result::ok);
            let parse = |line: Vec<u8>| launch::parse_answer(&String::from_utf8_lossy(&line));
            lines.filter_map(parse).try_for_each(|answer| sender.send(answer).map_err(drop))
        });
        // If `srun` has ended already, it has said why, and no answer will come.
        let _ = srun.stdin.as_ref().expect("piped").write_all(launch::line(order).as_bytes());
        Ok(Self { srun, hosts: component.hosts, answers })
    }

    fn gather(&self, addresses: &mut Vec<String>) -> Result<()> {
        let mut silent = self.hosts.clone();
        while !silent.is_empty() {
            let limit = if addresses.is_empty() { START_LIMIT } else { STRAGGLER_LIMIT };
            let Ok((name, port)) = self.answers.recv_timeout(limit) else { break };
            match (silent.remove(&name), port) {
                (Some(host), Ok(port)) => addresses.push(parse_address(&host, port)?),
                (_, Err(cause)) => tracing::warn!("no server on {name}: {cause}"),
                (None, Ok(_)) => {}
            }
        }
        for name in silent.keys() {
            tracing::warn!("no server on {name}: it did not answer");
        }
        Ok(())
    }

    fn wait_until(&mut self, deadline: Instant) {
        let rest = || deadline.saturating_duration_since(Instant::now());
        while self.answers.recv_timeout(rest()).is_ok() {}
        if rest().is_zero() {
            // On this signal `srun` kills its step.
            let _ = kill(Pid::from_raw(self.srun.id() as i32), Signal::SIGTERM);
        }
        let _ = self.srun.wait();
    }
}

fn binds(hosts: &BTreeMap<String, String>) -> Result<BTreeMap<String, IpAddr>> {
    let addresses = hosts.values().map(|host| launch::resolve(&parse_address(host, 0)?));
    let addresses = addresses.collect::<Result<Vec<_>>>()?;
    let bind = |address: &IpAddr| launch::bind_address(*address, addresses.iter().copied());
    Ok(hosts.keys().cloned().zip(addresses.iter().map(bind)).collect())
}

/// What `srun` runs on each node.
pub fn run_node(shared: SharedArgs) -> Result<ExitCode> {
    // At a time limit Slurm signals every process, and the planner has yet to save its work.
    signals::on_stop(&[], |_| {})?;
    let name = env::var("SLURMD_NODENAME").map_err(|_| Error::usage("only srun runs this"))?;
    let started = start_node(&name, launch::read_order()?, &shared);
    let port = started.as_ref().map(|(_, port)| *port).map_err(Error::clone);
    launch::answer(&(name, port))?;
    if let Ok((server, _)) = started {
        io::copy(&mut io::stdin(), &mut io::sink())?;
        server.drain();
    }
    Ok(ExitCode::SUCCESS)
}

fn start_node(name: &str, order: Order, shared: &SharedArgs) -> Result<(Server, u16)> {
    let config = Config::parse(Path::new("the config"), &order.shipment.config)?;
    let secret = Secret::parse(&order.shipment.secret)?;
    let address = match config.node_text(name, "mr_task_bind") {
        Some(address) => launch::resolve(&parse_address(address, 0)?)?,
        None => *order.binds.get(name).ok_or_else(|| Error::io("it is not in the allocation"))?,
    };
    let listener =
        TcpListener::bind((address, 0)).context(|| format!("cannot listen on {address}"))?;
    let port = listener.local_addr()?.port();
    let server = Server::start(shared.server_options(config))?;
    server.listen(listener, &secret)?;
    Ok((server, port))
}
