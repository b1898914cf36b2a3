//! From a prepared job to one that runs: the journal, the output, the sessions and the feeder.

use std::{
    collections::{HashSet, VecDeque},
    os::unix::fs::MetadataExt,
    sync::{Arc, atomic::AtomicU32},
    time::{Duration, Instant},
};

use plimsoll_common::{
    Error, Result,
    ids::{AttemptId, JobId},
    task::PlannedJob,
};
use plimsoll_taskserver::session::{OpenJob, list_shipments};

use super::{
    Driver, Message,
    checkpoint::Checkpoints,
    chronicle::Chronicle,
    destination::Destination,
    feeder::Feeder,
    host::Holdings,
    link::Links,
    resume::{Past, reconcile},
};
use crate::{
    Job,
    graph::Graph,
    job::STRAGGLING_NODE_WAIT,
    replay::Subject,
    scheduler::{Policy, Scheduler},
    shape::{self, Cut},
};

/// On one machine, a disk that failed once will fail again.
const CLUSTER_MISHAPS: u32 = 8;

impl Driver {
    pub(super) fn start(mut job: Job) -> Result<Self> {
        let started = Instant::now();
        let only_part = narrow_to_replay(&mut job)?;
        let shipments = list_shipments(&job.spec.programs.files)?;
        let mut past = Past::of(&job, &shipments)?;
        if let Some(snapshot) = &past.snapshot {
            job.reshape(&snapshot.graph.shape)?;
        }
        let spooler = job.server.planner_spooler();
        let emitted = past.snapshot.as_ref().map(|snapshot| snapshot.emitted);
        let destination = Destination::begin(&job, &spooler, emitted)?;
        past.settle();

        let is_resumed = past.snapshot.is_some();
        let (id, mut graph) = match past.snapshot {
            Some(snapshot) => (snapshot.job, snapshot.graph),
            None => (JobId(rand::random()), Graph::new(job.shape.clone())),
        };
        graph.only_part = only_part;
        let holdings = Arc::new(Holdings {
            job: PlannedJob {
                id,
                spec: job.spec.clone().salted(id),
                hash_partitions: job.shape.hash_partitions(),
                merge_limit: job.shape.merge_limit,
                sort_bytes: shape::sort_bytes(&job.spec, job.splits.total_bytes()),
                part_count: match job.shape.cut {
                    Cut::BySplit if !job.splits.has_streams() => {
                        Some(job.splits.splits().count() as u32)
                    }
                    _ => job.shape.partitions,
                },
            },
            storage: job.storage.clone(),
            shipments,
            chunks: Default::default(),
            fingerprints: Default::default(),
            staging: destination.staging(),
            stream: destination.stream(),
            has_queue: Default::default(),
        });
        start_links(&job, &holdings, &graph, past.replaces)?;
        let backlog = gather_nodes(&job, is_resumed);

        let mut chronicle = Chronicle::new(job.options.keep_history);
        if is_resumed {
            let connections = super::connections(&backlog);
            let kept = reconcile(
                &mut graph,
                &holdings.job,
                &destination,
                &connections.collect::<Vec<_>>(),
            );
            tracing::warn!("resuming the interrupted job: {kept} tasks are done");
            chronicle.summary.resumed_tasks = kept;
        }
        let resumed = is_resumed.then_some(&graph);
        Ok(Self {
            started,
            checkpoints: past
                .journal
                .map(|(journal, identity)| Checkpoints::new(journal, identity, resumed)),
            scheduler: Scheduler::new(graph, policy(&job, holdings.stream.is_some())),
            feeder: Feeder::start(&job, &holdings, &spooler)?,
            job,
            holdings,
            destination: Arc::new(destination),
            spooler,
            trimmer: Default::default(),
            chronicle,
            backlog,
            nodes: Default::default(),
            link_errors: Default::default(),
            last_had_node: Duration::ZERO,
            open_chunks: HashSet::new(),
            retry_warnings: 0,
        })
    }
}

/// Returns the one part to make, if that is what is replayed.
fn narrow_to_replay(job: &mut Job) -> Result<Option<u32>> {
    let Some(replay) = job.replay else { return Ok(None) };
    replay.narrow(&mut job.spec);
    match replay.subject {
        Subject::Map(_) => {
            job.shape.cut = if job.spec.shuffle.is_some() { Cut::Stream } else { Cut::BySplit };
            Ok(None)
        }
        Subject::Part(part) if part < job.shape.partitions.unwrap_or(0) => Ok(Some(part)),
        Subject::Part(part) => Err(Error::usage(format_args!("no reducer writes part {part}"))),
    }
}

fn policy(job: &Job, ordered: bool) -> Policy {
    let is_local = job.options.nodes.is_empty();
    Policy {
        attempts: job.spec.programs.attempts,
        reduce_attempts: job.spec.programs.reduce_attempts,
        mishaps: if is_local { 1 } else { CLUSTER_MISHAPS },
        backups: !is_local && (job.spec.programs.backups || !job.spec.runs_programs()),
        maps_per_node: job.spec.tuning.maps_per_node,
        ordered,
        // Random, so that no attempt has the number of one from before an interruption.
        first_attempt: AttemptId(u64::from(rand::random::<u32>()) << 28),
    }
}

fn start_links(
    job: &Job,
    holdings: &Arc<Holdings>,
    graph: &Graph,
    replaces: Option<JobId>,
) -> Result<()> {
    let settings = job.storage.settings();
    let work_dir = job.options.work_dir.as_ref().map(std::path::absolute).transpose()?;
    let links = Arc::new(Links {
        server: job.server.clone(),
        dialer: job.dialer.clone(),
        patience: job.node_timeout(),
        open: OpenJob {
            job: holdings.job.clone(),
            number: plimsoll_common::ids::NodeId(0),
            storage: settings.clone(),
            folder_inode: std::fs::metadata(&settings.folder)?.ino(),
            staging: holdings.staging.clone(),
            shipments: holdings.shipments.clone(),
            work_dir: work_dir.map(Into::into),
            replaces,
            echo_stderr: job.replay.is_some(),
        },
        holdings: holdings.clone(),
        saved_runs: graph
            .tasks()
            .flat_map(|(id, _)| graph.runs_of(id))
            .map(|run| run.info)
            .collect(),
        next_id: AtomicU32::new(0),
        sender: job.sender.clone(),
    });
    if job.options.nodes.is_empty() {
        return links.start(0, None);
    }
    job.options
        .nodes
        .iter()
        .enumerate()
        .try_for_each(|(link, address)| links.start(link, Some(address.clone())))
}

/// Waits until each link has a node or a reason, so that the first tasks are spread over all. A
/// resumed job waits for the slow ones too, as they may hold its runs.
fn gather_nodes(job: &Job, is_resumed: bool) -> VecDeque<Message> {
    let (mut backlog, mut heard) = (VecDeque::new(), HashSet::new());
    let mut deadline = Instant::now() + job.node_timeout();
    let mut is_connected = false;
    while (heard.len() < job.options.nodes.len().max(1)
        || is_resumed && !is_connected && job.dialer.is_some())
        && let Ok(message) =
            job.receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        match &message {
            Message::Connected(connection) => {
                is_connected = true;
                heard.insert(connection.link);
                if !is_resumed {
                    deadline = deadline.min(Instant::now() + STRAGGLING_NODE_WAIT);
                }
            }
            Message::Unreachable { link, .. } => drop(heard.insert(*link)),
            Message::Stop(_) => deadline = Instant::now(),
            _ => {}
        }
        backlog.push_back(message);
    }
    backlog
}
