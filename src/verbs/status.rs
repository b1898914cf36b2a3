//! `status`: every task node, asked on its task port.

use std::{
    io::{self, IsTerminal},
    net::TcpListener,
    process::ExitCode,
    thread,
    time::Duration,
};

use clap::Args;
use plimsoll_common::{
    Result,
    size::Size,
    status::{PoolStatus, WaitReason},
};
use plimsoll_taskserver::http::{self, ClusterView};
use plimsoll_wire::{
    planner_end::ask_all,
    protocol::{NodeView, Request},
    transport::{Dialer, Secret},
};
use serde_json::{Value, json};

use crate::{
    args::{NodeArgs, SharedArgs, listen},
    terminal::{self, Table, printable},
    watching,
};

const WATCH_PERIOD: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Args)]
pub struct StatusArgs {
    /// Print a JSON array; with --watch, one array a line
    #[arg(long)]
    json: bool,

    /// Ask again every second, until interrupted
    #[arg(long)]
    watch: bool,

    /// Serve one live page for all the nodes at this address, until interrupted
    #[arg(long, value_name = "ADDR", conflicts_with_all = ["json", "watch"])]
    listen: Option<String>,

    #[command(flatten)]
    nodes: NodeArgs,

    #[command(flatten)]
    shared: SharedArgs,
}

/// A node's address, and its answer.
type Answer<'a> = (&'a str, Result<NodeView>);

pub fn run(args: StatusArgs) -> Result<ExitCode> {
    let config = args.shared.config()?;
    let mut addresses = args.nodes.addresses(&config)?;
    if addresses.is_empty() {
        addresses.push(format!("127.0.0.1:{}", config.task_port));
    }
    let secret = args.shared.secret()?;
    if let Some(address) = &args.listen {
        let listener = listen("--listen", address, config.status_port)?;
        // A page of nothing but silent nodes would not say that the secret is wrong.
        for (_, answer) in ask(&addresses, &Dialer::new(&secret))? {
            if let Err(cause) = answer {
                tracing::warn!("cannot ask {cause}");
            }
        }
        return serve_page(listener, &addresses, &secret);
    }
    let dialer = Dialer::new(&secret);
    loop {
        let answers = ask(&addresses, &dialer)?;
        match (args.json, args.watch) {
            (true, false) => terminal::print_json(&as_json(&answers)),
            (true, true) => terminal::print(format_args!("{}\n", as_json(&answers))),
            (false, false) => terminal::print(text(&answers)),
            (false, true) if io::stdout().is_terminal() => {
                terminal::print(format_args!("{CLEAR_SCREEN}{}", text(&answers)))
            }
            (false, true) => terminal::print(format_args!("{}\n", text(&answers))),
        }?;
        if !args.watch {
            let all_answered = answers.iter().all(|(_, answer)| answer.is_ok());
            return Ok(if all_answered { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        thread::sleep(WATCH_PERIOD);
    }
}

fn ask<'a>(addresses: &'a [String], dialer: &Dialer) -> Result<Vec<Answer<'a>>> {
    let views = ask_all(addresses, dialer, &Request::Inspect { history_since_ms: None })?;
    Ok(addresses.iter().map(String::as_str).zip(views).collect())
}

fn serve_page(listener: TcpListener, addresses: &[String], secret: &Secret) -> Result<ExitCode> {
    let announcement = watching::announcement(&listener)?;
    http::serve(listener, ClusterView::start(addresses, secret)?)?;
    terminal::say(announcement);
    loop {
        thread::park();
    }
}

/// The table, and below it why any node has rejected its last reload.
fn text(answers: &[Answer<'_>]) -> String {
    let mut text = table(answers).to_string();
    for (address, answer) in answers {
        if let Ok(NodeView { reload_error: Some(cause), .. }) = answer {
            let cause = printable(cause);
            text += &format!(
                "{address} rejected its last reload, and keeps its old settings: {cause}\n"
            );
        }
    }
    text
}

fn table(answers: &[Answer<'_>]) -> Table {
    let mut table = Table::default();
    table.row([
        "ADDRESS",
        "STATE",
        "NODE",
        "CORES",
        "MEMORY",
        "BUF",
        "SHM",
        "DISK",
        "JOBS",
        "DONE",
        "FAILED",
        "WAITING",
        "OVERRIDES",
    ]);
    let usage = |pool: PoolStatus| format!("{}/{}", Size(pool.used_bytes), Size(pool.max_bytes));
    for (address, answer) in answers {
        match answer {
            Ok(NodeView { status: node, .. }) => table.row([
                *address,
                node.condition(),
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
                &if node.config.overrides.is_empty() {
                    "-".into()
                } else {
                    node.config.overrides.join(", ")
                },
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
            Ok(view) => {
                let mut node = json!(view.status);
                node["config"]["reload_error"] = json!(view.reload_error);
                node
            }
            Err(cause) => json!({"error": cause.to_string()}),
        };
        entry["address"] = json!(address);
        entry["reachable"] = json!(answer.is_ok());
        entry
    };
    answers.iter().map(entry).collect()
}
