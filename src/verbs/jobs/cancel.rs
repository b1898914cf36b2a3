//! `cancel`: stops a job as SIGTERM would, and waits until it has saved its work.

use std::{
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use clap::Args;
use plimsoll_common::{
    Error, ErrorKind, Result,
    ids::ShortId,
    progress::{JobState, JobStatus},
};
use plimsoll_planner::record::{Records, user_name};
use plimsoll_taskserver::probe::node_name;
use plimsoll_wire::{planner_end::ask_all, protocol::Request};

use super::{KnownJob, Nodes, Where, find, no_such_job, only_one, own_jobs, with_entries};
use crate::terminal;

const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct CancelArgs {
    /// The job's id, the start of that, or its name
    job: String,

    #[command(flatten)]
    place: Where,
}

pub fn run(args: CancelArgs) -> Result<ExitCode> {
    let mut jobs = own_jobs()?;
    // A job that runs in its own process is none of the nodes' business.
    let is_local = |job: &KnownJob| job.record.as_ref().is_some_and(|it| it.nodes.is_empty());
    let nodes = match choose(&jobs, &args.job)? {
        Some(job) if is_local(job) && job.is_running() => None,
        _ => args.place.nodes()?,
    };
    let mut errors = Vec::new();
    if let Some(nodes) = &nodes {
        let entries;
        (entries, errors) = nodes.jobs()?;
        let is_refusal = |error: &Error| error.kind() != ErrorKind::Io;
        if errors.len() == nodes.addresses.len() && errors.iter().all(is_refusal) {
            return Err(errors.swap_remove(0));
        }
        jobs = with_entries(jobs, entries);
    }
    let Some(job) = choose(&jobs, &args.job)? else {
        let unasked = errors.iter().map(|error| format!("  cannot ask {error}"));
        return Err(unasked.fold(no_such_job(&args.job), Error::with_note));
    };
    let JobStatus { id, state, .. } = job.status();
    if !job.is_running() {
        return Err(Error::io(format_args!(
            "job {id} is not running: it is listed as {}",
            state.name()
        )));
    }

    let by = format!("{} on {}", user_name(), node_name());
    let state = match nodes.filter(|_| job.record.is_none()) {
        Some(nodes) => cancel_through_nodes(&nodes, id, by)?,
        None => cancel_through_record(id, &by)?,
    };
    match state {
        JobState::Cancelled => terminal::print(format_args!("cancelled {id}\n")),
        JobState::Running => Err(Error::io(format_args!(
            "job {id} has been asked to stop, but still runs; it may be suspended, or saving much work"
        ))),
        state => Err(Error::io(format_args!(
            "job {id} ended before it could be cancelled: it is listed as {}",
            state.name()
        ))),
    }
}

/// As [`find`], but a name must not be a guess among running jobs.
fn choose<'a>(jobs: &'a [KnownJob], wanted: &str) -> Result<Option<&'a KnownJob>> {
    let named = jobs.iter().filter(|job| job.is_running() && job.status().name == wanted);
    match only_one(named.collect(), wanted)? {
        Some(job) => Ok(Some(job)),
        None => find(jobs, wanted),
    }
}

fn cancel_through_record(id: &ShortId, by: &str) -> Result<JobState> {
    let (folder, host) = (Records::of_this_user()?.folder(id), node_name());
    folder.ask_to_cancel(by)?;
    wait_for_end(|| Ok(folder.record(&host)?.status.state))
}

fn cancel_through_nodes(nodes: &Nodes, id: &ShortId, by: String) -> Result<JobState> {
    ask_all::<bool>(&nodes.addresses, &nodes.dialer, &Request::Cancel { job: id.clone(), by })?;
    wait_for_end(|| {
        let (entries, _) = nodes.jobs()?;
        let entry = entries.iter().find(|entry| entry.status.id == *id);
        Ok(entry.map_or(JobState::Lost, |entry| entry.status.state))
    })
}

fn wait_for_end(look: impl Fn() -> Result<JobState>) -> Result<JobState> {
    let start = Instant::now();
    loop {
        let state = look()?;
        if state != JobState::Running || start.elapsed() > PATIENCE {
            return Ok(state);
        }
        thread::sleep(PAUSE);
    }
}
