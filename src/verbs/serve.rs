//! `serve`: the daemon on each node.

use std::{path::PathBuf, process::ExitCode, sync::mpsc};

use clap::Args;
use plimsoll_common::{Result, status::NodeStatus};
use plimsoll_taskserver::{Server, http, probe};
use plimsoll_wire::transport::Secret;
use sd_notify::NotifyState;
use signal_hook::consts::SIGHUP;
use tracing::{error, info};

use crate::{
    args::{SharedArgs, listen},
    pid_file::PidFile,
    signals,
    terminal::log::{self, LogFormat},
};

const LOOPBACK: &str = "127.0.0.1";

#[derive(Args)]
pub struct ServeArgs {
    /// The task port: HOST, HOST:PORT or PORT; port 0 takes a free one [default: 127.0.0.1:7420]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,

    /// The status port, likewise [default: 127.0.0.1:7421]
    #[arg(long, value_name = "ADDR")]
    status_listen: Option<String>,

    /// The form of the log on standard error; PLIMSOLL_LOG sets its level
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "PLIMSOLL_LOG_FORMAT")]
    log_format: LogFormat,

    /// Keep the server's process id in this file, locked while it runs
    #[arg(long, value_name = "FILE")]
    pid_file: Option<PathBuf>,

    #[command(flatten)]
    shared: SharedArgs,
}

pub fn run(args: ServeArgs) -> Result<ExitCode> {
    log::start_server_log(args.log_format);
    let _watch = plimsoll_common::panics::watch(exit_if_vital);
    let (sender, received) = mpsc::channel();
    signals::on_stop(&[SIGHUP], move |signal| _ = sender.send(signal))?;
    let pid_file = args.pid_file.clone().map(PidFile::at);
    pid_file.iter().try_for_each(PidFile::claim)?;
    let started = start(&args);
    pid_file.iter().for_each(|file| file.report(&started));
    let server = started?;
    notify(&[NotifyState::Ready]);
    while received.recv() == Ok(SIGHUP) {
        let reloaded = reload(&server, &args.shared);
        pid_file.iter().for_each(|file| file.report(&reloaded));
    }
    notify(&[NotifyState::Stopping]);
    info!(running = server.status().tasks.running, "draining; a second signal stops at once");
    server.drain();
    info!("stopped");
    Ok(ExitCode::SUCCESS)
}

/// A panic in a task or a connection fails only that. Without these threads the server would seem
/// alive, and yet keep to no limit or take no work.
fn exit_if_vital(panic: plimsoll_common::Error) {
    if matches!(std::thread::current().name(), Some("monitor" | "task port" | "signals")) {
        tracing::error!(%panic, "stopping");
        std::process::exit(1);
    }
}

fn start(args: &ServeArgs) -> Result<Server> {
    let config = args.shared.config()?;
    let machine = args.shared.machine(&config);
    let settings = machine.settings(&config, &probe::node_name())?;
    let open = |name, flag: &Option<String>, key: &Option<String>, port| {
        listen(name, flag.as_deref().or(key.as_deref()).unwrap_or(LOOPBACK), port)
    };
    let tasks = open("the task port", &args.listen, &settings.task_bind, config.task_port)?;
    let status =
        open("the status port", &args.status_listen, &settings.status_bind, config.status_port)?;
    let (task_address, status_address) = (tasks.local_addr()?, status.local_addr()?);
    let secret = Secret::load_or_create(&args.shared.secret_path())?;

    let server = Server::start(args.shared.server_options(config))?;
    server.keep_history()?;
    server.listen(tasks, &secret)?;
    http::serve(status, server.clone())?;
    let node = server.status();
    info!(
        %task_address,
        %status_address,
        node = node.node,
        cores = node.cores.total,
        memory_bytes = node.memory.total_bytes,
        "listening"
    );
    Ok(server)
}

fn reload(server: &Server, shared: &SharedArgs) -> Result<()> {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        notify(&[NotifyState::Reloading, now]);
    }
    let outcome = server.reload(shared.config());
    match &outcome {
        Ok(()) => {
            let NodeStatus { pools, cores, memory, .. } = server.status();
            let (cores, memory_bytes) = (cores.total, memory.total_bytes);
            let (buf_max_bytes, shm_max_bytes) = (pools.buf.max_bytes, pools.shm.max_bytes);
            info!(cores, memory_bytes, buf_max_bytes, shm_max_bytes, "reloaded the configuration");
        }
        Err(cause) => error!("kept the old configuration: {cause}"),
    }
    notify(&[NotifyState::Ready]);
    outcome
}

/// Does nothing unless systemd asked to be told.
fn notify(state: &[NotifyState<'_>]) {
    if let Err(cause) = sd_notify::notify(state) {
        error!("cannot notify systemd: {cause}");
    }
}
