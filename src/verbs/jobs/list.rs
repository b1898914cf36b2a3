//! `jobs`: who runs what, how far it is, and how it ended.

use std::{process::ExitCode, time::Duration};

use clap::Args;
use plimsoll_common::{
    Error, Result,
    history::now_ms,
    progress::{JobEntry, JobState, JobStatus},
};
use serde_json::{Value, json};

use super::{KnownJob, Where, own_jobs, with_entries};
use crate::terminal::{self, Table, local_time, time};

/// Without `--all`, this many jobs that have ended are listed, and none that ended longer ago.
const RECENT_JOBS: usize = 20;
const RECENT: Duration = Duration::from_secs(24 * 60 * 60);
const SHOWN_ERROR_CHARS: usize = 80;

#[derive(Args)]
pub struct JobsArgs {
    /// List every job that is still known, not only those that run and the latest of the last day
    #[arg(short, long)]
    all: bool,

    /// Print a JSON array
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    place: Where,
}

pub fn run(args: JobsArgs) -> Result<ExitCode> {
    // The user's own jobs are listed even if the nodes cannot be asked.
    let (entries, outcome) = match ask_nodes(&args.place) {
        Ok(entries) => (entries, Ok(ExitCode::SUCCESS)),
        Err(error) => (Vec::new(), Err(error)),
    };
    let mut jobs = with_entries(own_jobs()?, entries);
    if !args.all {
        keep_recent(&mut jobs);
    }
    jobs.sort_by_key(|job| !job.is_running());
    if args.json {
        terminal::print_json(&jobs.iter().map(as_json).collect::<Vec<_>>())?;
    } else {
        terminal::print(table(&jobs))?;
    }
    outcome
}

fn ask_nodes(place: &Where) -> Result<Vec<JobEntry>> {
    let Some(nodes) = place.nodes()? else { return Ok(Vec::new()) };
    let (entries, errors) = nodes.jobs()?;
    for error in &errors {
        tracing::warn!("cannot ask {error}");
    }
    if errors.len() == nodes.addresses.len() {
        return Err(Error::io("no task node has answered, so only your own jobs are listed"));
    }
    Ok(entries)
}

fn keep_recent(jobs: &mut Vec<KnownJob>) {
    let since_ms = now_ms().saturating_sub(RECENT.as_millis() as u64);
    let mut ended = 0;
    jobs.retain(|job| {
        let is_recent = job.status().started_ms + job.status().elapsed_ms >= since_ms;
        ended += usize::from(!job.is_running() && is_recent);
        job.is_running() || is_recent && ended <= RECENT_JOBS
    });
}

fn table(jobs: &[KnownJob]) -> Table {
    let mut table = Table::default();
    table.row(["ID", "NAME", "USER", "HOST", "STARTED", "TIME", "STATE", "PROGRESS"]);
    for job in jobs {
        let status = job.status();
        table.row([
            &status.id.0[..],
            &status.name,
            &job.entry.user,
            &job.entry.host,
            &local_time(status.started()),
            &time(status.elapsed()),
            status.state.name(),
            &progress(status, job.record.as_ref().and_then(|record| record.error.as_deref())),
        ]);
    }
    table
}

fn progress(status: &JobStatus, error: Option<&str>) -> String {
    let mut parts: Vec<_> = status.percent.iter().map(|percent| format!("{percent}%")).collect();
    parts.extend(status.time_left());
    parts.extend(status.waiting.map(|wait| format!("waiting for {}", wait.subject())));
    if let Some(line) = error.and_then(|error| error.lines().next())
        && status.state != JobState::Interrupted
    {
        let end = line.char_indices().nth(SHOWN_ERROR_CHARS);
        parts.push(end.map_or_else(|| line.into(), |(end, _)| format!("{}...", &line[..end])));
    }
    if parts.is_empty() { "-".into() } else { parts.join(", ") }
}

fn as_json(job: &KnownJob) -> Value {
    let (mut object, record) = (json!(job.status()), job.record.as_ref());
    object["user"] = json!(job.entry.user);
    object["host"] = json!(job.entry.host);
    object["started"] =
        json!(humantime::format_rfc3339_seconds(job.status().started()).to_string());
    object["command"] = json!(record.map(|record| &record.command));
    object["error"] = json!(record.and_then(|record| record.error.as_ref()));
    object
}
