//! The one path from a job's description to its result, whichever verb wrote it.

use std::{env, ffi::OsString, os::unix::ffi::OsStrExt, process::ExitCode};

use plimsoll_common::{
    Error, Result,
    pipeline::{Pipeline, Step},
    step::{StepSpec, Target},
};
use plimsoll_planner::{Job, JobOptions, SavedWorkUse};
use plimsoll_taskserver::{Server, http};
use signal_hook::consts::SIGINT;

use crate::{
    args::{JobArgs, listen},
    rejects::{self, RejectsFile},
    report,
    saved_pipes::SavedPipes,
    side_file::SideFile,
    signals, slurm, steps,
    terminal::{
        self,
        progress::Display,
        summary::{Closing, outputs},
    },
};

/// Runs a job of one step.
pub fn execute(spec: StepSpec, args: &JobArgs) -> Result<ExitCode> {
    let step = Step { name: String::new(), from: Vec::new(), spec };
    execute_pipeline(steps::pipeline(vec![step])?, args)
}

pub fn execute_pipeline(mut pipeline: Pipeline, args: &JobArgs) -> Result<ExitCode> {
    if !pipeline.steps().any(|(_, step)| step.spec.output.target.is_written()) {
        return Err(Error::usage("no output: name a folder with -o DIR"));
    }
    // A pipe can be read only once, so mistakes are looked for first.
    let report_file = report_file(&pipeline, args)?;
    let rejects_file = RejectsFile::claim(&pipeline, args)?;
    let (mut options, _servers) = options(args)?;
    args.warn_about_unused(&pipeline, options.nodes.is_empty());
    let pipes = SavedPipes::save(&mut pipeline, &args.shared)?;
    options.inputs_are_temporary = pipes.is_some();
    let outcome = run(&pipeline, options, args, report_file, rejects_file);
    match pipes {
        Some(pipes) => outcome.map_err(|error| pipes.restore_names(error)),
        None => outcome,
    }
}

fn run(
    pipeline: &Pipeline,
    options: JobOptions,
    args: &JobArgs,
    report_file: Option<SideFile<'_>>,
    rejects_file: Option<RejectsFile<'_>>,
) -> Result<ExitCode> {
    let status_port = match &args.status_listen {
        Some(_) if !options.nodes.is_empty() => {
            return Err(Error::usage(
                "--status-listen is for a job on one machine; each task node has its own status port",
            ));
        }
        Some(address) => Some(listen("--status-listen", address, options.config.status_port)?),
        None => None,
    };
    let server = Server::start(args.shared.server_options(options.config.clone()))?;
    let job = Job::prepare(pipeline, options, server.clone())?;
    if let Some(file) = &report_file {
        file.check_not_read_by(&job)?;
    }
    if let Some(file) = &rejects_file {
        file.check_not_read_by(&job)?;
    }
    if let Some(listener) = status_port {
        terminal::say(format_args!("plimsoll: status at http://{}/", listener.local_addr()?));
        http::serve(listener, move || server.status())?;
    }
    let stopper = job.stopper();
    signals::on_stop_or_hangup(move |signal| match signal {
        SIGINT => stopper.interrupt(),
        _ => stopper.terminate(),
    })?;
    let is_filter = pipeline.steps().all(|(_, step)| {
        step.outer_name().is_empty() && !matches!(step.spec.output.target, Target::Folder { .. })
    });
    let summary = {
        let to_stdout = pipeline.steps().any(|(_, step)| step.spec.output.target == Target::Stdout);
        let mut display =
            if is_filter { Display::for_filter(to_stdout) } else { Display::for_job() };
        job.run(&mut |progress| display.update(progress))?
    };

    if summary.was_current {
        let names =
            outputs(pipeline.steps().filter_map(|(_, step)| step.spec.output.target.location()));
        terminal::say(format_args!("plimsoll: {names}: complete and current; nothing to do"));
        return Ok(ExitCode::SUCCESS);
    }
    if !is_filter && args.replay.is_none() {
        terminal::say(Closing(&summary));
    }
    rejects::announce(&summary, rejects_file)?;
    if let Some(file) = report_file {
        report::write(&file, pipeline, &summary)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The report's file, once it is known to be safe.
fn report_file<'a>(pipeline: &Pipeline, args: &'a JobArgs) -> Result<Option<SideFile<'a>>> {
    let Some(path) = &args.report else { return Ok(None) };
    let file = SideFile::new("--report", path, &report::KIND)?;
    file.check_apart_from(pipeline)?;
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
        config,
        node_timeout: args.node_timeout,
        command_line: Some(command_line()),
        work_dir: args.work_dir.clone(),
        saved_work: match (args.resume, args.fresh) {
            (true, _) => SavedWorkUse::Resume,
            (_, true) => SavedWorkUse::Discard,
            _ => SavedWorkUse::IfCertain,
        },
        inputs_are_temporary: false,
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
