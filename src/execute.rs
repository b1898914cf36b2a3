//! The one path from a job's description to its result, whichever verb wrote it.

use std::{env, ffi::OsString, os::unix::ffi::OsStrExt, process::ExitCode};

use plimsoll_common::{
    Error, Result,
    pipeline::Pipeline,
    step::{StepSpec, Target},
};
use plimsoll_planner::{Job, JobOptions, SavedWorkUse};
use plimsoll_taskserver::http;
use signal_hook::consts::SIGINT;

use crate::{
    args::{JobArgs, listen},
    compression, report,
    side_file::SideFile,
    signals, slurm,
    terminal::{self, progress::Display, summary::Closing},
};

pub fn execute(mut spec: StepSpec, args: &JobArgs) -> Result<ExitCode> {
    let report_file = settle_outputs(&mut spec, args)?;
    let (options, _servers) = options(args)?;
    args.warn_about_unused(&spec, options.nodes.is_empty());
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
    let reported = report_file.map(|file| (file, spec.clone()));

    let job = Job::prepare(&Pipeline::single(spec), options)?;
    if let Some((file, _)) = &reported {
        file.check_not_read_by(&job)?;
    }
    if let Some((listener, server)) = status_port.zip(job.local_server()) {
        terminal::say(format_args!("plimsoll: status at http://{}/", listener.local_addr()?));
        http::serve(listener, move || server.status())?;
    }
    let stopper = job.stopper();
    signals::on_stop_or_hangup(move |signal| match signal {
        SIGINT => stopper.interrupt(),
        _ => stopper.terminate(),
    })?;
    let summary = {
        let mut display = Display::new(&target);
        job.run(&mut |progress| display.update(progress))?
    };

    if summary.was_current {
        terminal::say("plimsoll: the output is complete and current; nothing to do");
        return Ok(ExitCode::SUCCESS);
    }
    if let (Target::Folder { location, .. }, None) = (&target, &args.replay) {
        terminal::say(Closing { summary: &summary, output: location });
    }
    if let Some((file, spec)) = reported {
        report::write(&file, &spec, &summary)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Chooses the output's compression, and returns the report's file once it is known to be safe.
pub fn settle_outputs<'a>(spec: &mut StepSpec, args: &'a JobArgs) -> Result<Option<SideFile<'a>>> {
    compression::choose(&mut spec.output)?;
    let Some(path) = &args.report else { return Ok(None) };
    let file = SideFile::new("--report", path, &report::KIND)?;
    file.check_apart_from(spec)?;
    Ok(Some(file))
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
        saved_work: match (args.resume, args.fresh) {
            (true, _) => SavedWorkUse::Resume,
            (_, true) => SavedWorkUse::Discard,
            _ => SavedWorkUse::IfCertain,
        },
        replay: args.replay.clone(),
        keep_history: args.report.is_some(),
    };
    Ok((options, servers))
}

/// This command as shell text, without the flags that say what becomes of saved work.
fn command_line() -> String {
    let quote = |word: OsString| match word.to_str().map(shlex::try_quote) {
        Some(Ok(quoted)) => quoted.into_owned(),
        _ => format!("$'{}'", word.as_bytes().escape_ascii()),
    };
    let words = env::args_os().filter(|word| word != "--resume" && word != "--fresh");
    words.map(quote).collect::<Vec<_>>().join(" ")
}
