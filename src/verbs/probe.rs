//! `probe`: this machine, and the watermarks it would get.

use std::process::ExitCode;

use clap::Args;
use plimsoll_common::{
    Result,
    size::Size,
    status::{Marks, PoolState, PoolStatus, Pools, TaskCounts},
};
use plimsoll_taskserver::probe::{self, Probe, Ulimits};
use serde_json::json;

use crate::{
    args::SharedArgs,
    terminal::{self, Table},
};

#[derive(Args)]
pub struct ProbeArgs {
    /// Print JSON, with the same fields as the status port
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    shared: SharedArgs,
}

pub fn run(args: ProbeArgs) -> Result<ExitCode> {
    let config = args.shared.config()?;
    let probe = Probe::new(args.shared.overrides());
    let node = probe::node_name();
    let (machine, overrides) =
        (probe.machine_within(config.node_limits(&node)), config.overrides_of(&node));
    let settings = machine.settings(&config, &node)?;
    let shared = machine.node_settings(&config, &node)?;
    let ulimits = probe.ulimits();
    let available_bytes = probe.headroom().available_bytes.min(machine.memory.total_bytes);
    let tmpdir = args.shared.tmpdir.or(settings.tmpdir).unwrap_or_else(probe::default_tmpdir);
    let config_path = config.path.as_ref().map(|path| path.to_string_lossy());

    if args.json {
        return terminal::print_json(&json!({
            "node": node,
            "cores": machine.cores,
            "memory": machine.memory,
            "available_bytes": available_bytes,
            "pools": Pools { buf: unused(settings.buf), shm: unused(settings.shm) },
            "shared_pools": Pools { buf: unused(shared.buf), shm: unused(shared.shm) },
            "ulimits": ulimits,
            "tasks": TaskCounts::default(),
            "buffer_bytes": settings.buffer_bytes,
            "tight_buffer_bytes": settings.tight_buffer_bytes,
            "sort_bytes": settings.sort_bytes,
            "tmpdir": tmpdir.to_string_lossy(),
            "config": config_path,
            "overrides": overrides,
        }));
    }

    let mut facts = Table::default();
    facts.row(["node", &node]);
    facts.row(["cores", &format!("{} ({})", machine.cores.total, machine.cores.source)]);
    let (total, source) = (Size(machine.memory.total_bytes), machine.memory.source);
    facts.row(["memory", &format!("{total} ({source}), {} available", Size(available_bytes))]);
    facts.row(["ulimit", &describe(ulimits)]);
    let [full, tight, sort] =
        [settings.buffer_bytes, settings.tight_buffer_bytes, settings.sort_bytes].map(Size);
    facts.row(["buffers", &format!("{full}, or {tight} when scarce; {sort} to sort")]);
    facts.row(["tmpdir", &tmpdir.to_string_lossy()]);
    facts.row(["config", config_path.as_deref().unwrap_or("none")]);
    facts.row([
        "overrides",
        &if overrides.is_empty() { "none".into() } else { overrides.join(", ") },
    ]);

    let mut pools = Table::default();
    pools.row(["POOL", "LOW", "HIGH", "MAX"]);
    let mut rows = vec![("buf", settings.buf), ("shm", settings.shm)];
    if (shared.buf, shared.shm) != (settings.buf, settings.shm) {
        rows.extend([("all jobs' buf", shared.buf), ("all jobs' shm", shared.shm)]);
    }
    for (name, marks) in rows {
        let [low, high, max] =
            [marks.low, marks.high, marks.max].map(|mark| Size(mark).to_string());
        pools.row([name, &low, &high, &max]);
    }
    terminal::print(format_args!("{facts}\n{pools}"))
}

fn describe(ulimits: Ulimits) -> String {
    let [address_space, processes, open_files] = [
        ulimits.address_space_bytes.map(|bytes| Size(bytes).to_string()),
        ulimits.processes.map(|count| count.to_string()),
        ulimits.open_files.map(|count| count.to_string()),
    ]
    .map(|limit| limit.unwrap_or_else(|| "unlimited".into()));
    format!("-v {address_space}, -u {processes}, -n {open_files}")
}

fn unused(marks: Marks) -> PoolStatus {
    PoolStatus {
        state: PoolState::Normal,
        used_bytes: 0,
        peak_bytes: 0,
        low_bytes: marks.low,
        high_bytes: marks.high,
        max_bytes: marks.max,
    }
}
