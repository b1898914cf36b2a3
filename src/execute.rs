//! The one path from a job's description to its result, whichever verb wrote it.

use std::{env, ffi::OsString, os::unix::ffi::OsStrExt, process::ExitCode};

use plimsoll_common::{
    Error, Result,
    job::{JobSpec, Target},
};
use plimsoll_planner::{Job, JobOptions};
use plimsoll_taskserver::http;
use signal_hook::consts::SIGINT;

use crate::{
    args::{JobArgs, listen},
    report, signals, slurm,
    terminal::{self, progress::Display, summary::Closing},
};

pub fn execute(spec: JobSpec, args: &JobArgs) -> Result<ExitCode> {
    let (options, _servers) = options(args)?;
    let status_port = match &args.status_listen {
        Some(_) if !options.nodes.is_empty() => {
            return Err(Error::usage(
                "--status-listen is for a job on one machine; each task node has its own status port",
            ));
        }
        Some(address) => {
            Some(listen("--status-listen", address, options.server.config.status_port)?)
        }
        None => None,
    };
    let target = spec.output.target.clone();
    let reported = args.report.as_ref().map(|path| (path, spec.clone()));

    let job = Job::prepare(spec, options)?;
    if let Some(path) = args.report.as_ref().filter(|path| job.reads(path)) {
        return Err(Error::usage(format_args!("--report {}: that is an input", path.display())));
    }
    if let Some((listener, server)) = status_port.zip(job.local_server()) {
        terminal::say(format_args!("plimsoll: status at http://{}/", listener.local_addr()?));
        http::serve(listener, move || server.status())?;
    }
    let stopper = job.stopper();
    signals::on_stop(&[], move |signal| match signal {
        SIGINT => stopper.interrupt(),
        _ => stopper.terminate(),
    })?;
    let summary = {
        let mut display = Display::new(&target);
        job.run(&mut |progress| display.update(progress))?
    };

    if let (Target::Folder { location, .. }, None) = (&target, &args.replay) {
        terminal::say(Closing { summary: &summary, output: location });
    }
    if let Some((path, spec)) = reported {
        report::write(path, &spec, &summary)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The options hold only while the servers that `--slurm` has started are kept.
pub fn options(args: &JobArgs) -> Result<(JobOptions, Option<slurm::Servers>)> {
    let config = args.shared.config()?;
    let servers = args.slurm.then(|| slurm::Servers::start(&config, &args.shared)).transpose()?;
    let (nodes, secret) = match &servers {
        Some(servers) => (servers.addresses.clone(), Some(servers.secret.clone())),
        None => {
            let nodes = args.nodes.addresses(&config)?;
            let secret = (!nodes.is_empty()).then(|| args.shared.secret()).transpose()?;
            (nodes, secret)
        }
    };
    let options = JobOptions {
        secret,
        nodes,
        load_limit: config.load_limit,
        server: args.shared.server_options(config),
        node_timeout: args.node_timeout,
        command_line: Some(command_line()),
        work_dir: args.work_dir.clone(),
        resume: args.resume,
        replay: args.replay.clone(),
        keep_history: args.report.is_some(),
    };
    Ok((options, servers))
}

/// This command as shell text.
fn command_line() -> String {
    let quote = |word: OsString| match word.to_str().map(shlex::try_quote) {
        Some(Ok(quoted)) => quoted.into_owned(),
        _ => format!("$'{}'", word.as_bytes().escape_ascii()),
    };
    env::args_os().map(quote).collect::<Vec<_>>().join(" ")
}
