//! `cluster`: starts, stops and reloads the servers of `mr_task_nodes` through `ssh`.
//!
//! The remote shell only puts a binary in place ([`host`]). That binary does the rest ([`agent`]).

mod agent;
mod host;

use std::{
    collections::HashSet,
    ffi::OsString,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    process::ExitCode,
};

use agent::{Order, Outcome};
use clap::{Args, Subcommand};
use host::{Binary, Host, Ssh};
use plimsoll_common::{
    Context, Error, Result,
    config::{Config, parse_address, split_address},
    parallel,
    size::Size,
    status::NodeStatus,
};
use plimsoll_wire::{
    planner_end::node_status,
    transport::{Dialer, Secret},
};

use crate::{
    args::{NodeArgs, SharedArgs},
    launch::{self, Shipment},
    terminal::{self, Table},
};

const HOSTS_AT_ONCE: usize = 32;
const SHOWN_NAMES: usize = 5;

#[derive(Args)]
pub struct ClusterArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Copy Plimsoll, the config and the secret to each host, and start its server
    Start(HostArgs),
    /// Let each server finish its running tasks, and stop it
    Stop(HostArgs),
    /// Copy the config to each host, and have its server take it up
    Reload(HostArgs),
    #[command(hide = true)]
    Agent { folder: PathBuf },
}

#[derive(Args)]
struct HostArgs {
    /// The command that reaches a host, such as 'ssh -l ana -J gate'
    #[arg(long, value_name = "COMMAND", default_value = "ssh", env = "PLIMSOLL_SSH")]
    ssh: String,

    #[command(flatten)]
    nodes: NodeArgs,

    #[command(flatten)]
    shared: SharedArgs,
}

/// What was done on a node, and what its server then said.
type Report = (Outcome, Option<NodeStatus>);

pub fn run(args: ClusterArgs) -> Result<ExitCode> {
    match args.action {
        Action::Start(args) => Cluster::new(args)?.start(),
        Action::Stop(args) => Cluster::new(args)?.stop(),
        Action::Reload(args) => Cluster::new(args)?.reload(),
        Action::Agent { folder } => agent::run(&folder),
    }
}

struct Cluster {
    config: Config,
    shared: SharedArgs,
    nodes: Vec<String>,
    ssh: Ssh,
}

impl Cluster {
    fn new(HostArgs { ssh, nodes, shared }: HostArgs) -> Result<Self> {
        let config = shared.config()?;
        let nodes = nodes.as_named(&config)?;
        if nodes.is_empty() {
            return Err(Error::usage("no hosts: set mr_task_nodes in the config, or give --nodes"));
        }
        Ok(Self { config, shared, nodes, ssh: Ssh::parse(&ssh)? })
    }

