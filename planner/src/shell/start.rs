//! From a plan to a job that runs: the outputs, the sessions, and what is left of an earlier run.

use std::{
    collections::{HashSet, VecDeque},
    os::unix::fs::MetadataExt,
    sync::{Arc, atomic::AtomicU32},
    time::Duration,
};

use plimsoll_common::{
    Result,
    clock::Stopwatch,
    ids::{JobId, NodeId},
};
use plimsoll_wire::session::{Abilities, OpenJob, StepSetup};

use super::{
    Shell, Surroundings, TICK,
    destination::Claim,
    event_log::EventLog,
    host::{JobHost, PartTarget},
    inputs::StepInput,
    link::Links,
    mailbox::Message,
    nodes::Nodes,
    outputs::Outputs,
    saving::Saver,
    survey::STRAGGLING_NODE_WAIT,
    watching::Watching,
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
        let (started, plan) = (surroundings.recorder.started(), Arc::new(plan));
        let Surroundings { options, server, storage, mailbox, recorder, .. } = &surroundings;
        let (spooler, sender) = (server.planner_spooler(), mailbox.sender());
        let claim = Claim {
            stdout: surroundings.options.stdout.as_deref(),
            storage,
            spooler: &spooler,
            sender: &sender,
            plan: &plan,
            defers_streams: plan.steps.iter().filter(|step| !step.is_inner()).count() > 1,
            has_task_nodes: options.has_task_nodes(),
        };
        let saved_steps = earlier.saved.as_mut().map_or(&mut [][..], |saved| &mut saved.steps);
        let outputs = Outputs::begin(&plan, saved_steps, &claim)?;
        let journal_use = earlier.settle(options.replay.is_some());

        let nodes = surroundings.task_nodes();
        let abilities = Abilities {
            may_be_lost: nodes.iter().any(|node| node.abilities().may_be_lost),
            shares_process: nodes.iter().all(|node| node.abilities().shares_process),
        };
        let targets = outputs.part_targets();
        let open = open_job(&plan, &targets, &surroundings, abilities, earlier.replaces)?;
        let host = Arc::new(JobHost::new(plan.clone(), storage.clone(), targets));
        let link_count = nodes.len();
        let reconnecting_links = nodes.iter().filter(|node| node.abilities().may_be_lost).count();
        let links = Links {
            nodes,
            open,
            host: host.clone(),
            saved_runs: earlier.saved.as_ref().map(|saved| saved.runs.clone()).unwrap_or_default(),
            next_id: AtomicU32::new(0),
            sender: sender.clone(),
        };
        links.start()?;
        let backlog = gather_nodes(&surroundings, link_count, abilities, earlier.saved.is_some());

        let sinks = outputs.sinks(&plan, abilities.may_be_lost);
        let settings = plan.driver_settings(&sinks, journal_use, abilities.may_be_lost);
        let resumed = earlier.saved.map(|saved| with_holders(saved.steps, &backlog));
        let is_resumed = resumed.is_some();
        let driver = Driver::new(settings, resumed);
        let mut log = EventLog::new(recorder.id().clone(), plan.steps.len());
        if is_resumed && journal_use == JournalUse::ReadWrite {
            log.note_resumed(driver.graph());
        }
        Ok(Self {
            driver,
            started,
            running_time: Stopwatch::start(),
            backlog,
            nodes: Nodes::new(reconnecting_links, options.node_timeout()),
            abilities,
            host,
            inputs: plan.steps.iter().map(|_| StepInput::default()).collect(),
            outputs,
            saver: Saver::new(earlier.journal, sender),
            spooler,
            log,
            watching: Watching::default(),
            plan,
            surroundings,
        })
    }
}

fn open_job(
    plan: &Plan,
    targets: &[Option<PartTarget>],
    Surroundings { options, storage, recorder, .. }: &Surroundings,
    abilities: Abilities,
    replaces: Option<JobId>,
) -> Result<OpenJob> {
    let mut steps = Vec::new();
    for (step, target) in plan.steps.iter().zip(targets) {
        steps.push(StepSetup {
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
        entry: recorder.entry(!abilities.shares_process),
        number: NodeId(0),
        steps,
        storage: storage.settings().clone(),
        folder_inode: std::fs::metadata(&storage.settings().folder)?.ino(),
        work_dir: work_dir.map(Into::into),
        replaces,
        echo_stderr: (options.echo_stderr || options.replay.is_some()) && abilities.shares_process,
    })
}

/// Waits until each link has a node or a reason, so that the first tasks are spread over all. A
/// resumed job waits for the slow ones too, as they may hold its runs. The nodes come first in what
/// is returned.
fn gather_nodes(
    surroundings: &Surroundings,
    links: usize,
    abilities: Abilities,
    is_resumed: bool,
) -> VecDeque<Message> {
    let (mut connected, mut others, mut heard) = (VecDeque::new(), Vec::new(), HashSet::new());
    let (mut waited, mut limit) = (Stopwatch::start(), surroundings.options.node_timeout());
    let may_come_up = is_resumed && abilities.may_be_lost;
    if !abilities.may_be_lost {
        // The node will answer, however long its saved runs take to check.
        limit = Duration::MAX;
    }
    while (heard.len() < links || may_come_up && connected.is_empty()) && waited.elapsed() < limit {
        let Some(message) = surroundings.mailbox.receive(TICK) else { continue };
        match message {
            Message::Joined(joined) => {
                heard.insert(joined.link);
                connected.push_back(Message::Joined(joined));
                if !is_resumed {
                    limit = limit.min(waited.elapsed() + STRAGGLING_NODE_WAIT);
                }
            }
            Message::Unreachable { link, .. } => {
                heard.insert(link);
                others.push(message);
            }
            Message::Event(Event::Halt(_)) => {
                limit = Duration::ZERO;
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
        if let Message::Joined(joined) = message {
            for run in &joined.adopted {
                resumed.holders.entry(*run).or_default().push(joined.id);
            }
        }
    }
    resumed
}
