//! `--slurm`: one task server on each node of the allocation, for as long as the job runs.
//!
//! `srun` passes its standard input to every server. That brings them the order, and its end tells
//! them that the planner is gone, however it ended.

use std::{
    collections::BTreeMap,
    env,
    io::{self, BufRead, BufReader, Write},
    net::{IpAddr, TcpListener},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, ExitCode, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use plimsoll_common::{
    Context, Error, Result,
    config::{Config, parse_address},
};
use plimsoll_taskserver::{Server, transport::Secret};
use serde::{Deserialize, Serialize};

use crate::{
    args::SharedArgs,
    launch::{self, Shipment},
    signals,
};

/// A node's prolog may be slow, but the others should not wait long for it.
const START_LIMIT: Duration = Duration::from_secs(600);
const STRAGGLER_LIMIT: Duration = Duration::from_secs(60);
const STOP_LIMIT: Duration = Duration::from_secs(10);

/// These describe the tasks that the user asked for, and would give a server one task's share.
const TASK_SHAPE: [&str; 8] = [
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_NTASKS_PER_SOCKET",
    "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",
];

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
    srun: Child,
    /// Standard output ends when `srun` does.
    answers: Receiver<Answer>,
    pub addresses: Vec<String>,
    pub secret: Secret,
}

impl Servers {
    pub fn start(config: &Config, shared: &SharedArgs) -> Result<Self> {
        let Ok(names) = env::var("SLURM_JOB_NODELIST") else {
            return Err(Error::usage("--slurm needs an allocation: run it under sbatch or salloc"));
        };
        let hosts = hosts(&names)?;
        let secret = Secret::generate();
        let order = Order { shipment: Shipment::new(config, &secret), binds: binds(&hosts)? };

        let mut srun = srun(hosts.len(), shared)?.spawn().context(|| "cannot run srun")?;
        let lines = BufReader::new(srun.stdout.take().expect("piped")).split(b'\n');
        let (sender, answers) = mpsc::channel();
        thread::spawn(move || {
            let lines = lines.map_while(io::Result::ok);
            let parse = |line: Vec<u8>| launch::parse_answer(&String::from_utf8_lossy(&line));
            lines.filter_map(parse).try_for_each(|answer| sender.send(answer).map_err(drop))
        });
        // If `srun` has ended already, it has said why, and no answer will come.
        let _ = srun.stdin.as_ref().expect("piped").write_all(launch::line(&order).as_bytes());
        let mut servers = Self { srun, answers, addresses: Vec::new(), secret };
        servers.gather(hosts)?;
        Ok(servers)
    }

    fn gather(&mut self, mut silent: BTreeMap<String, String>) -> Result<()> {
        let mut limit = START_LIMIT;
        while !silent.is_empty()
            && let Ok((name, port)) = self.answers.recv_timeout(limit)
        {
            limit = STRAGGLER_LIMIT;
            match (silent.remove(&name), port) {
                (Some(host), Ok(port)) => self.addresses.push(parse_address(&host, port)?),
                (_, Err(cause)) => tracing::warn!("no server on {name}: {cause}"),
                (None, Ok(_)) => {}
            }
        }
        if self.addresses.is_empty() {
            return Err(Error::io("srun started no task server"));
        }
        silent.keys().for_each(|name| tracing::warn!("no server on {name}: it did not answer"));
        self.addresses.sort();
        Ok(())
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        drop(self.srun.stdin.take());
        let deadline = Instant::now() + STOP_LIMIT;
        let rest = || deadline.saturating_duration_since(Instant::now());
        while self.answers.recv_timeout(rest()).is_ok() {}
        if rest().is_zero() {
            // On this signal `srun` kills its step.
            let _ = kill(Pid::from_raw(self.srun.id() as i32), Signal::SIGTERM);
        }
        let _ = self.srun.wait();
    }
}

fn srun(nodes: usize, shared: &SharedArgs) -> Result<Command> {
    let mut srun = Command::new("srun");
    srun.args([format!("--nodes={nodes}"), format!("--ntasks={nodes}")]);
    srun.args(["--ntasks-per-node=1", "--whole", "--overlap", "--cpu-bind=none", "--mpi=none"]);
    // Losing one server must not end the others.
    srun.args(["--no-kill", "--kill-on-bad-exit=0", "--wait=0"]);
    srun.args(["--job-name=plimsoll", "--export=ALL", "--input=all", "--quiet"]);
    srun.arg(env::current_exe()?).arg("slurm-node").args(shared.for_servers());
    for variable in TASK_SHAPE {
        srun.env_remove(variable);
    }
    // Ctrl-C is for the planner, which needs its servers while it saves its work.
    srun.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
    Ok(srun)
}

/// Each node's name and host. They differ where `slurm.conf` gives a `NodeAddr`.
fn hosts(names: &str) -> Result<BTreeMap<String, String>> {
    let show = |what| {
        let mut scontrol = Command::new("scontrol");
        let output = scontrol.args(["--oneliner", "show", what, names]).output();
        let output = output.context(|| "cannot run scontrol")?;
        Ok::<_, Error>(String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let mut hosts: BTreeMap<_, _> =
        show("hostnames")?.lines().map(|name| (name.to_owned(), name.to_owned())).collect();
    // A site may hide this from its users (`PrivateData=nodes`).
    for node in show("node")?.lines() {
        let field = |key| node.split(' ').find_map(|field| field.strip_prefix(key));
        if let (Some(name), Some(host)) = (field("NodeName="), field("NodeAddr=")) {
            hosts.insert(name.into(), host.into());
        }
    }
    if hosts.is_empty() {
        return Err(Error::io(format_args!("scontrol knows none of the nodes {names}")));
    }
    Ok(hosts)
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
