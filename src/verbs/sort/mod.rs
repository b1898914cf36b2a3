//! What the `sort` command has beyond a sort step: `-c`, and GNU's flags about the machine.

mod check;

use std::process::ExitCode;

use plimsoll_common::{Error, Result, ids::StepId};

use crate::{
    args::{JobArgs, SharedArgs, is_in_environment, warn_unused},
    execute::execute_pipeline,
    steps::{self, Place, Sort, Verb},
};

pub fn run(args: Sort, mut job: JobArgs) -> Result<ExitCode> {
    job.verb = Some(Sort::NAME.into());
    apply_machine_flags(&args, &mut job.shared)?;
    let place = Place { memory: job.shared.memory, ..Place::default() };
    let pipeline = steps::pipeline(args.steps(&place)?)?;
    let Some(report) = args.check() else { return execute_pipeline(pipeline, &job) };
    let reason = "-c reads one input here, and writes nothing";
    job.warn_that_no_job_runs(reason);
    warn_unused(&[("--compress", args.step.compress.is_some())], reason);
    warn_unused(&args.step.splitting_flags(), reason);
    warn_unused(&args.step.sorting_flags(), reason);
    check::run(pipeline.step(StepId(0)).spec.clone(), report, &job)
}

/// Turns `-T` and `--parallel` into `--tmpdir` and `--cores`.
fn apply_machine_flags(args: &Sort, shared: &mut SharedArgs) -> Result<()> {
    if let [first, others @ ..] = &args.temporary_directory[..] {
        let replaced = shared.tmpdir.replace(first.clone());
        if replaced.is_some_and(|other| other != *first) && !is_in_environment("PLIMSOLL_TMPDIR") {
            return Err(Error::usage("-T and --tmpdir are one setting, with different values"));
        }
        let has_others = others.iter().any(|other| other != first);
        warn_unused(&[("a second -T", has_others)], "only the first folder is used");
    }
    // As in GNU's, the last one counts.
    if let Some(&most) = args.parallel.last() {
        shared.cores = Some(most.min(shared.machine(&shared.config()?).cores.total));
    }
    Ok(())
}
