//! The jobs that run on this node, and those that lately did, as their planners describe them.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use plimsoll_common::{
    history::HISTORY_MS,
    ids::ShortId,
    progress::{JobEntry, JobState, JobStatus},
};

const MAX_ENDED_JOBS: usize = 50;

/// The oldest first, each with the time of its last change.
#[derive(Default)]
pub(crate) struct Board(Mutex<Vec<(JobEntry, Instant)>>);

impl Board {
    pub fn open(&self, entry: JobEntry) {
        let mut jobs = self.0.lock();
        jobs.retain(|(known, _)| known.status.id != entry.status.id);
        jobs.push((entry, Instant::now()));
        forget_old(&mut jobs);
    }

    pub fn update(&self, status: JobStatus) {
        let mut jobs = self.0.lock();
        if let Some((entry, changed)) = jobs.iter_mut().find(|(it, _)| it.status.id == status.id) {
            (entry.status, *changed) = (status, Instant::now());
        }
    }

    /// Notes that the planner is gone. That changes nothing if it has said how the job ended.
    pub fn lose(&self, id: &ShortId) {
        for (entry, changed) in self.0.lock().iter_mut() {
            if entry.status.id == *id && entry.status.state == JobState::Running {
                entry.status.end(JobState::Lost);
                *changed = Instant::now();
            }
        }
    }

    /// The newest first.
    pub fn entries(&self) -> Vec<JobEntry> {
        let mut jobs = self.0.lock();
        forget_old(&mut jobs);
        jobs.iter().rev().map(|(entry, _)| entry.clone()).collect()
    }
}

fn forget_old(jobs: &mut Vec<(JobEntry, Instant)>) {
    let has_ended = |entry: &JobEntry| entry.status.state != JobState::Running;
    let mut ended: Vec<_> =
        jobs.iter().filter(|(it, _)| has_ended(it)).map(|(_, at)| *at).collect();
    ended.sort();
    let last_surplus = ended.len().checked_sub(MAX_ENDED_JOBS + 1).map(|index| ended[index]);
    jobs.retain(|(entry, changed)| {
        let is_recent = changed.elapsed() < Duration::from_millis(HISTORY_MS);
        !has_ended(entry) || is_recent && Some(*changed) > last_surplus
    });
}
