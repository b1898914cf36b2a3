//! Decides whether a job goes on from a journal, and finds what is left of the earlier run.

use plimsoll_common::{
    Context, Error, Result,
    ids::{JobId, TaskId},
    summary::PartSummary,
    task::PlannedJob,
};
use plimsoll_taskserver::{session::Shipment, store};

use super::{destination::Destination, link::Connection};
use crate::{
    Job,
    graph::{Graph, State},
    journal::{Identity, Journal, Snapshot},
};

/// Chunks are planned to take a sixth of the pool, so they still fit a pool of a quarter the size.
const MOST_SHRINKAGE: u64 = 4;
const TOO_SMALL: &str = "its compressed input was cut for more memory per core";

#[derive(Default)]
pub(super) struct Past {
    /// `None` for a job that could never resume.
    pub journal: Option<(Journal, Identity)>,
    pub snapshot: Option<Snapshot>,
    /// An interrupted job whose work is of no more use.
    pub replaces: Option<JobId>,
    why_not: Option<String>,
}

impl Past {
    /// Only reads: until the output is claimed, the journal may be that of a running job.
    pub fn of(job: &Job, shipments: &[Shipment]) -> Result<Self> {
        if let Some(folder) = &job.options.work_dir {
            std::fs::create_dir_all(folder).map_err(Error::usage).context(|| folder.display())?;
            store::sweep(folder);
        }
        let is_repeatable =
            job.files.iter().all(|file| file.size.is_some() && !file.location.is_stdin());
        if !is_repeatable || job.replay.is_some() {
            return Ok(Self::default());
        }
        let root = job.options.work_dir.as_deref().unwrap_or(job.server.tmpdir());
        let mut journal =
            Journal::new(root, &job.described, job.storage.settings().folder.as_ref());
        let indexes = job.spec.input.index.iter().flat_map(|index| index.locations.clone());
        let indexes = job.storage.list(&indexes.collect::<Vec<_>>(), &Default::default())?;
        let identity =
            Identity::of(&job.described, &[&job.files[..], &indexes].concat(), shipments);
        let mut past = Self::default();
        match journal.load() {
            None => {}
            Some(Err(error)) => past.why_not = Some(error.to_string()),
            Some(Ok(snapshot)) => {
                let unasked = job.spec.runs_programs() && !job.options.resume;
                let unasked = unasked.then_some("a job with programs resumes only with --resume");
                let mut why_not = identity.change_since(&snapshot.identity).or(unasked);
                // The chunks must be cut as before, and must still fit.
                if why_not.is_none()
                    && job.splits.has_streams()
                    && snapshot.graph.shape.chunk_bytes > MOST_SHRINKAGE * job.shape.chunk_bytes
                {
                    if job.options.resume {
                        return Err(Error::usage(format_args!(
                            "cannot resume: {TOO_SMALL}; give it that again, or leave out --resume to start afresh"
                        )));
                    }
                    why_not = Some(TOO_SMALL);
                }
                past.why_not = why_not.map(String::from);
                match past.why_not {
                    Some(_) => past.replaces = Some(snapshot.job),
                    None => past.snapshot = Some(snapshot),
                }
            }
        }
        Ok(Self { journal: Some((journal, identity)), ..past })
    }

    /// Once the output is claimed: clears away a journal that will not be used, and says why.
    pub fn settle(&mut self) {
        if let Some((why_not, (journal, _))) = self.why_not.as_ref().zip(self.journal.as_mut()) {
            tracing::warn!("starting afresh rather than resuming the interrupted job: {why_not}");
            journal.clear();
        }
    }
}

/// Wants again whatever the journal calls done but nobody has. Returns how many tasks stay done.
pub(super) fn reconcile(
    graph: &mut Graph,
    job: &PlannedJob,
    destination: &Destination,
    connections: &[&Connection],
) -> u64 {
    let mut missing: Vec<TaskId> = Vec::new();
    let mut found = Vec::new();
    for (id, task) in graph.tasks() {
        let (State::Done { runs, .. }, Some(result)) = (&task.state, &task.result) else {
            continue;
        };
        let has_runs = |node: &&&Connection| runs.iter().all(|run| node.adopted.contains(&run.id));
        // On shared storage every node has them all, and they take turns.
        let in_turn = connections.iter().cycle().skip(id.0 as usize % connections.len().max(1));
        let holder = in_turn.take(connections.len()).find(has_runs);
        let has_part = |part: &PartSummary| {
            destination.holds(result.attempt, part, &job.part_names(part.number))
        };
        match holder.filter(|_| result.parts.iter().all(has_part)) {
            Some(holder) => found.push((id, holder.id)),
            None => missing.push(id),
        }
    }
    found.into_iter().for_each(|(id, holder)| graph.relocate(id, holder));
    missing.into_iter().for_each(|id| graph.redo(id));
    // The node numbers in these releases are those of the earlier run.
    graph.take_changes();
    graph.tasks().filter(|(_, task)| task.state != State::Wanted).count() as u64
}
