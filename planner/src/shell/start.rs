//! From a plan to a job that runs: the outputs, the sessions, and what is left of an earlier run.

use std::{
    collections::{HashSet, VecDeque},
    os::unix::fs::MetadataExt,
    sync::{Arc, atomic::AtomicU32},
    time::Instant,
};

use plimsoll_common::{
    Result,
    ids::{JobId, NodeId},
};
use plimsoll_taskserver::session::{OpenJob, OpenStep};

use super::{
    Shell, Surroundings,
    cluster::{Cluster, STRAGGLING_NODE_WAIT},
    destination::Claim,
    event_log::EventLog,
    host::{JobHost, PartTarget},
    inputs::StepInput,
    link::Links,
    mailbox::Message,
    nodes::Nodes,
    outputs::Outputs,
    saving::Saver,
};
use crate::{
    driver::{Driver, Event, JournalUse, Resumed},
    journal::SavedStep,
    plan::Plan,
    resume::EarlierRun,
};

impl Shell {
    pub(super) fn start(
        plan: Plan,
        mut earlier: EarlierRun,
        surroundings: Surroundings,
    ) -> Result<Self> {
        let (started, plan) = (Instant::now(), Arc::new(plan));
        let Surroundings { options, server, storage, mailbox } = &surroundings;
        let (spooler, sender) = (server.planner_spooler(), mailbox.sender());
        let claim = Claim {
            storage,
            spooler: &spooler,
            sender: &sender,
            defers_streams: plan.steps.len() > 1,
        };
        let saved_steps = earlier.saved.as_mut().map_or(&mut [][..], |saved| &mut saved.steps);
        let outputs = Outputs::begin(&plan, saved_steps, &claim)?;
        let journal_use = earlier.settle(options.replay.is_some());

        let targets = outputs.part_targets();
        let open = open_job(&plan, &targets, &surroundings, earlier.replaces)?;
        let host = Arc::new(JobHost::new(plan.clone(), storage.clone(), targets));
        let links = Links {
            server: server.clone(),
            cluster: Cluster::of(options),
            open,
            host: host.clone(),
            saved_runs: earlier.saved.as_ref().map(|saved| saved.runs.clone()).unwrap_or_default(),
            next_id: AtomicU32::new(0),
            sender: sender.clone(),
        };
        let backlog = gather_nodes(&surroundings, links.start()?, earlier.saved.is_some());

        let sinks = outputs.sinks(&plan, options.has_task_nodes());
        let settings = plan.driver_settings(&sinks, journal_use, options.has_task_nodes());
        let resumed = earlier.saved.map(|saved| with_holders(saved.steps, &backlog));
        let is_resumed = resumed.is_some();
        let driver = Driver::new(settings, resumed);
        let mut log = EventLog::new(options.keep_history);
        if is_resumed && journal_use == JournalUse::ReadWrite {
            log.note_resumed(driver.graph());
        }
        Ok(Self {
            driver,
            started,
            backlog,
            nodes: Nodes::new(options.nodes.len(), options.node_timeout()),
            host,
            inputs: plan.steps.iter().map(|_| StepInput::default()).collect(),
            outputs,
            saver: Saver::new(earlier.journal, sender),
            spooler,
            log,
            plan,
            surroundings,
        })
    }
}

fn open_job(
    plan: &Plan,
    targets: &[Option<PartTarget>],
    Surroundings { options, storage, .. }: &Surroundings,
    replaces: Option<JobId>,
) -> Result<OpenJob> {
    let mut steps = Vec::new();
    for (step, target) in plan.steps.iter().zip(targets) {
        steps.push(OpenStep {
            runs_programs: step.spec.runs_programs(),
            shipments: step.shipments.clone(),
            staging: match target {
                Some(PartTarget::Folder(staging)) => Some(staging.clone()),
                _ => None,
            },
        });
    }
    let work_dir = options.work_dir.as_ref().map(std::path::absolute).transpose()?;
    Ok(OpenJob {
        id: plan.job,
        number: NodeId(0),
        steps,
        storage: storage.settings().clone(),
        folder_inode: std::fs::metadata(&storage.settings().folder)?.ino(),
        work_dir: work_dir.map(Into::into),
        replaces,
        echo_stderr: options.replay.is_some() && !options.has_task_nodes(),
    })
}

/// Waits until each link has a node or a reason, so that the first tasks are spread over all. A
/// resumed job waits for the slow ones too, as they may hold its runs. The nodes come first in what
/// is returned.
fn gather_nodes(surroundings: &Surroundings, links: usize, is_resumed: bool) -> VecDeque<Message> {
    let (mut connected, mut others, mut heard) = (VecDeque::new(), Vec::new(), HashSet::new());
    let mut deadline = Instant::now() + surroundings.options.node_timeout();
    let may_come_up = is_resumed && surroundings.options.has_task_nodes();
    if !surroundings.options.has_task_nodes() {
        // The server in this process always answers, however long its saved runs take to check.
        deadline += std::time::Duration::from_secs(u32::MAX.into());
    }
    while heard.len() < links || may_come_up && connected.is_empty() {
        let patience = deadline.saturating_duration_since(Instant::now());
        let Some(message) = surroundings.mailbox.receive(patience) else { break };
        match message {
            Message::Connected(connection) => {
                heard.insert(connection.link);
                connected.push_back(Message::Connected(connection));
                if !is_resumed {
                    deadline = deadline.min(Instant::now() + STRAGGLING_NODE_WAIT);
                }
            }
            Message::Unreachable { link, .. } => {
                heard.insert(link);
                others.push(message);
            }
            Message::Event(Event::Halt(_)) => {
                deadline = Instant::now();
                others.push(message);
            }
            _ => others.push(message),
        }
    }
    connected.extend(others);
    connected
}

fn with_holders(steps: Vec<Option<SavedStep>>, messages: &VecDeque<Message>) -> Resumed {
    let mut resumed = Resumed { steps, ..Resumed::default() };
    for message in messages {
        if let Message::Connected(connection) = message {
            for run in &connection.adopted {
                resumed.holders.entry(*run).or_default().push(connection.id);
            }
        }
    }
    resumed
}
