//! `status`: every task node, asked on its task port.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    thread,
    time::Duration,
};

use clap::Args;
use plimsoll_common::{
    Result,
    size::Size,
    status::{NodeStatus, PoolStatus, WaitReason},
};
use plimsoll_wire::{planner_end::node_status, transport::Dialer};
use serde_json::{Value, json};

use crate::{
    args::{NodeArgs, SharedArgs},
    terminal::{self, Table},
};

const WATCH_PERIOD: Duration = Duration::from_secs(1);
/// Each question in flight holds a thread and a descriptor.
const ASKED_AT_ONCE: usize = 256;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Args)]
pub struct StatusArgs {
    /// Print a JSON array; with --watch, one array a line
    #[arg(long)]
    json: bool,

    /// Ask again every second, until interrupted
    #[arg(long)]
    watch: bool,

    #[command(flatten)]
    nodes: NodeArgs,

    #[command(flatten)]
    shared: SharedArgs,
}

/// A node's address, and its answer.
pub type Answer<'a> = (&'a str, Result<NodeStatus>);

pub fn run(args: StatusArgs) -> Result<ExitCode> {
    let config = args.shared.config()?;
    let mut addresses = args.nodes.addresses(&config)?;
    if addresses.is_empty() {
        addresses.push(format!("127.0.0.1:{}", config.task_port));
    }
    let dialer = Dialer::new(&args.shared.secret()?);
    loop {
        let answers = ask(&addresses, &dialer);
        match (args.json, args.watch) {
            (true, false) => terminal::print_json(&as_json(&answers)),
            (true, true) => terminal::print(format_args!("{}\n", as_json(&answers))),
            (false, false) => terminal::print(table(&answers)),
            (false, true) if io::stdout().is_terminal() => {
                terminal::print(format_args!("{CLEAR_SCREEN}{}", table(&answers)))
            }
            (false, true) => terminal::print(format_args!("{}\n", table(&answers))),
        }?;
        if !args.watch {
            let all_answered = answers.iter().all(|(_, answer)| answer.is_ok());
            return Ok(if all_answered { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        thread::sleep(WATCH_PERIOD);
    }
}

pub fn ask<'a>(addresses: &'a [String], dialer: &Dialer) -> Vec<Answer<'a>> {
    let ask_all = |batch: &'a [String]| {
        thread::scope(|scope| {
            let ask = |address: &'a String| {
                scope.spawn(move || (address.as_str(), node_status(address, dialer)))
            };
            let asked: Vec<_> = batch.iter().map(ask).collect();
            asked
                .into_iter()
                .map(|it| it.join().expect("asking does not panic"))
                .collect::<Vec<_>>()
        })
    };
    addresses.chunks(ASKED_AT_ONCE).flat_map(ask_all).collect()
}

pub fn table(answers: &[Answer<'_>]) -> Table {
    let mut table = Table::default();
    table.row([
        "ADDRESS", "STATE", "NODE", "CORES", "MEMORY", "BUF", "SHM", "DISK", "JOBS", "DONE",
        "FAILED", "WAITING",
    ]);
    let usage = |pool: PoolStatus| format!("{}/{}", Size(pool.used_bytes), Size(pool.max_bytes));
    for (address, answer) in answers {
        match answer {
            Ok(node) => table.row([
                *address,
                node.pools.buf.state.max(node.pools.shm.state).name(),
                &node.node,
                &format!("{}/{}", node.tasks.running, node.cores.total),
                &Size(node.memory.total_bytes).to_string(),
                &usage(node.pools.buf),
                &usage(node.pools.shm),
                &Size(node.scratch_bytes).to_string(),
                &node.jobs.to_string(),
                &node.tasks.completed.to_string(),
                &node.tasks.failed.to_string(),
                node.waiting.map_or("-", WaitReason::name),
            ]),
            Err(cause) => {
                let cause = cause.to_string().replacen(&format!("{address}: "), "", 1);
                table.row([*address, "unreachable", &cause]);
            }
        }
    }
    table
}

fn as_json(answers: &[Answer<'_>]) -> Value {
    let entry = |(address, answer): &Answer<'_>| {
        let mut entry = match answer {
            Ok(node) => json!(node),
            Err(cause) => json!({"error": cause.to_string()}),
        };
        entry["address"] = json!(address);
        entry["reachable"] = json!(answer.is_ok());
        entry
    };
    answers.iter().map(entry).collect()
}
