//! Follows several nodes on their task ports, for one page about them all.
//!
//! Each node is asked by a task of its own, so one that hangs makes no other look stale.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use plimsoll_common::{
    Result,
    history::{History, SECOND_MS, Sample, now_ms},
    progress::{JobEntry, JobState, JobStatus},
    status::NodeStatus,
};
use plimsoll_wire::{
    planner_end::ask,
    protocol::{NodeView, Request},
    runtime,
    transport::{Dialer, Secret},
};

use super::source::{NodeEntry, Source, Status};

/// A larger cluster is asked less often.
const PAUSE_PER_NODE: Duration = Duration::from_millis(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(400);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const STALE_AFTER: Duration = Duration::from_secs(3);
/// The latest samples were still growing when they were sent, so they are asked for again.
const OVERLAP_MS: u64 = 2 * SECOND_MS;
/// How long [`ClusterView::start`] waits for the first answers.
const FIRST_ANSWER_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct ClusterView(Arc<Shared>);

struct Shared {
    nodes: Vec<(String, Mutex<Followed>)>,
    own_job: Mutex<Option<JobStatus>>,
}

#[derive(Default)]
struct Followed {
    /// The last answer, without its history, and when it came.
    answer: Option<(NodeView, Instant)>,
    has_failed: bool,
    /// By this machine's clock.
    history: History,
    /// What to add to the node's clock to get this machine's, in whole seconds.
    clock_offset_ms: i64,
}

impl ClusterView {
    /// Follows the nodes until the last clone is dropped.
    pub fn start(addresses: &[String], secret: &Secret) -> Result<Self> {
        let nodes = addresses.iter().map(|address| (address.clone(), Mutex::default())).collect();
        let shared = Arc::new(Shared { nodes, own_job: Mutex::default() });
        let dialer = Dialer::new(secret);
        let pause = (PAUSE_PER_NODE * addresses.len() as u32).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        for index in 0..addresses.len() {
            runtime::handle()?.spawn(follow(Arc::downgrade(&shared), index, dialer.clone(), pause));
        }
        let started = Instant::now();
        let is_unheard = |node: &Followed| node.answer.is_none() && !node.has_failed;
        while shared.nodes.iter().any(|(_, node)| is_unheard(&node.lock()))
            && started.elapsed() < FIRST_ANSWER_WAIT
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(Self(shared))
    }

    /// The job of this process, which knows more of it than its nodes do.
    pub fn show_own_job(&self, status: &JobStatus) {
        *self.0.own_job.lock() = Some(status.clone());
    }

    fn chosen<'a>(
        &'a self,
        node: Option<&'a str>,
    ) -> impl Iterator<Item = &'a (String, Mutex<Followed>)> {
        self.0.nodes.iter().filter(move |(address, _)| node.is_none_or(|node| node == address))
    }
}

async fn follow(shared: Weak<Shared>, index: usize, dialer: Dialer, pause: Duration) {
    let mut since_ms = 0;
    while let Some(shared) = shared.upgrade() {
        let (address, node) = &shared.nodes[index];
        let request = Request::Inspect { history_since_ms: Some(since_ms) };
        match ask::<NodeView>(address, &dialer, &request).await {
            Ok(view) => {
                since_ms = view.now_ms.saturating_sub(OVERLAP_MS);
                node.lock().take_in(view);
            }
            Err(_) => node.lock().has_failed = true,
        }
        drop(shared);
        tokio::time::sleep(pause).await;
    }
}

impl Followed {
    fn take_in(&mut self, mut view: NodeView) {
        let now = now_ms();
        // A slow answer must not move the samples to and fro.
        let offset_ms = now as i64 - view.now_ms as i64;
        if offset_ms.abs_diff(self.clock_offset_ms) > OVERLAP_MS {
            self.clock_offset_ms = offset_ms - offset_ms % SECOND_MS as i64;
        }
        let mut samples = std::mem::take(&mut view.history);
        for sample in &mut samples {
            sample.start_ms = sample.start_ms.saturating_add_signed(self.clock_offset_ms);
            sample.end_ms = sample.end_ms.saturating_add_signed(self.clock_offset_ms);
        }
        self.history.extend(&samples, now);
        (self.answer, self.has_failed) = (Some((view, Instant::now())), false);
    }

    fn is_reachable(&self) -> bool {
        !self.has_failed && self.answer.as_ref().is_some_and(|(_, at)| at.elapsed() < STALE_AFTER)
    }
}

impl Source for ClusterView {
    fn status(&self, node: Option<&str>) -> Option<Status> {
        let (mut total, mut nodes) = (NodeStatus::default(), Vec::new());
        for (address, followed) in self.chosen(node) {
            let followed = followed.lock();
            let entry = NodeEntry {
                address: address.clone(),
                reachable: followed.is_reachable(),
                age_ms: followed.answer.as_ref().map(|(_, at)| at.elapsed().as_millis() as u64),
                status: followed.answer.as_ref().map(|(view, _)| view.status.clone()),
            };
            match &entry.status {
                Some(status) if node.is_some() => total = status.clone(),
                Some(status) if entry.reachable => total.add(status),
                _ => {}
            }
            nodes.push(entry);
        }
        (!nodes.is_empty()).then_some(Status { total, nodes })
    }

    fn history(&self, node: Option<&str>, since_ms: u64) -> Vec<Sample> {
        let nodes: Vec<_> = self.chosen(node).map(|(_, node)| node.lock()).collect();
        // The sum would dip in the last second, which not all have yet reported.
        let reachable = nodes.iter().filter(|node| node.is_reachable());
        let ends = reachable.filter_map(|node| node.history.since(0).last().map(|it| it.end_ms));
        let end_ms = ends.min().unwrap_or_else(now_ms);
        History::sum(nodes.iter().map(|node| &node.history), end_ms).since(since_ms).to_vec()
    }

    fn jobs(&self) -> Vec<JobStatus> {
        let mut entries = Vec::new();
        for (_, node) in &self.0.nodes {
            let node = node.lock();
            for mut entry in node.answer.iter().flat_map(|(view, _)| view.jobs.clone()) {
                if !node.is_reachable() && entry.status.state == JobState::Running {
                    entry.status.end(JobState::Lost);
                }
                entries.push(entry);
            }
        }
        let mut jobs: Vec<_> = JobEntry::merge(entries).into_iter().map(|it| it.status).collect();
        if let Some(own) = self.0.own_job.lock().clone() {
            jobs.retain(|job| job.id != own.id);
            jobs.insert(0, own);
        }
        jobs
    }
}
