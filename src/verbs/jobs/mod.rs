//! `jobs`, `logs`, `cancel` and `report`: what this user's records and the task nodes know of jobs.

pub mod cancel;
pub mod list;
pub mod logs;
pub mod report;

use std::cmp::Reverse;

use clap::Args;
use plimsoll_common::{
    Error, Result,
    progress::{JobEntry, JobState, JobStatus},
};
use plimsoll_planner::record::{JobRecord, RecordFolder, Records};
use plimsoll_taskserver::probe::node_name;
use plimsoll_wire::{
    planner_end::ask_all,
    protocol::{NodeView, Request},
    transport::Dialer,
};

use crate::args::{NodeArgs, SharedArgs};

/// Where to look for jobs, besides this user's records.
#[derive(Args)]
struct Where {
    #[command(flatten)]
    nodes: NodeArgs,

    #[command(flatten)]
    shared: SharedArgs,
}

struct KnownJob {
    entry: JobEntry,
    /// `None` for a job that only the nodes know of.
    record: Option<JobRecord>,
}

impl KnownJob {
    fn status(&self) -> &JobStatus {
        &self.entry.status
    }

    fn is_running(&self) -> bool {
        self.status().state == JobState::Running
    }
}

/// The task nodes, and the means to ask them.
struct Nodes {
    addresses: Vec<String>,
    dialer: Dialer,
}

impl Where {
    /// `None` if no task node is named.
    fn nodes(&self) -> Result<Option<Nodes>> {
        let addresses = self.nodes.addresses(&self.shared.config()?)?;
        if addresses.is_empty() {
            return Ok(None);
        }
        Ok(Some(Nodes { addresses, dialer: Dialer::new(&self.shared.secret()?) }))
    }

    /// The record of one of this user's jobs.
    fn record_of(&self, job: &str) -> Result<RecordFolder> {
        let own = own_jobs()?;
        if let Some(found) = find(&own, job)? {
            return Ok(Records::of_this_user()?.folder(&found.status().id));
        }
        // The nodes are asked only to say where the record is.
        let others = self.nodes().ok().flatten().and_then(|nodes| nodes.jobs().ok());
        let others = with_entries(Vec::new(), others.map(|(jobs, _)| jobs).unwrap_or_default());
        let Some(KnownJob { entry, .. }) = find(&others, job)? else {
            return Err(no_such_job(job));
        };
        let JobEntry { status, user, host } = entry;
        Err(Error::io(format_args!(
            "job {} has no record here: records are private, and {user} started it on {host}",
            status.id
        )))
    }
}

impl Nodes {
    /// The jobs that the nodes know, and the errors of those that did not answer.
    fn jobs(&self) -> Result<(Vec<JobEntry>, Vec<Error>)> {
        let request = Request::Inspect { history_since_ms: None };
        let (mut entries, mut errors) = (Vec::new(), Vec::new());
        for answer in ask_all::<NodeView>(&self.addresses, &self.dialer, &request)? {
            match answer {
                Ok(view) => entries.extend(view.jobs),
                Err(error) => errors.push(error),
            }
        }
        Ok((JobEntry::merge(entries), errors))
    }
}

/// The newest first.
fn own_jobs() -> Result<Vec<KnownJob>> {
    // A user without a home has no records.
    let Ok(records) = Records::of_this_user() else { return Ok(Vec::new()) };
    let known = |record: JobRecord| {
        let (user, host) = (record.user.clone(), record.host.clone());
        KnownJob {
            entry: JobEntry { status: record.status.clone(), user, host },
            record: Some(record),
        }
    };
    Ok(records.list(&node_name())?.into_iter().map(known).collect())
}

/// Adds what the nodes know. A record knows more of its job than they do.
fn with_entries(mut jobs: Vec<KnownJob>, entries: Vec<JobEntry>) -> Vec<KnownJob> {
    for entry in entries {
        if jobs.iter().all(|job| job.status().id != entry.status.id) {
            jobs.push(KnownJob { entry, record: None });
        }
    }
    jobs.sort_by_key(|job| Reverse(job.status().started_ms));
    jobs
}

/// The job of this id, or else the newest of this name, or else the only one whose id starts so.
fn find<'a>(jobs: &'a [KnownJob], wanted: &str) -> Result<Option<&'a KnownJob>> {
    let exact = jobs.iter().find(|job| job.status().id.0 == wanted);
    if let Some(job) = exact.or_else(|| jobs.iter().find(|job| job.status().name == wanted)) {
        return Ok(Some(job));
    }
    let starts_so = |job: &&KnownJob| !wanted.is_empty() && job.status().id.0.starts_with(wanted);
    only_one(jobs.iter().filter(starts_so).collect(), wanted)
}

fn only_one<'a>(jobs: Vec<&'a KnownJob>, wanted: &str) -> Result<Option<&'a KnownJob>> {
    if jobs.len() <= 1 {
        return Ok(jobs.first().copied());
    }
    let ids: Vec<_> = jobs.iter().take(10).map(|job| job.status().id.to_string()).collect();
    Err(Error::usage(format_args!("{wanted:?} fits several jobs; give an id: {}", ids.join(", "))))
}

fn no_such_job(job: &str) -> Error {
    Error::usage(format_args!(
        "no job has the id or name {job:?}; `plimsoll jobs --all` lists them"
    ))
}