    fn visit(&self, node: &str) -> Result<Host<'_>> {
        Host::visit(&self.ssh, node, &self.config, self.shared.tmpdir.as_deref())
    }

    fn start(&self) -> Result<ExitCode> {
        let secret = Secret::load_or_create(&self.shared.secret_path())?;
        let binary = Binary::this()?;
        let visited = parallel::map(&self.nodes, HOSTS_AT_ONCE, |node| {
            Ok((self.visit(node)?, launch::resolve(node)?))
        });
        let addresses: Vec<IpAddr> =
            visited.iter().flatten().map(|(_, address)| *address).collect();
        let mut names = HashSet::new();
        let mut starts = Vec::new();
        for (node, visited) in self.nodes.iter().zip(visited) {
            let start = visited.map(|(host, address)| {
                let address = launch::bind_address(address, addresses.iter().copied());
                let is_first = names.insert(host.name.clone());
                (self.arguments(node, &host.name, address, is_first), host)
            });
            starts.push((node, start));
        }
        self.report(parallel::map(&starts, HOSTS_AT_ONCE, |(node, start)| {
            let (arguments, host) = start.as_ref().map_err(Error::clone)?;
            let build = host.install(&binary)?;
            let shipment = Shipment::new(&self.config, &secret);
            let outcome =
                host.tell(&Order::Start { shipment, build, arguments: arguments.clone() })?;
            let status = node_status(node, &Dialer::new(&secret))
                .context(|| "its server runs, but is out of reach")?;
            Ok((outcome, Some(status)))
        }))
    }

    fn arguments(&self, node: &str, name: &str, address: IpAddr, is_first: bool) -> Vec<OsString> {
        let (_, port) = split_address(node);
        let listen = match self.config.node_text(name, "mr_task_bind") {
            Some(chosen) => parse_address(chosen, port).unwrap_or_default(),
            None => SocketAddr::new(address, port).to_string(),
        };
        let mut arguments = self.shared.for_servers();
        arguments.push(format!("--listen={listen}").into());
        // Only one server of a host can have the configured status port.
        arguments.extend((!is_first).then(|| "--status-listen=0".into()));
        arguments
    }

    fn stop(&self) -> Result<ExitCode> {
        let secret = self.shared.secret().ok();
        self.report(parallel::map(&self.nodes, HOSTS_AT_ONCE, |node| {
            let outcome = self.visit(node)?.tell(&Order::Stop)?;
            if secret.as_ref().is_some_and(|secret| node_status(node, &Dialer::new(secret)).is_ok())
            {
                return Err(Error::io(
                    "a server still answers, which was started by other means or in another tmpdir",
                ));
            }
            Ok((outcome, None))
        }))
    }

    fn reload(&self) -> Result<ExitCode> {
        let secret = self.shared.secret()?;
        self.report(parallel::map(&self.nodes, HOSTS_AT_ONCE, |node| {
            match self.visit(node)?.tell(&Order::Reload { config: self.config.text().into() })? {
                Outcome::NotRunning => Err(Error::io("its server is not running")),
                outcome => Ok((outcome, Some(node_status(node, &Dialer::new(&secret))?))),
            }
        }))
    }

    /// A glob that is mistyped would leave its nodes untuned without a word.
    fn warn_about_unmatched_overrides(&self, reports: &[Result<Report>]) {
        let statuses = reports.iter().flatten().filter_map(|(_, status)| status.as_ref());
        let mut names: Vec<_> = statuses.map(|status| status.node.as_str()).collect();
        if names.is_empty() {
            return;
        }
        let unmatched = self.config.unmatched_overrides(&names);
        names.dedup();
        names.truncate(SHOWN_NAMES);
        for glob in unmatched {
            let names = names.join(", ");
            tracing::warn!(
                "node_overrides: {glob:?} matches no node; they have names such as {names}"
            );
        }
    }

    fn report(&self, reports: Vec<Result<Report>>) -> Result<ExitCode> {
        self.warn_about_unmatched_overrides(&reports);
        let mut table = Table::default();
        let mut failures = Vec::new();
        for (node, report) in self.nodes.iter().zip(reports) {
            match report {
                Ok((outcome, None)) => table.row([node, outcome.name()]),
                Ok((outcome, Some(NodeStatus { node: name, cores, memory, pools, .. }))) => table
                    .row([
                        node,
                        outcome.name(),
                        &name,
                        &format!(
                            "{} ({})",
                            terminal::count(cores.total.into(), "core"),
                            cores.source
                        ),
                        &format!("{} ({})", Size(memory.total_bytes), memory.source),
                        &format!(
                            "buf {}, shm {}",
                            Size(pools.buf.max_bytes),
                            Size(pools.shm.max_bytes)
                        ),
                    ]),
                Err(cause) => {
                    failures.push(format!("{node}: {}", terminal::printable(&cause.to_string())))
                }
            }
        }
        terminal::print(table)?;
        if failures.is_empty() {
            return Ok(ExitCode::SUCCESS);
        }
        let all = terminal::count(self.nodes.len() as u64, "host");
        Err(Error::io(format_args!(
            "{} of {all} failed\n  {}",
            failures.len(),
            failures.join("\n  ")
        )))
    }
}
