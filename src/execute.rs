//! The one path from a job's description to its result, whichever verb wrote it.

use std::{env, process::ExitCode};

use plimsoll_common::{
    Error, Result,
    pipeline::{Pipeline, Step},
    step::{StepSpec, Target},
};
use plimsoll_planner::{Job, JobOptions, SavedWorkUse, record::shell_text};
use plimsoll_taskserver::Server;
use signal_hook::consts::SIGINT;

use crate::{
    args::JobArgs,
    rejects::{self, RejectsFile},
    saved_pipes::SavedPipes,
    signals, slurm, steps,
    terminal::{
        self,
        progress::Display,
        summary::{Closing, outputs},
    },
    watching::Watchers,
};

/// Runs a job of one step.
pub fn execute(spec: StepSpec, args: &JobArgs) -> Result<ExitCode> {
    let step = Step { name: String::new(), from: Vec::new(), spec };
    execute_pipeline(steps::pipeline(vec![step])?, args)
}

pub fn execute_pipeline(pipeline: Pipeline, args: &JobArgs) -> Result<ExitCode> {
    if !pipeline.steps().any(|(_, step)| step.spec.output.target.is_written()) {
        return Err(Error::usage("no output: name a folder with -o DIR"));
    }
    // A pipe can be read only once, so mistakes are looked for first.
    let mut watchers = Watchers::claim(&pipeline, args)?;
    let outcome = set_up_and_run(pipeline, args, &mut watchers);
    watchers.finish(outcome).map(|()| ExitCode::SUCCESS)
}

fn set_up_and_run(
    mut pipeline: Pipeline,
    args: &JobArgs,
    watchers: &mut Watchers<'_>,
) -> Result<()> {
    let rejects_file = RejectsFile::claim(&pipeline, args)?;
    let (mut options, _servers) = options(args)?;
    args.warn_about_unused(&pipeline, options.nodes.is_empty());
    let pipes = SavedPipes::save(&mut pipeline, &args.shared)?;
    options.inputs_are_temporary = pipes.is_some();
    let outcome = run(&pipeline, options, args, watchers, rejects_file);
    match pipes {
        Some(pipes) => outcome.map_err(|error| pipes.restore_names(error)),
        None => outcome,
    }
}

fn run(
    pipeline: &Pipeline,
    mut options: JobOptions,
    args: &JobArgs,
    watchers: &mut Watchers<'_>,
    rejects_file: Option<RejectsFile<'_>>,
) -> Result<()> {
    let server = Server::start(args.shared.server_options(options.config.clone()))?;
    watchers.attach(&mut options, &server)?;
    let job = Job::prepare(pipeline, options, server)?;
    watchers.check_not_read_by(&job)?;
    if let Some(file) = &rejects_file {
        file.check_not_read_by(&job)?;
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
        job.run(&mut |progress| {
            watchers.show(&progress.job);
            if !args.quiet {
                display.update(progress);
            }
        })?
    };

    if summary.was_current {
        let names =
            outputs(pipeline.steps().filter_map(|(_, step)| step.spec.output.target.location()));
        if !args.quiet {
            terminal::say(format_args!("plimsoll: {names}: complete and current; nothing to do"));
        }
        return Ok(());
    }
    if !is_filter && args.replay.is_none() && !args.quiet {
        terminal::say(Closing(&summary));
    }
    rejects::announce(&summary, rejects_file)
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
        name: args.name.clone(),
        verb: args.verb.clone(),
        owns_servers: servers.is_some(),
        account_to: None,
        stdout: None,
        echo_stderr: false,
    };
    Ok((options, servers))
}

/// This command as shell text, without the flags that say what becomes of saved work.
fn command_line() -> String {
    shell_text(env::args_os().filter(|word| word != "--resume" && word != "--fresh"))
}
